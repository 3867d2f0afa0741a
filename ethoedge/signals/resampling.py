"""Changing a signal's rate, with a filter that removes what would alias."""

import math
from functools import lru_cache

import numpy as np

_ZERO_CROSSINGS = 8  # of the sinc, on each side
_KAISER_BETA = 6
_PASSBAND = 0.9  # of the new Nyquist rate, when the rate falls
_PHASES = 512  # A position between two samples is rounded to one of this many.
_VALUES_AT_ONCE = 1 << 21


@lru_cache(maxsize=32)
def _low_pass(step: float) -> np.ndarray:
    """Kaiser-windowed sinc taps, as (phases + 1, taps)."""
    cutoff = _PASSBAND / step if step > 1 else 1.0
    reach = math.ceil(_ZERO_CROSSINGS / cutoff)
    offsets = np.arange(-reach + 1, reach + 1) - np.arange(_PHASES + 1)[:, None] / _PHASES
    kaiser = np.i0(_KAISER_BETA * np.sqrt(np.maximum(1 - (offsets / reach) ** 2, 0)))
    taps = np.sinc(offsets * cutoff) * kaiser
    return (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


class Resampler:
    """Reads windows off a grid of another rate.

    Args:
        step: Source samples for each sample of the grid.

    Attributes:
        reach: How many source samples the filter reads on each side of a position.
    """

    __slots__ = ("_step", "_taps", "reach")

    def __init__(self, step: float) -> None:
        self._step = step
        self._taps = _low_pass(step)
        self.reach = self._taps.shape[1] // 2

    def fill(
        self, out: np.ndarray, samples: np.ndarray, grid_starts: np.ndarray, origins: np.ndarray, lasts: np.ndarray
    ) -> None:
        """Compute windows.

        Args:
            out: (windows, channels, window length), to write to.
            samples: (samples, channels) at the source's rate.
            grid_starts: (windows,): where each window starts on its stretch's grid.
            origins: (windows,): the row of `samples` at which that grid starts; below 0 if that row is gone.
            lasts: (windows,): the last row of the stretch.
        """
        count, _, length = out.shape
        samples = np.ascontiguousarray(samples)
        tap_offsets = np.arange(1 - self.reach, self.reach + 1)
        batch_size = max(1, _VALUES_AT_ONCE // (length * len(tap_offsets)))
        for start in range(0, count, batch_size):
            batch = slice(start, start + batch_size)
            positions = (grid_starts[batch, None] + np.arange(length)) * self._step  # (windows, length)
            taps = self._taps[np.rint(positions % 1 * _PHASES).astype(np.int64)]  # (windows, length, taps)
            rows = (origins[batch, None] + positions.astype(np.int64))[..., None] + tap_offsets
            # Past a stretch's edge its end sample is held: zeros there would look like movement.
            np.clip(rows, np.maximum(origins[batch], 0)[:, None, None], lasts[batch, None, None], out=rows)
            filtered = taps[:, :, None] @ samples.take(rows, axis=0)  # (windows, length, 1, channels)
            out[batch] = filtered[:, :, 0].transpose(0, 2, 1)
