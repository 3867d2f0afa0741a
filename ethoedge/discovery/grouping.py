"""What both searches share: choosing seeds among windows, and growing a seed into a group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ethoedge.discovery.neighbours import nth_smallest, reach
from ethoedge.discovery.settings import SETTINGS

Route = Literal["change", "far"]  # the search that found a group
TINY = 1e-6  # keeps a ratio or a logarithm finite


@dataclass
class NovelGroup:
    """Windows of one tag that resemble one another, and nothing known."""

    route: Route
    score: float  # to compare with the route's threshold
    members: np.ndarray  # records


def best_seeds(scores: np.ndarray, neighbourhoods: np.ndarray) -> Iterator[int]:
    """The windows with the best neighbourhoods that do not overlap, best first.

    Args:
        scores: (windows,): of each window's neighbourhood.
        neighbourhoods: (windows, windows): above 0 where the column is in the row's neighbourhood.
    """
    scores = scores.copy()
    for _ in range(SETTINGS.seeds_tried):
        seed = int(scores.argmax())
        if not np.isfinite(scores[seed]):
            return
        yield seed
        overlapping = neighbourhoods @ neighbourhoods[seed] > 0
        scores[overlapping] = -np.inf


def grow_group(seed_group: np.ndarray, distances: np.ndarray, rival_reach: np.ndarray) -> np.ndarray:
    """A (windows,) mask of those that the group explains better than its rival does.

    Args:
        seed_group: (windows,): the mask to start from.
        distances: (windows, windows), squared.
        rival_reach: (windows,): how far each is from what is known.
    """
    link_count = max(SETTINGS.link_neighbours, round(SETTINGS.link_share * len(seed_group)))
    linked = distances <= nth_smallest(distances, link_count)[:, None]
    spacing = np.median(reach(distances[seed_group][:, seed_group], SETTINGS.close_neighbours))
    limit = np.minimum(rival_reach, SETTINGS.straggler_ratio * spacing)

    group = seed_group
    for _ in range(SETTINGS.growth_rounds):
        explained = reach(distances[:, group], SETTINGS.close_neighbours) < limit
        # Growing only through neighbours stops at the valley between two new behaviours.
        connected = linked[:, group].sum(axis=1) >= SETTINGS.links_needed
        grown = explained & connected
        if grown.sum() < SETTINGS.min_members or (grown == group).all():
            return grown
        group = grown
    return group
