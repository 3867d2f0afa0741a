"""What every wire protocol's decoder gives: batches of samples, and counts of what it threw away."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

MAX_TAG_BYTES = 32


@dataclass(slots=True)
class Batch:
    """Consecutive samples of one tag."""

    tag: str | None  # None where the port has only one
    values: np.ndarray  # (samples, channels)
    channels: tuple[str, ...]
    fresh: bool = False  # Samples may be missing between the tag's last batch and this one.
    ends: bool = False  # A burst ends here.
    rate_hz: float | None = None
    time: float | None = None  # of the first sample, on the tag's clock
    times: np.ndarray | None = None  # of every sample, where the protocol has no rate
    utc: bool = False
    lost: int = 0  # frames, just before this batch
    frames: int = 0
    battery: float | None = None
    rssi: float | None = None


class Decoder(ABC):
    """Takes bytes in any chunking, holds a bounded number, and finds its way back after damage."""

    scaled = True  # Whether the protocol itself fixes the units.
    value_bytes = 2  # what one number typically takes on the wire

    def __init__(self) -> None:
        self.valid = self.invalid = self.repeated = 0
        self.held = b""

    @abstractmethod
    def feed(self, data: bytes) -> list[Batch]: ...

    def idle(self) -> list[Batch]:
        """The link has gone quiet: give up whatever waits only for later bytes."""
        return []

    def reset(self) -> None:
        """The link was lost."""
        self.held = b""


def tag_name(raw: bytes) -> str | None:
    name = raw.decode(errors="replace")
    return name if 0 < len(raw) <= MAX_TAG_BYTES and name.isprintable() and "\ufffd" not in name else None
