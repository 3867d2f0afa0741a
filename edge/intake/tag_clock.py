"""Where a tag's own clock stands against the gateway's: an offset and a drift, fitted to the quickest deliveries.

A delivery can be late but never early, so the fit is the line that runs closest beneath them all.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

MOST_DRIFT = 0.06

_JITTER_S = 0.4
_WANDER = 0.001  # of the drift, as with temperature
_USEFUL_DOUBT_S = 3.0
_SHORTEST_BUCKET_S = 2.0  # Of the deliveries in each bucket of time, only the quickest is kept.
_LONGEST_BUCKET_S = 20.0
_BUCKETS_IN_SPAN = 8
_MOST_POINTS = 24
_TRUSTED_POINTS = 4
_LONGEST_SPAN_S = 1800.0
_ASLEEP_S = 60.0  # Later than this, the clock has more likely stood still than the samples have waited.
_LATE_FOR_GOOD_S = 120.0
_LATE_SIGHTINGS = 3

_Point = tuple[float, float]  # a stamp, and its arrival less that stamp


@dataclass(slots=True)
class _LateSpell:
    """Deliveries that are all late by about the same time."""

    lateness: float
    since: float
    last_sighting: float
    sightings: int = 1


class TagClock:
    """Stamps are seconds on the tag's clock, and arrivals are on the gateway's."""

    __slots__ = ("_anchor", "_bucket_end", "_drift", "_drift_error", "_late", "_offset", "_points")

    def __init__(self) -> None:
        self._points: list[_Point] = []
        self._bucket_end = 0.0
        self._anchor = 0.0  # the stamp at which the offset holds
        self._offset = 0.0
        self._drift = 0.0
        self._drift_error = MOST_DRIFT
        self._late: _LateSpell | None = None

    def time_of(self, stamp: float) -> float:
        """The gateway's time at `stamp`."""
        return stamp + self._offset + self._drift * (stamp - self._anchor)

    def is_sure_of(self, stamp: float) -> bool:
        """Whether `time_of(stamp)` is good to a fraction of a second."""
        return len(self._points) >= _TRUSTED_POINTS and self._doubt(stamp) < 2 * _JITTER_S

    def _doubt(self, stamp: float) -> float:
        return _JITTER_S + self._drift_error * abs(stamp - self._points[-1][0])

    def forget_offset(self) -> None:
        """The clock has started anew. It is the same crystal, so a drift that is well known stays."""
        if len(self._points) < _TRUSTED_POINTS and self._drift_error > 2 * _WANDER:
            self._drift = 0.0
            self._drift_error = MOST_DRIFT
        self._points = []
        self._late = None

    def observe(self, stamp: float, arrival: float) -> float:
        """Learn that `stamp` came at `arrival`. Gives the seconds by which the clock had to be set anew, or 0."""
        if not self._points:
            self._start_at(stamp, arrival)
            return 0.0
        lateness = arrival - self.time_of(stamp)
        doubt = self._doubt(stamp)
        # After a long silence the fit says too little to call a delivery late.
        most_late = doubt + _ASLEEP_S if doubt > _USEFUL_DOUBT_S else doubt
        if -doubt <= lateness <= most_late:
            self._late = None
            self._add(stamp, arrival, lateness)
            return 0.0
        if 0 < lateness < _ASLEEP_S + doubt and not self._is_late_for_good(lateness, arrival, doubt):
            return 0.0
        if len(self._points) < _TRUSTED_POINTS and len(self._points) > 1:
            self._drift_error = MOST_DRIFT  # One of so few deliveries was late, and gave a false drift.
        self.forget_offset()
        self._start_at(stamp, arrival)
        return lateness

    def _start_at(self, stamp: float, arrival: float) -> None:
        self._points = [(stamp, arrival - stamp)]
        self._bucket_end = stamp + _SHORTEST_BUCKET_S
        self._anchor, self._offset = self._points[0]

    def _is_late_for_good(self, lateness: float, arrival: float, doubt: float) -> bool:
        spell = self._late
        if spell is None or lateness < spell.lateness - doubt:
            self._late = _LateSpell(lateness, since=arrival, last_sighting=arrival)
            return False
        if lateness > spell.lateness + doubt or arrival - spell.last_sighting < _LONGEST_BUCKET_S:
            return False
        spell.last_sighting = arrival
        spell.sightings += 1
        return spell.sightings >= _LATE_SIGHTINGS and arrival - spell.since >= _LATE_FOR_GOOD_S

    def _add(self, stamp: float, arrival: float, lateness: float) -> None:
        points = self._points
        if stamp < self._bucket_end:
            last_stamp, last_lag = points[-1]
            if stamp > last_stamp and lateness < last_stamp + last_lag - self.time_of(last_stamp):
                points[-1] = (stamp, arrival - stamp)
            self._offset += min(lateness, 0)
            return
        last_stamp = points[-1][0]
        if self._doubt(stamp) > _USEFUL_DOUBT_S:
            # Seen from so far, they are one point. Their own slope would say less than the line from them to here.
            points[:] = [(last_stamp, self.time_of(last_stamp) - last_stamp)]
        points.append((stamp, arrival - stamp))
        while len(points) > _MOST_POINTS or (len(points) > _TRUSTED_POINTS and stamp - points[0][0] > _LONGEST_SPAN_S):
            del points[0]
        span = stamp - points[0][0]
        self._bucket_end = stamp + min(max(span / _BUCKETS_IN_SPAN, _SHORTEST_BUCKET_S), _LONGEST_BUCKET_S)
        error = _JITTER_S / span + _WANDER
        # After a reboot, the drift from before it is the better one for a while.
        if error < min(2 * self._drift_error, MOST_DRIFT) or len(points) >= _MOST_POINTS:
            self._drift = min(max(_slope_beneath(points), -MOST_DRIFT), MOST_DRIFT)
            self._drift_error = min(error, MOST_DRIFT)
        self._anchor = stamp
        self._offset = min(lag + self._drift * (stamp - earlier) for earlier, lag in points)


def _slope_beneath(points: list[_Point]) -> float:
    """The slope of the line closest beneath all the points: that of their lower hull, at their middle."""
    hull: list[_Point] = []
    for point in points:
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) >= _slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    middle = fmean(stamp for stamp, _ in points)
    return next(_slope(left, right) for left, right in pairwise(hull) if right[0] >= middle)


def _slope(left: _Point, right: _Point) -> float:
    return (right[1] - left[1]) / max(right[0] - left[0], math.ulp(1))
