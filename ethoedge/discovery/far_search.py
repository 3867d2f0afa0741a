"""The far search: a group among a tag's unusual windows that lies far from the reference.

The windows may have taken any time to gather, so this finds what is rare, or there all the time.
"""

from collections.abc import Iterator

import numpy as np

from ethoedge.discovery.grouping import TINY, NovelGroup, best_seeds, grow_group
from ethoedge.discovery.neighbours import among_themselves, averaging, nth_smallest, reach, residuals, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS


def find_far(reference: Reference, unusual: np.ndarray, floor: float) -> Iterator[NovelGroup]:
    """The tight groups that lie to one side of every known behaviour.

    Args:
        reference: The known behaviours.
        unusual: The records to search among.
        floor: The score that a group must pass.
    """
    if len(unusual) < SETTINGS.seed_size:
        return
    points = reference.embed(unusual["descriptors"])
    distances = among_themselves(points)
    neighbourhoods = averaging(distances, nth_smallest(distances, SETTINGS.seed_size - 1))
    shifts = neighbourhoods @ residuals(points, reference.points, SETTINGS.seed_size)
    # An erratic known behaviour strays far too, but scattered.
    scatter = np.maximum(neighbourhoods @ reach(distances, SETTINGS.close_neighbours), SETTINGS.least_scatter)
    scores = np.log(np.linalg.norm(shifts, axis=1) + TINY) - SETTINGS.scatter_weight * np.log(scatter)

    for seed in best_seeds(scores, neighbourhoods):
        if scores[seed] <= floor:
            return
        reach_to_known = reach(squared_distances(points, reference.points), SETTINGS.close_neighbours)
        group = grow_group(neighbourhoods[seed] > 0, distances, reach_to_known)
        if group.sum() >= SETTINGS.min_members:
            yield NovelGroup(route="far", score=float(scores[seed]), members=unusual[group])
