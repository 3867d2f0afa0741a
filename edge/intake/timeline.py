"""Give one tag's samples evenly spaced times that follow its clock, or their arrival where it has none."""

import math
import time

import numpy as np

_SLEW = 0.03  # Drift is absorbed by stretching periods this much at most, so it never looks like a gap.
_LATE_SLEW = _SLEW / 3  # A late delivery is more often the link's doing than the clock's, so it is believed less.
_ARRIVAL_JITTER_S = 0.25
_NOT_REAL_TIME_S = 5.0  # Samples this far ahead of their arrival are a replay.
_REANCHOR_S = 60.0  # A tag's clock that jumps by more than this has been set anew.
_LEAST_CLOCK_STEP_S = 0.1


class SteadyClock:
    """UTC as the system clock gave it at the start, carried on by a clock that never steps."""

    def __init__(self) -> None:
        self._epoch = time.time() - time.monotonic()

    def at(self, monotonic: float) -> float:
        """This clock's time when `time.monotonic()` was `monotonic`."""
        return monotonic + self._epoch

    def step(self) -> float:
        """The seconds by which the system clock has been set since the start. Add it to this clock's times."""
        step = time.time() - time.monotonic() - self._epoch
        return step if abs(step) > _LEAST_CLOCK_STEP_S else 0.0


class Timeline:
    """The times of one tag's samples."""

    __slots__ = ("_next", "_offset", "_tag_time")

    def __init__(self) -> None:
        self._next = -math.inf  # the time of the next sample, if the stretch goes on
        self._offset: float | None = None  # arrival time less tag time, over the quickest deliveries
        self._tag_time = -math.inf  # of the latest batch

    def stamp(
        self, count: int, rate_hz: float, *, arrival: float, tag_time: float | None, utc: bool, fresh: bool
    ) -> np.ndarray:
        """The (count,) times of the next samples, in UTC seconds.

        Args:
            count: How many samples there are, at least one.
            rate_hz: Their rate.
            arrival: When the last of them arrived, in UTC seconds.
            tag_time: The time of the first on the tag's clock; None where it has no clock.
            utc: Whether the tag's clock gives UTC.
            fresh: Whether they open a stretch.
        """
        period = 1 / rate_hz
        by_arrival = arrival - count * period  # the time of the first sample, had the link no delay
        if tag_time is None:
            target = by_arrival
        elif utc:
            target = tag_time
        else:
            target = tag_time + self._clock_offset(tag_time, by_arrival, fresh)

        if not fresh:
            start = self._next
            error = target - start
            if tag_time is not None or _arrival_shows_drift(error):
                period += _clamp(error / count, -_SLEW * period, _SLEW * period)
        elif tag_time is None:
            start = max(target, self._next + period)  # The break must show as a gap, however soon these came.
        else:
            start = target
        self._next = start + count * period
        return start + period * np.arange(count)

    def _clock_offset(self, tag_time: float, by_arrival: float, fresh: bool) -> float:
        elapsed = tag_time - self._tag_time
        self._tag_time = tag_time
        lag = by_arrival - tag_time
        if self._offset is None or (fresh and _was_set_anew(elapsed, lag - self._offset)):
            self._offset = lag
        else:
            self._offset += _clamp(lag - self._offset, -_SLEW * elapsed, _LATE_SLEW * elapsed)
        return self._offset


def _arrival_shows_drift(error: float) -> bool:
    return abs(error) > _ARRIVAL_JITTER_S and error > -_NOT_REAL_TIME_S


def _was_set_anew(elapsed: float, jump: float) -> bool:
    """Whether the tag has rebooted, or its counter has wrapped."""
    return elapsed < 0 or abs(jump) > _REANCHOR_S + _SLEW * elapsed


def _clamp(value: float, least: float, most: float) -> float:
    return max(least, min(most, value))
