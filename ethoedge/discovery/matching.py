"""Whether windows are the same behaviour as a group that was found before."""

from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import PointGroups, among_themselves, reach, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS


def best_match(reference: Reference, points: np.ndarray, groups: PointGroups, slack: float = 1.0) -> int | None:
    """The number of the group that explains some points best, or None if none does so better than the reference.

    Args:
        reference: The known behaviours.
        points: (windows, dimensions), taken together.
        groups: The groups to choose among.
        slack: Above 1, a group may lie farther off and still match.
    """
    from_groups = groups.shifts(points, SETTINGS.match_neighbours)
    from_reference = reference.shift(points)
    limit = max(SETTINGS.same_shift, min(from_reference, SETTINGS.different_shift), SETTINGS.far_share * from_reference)
    return int(from_groups.argmin()) if from_groups.min() < slack * limit else None


class _Outline(NamedTuple):
    points: np.ndarray  # (exemplars, dimensions)
    radius: float  # within which a lone window may join


class CandidateIndex:
    """Where each open candidate lies in the reference's space."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._outlines: dict[str, _Outline] = {}
        self._stacked: PointGroups | None = None  # made again after each change

    def place(self, candidate_id: str, points: np.ndarray) -> None:
        """Note that the exemplars of the candidate `candidate_id` are now `points`, (exemplars, dimensions)."""
        spacing = reach(among_themselves(points), SETTINGS.close_neighbours)
        radius = SETTINGS.radius_slack * float(np.quantile(spacing, SETTINGS.radius_quantile))
        self._outlines[candidate_id] = _Outline(points, radius)
        self._stacked = None

    def remove(self, candidate_id: str) -> None:
        """Match nothing more to the candidate `candidate_id`."""
        del self._outlines[candidate_id]
        self._stacked = None

    def _groups(self) -> PointGroups:
        if self._stacked is None:
            self._stacked = PointGroups([outline.points for outline in self._outlines.values()])
        return self._stacked

    def match_group(self, points: np.ndarray) -> str | None:
        """The id of the candidate that a group of `points` belongs to, if any."""
        if not self._outlines:
            return None
        number = best_match(self._reference, points, self._groups())
        return None if number is None else list(self._outlines)[number]

    def match_singly(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """By candidate id, a mask of the `points` that lie among its exemplars, and nearer them than the reference."""
        to_known = reach(squared_distances(points, self._reference.points), SETTINGS.close_neighbours)
        to_candidates = reach(self._groups().distances(points), SETTINGS.close_neighbours)  # (points, candidates)
        radii = [outline.radius for outline in self._outlines.values()]
        fits = to_candidates < np.minimum(SETTINGS.joining_ratio * to_known[:, None], radii)
        nearest = np.where(fits, to_candidates, np.inf).argmin(axis=1)
        joins = fits.any(axis=1)
        ids = list(self._outlines)
        return {ids[number]: joins & (nearest == number) for number in np.unique(nearest[joins])}
