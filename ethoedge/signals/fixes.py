"""The recent readings of an intermittent channel, such as GPS speed."""

import numpy as np

# Times that differ by less than these are the same moment, apart from rounding.
_SAME_TIME_S = 1e-6
_NOT_YET_S = -1e-5


class RecentFixes:
    """One channel's fixes.

    Args:
        lasts_seconds: How long a fix holds.
    """

    __slots__ = ("_lasts_seconds", "_times", "_values")

    def __init__(self, lasts_seconds: float) -> None:
        self._lasts_seconds = lasts_seconds
        self._times = np.empty(0)
        self._values = np.empty(0, np.float32)

    def add(self, times: np.ndarray, values: np.ndarray) -> None:
        """Take samples' `times` and the channel's `values`, which are NaN between fixes. Both are (samples,)."""
        fixed = np.isfinite(values)
        self._times = np.concatenate([self._times, times[fixed]])
        self._values = np.concatenate([self._values, values[fixed]])

    def keep_latest(self, count: int) -> None:
        """Forget all but the last `count` fixes."""
        if len(self._values) > count:
            self._times = self._times[-count:].copy()
            self._values = self._values[-count:].copy()

    def latest_by(self, moments: np.ndarray) -> np.ndarray:
        """The fix that holds at each of the `moments`, or NaN. Using a later one would make the gateway wait."""
        if not len(self._values):
            return np.full(len(moments), np.nan, np.float32)
        order = np.argsort(self._times, kind="stable")
        fixes_by_then = np.searchsorted(self._times[order], moments + _SAME_TIME_S, side="right")
        latest = order[np.maximum(fixes_by_then - 1, 0)]
        age = moments - self._times[latest]
        return np.where((age > _NOT_YET_S) & (age <= self._lasts_seconds), self._values[latest], np.nan)
