"""Gather one series' samples as a file gives them, and then put them in order."""

import math
from itertools import compress

import numpy as np

from ethoedge.recordings.samples import Samples, SampleStore, Spool
from ethoedge.recordings.series import ReadingSummary
from ethoedge.recordings.timing import regular_rate, retime, time_order
from ethoedge.signals.sensors import ACCELERATION, layout_of

_ROWS_FOR_RATE = 200_000
_ROWS_FOR_MAGNITUDE = 200  # of each block
_ROWS_FOR_GLIMPSE = 16  # These nearly always show that every channel has values.


class SeriesBuilder:
    """The samples of one animal and recording so far.

    Attributes:
        store: The samples.
        summary: What has been noticed of their values.
        rows: How many there are.
        start: The earliest time.
        end: The latest time.
        rate_hz: None until `settle`, and after it where the times never advance.
        empty_rows: How many rows were left out for holding no reading at all.
        repeated_rows: How many rows `settle` left out for repeating others exactly.
    """

    def __init__(self, channels: tuple[str, ...], spool: Spool) -> None:
        self._layout = layout_of(channels)
        self._times_increase = True
        self.store = SampleStore(spool)
        self.summary = ReadingSummary()
        self.rows = 0
        self.start = math.inf
        self.end = -math.inf
        self.rate_hz: float | None = None
        self.empty_rows = 0
        self.repeated_rows = 0

    def add_timed(self, samples: Samples) -> None:
        """Take `samples` that have times of their own. Rows with no continuous reading are not samples."""
        if np.isnan(samples.values[:, 0]).any():  # Most blocks pass this quick check.
            is_blank = np.isnan(samples.values[:, self._layout.continuous]).all(axis=1)
            self._set_aside(samples.take(is_blank))
            samples = samples.take(~is_blank)
        self._append(samples)

    def add_untimed(self, samples: Samples, origin: float, rate_hz: float) -> None:
        """Take samples from a table with no times, where every row is one period after the row before.

        Args:
            samples: Their times are not used.
            origin: The time of the series' first sample.
            rate_hz: Samples a second.
        """
        row_numbers = self.rows + np.arange(len(samples.times))
        self._append(samples._replace(times=origin + row_numbers / rate_hz))

    def settle(self, relative: bool) -> None:
        """Find the rate. Only a series whose times need mending is read back into memory, and stored again.

        Args:
            relative: Whether times count from a recording's start.
        """
        if self._times_increase:
            self.rate_hz = regular_rate(self.store.first_times(_ROWS_FOR_RATE))
            if self.rate_hz:
                return
        samples = self.store.take_all()
        samples = samples.take(time_order(samples.times, samples.values, relative))
        even = retime(samples.times)
        self.rate_hz = even.rate_hz
        self.repeated_rows = self.rows - len(even.times)
        self.rows = 0
        self.start = math.inf
        self.end = -math.inf
        self._append(samples._replace(times=even.times))

    def _set_aside(self, blanks: Samples) -> None:
        """Of rows with no continuous reading, keep the lone fixes and count the rest."""
        has_reading = np.isfinite(blanks.values[:, self._layout.intermittent])  # (rows, intermittent channels)
        is_fix = has_reading.any(axis=1)
        self.empty_rows += int(np.count_nonzero(~is_fix))
        if is_fix.any():
            self.store.append_lone_fixes(blanks.take(is_fix))
            self.summary.filled_channels.update(compress(self._layout.intermittent_channels, has_reading.any(axis=0)))

    def _append(self, samples: Samples) -> None:
        times = samples.times
        if not len(times):
            return
        if not (times[0] > self.end and (times[1:] > times[:-1]).all()):
            self._times_increase = False
        self.start = min(self.start, float(times.min()))
        self.end = max(self.end, float(times.max()))
        self.rows += len(times)
        self.store.append(samples)
        self._note_filled_channels(samples.values)
        self._note_magnitude(samples.values)

    def _note_filled_channels(self, values: np.ndarray) -> None:
        channels = self._layout.channels
        if len(self.summary.filled_channels) == len(channels):
            return
        is_filled = np.isfinite(values[:_ROWS_FOR_GLIMPSE]).any(axis=0)
        if not is_filled.all():
            is_filled = np.isfinite(values).any(axis=0)
        self.summary.filled_channels.update(compress(channels, is_filled))

    def _note_magnitude(self, values: np.ndarray) -> None:
        stride = len(values) // _ROWS_FOR_MAGNITUDE + 1
        acceleration = values[::stride, self._layout.positions(ACCELERATION)]
        lengths = np.sqrt((acceleration * acceleration).sum(axis=1))
        live_lengths = np.sort(lengths[lengths > 0])  # A dead sensor's zeros say nothing of its units.
        if len(live_lengths):
            self.summary.magnitudes.append(float(live_lengths[len(live_lengths) // 2]))
