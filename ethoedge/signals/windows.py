"""Samples in, windows out. Files and serial ports share this, and chunking never changes the result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ethoedge.signals.spec import SignalSpec

GAP_PERIODS = 1.5  # A step longer than this has lost a sample.
SAME_RATE = 0.01  # Logger crystals differ by about this much; resampling would only blur.
SPEED_MAX_AGE_S = 30.0
_ZERO_CROSSINGS = 8
_PHASES = 512
_GATHER_VALUES = 1 << 21


@dataclass
class Windows:
    values: np.ndarray  # (windows, channels, samples); speed is constant in a window, NaN with no fix
    start: np.ndarray
    label: np.ndarray  # the label code of the middle sample; 0 is unlabelled
    purity: np.ndarray  # the share of samples with that code
    first: np.ndarray  # whether the window opens its stretch

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: np.ndarray | slice) -> "Windows":
        return Windows(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence["Windows"]) -> "Windows":
        if len(parts) == 1:
            return parts[0]
        return Windows(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Windows)))


@lru_cache(maxsize=32)
def _low_pass(step: float) -> np.ndarray:
    """Kaiser-windowed sinc taps, a row for each fractional position, cut below the lower Nyquist rate."""
    cutoff = 0.9 / max(step, 1.0) if step > 1 else 1.0
    reach = math.ceil(_ZERO_CROSSINGS / cutoff)
    offsets = np.arange(-reach + 1, reach + 1) - np.arange(_PHASES + 1)[:, None] / _PHASES
    taps = np.sinc(offsets * cutoff) * np.i0(6 * np.sqrt(np.maximum(1 - (offsets / reach) ** 2, 0)))
    return (taps / taps.sum(1, keepdims=True)).astype(np.float32)


def find_gaps(times: np.ndarray, rate_hz: float) -> np.ndarray:
    """The indices at which a new stretch starts."""
    steps = np.diff(times)
    return np.flatnonzero((steps > GAP_PERIODS / rate_hz) | (steps <= 0)) + 1


class Windower:
    """Cuts one source into windows, breaking at gaps and missing values and resampling where rates differ."""

    def __init__(self, spec: SignalSpec, source_hz: float, hop: int | None = None) -> None:
        self.spec, self.source_hz, self.hop = spec, source_hz, hop or spec.window
        step = source_hz / spec.rate_hz
        self._step = 1.0 if abs(step - 1) <= SAME_RATE else step
        self._taps = None if self._step == 1 else _low_pass(self._step)
        self._reach = 0 if self._taps is None else self._taps.shape[1] // 2
        self._chunks: list[tuple[np.ndarray, np.ndarray, np.ndarray | None]] = []
        self._held = 0
        self._discarded = 0  # samples of the open stretch that came before the held ones
        self._cut = 0  # windows already cut from the open stretch
        self._fix_times, self._fixes = np.empty(0), np.empty(0, np.float32)

    def push(self, times: np.ndarray, values: np.ndarray, labels: np.ndarray | None = None) -> Windows | None:
        """Take (samples, channels) values and return the windows that they complete."""
        self._chunks.append((times, values, labels))
        self._held += len(times)
        last_position = (self._cut * self.hop + self.spec.window - 1) * self._step
        if self._discarded + self._held <= int(last_position) + self._reach:
            return None
        return self._cut_windows(closed=False)

    def end(self) -> Windows | None:
        """Close the open stretch, flushing the filter."""
        return self._cut_windows(closed=True) if self._held else None

    def _take(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        times = np.concatenate([chunk[0] for chunk in self._chunks])
        values = np.concatenate([chunk[1].T for chunk in self._chunks], 1).T
        given = [chunk[2] for chunk in self._chunks if chunk[2] is not None]
        labels = np.concatenate(given) if given else None
        self._chunks, self._held = [], 0
        if self.spec.has_speed:
            fixed = np.isfinite(values[:, -1])
            self._fix_times = np.concatenate([self._fix_times, times[fixed]])
            self._fixes = np.concatenate([self._fixes, values[fixed, -1]])
        motion = values[:, : self.spec.motion_channels]
        if np.isfinite(motion).all():
            return times, values, labels
        whole = np.isfinite(motion).all(1)  # Dropping a row leaves a gap in time, which breaks the stretch.
        return times[whole], values[whole], None if labels is None else labels[whole]

    def _cut_windows(self, closed: bool) -> Windows | None:
        times, values, labels = self._take()
        size, step = self.spec.window, self._step
        edges = np.concatenate([[0], find_gaps(times, self.source_hz), [len(times)]])
        origin = edges[:-1].copy()
        origin[0] = -self._discarded
        usable = edges[1:] - origin
        if not closed:
            usable[-1] -= self._reach
        counts = np.maximum((np.ceil(usable / step - 1e-9).astype(np.int64) - size) // self.hop + 1, 0)
        already = np.zeros_like(counts)
        already[0] = self._cut
        fresh = np.maximum(counts - already, 0)

        windows = None
        if total := int(fresh.sum()):
            stretch = np.repeat(np.arange(len(fresh)), fresh)
            number = np.arange(total) + (already + fresh - np.cumsum(fresh))[stretch]
            windows = self._gather(times, values, labels, origin[stretch], edges[1:][stretch] - 1, number)

        self._cut = self._discarded = 0
        keep = len(times)
        if not closed and len(times):
            self._cut = int(already[-1] + fresh[-1])
            needed = int(origin[-1] + self._cut * self.hop * step) - self._reach
            keep = min(max(needed, int(edges[-2])), len(times) - 1)  # One sample stays, to show a later gap.
            self._discarded = keep - int(origin[-1])
            tail = values[keep:].copy("K")
            if self.spec.has_speed:
                tail[:, -1] = np.nan  # Its fixes are already noted.
            self._chunks = [(times[keep:].copy(), tail, None if labels is None else labels[keep:].copy())]
            self._held = len(tail)
        if len(self._fixes) > 1:
            recent = min(len(self._fixes), self._held + 1 + self._reach)
            self._fix_times, self._fixes = self._fix_times[-recent:].copy(), self._fixes[-recent:].copy()
        return windows

    def _gather(
        self,
        times: np.ndarray,
        values: np.ndarray,
        labels: np.ndarray | None,
        origin: np.ndarray,
        last: np.ndarray,
        number: np.ndarray,
    ) -> Windows:
        spec, motion = self.spec, self.spec.motion_channels
        position = number * self.hop * self._step
        begin = origin + position.astype(np.int64)
        finish = np.minimum(origin + ((number * self.hop + spec.window - 1) * self._step).astype(np.int64), last)
        out = np.empty((len(number), len(spec.channels), spec.window), np.float32)
        if self._taps is None:
            out[:, :motion] = sliding_window_view(values[:, :motion], spec.window, axis=0)[begin]
        else:
            samples = np.ascontiguousarray(values[:, :motion])
            batch = max(1, _GATHER_VALUES // (spec.window * self._taps.shape[1]))
            for at in range(0, len(number), batch):
                rows = slice(at, at + batch)
                out[rows, :motion] = self._resample(samples, origin[rows], last[rows], number[rows])
        if spec.has_speed:
            out[:, -1] = self._speed(times[finish])[:, None]
        if labels is None:
            label, purity = np.zeros(len(number), np.int32), np.ones(len(number), np.float32)
        else:
            label = labels[(begin + finish) // 2]
            spanned = np.minimum(begin[:, None] + np.arange((finish - begin).max() + 1), finish[:, None])
            purity = (labels[spanned] == label[:, None]).mean(1, dtype=np.float32)
        return Windows(out, times[begin] + position % 1 / self.source_hz, label, purity, number == 0)

    def _resample(self, values: np.ndarray, origin: np.ndarray, last: np.ndarray, number: np.ndarray) -> np.ndarray:
        assert self._taps is not None
        position = (number[:, None] * self.hop + np.arange(self.spec.window)) * self._step
        taps = self._taps[np.rint(position % 1 * _PHASES).astype(np.int64)]
        source = (origin[:, None] + position.astype(np.int64))[..., None] + np.arange(1 - self._reach, self._reach + 1)
        # Past a stretch's edge its end sample is held: zeros there would look like movement.
        np.clip(source, np.maximum(origin, 0)[:, None, None], last[:, None, None], out=source)
        return (taps[:, :, None] @ values.take(source, axis=0))[:, :, 0].transpose(0, 2, 1)

    def _speed(self, ends: np.ndarray) -> np.ndarray:
        """The latest fix by each window's end. A later one would make the gateway wait."""
        if not len(self._fixes):
            return np.full(len(ends), np.nan, np.float32)
        order = np.argsort(self._fix_times, kind="stable")
        latest = order[np.maximum(np.searchsorted(self._fix_times[order], ends + 1e-6, side="right") - 1, 0)]
        age = ends - self._fix_times[latest]
        return np.where((age > -1e-5) & (age <= SPEED_MAX_AGE_S), self._fixes[latest], np.nan)
