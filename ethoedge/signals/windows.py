"""Samples in, windows out. Files and serial ports share this, and chunking never changes the result.

A stretch is a run of samples with no gap. Windows lie on a grid that starts at their stretch's first sample.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ethoedge.signals.cadence import GAP_PERIODS
from ethoedge.signals.faults import Resolution
from ethoedge.signals.fixes import RecentFixes
from ethoedge.signals.resampling import Resampler
from ethoedge.signals.sensors import ACCELERATION, SENSOR_OF
from ethoedge.signals.spec import SignalSpec

SAME_RATE = 0.01  # Logger crystals differ by about this much; resampling would only blur.
_ROUNDING = 1e-9  # keeps a stretch of exactly n grid samples from counting as n + 1


@dataclass
class Windows:
    """Windows of one source, in time order. Each array but `values` is (windows,)."""

    values: np.ndarray  # (windows, channels, samples)
    start: np.ndarray  # seconds
    label: np.ndarray  # the label code of the middle sample; 0 is unlabelled
    purity: np.ndarray  # the share of samples with that code
    first: np.ndarray  # whether the window opens its stretch
    resolution: np.ndarray  # as `faults.Resolution` had found it, in g

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: np.ndarray | slice) -> "Windows":
        return Windows(**{name: array[rows] for name, array in vars(self).items()})

    @staticmethod
    def join(parts: Sequence["Windows"]) -> "Windows":
        """The windows of all the `parts`, one after another."""
        if len(parts) == 1:
            return parts[0]
        return Windows(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})


def find_gaps(times: np.ndarray, rate_hz: float) -> np.ndarray:
    """The rows at which a new stretch starts, among the `times` of samples that should come at `rate_hz`."""
    steps = times[1:] - times[:-1]
    return ((steps > GAP_PERIODS / rate_hz) | (steps <= 0)).nonzero()[0] + 1


class _HeldSamples(NamedTuple):
    times: np.ndarray  # (samples,)
    values: np.ndarray  # (samples, channels)
    labels: np.ndarray | None  # (samples,)


class _WindowPlaces(NamedTuple):
    """Where windows lie among the held samples. Each array is (windows,)."""

    number: np.ndarray  # within its stretch
    origin: np.ndarray  # the row of its stretch's first sample; below 0 if that is no longer held
    last: np.ndarray  # the row of its stretch's last held sample


class Windower:
    """Cuts one source into windows, breaking at gaps and missing values and resampling where rates differ.

    Args:
        spec: The windows to cut. Samples must come in its channels.
        source_hz: The samples' rate.
        hop: Grid samples from one window's start to the next; by default windows tile the stretch.
    """

    def __init__(self, spec: SignalSpec, source_hz: float, hop: int | None = None) -> None:
        self.spec = spec
        self.source_hz = source_hz
        self.hop = hop or spec.window
        self._layout = spec.layout
        step = source_hz / spec.rate_hz
        self._resampler = None if abs(step - 1) <= SAME_RATE else Resampler(step)
        self._step = step if self._resampler else 1.0  # source samples for each grid sample
        self._reach = self._resampler.reach if self._resampler else 0
        self._fixes: dict[int, RecentFixes] = {}  # by column
        for column, channel in enumerate(spec.channels):
            lasts_seconds = SENSOR_OF[channel].fix_lasts_seconds
            if lasts_seconds is not None:
                self._fixes[column] = RecentFixes(lasts_seconds)

        self._resolution = Resolution()
        self._chunks: list[_HeldSamples] = []
        self._samples_held = 0
        # Of the stretch that is still open:
        self._samples_discarded = 0
        self._windows_cut = 0

    def push(self, times: np.ndarray, values: np.ndarray, labels: np.ndarray | None = None) -> Windows | None:
        """Take the next samples, and return the windows that they complete, if any.

        Args:
            times: (samples,) seconds.
            values: (samples, channels), with NaN where a reading is missing.
            labels: (samples,) label codes, in every call or in none.
        """
        self._chunks.append(_HeldSamples(times, values, labels))
        self._samples_held += len(times)
        next_window_ends = int((self._windows_cut * self.hop + self.spec.window - 1) * self._step)
        if self._samples_discarded + self._samples_held <= next_window_ends + self._reach:
            return None
        return self._cut(closing=False)

    def end(self) -> Windows | None:
        """Close the open stretch, and return the windows that were waiting only for the filter."""
        return self._cut(closing=True) if self._samples_held else None

    def _cut(self, closing: bool) -> Windows | None:
        held = self._take_held()
        if not self._resolution.is_settled:
            self._resolution.learn(held.values[:, self._layout.positions(ACCELERATION)])
        count = len(held.times)
        numbers: list[int] = []
        origins: list[int] = []
        lasts: list[int] = []
        origin = -self._samples_discarded
        cut_before = self._windows_cut
        # Plain numbers, since a gateway's one stretch would spend longer in numpy's calls than in the work.
        for end in [*find_gaps(held.times, self.source_hz).tolist(), count]:
            is_open = end == count and not closing
            usable_samples = end - origin - self._reach * is_open  # The filter needs samples that have not come yet.
            grid_samples = math.ceil(usable_samples / self._step - _ROUNDING)
            to_cut = max((grid_samples - self.spec.window) // self.hop + 1 - cut_before, 0)
            numbers += range(cut_before, cut_before + to_cut)
            origins += [origin] * to_cut
            lasts += [end - 1] * to_cut
            if is_open:
                cut_before += to_cut
            else:
                origin, cut_before = end, 0
        windows = None
        if numbers:
            windows = self._gather(held, _WindowPlaces(np.array(numbers), np.array(origins), np.array(lasts)))

        self._windows_cut = 0
        self._samples_discarded = 0
        if not closing and count:
            self._windows_cut = cut_before
            self._hold_open_stretch(held, origin)
        for fixes in self._fixes.values():
            fixes.keep_latest(self._samples_held + 1 + self._reach)
        return windows

    def _take_held(self) -> _HeldSamples:
        """All the held samples that are whole, after noting their fixes."""
        times = np.concatenate([chunk.times for chunk in self._chunks])
        # Joined a channel at a time, which is how tables give them and how windows want them.
        values = np.concatenate([chunk.values.T for chunk in self._chunks], axis=1).T
        given_labels = [chunk.labels for chunk in self._chunks if chunk.labels is not None]
        labels = np.concatenate(given_labels) if given_labels else None
        self._chunks = []
        self._samples_held = 0

        for column, fixes in self._fixes.items():
            fixes.add(times, values[:, column])
        present = np.isfinite(values[:, self._layout.continuous])
        if present.all():
            return _HeldSamples(times, values, labels)
        whole = present.all(axis=1)  # Dropping a row leaves a gap in time, which breaks the stretch.
        return _HeldSamples(times[whole], values[whole], None if labels is None else labels[whole])

    def _hold_open_stretch(self, held: _HeldSamples, origin: int) -> None:
        """Keep the samples that later windows need, and always one, to show a later gap."""
        first_needed = int(origin + self._windows_cut * self.hop * self._step) - self._reach
        first_kept = min(max(first_needed, origin, 0), len(held.times) - 1)
        values = held.values[first_kept:].copy("K")
        if self._fixes:
            values[:, self._layout.intermittent] = np.nan  # Those fixes are already noted.
        labels = None if held.labels is None else held.labels[first_kept:].copy()
        self._chunks = [_HeldSamples(held.times[first_kept:].copy(), values, labels)]
        self._samples_held = len(values)
        self._samples_discarded = first_kept - origin

    def _gather(self, held: _HeldSamples, places: _WindowPlaces) -> Windows:
        length = self.spec.window
        continuous = self._layout.continuous
        grid_starts = places.number * self.hop
        if self._resampler:
            positions = grid_starts * self._step  # in source samples from the origin, so not always whole
            first_rows = places.origin + positions.astype(np.int64)
            last_positions = ((grid_starts + length - 1) * self._step).astype(np.int64)
            last_rows = np.minimum(places.origin + last_positions, places.last)
            starts = held.times[first_rows] + positions % 1 / self.source_hz
        else:
            first_rows = places.origin + grid_starts
            last_rows = first_rows + (length - 1)
            starts = held.times[first_rows]

        values = np.empty((len(first_rows), len(self.spec.channels), length), np.float32)
        samples = held.values[:, continuous]
        if self._resampler:
            self._resampler.fill(values[:, continuous], samples, grid_starts, places.origin, places.last)
        else:
            values[:, continuous] = _windows_from(samples, first_rows, length)
        for column, fixes in self._fixes.items():
            values[:, column] = fixes.latest_by(held.times[last_rows])[:, None]

        label, purity = _window_labels(held.labels, first_rows, last_rows)
        return Windows(
            values=values,
            start=starts,
            label=label,
            purity=purity,
            first=places.number == 0,
            resolution=np.full(len(first_rows), self._resolution.least_step, np.float32),
        )


def _windows_from(samples: np.ndarray, first_rows: np.ndarray, length: int) -> np.ndarray:
    """From (samples, channels) to (windows, channels, length)."""
    if len(first_rows) == 1:  # as on a gateway, where making the view would take longer than all the rest
        return samples[first_rows[0] : first_rows[0] + length].T[None]
    return sliding_window_view(samples, length, axis=0)[first_rows]


def _window_labels(
    labels: np.ndarray | None, first_rows: np.ndarray, last_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each window's label and purity."""
    if labels is None:
        return np.zeros(len(first_rows), np.int32), np.ones(len(first_rows), np.float32)
    middle = labels[(first_rows + last_rows) // 2]
    longest = (last_rows - first_rows).max() + 1
    rows = np.minimum(first_rows[:, None] + np.arange(longest), last_rows[:, None])
    return middle, (labels[rows] == middle[:, None]).mean(axis=1, dtype=np.float32)
