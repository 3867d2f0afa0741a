"""How well one tag gets through."""

from ethoedge.firmware_bridge.decoding import Batch


class Reception:
    """Counts a tag's frames or lines, over all ports, and keeps what it last said of its battery and its signal.

    Attributes:
        received: How many have come, each counted once.
        lost: How many have come on no port.
        repeated: How many have come again.
    """

    __slots__ = ("battery", "lost", "received", "repeated", "rssi")

    def __init__(self) -> None:
        self.received = 0
        self.lost = 0
        self.repeated = 0
        self.battery: float | None = None
        self.rssi: float | None = None

    @property
    def loss(self) -> float:
        """The share of its frames or lines that never came."""
        return self.lost / max(self.lost + self.received, 1)

    def count(self, batch: Batch) -> None:
        """Count the frames of `batch`, and those that its decoder knows were lost just before it."""
        self.received += batch.frames
        self.lost += batch.lost
        if batch.battery is not None or batch.rssi is not None:
            self.battery = batch.battery
            self.rssi = batch.rssi

    def count_lost(self, frames: int) -> None:
        """This many more `frames` or lines are missing; fewer, if it is negative."""
        self.lost += frames

    def count_late(self, frames: int) -> None:
        """This many `frames` or lines have come after later ones."""
        self.received += frames
