"""A run of one tag's samples as one port heard it, and whether one such run leads on to another."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ethoedge.edge.intake.port import Port
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.firmware_bridge.frames import SEQUENCE_NUMBERS
from ethoedge.firmware_bridge.sequences import tolerance_periods

_EARLIEST_UTC = 1_199_145_600  # 2008. A clock chip that has lost its power starts again in 1970 or 2000.
_DAY_S = 86400
_MOST_LOST_OVER_WRAP = 4096
_LONGEST_LOSS_S = 2.0  # A longer gap between lines may be the pause between bursts.


@dataclass(slots=True)
class Piece:
    """Consecutive frames or lines. Times are on the tag's clock, but for `arrival`."""

    batch: Batch
    port: Port
    arrival: float  # by `time.monotonic()`
    stamps: Sequence[float]  # of each frame or line, rising; empty where they carry no time
    rate_hz: float
    longest_step: float = 0.0  # from one line to the next, if none is lost
    fresh: bool = False  # whether it opens a stretch: on its port, and once merged, among all
    late: bool = False  # whether it fills a gap that later samples have already passed
    new_clock: bool = False  # whether the tag's clock has started anew just before it
    is_believed: bool = False  # whether its stamps are taken for UTC

    @property
    def claims_recent_date(self) -> bool:
        """Whether its stamps claim to be UTC, and are recent enough for that."""
        return self.batch.utc and self.stamps[0] >= _EARLIEST_UTC

    @property
    def has_date(self) -> bool:
        """Whether its stamps could be UTC. Those that could and those that could not are of different clocks."""
        return self.batch.utc and _EARLIEST_UTC <= self.stamps[0] < time.time() + _DAY_S

    @property
    def end(self) -> float:
        """When the sample after its last is due."""
        sizes = self.batch.frame_sizes
        return self.stamps[-1] + (sizes[-1] if sizes else 1) / self.rate_hz

    def rows(self, begin: int, end: int) -> slice:
        """The samples of the frames or lines from `begin` up to `end`."""
        sizes = self.batch.frame_sizes
        return slice(sum(sizes[:begin]), sum(sizes[:end])) if sizes else slice(begin, end)

    def part(self, begin: int, end: int) -> "Piece":
        """Only the frames or lines from `begin` up to `end`."""
        whole = self.batch
        batch = replace(
            whole,
            values=whole.values[self.rows(begin, end)],
            ends=whole.ends and end == len(self.stamps),
            frames=end - begin,
            frame_sizes=whole.frame_sizes[begin:end],
            sequence=None if whole.sequence is None else (whole.sequence + begin) % SEQUENCE_NUMBERS,
        )
        return replace(self, batch=batch, stamps=self.stamps[begin:end])

    def edge(self) -> "Edge":
        """What it asks of the piece after it."""
        batch = self.batch
        last = self.stamps[-1]
        if batch.sequence is None:
            return Edge(last, None, math.nextafter(last, math.inf), last + self.longest_step, batch.ends)
        samples = batch.frame_sizes[-1]
        due = last + samples / self.rate_hz
        tolerance = tolerance_periods(samples) / self.rate_hz
        number = (batch.sequence + batch.frames) % SEQUENCE_NUMBERS
        return Edge(last, number, due - tolerance, due + tolerance, batch.ends)


class Edge(NamedTuple):
    """The end of a piece."""

    stamp: float  # of its last frame or line
    next_number: int | None  # None for lines
    next_from: float  # The next stamp of the same stretch lies between these two.
    next_until: float
    ends: bool  # whether a burst ends here

    def leads_to(self, piece: Piece) -> bool:
        """Whether nothing is missing between here and `piece`. The tag may have paused."""
        if piece.batch.sequence != self.next_number or piece.stamps[0] < self.next_from:
            return False
        return self.next_number is not None or piece.stamps[0] <= self.next_until

    def shares_stretch_with(self, piece: Piece) -> bool:
        """Whether `piece` goes on from here with no pause."""
        is_in_time = self.next_from <= piece.stamps[0] <= self.next_until
        return is_in_time and piece.batch.sequence == self.next_number and not self.ends


class Hole(NamedTuple):
    """Stamps between `after` and `before` that have not come."""

    after: float
    before: float
    edge: Edge | None  # of what came before it; None if nothing has
    number: int | None  # of the frame after it; None for lines
    rate_hz: float  # 0 if nothing is known of what came after it

    @classmethod
    def up_to(cls, piece: Piece, after: float, edge: Edge | None) -> "Hole":
        """The hole that ends where a piece begins.

        Args:
            piece: What came after it.
            after: The stamp before it.
            edge: The end of what came before it, if anything did.
        """
        return cls(after, piece.stamps[0], edge, piece.batch.sequence, piece.rate_hz)

    @property
    def lost(self) -> int:
        """How many frames or lines it is known to lack."""
        edge = self.edge
        if edge is None:
            return 0
        seconds = self.before - self.after
        if edge.next_number is None or self.number is None:
            if self.before <= edge.next_until:
                return 0
            return max(1, round(seconds * self.rate_hz) - 1) if seconds < _LONGEST_LOSS_S else 1
        skipped = (self.number - edge.next_number) % SEQUENCE_NUMBERS
        # More numbers than there was time for show that the count began again, as does a long way round to a low one.
        has_begun_again = self.number < edge.next_number and skipped > _MOST_LOST_OVER_WRAP
        return 0 if has_begun_again or skipped > seconds * self.rate_hz else skipped
