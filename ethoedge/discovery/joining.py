"""One behaviour may fill several groups, since it varies and each animal has its own way. Those are joined."""

import numpy as np

from ethoedge.discovery.neighbours import shift
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps

_TINY = 1e-6


def join_alike(groups: list[np.ndarray], known: np.ndarray) -> Steps[list[int]]:
    """For each group, the place of the first group of its behaviour.

    Two groups are one behaviour if no valley parts them, or if each is nearer to the other than to anything known.

    Args:
        groups: The points of each, best first.
        known: The points of the labelled windows.
    """
    groups = [points[:: len(points) // SETTINGS.exemplars + 1] for points in groups]
    from_known = [_shift(points, known) for points in groups]

    def gap(one: int, other: int) -> float:
        """Under 1, they are one behaviour."""
        there = _shift(groups[one], groups[other]) / from_known[one]
        back = _shift(groups[other], groups[one]) / from_known[other]
        valley = _separation(groups[one], groups[other])
        return min(max(there, back) / SETTINGS.one_behaviour_share, valley / SETTINGS.one_behaviour_separation)

    places: list[int] = []
    for place in range(len(groups)):
        gaps = [gap(place, earlier) for earlier in range(place)]
        places.append(places[int(np.argmin(gaps))] if min(gaps, default=1) < 1 else place)
        yield
    return places


def _shift(points: np.ndarray, others: np.ndarray) -> float:
    return shift(points, others, SETTINGS.known_neighbours) + _TINY


def _separation(points: np.ndarray, others: np.ndarray) -> float:
    """How far apart two groups' means are, over their summed spreads along the line between them."""
    line = points.mean(axis=0) - others.mean(axis=0)
    return float(line @ line / ((points @ line).std() + (others @ line).std() + _TINY))
