"""What a survey leaves behind: a way to say which of its groups any window is in."""

from dataclasses import dataclass

import numpy as np

from ethoedge.discovery.drift import Drift
from ethoedge.discovery.herd_space import HerdSpace
from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.spec import SignalSpec

NO_GROUP = -1
_ROWS_AT_ONCE = 64


@dataclass
class HerdMap:
    """A window is in the group of the sampled window nearest to it."""

    spec: SignalSpec
    reference: Reference
    drift: Drift
    space: HerdSpace
    points: np.ndarray  # (sampled windows, dimensions), smoothed
    groups: np.ndarray  # (sampled windows,) group numbers, or NO_GROUP
    limits: np.ndarray  # (sampled windows,): the squared distance beyond which a window is not like it

    def groups_in_stream(self, records: np.ndarray) -> np.ndarray:
        """The (windows,) group numbers of one tag's consecutive `records`, as bouts."""
        follows = np.ones(len(records) - 1, bool)
        points = self._embed(records)
        numbers = self._groups_at(self.space.smoothed(points, follows))
        return as_bouts(numbers, points, follows) if self.space.has_bouts else numbers

    def home_of(self, records: np.ndarray, least_share: float) -> int:
        """The group with most of `records`, which have no order; NO_GROUP unless over `least_share` are in groups."""
        numbers = self._groups_at(self._embed(records))
        grouped = numbers[numbers != NO_GROUP]
        return int(np.bincount(grouped).argmax()) if len(grouped) > least_share * len(records) else NO_GROUP

    def _groups_at(self, points: np.ndarray) -> np.ndarray:
        parts = []
        for start in range(0, len(points), _ROWS_AT_ONCE):
            distances = squared_distances(points[start : start + _ROWS_AT_ONCE], self.points)
            nearest = distances.argmin(axis=1)
            is_like = distances[np.arange(len(nearest)), nearest] <= self.limits[nearest]
            parts.append(np.where(is_like, self.groups[nearest], NO_GROUP))
        return np.concatenate(parts)

    def _embed(self, records: np.ndarray) -> np.ndarray:
        return self.space.embed(self.drift.corrected(self.spec, self.reference, records))


def as_bouts(numbers: np.ndarray, points: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Group numbers as whole bouts: a hole is filled, a lone window is dropped, and a bout goes on to its ends.

    Args:
        numbers: (windows,), in time order.
        points: (windows, dimensions).
        follows: (windows - 1,): whether each window but the first came straight after the one before it.
    """
    bouts = numbers.copy()
    is_hole = follows[:-1] & follows[1:] & (numbers[:-2] == numbers[2:]) & (numbers[:-2] != NO_GROUP)
    bouts[1:-1][is_hole] = numbers[:-2][is_hole]
    continues = follows & (bouts[1:] == bouts[:-1])
    has_company = np.append(continues, False) | np.append(False, continues)
    return _to_their_ends(np.where(has_company, bouts, NO_GROUP), points, follows)


def _to_their_ends(bouts: np.ndarray, points: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """A window beside a bout joins it, if it is more like that bout than like what lies beyond."""
    steps = np.where(follows, np.square(np.diff(points, axis=0)).sum(axis=1), np.inf)
    to_previous = np.append(np.inf, steps)
    to_next = np.append(steps, np.inf)
    has_neighbour = np.isfinite(np.minimum(to_previous, to_next))
    for _ in range(SETTINGS.bout_growth):
        padded = np.pad(bouts, 1, constant_values=NO_GROUP)
        of_liker_neighbour = np.where(to_previous < to_next, padded[:-2], padded[2:])
        bouts = np.where((bouts == NO_GROUP) & has_neighbour, of_liker_neighbour, bouts)
    return bouts
