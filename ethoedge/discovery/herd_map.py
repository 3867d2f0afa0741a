"""What a survey leaves behind: a way to say which of its groups any window is in."""

from dataclasses import dataclass

import numpy as np

from ethoedge.discovery.drift import Drift
from ethoedge.discovery.herd_space import HerdSpace
from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.signals.spec import SignalSpec

NO_GROUP = -1


@dataclass
class HerdMap:
    """The herd's cells, and the group that each belongs to."""

    spec: SignalSpec
    reference: Reference
    drift: Drift
    space: HerdSpace
    centres: np.ndarray  # (cells, dimensions)
    limits: np.ndarray  # (cells,): the squared distance beyond which a window is not in the cell
    cell_groups: np.ndarray  # (cells,) group numbers, or NO_GROUP

    def groups_in_stream(self, records: np.ndarray) -> np.ndarray:
        """The (windows,) group numbers of one tag's consecutive `records`, as bouts."""
        follows = np.ones(len(records) - 1, bool)
        return as_bouts(self.groups_at(self.space.smoothed(self._points(records), follows)), follows)

    def home_of(self, records: np.ndarray, least_share: float) -> int:
        """The group that holds more than `least_share` of `records`, which have no order; or NO_GROUP."""
        numbers, counts = np.unique(self.groups_at(self._points(records)), return_counts=True)
        return int(numbers[counts.argmax()]) if counts.max() > least_share * len(records) else NO_GROUP

    def groups_at(self, points: np.ndarray) -> np.ndarray:
        """The group number of each of `points`, (windows, dimensions)."""
        distances = squared_distances(points, self.centres)
        cells = distances.argmin(axis=1)
        return np.where(distances.min(axis=1) <= self.limits[cells], self.cell_groups[cells], NO_GROUP)

    def _points(self, records: np.ndarray) -> np.ndarray:
        return self.space.embed(self.drift.corrected(self.spec, self.reference, records))


def as_bouts(numbers: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Group numbers with no lone windows: a hole in a bout is filled, and a window in no bout is dropped.

    Args:
        numbers: (windows,), in time order.
        follows: (windows - 1,): whether each window but the first came straight after the one before it.
    """
    bouts = numbers.copy()
    is_hole = follows[:-1] & follows[1:] & (numbers[:-2] == numbers[2:]) & (numbers[:-2] != NO_GROUP)
    bouts[1:-1][is_hole] = numbers[:-2][is_hole]
    continues = follows & (bouts[1:] == bouts[:-1])
    has_company = np.append(continues, False) | np.append(False, continues)
    return np.where(has_company, bouts, NO_GROUP)
