"""What every wire protocol's decoder gives: batches of samples, and counts of what it threw away."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_TAG_BYTES = 32


@dataclass(slots=True)
class Batch:
    """Consecutive samples of one tag."""

    tag: str | None  # None where the port has only one
    values: np.ndarray  # (samples, channels), float32
    channels: tuple[str, ...]
    fresh: bool = False  # Samples may be missing between the tag's last batch and this one.
    ends: bool = False  # A burst ends here.
    rate_hz: float | None = None  # where the protocol states it
    sequence: int | None = None  # the number of the first frame, where the protocol has them
    frame_times: Sequence[float] = ()  # of each of those frames' first sample, in seconds on the tag's clock
    frame_sizes: Sequence[int] = ()  # in samples
    times: np.ndarray | None = None  # (samples,) seconds, where the protocol has times and no rate
    utc: bool = False  # whether the tag's clock counts from 1970, and not from boot
    lost: int = 0  # lines without a time, just before this batch
    frames: int = 0  # or lines, that the samples came in
    battery: float | None = None  # volts
    rssi: float | None = None  # dBm


class Decoder(ABC):
    """Takes bytes in any chunking, holds a bounded number, and finds its way back after damage.

    Attributes:
        valid: How many frames or lines have been decoded.
        invalid: How many frames, lines or runs of noise have been thrown away.
        held: The bytes that cannot be judged until more come.
    """

    scaled = True  # Whether the protocol itself fixes the units.
    value_bytes = 2  # what one number typically takes on the wire

    def __init__(self) -> None:
        self.valid = 0
        self.invalid = 0
        self.held = b""

    @abstractmethod
    def feed(self, data: bytes) -> list[Batch]:
        """Take the next bytes, `data`, and give the samples that they complete."""

    def idle(self) -> list[Batch]:
        """The link has gone quiet: give up whatever waits only for later bytes."""
        return []

    def reset(self) -> None:
        """The link was lost, so the next bytes do not continue the held ones."""
        self.held = b""


def tag_name(raw: bytes) -> str | None:
    """The name in `raw`, or None unless that is 1 to `MAX_TAG_BYTES` bytes of printable UTF-8."""
    if not 0 < len(raw) <= MAX_TAG_BYTES:
        return None
    name = raw.decode(errors="replace")
    if not name.isprintable() or "\N{REPLACEMENT CHARACTER}" in name:
        return None
    return name
