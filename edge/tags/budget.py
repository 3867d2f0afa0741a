"""One tag's running time budget, from one summary to the next."""

import math
from typing import NamedTuple

from ethoedge.edge.events import Window

_FAR_S = 3600.0


class BudgetTotals(NamedTuple):
    """What a tag did between two summaries."""

    start: float
    end: float
    seconds: dict[str, float]  # in each behaviour that it showed
    observed_seconds: float
    odba: float  # the mean over those seconds, in g


class RunningBudget:
    """Adds up the seconds in each behaviour, and the activity."""

    __slots__ = ("_end", "_odba_seconds", "_seconds", "_start")

    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._seconds: dict[str, float] = {}
        self._odba_seconds = 0.0
        self._start = math.inf
        self._end = -math.inf

    def is_far_from(self, moment: float) -> bool:
        """Whether a window at `moment`, in UTC seconds, is too far from those counted to share their summary."""
        return bool(self._seconds) and not self._start - _FAR_S < moment < self._end + _FAR_S

    def add(self, windows: list[Window], activity: list[float], seconds: float) -> None:
        """Count windows.

        Args:
            windows: At least one, in time order. One with no behaviour widens the span, and is not observed time.
            activity: Each window's ODBA, in g.
            seconds: The length of one window.
        """
        for window, odba in zip(windows, activity):
            if window.behaviour:
                self._seconds[window.behaviour] = self._seconds.get(window.behaviour, 0.0) + seconds
                self._odba_seconds += odba * seconds
        self._start = min(self._start, windows[0].start)
        self._end = max(self._end, windows[-1].end)

    def take_totals(self) -> BudgetTotals | None:
        """The totals so far, or None if nothing was observed. The count starts again."""
        totals = None
        observed_seconds = sum(self._seconds.values())
        if observed_seconds:
            totals = BudgetTotals(
                start=self._start,
                end=self._end,
                seconds=self._seconds,
                observed_seconds=observed_seconds,
                odba=self._odba_seconds / observed_seconds,
            )
        self._restart()
        return totals
