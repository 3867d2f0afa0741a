"""Text lines that each carry a time. Only those times show the tag's rate, and where a line was lost."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.signals.live_clock import LiveClock


class UnbrokenParts(NamedTuple):
    """A batch, split at its gaps."""

    batches: list[Batch]  # each with the time of its first sample
    gaps: int  # counting one before the first line, if there is one


class TimedLines:
    """One tag's timed lines. Every batch given to it must have `times`."""

    __slots__ = ("_held", "_last_time", "clock")

    def __init__(self, fixed_hz: float | None) -> None:
        """`fixed_hz` is the rate that the settings give, if any."""
        self.clock = LiveClock(fixed_hz)
        self._held: Batch | None = None
        self._last_time = -math.inf  # on the tag's clock

    def hold(self, batch: Batch) -> None:
        """Keep `batch` back until more lines come."""
        self._held = batch

    def joined_to_held(self, batch: Batch) -> Batch:
        """`batch`, with any lines that were kept back put before it."""
        held = self._held
        if held is None:
            return batch
        self._held = None
        assert held.times is not None and batch.times is not None
        return replace(
            batch,
            values=np.concatenate([held.values, batch.values]),
            times=np.concatenate([held.times, batch.times]),
            fresh=True,
            frames=held.frames + batch.frames,
        )

    def split_at_gaps(self, batch: Batch) -> UnbrokenParts:
        """Split `batch` wherever its times skip a sample, or go back."""
        times = batch.times
        assert times is not None
        since_last_line = np.concatenate([[self._last_time], times])
        after_gap = set(self.clock.gap_rows(since_last_line).tolist())  # rows of `batch`
        self._last_time = times[-1]
        parts = [
            replace(
                batch,
                values=batch.values[begin:end],
                time=float(times[begin]),
                fresh=begin in after_gap or batch.fresh,
                frames=end - begin,
            )
            for begin, end in pairwise(sorted({0, *after_gap, len(times)}))
        ]
        return UnbrokenParts(batches=parts, gaps=len(after_gap))
