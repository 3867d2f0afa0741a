"""Telling a new behaviour from some animals' own way of doing a known one.

Trees notice the slightest difference, so both have a high contrast. But animals that do something new still do its
nearest known behaviour as well, at other times. Where they do not, the group most likely is that behaviour.
"""

import numpy as np

from ethoedge.discovery.neighbours import shift, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.signals.features import POSTURE

_ROWS_AT_ONCE = 500


def nearest_classes(points: np.ndarray, known: np.ndarray, labels: np.ndarray) -> Steps[np.ndarray]:
    """For each of `points`, the one of `labels` that belongs to the nearest of the `known` points."""
    parts = []
    for start in range(0, len(points), _ROWS_AT_ONCE):
        parts.append(labels[squared_distances(points[start : start + _ROWS_AT_ONCE], known).argmin(axis=1)])
        yield
    return np.concatenate(parts)


def is_known_variant(distance: float, members_by_tag: np.ndarray, usual_by_tag: np.ndarray) -> bool:
    """Whether a group is only its animals' way of doing its nearest known behaviour.

    Args:
        distance: The group's, from the known behaviours.
        members_by_tag: (tags,): its windows.
        usual_by_tag: (tags,): the windows in which each does that behaviour in the usual way.
    """
    if distance < SETTINGS.least_distance:
        return True
    shows_both = usual_by_tag >= np.maximum(SETTINGS.usual_per_member * members_by_tag, SETTINGS.least_usual)
    beside_known = members_by_tag[shows_both].sum() >= SETTINGS.least_beside_known * members_by_tag.sum()
    return distance < SETTINGS.variant_distance and not beside_known


def odd_tags(cells: np.ndarray, tag_numbers: np.ndarray) -> np.ndarray:
    """A (tags,) mask of those that are unlike the herd in most of what they do, as a lame animal or a loose tag is.

    Args:
        cells: (windows,): the cell of each.
        tag_numbers: (windows,).
    """
    counts = np.zeros((tag_numbers.max() + 1, cells.max() + 1))
    np.add.at(counts, (tag_numbers, cells), 1)
    has_to_itself = counts > SETTINGS.odd_share * counts.sum(axis=0)
    is_odd = (counts * has_to_itself).sum(axis=1) > SETTINGS.odd_share * counts.sum(axis=1)
    # It takes a herd to be odd in.
    return is_odd & (counts[~is_odd].sum() > counts[is_odd].sum()) & ((~is_odd).sum() >= 2)


class GroupDistances:
    """How far groups of windows lie to one side of the `reference` and of one another, in movement and posture."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._ordinary = self._embed(np.concatenate([reference.descriptors, reference.transitions]))

    def _embed(self, descriptors: np.ndarray) -> np.ndarray:
        posture = descriptors[:, POSTURE].astype(np.float32) * SETTINGS.variant_posture_weight
        return np.concatenate([self._reference.embed(descriptors), posture], axis=1)

    def _few(self, descriptors: np.ndarray) -> np.ndarray:
        return self._embed(descriptors[:: len(descriptors) // SETTINGS.exemplars + 1])

    def from_known(self, descriptors: np.ndarray) -> float:
        """Of the group with these `descriptors`."""
        return shift(self._few(descriptors), self._ordinary, SETTINGS.shift_neighbours)

    def between(self, descriptors: np.ndarray, others: np.ndarray) -> float:
        """From the group with these `descriptors` to the one with those `others`."""
        return shift(self._few(descriptors), self._few(others), SETTINGS.shift_neighbours)
