"""Text lines that each carry a time. Only those times show the tag's rate, and where a line was lost or garbled."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ethoedge.core.times import EARLIEST_UNIX
from ethoedge.edge.intake.pieces import Piece
from ethoedge.edge.intake.port import Port
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.signals.live_clock import LiveClock

_TIE_BREAK_S = 1e-5  # parts the lines that share one coarse stamp


class TimedLines:
    """One tag's timed lines on one port. Every batch given to it must have `times`."""

    __slots__ = ("_held", "_last_stamp", "_last_time", "clock")

    def __init__(self, fixed_hz: float | None) -> None:
        """`fixed_hz` is the rate that the settings give, if any."""
        self.clock = LiveClock(fixed_hz)
        self._held: Batch | None = None
        self._last_time = -math.inf  # of the last line that was kept, as it was printed
        self._last_stamp = -math.inf  # the same, with its tie broken

    @property
    def problem(self) -> str | None:
        """Why the times do not show a rate; None if they do, or still may."""
        if self.clock.rate_hz or self.clock.is_learning:
            return None
        if self.clock.is_too_slow:
            return "its times are not in seconds; use the column `millis`, or set the rate"
        return "its times hardly advance, so they do not show its rate; set the rate"

    def pieces(self, batch: Batch, port: Port, arrival: float) -> list[Piece]:
        """Split lines wherever their times skip a sample, or go back.

        A tag's first lines wait until they show its rate, and a line after a gap waits for the next to bear it out.

        Args:
            batch: The next lines.
            port: Where they came from.
            arrival: When, by `time.monotonic()`.
        """
        assert batch.times is not None
        self.clock.learn(batch.times)
        batch = self._joined_to_held(batch)
        rate_hz = self.clock.rate_hz
        if not rate_hz:
            self._held = batch if self.clock.is_learning else None
            return []
        times = batch.times
        assert times is not None
        after_gap = self.clock.gap_rows(np.concatenate([[self._last_time], times])).tolist()
        pieces = []
        for begin, end in pairwise(sorted({0, *after_gap, len(times)})):
            lines = _lines_of(batch, begin, end) if end - begin < len(times) else batch
            if end - begin == 1 and after_gap and (begin or after_gap[0] == 0):
                if end == len(times):
                    self._held = lines
                    break
                if not self._last_time < times[begin] < times[end]:
                    port.garbled += 1
                    continue
            stamps = self._stamps_of(times[begin:end].tolist())
            pieces.append(Piece(lines, port, arrival, stamps, rate_hz, self.clock.longest_step))
        return pieces

    def _joined_to_held(self, batch: Batch) -> Batch:
        held = self._held
        if held is None:
            return batch
        self._held = None
        assert held.times is not None and batch.times is not None
        return replace(
            batch,
            values=np.concatenate([held.values, batch.values]),
            times=np.concatenate([held.times, batch.times]),
            frames=held.frames + batch.frames,
        )

    def _stamps_of(self, times: list[float]) -> list[float]:
        """Stamps that rise with every line, and are the same on every port."""
        stamps = times
        if self.clock.has_ties:
            stamps = []
            for time in times:
                self._last_stamp = self._last_stamp + _TIE_BREAK_S if time == self._last_time else time
                self._last_time = time
                stamps.append(self._last_stamp)
        self._last_time = times[-1]
        self._last_stamp = stamps[-1]
        return stamps


def _lines_of(batch: Batch, begin: int, end: int) -> Batch:
    assert batch.times is not None
    times = batch.times[begin:end]
    utc = bool(times[0] >= EARLIEST_UNIX)
    return replace(batch, values=batch.values[begin:end], times=times, utc=utc, frames=end - begin)
