"""Behaviours taught to a bundle by example, with no retraining."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import among_themselves, reach, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS

_RIDGE = 1.0
_KERNEL_WIDTH = 4.0  # in the reference's units
_LEAST_SCORE = 0.2  # Far from every example all scores fade, and the highest means nothing.


class Lesson(NamedTuple):
    """A user's answer to a candidate."""

    candidate: str  # its id
    name: str  # "" for a candidate that was dismissed
    records: np.ndarray  # its exemplars


def with_lessons(reference: Reference, lessons: Sequence[Lesson], names: list[str]) -> Reference:
    """The reference, in the same space, with the named examples added after its own points.

    Args:
        reference: As export fitted it.
        lessons: Named and dismissed alike.
        names: The trained classes, then the taught ones.
    """
    named = [lesson for lesson in lessons if lesson.name]
    if not named:
        return reference
    taught_labels = [np.full(len(lesson.records), names.index(lesson.name), np.int16) for lesson in named]
    labels = np.concatenate([reference.labels, *taught_labels])
    descriptors = np.concatenate([reference.descriptors, *(lesson.records["descriptors"] for lesson in named)])
    new_radii = []
    for label in range(len(reference.radii), len(names)):
        spacing = reach(among_themselves(reference.embed(descriptors[labels == label])), SETTINGS.region_neighbours)
        new_radii.append(np.quantile(spacing, SETTINGS.region_mass))
    return replace(reference, descriptors=descriptors, labels=labels, radii=np.append(reference.radii, new_radii))


class TaughtHead:
    """Kernel ridge regression over movement and posture, in which taught behaviours compete with the trained ones.

    Args:
        reference: What `with_lessons` gave.
        trained_points: How many of its points came from training.
    """

    def __init__(self, reference: Reference, trained_points: int) -> None:
        self._reference = reference
        self._points = reference.embed_with_posture(reference.descriptors)
        self._taught_labels, taught_columns = np.unique(reference.labels[trained_points:], return_inverse=True)
        # Examples given to a known name are a class of their own here, so that they win only near themselves.
        trained_columns = reference.labels[:trained_points].astype(int) + len(self._taught_labels)
        columns = np.concatenate([trained_columns, taught_columns])
        # A larger class gets a larger ridge, so that all classes weigh alike.
        sizes = np.bincount(columns)
        ridge = _RIDGE * sizes[columns] * np.count_nonzero(sizes) / len(columns)
        targets = np.eye(len(sizes))[columns]
        self._weights = np.linalg.solve(self._kernel(self._points) + np.diag(ridge), targets).astype(np.float32)

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        return np.exp(squared_distances(points, self._points) / np.float32(-2 * _KERNEL_WIDTH**2))

    def overrule(self, chances: np.ndarray, descriptors: np.ndarray) -> None:
        """Give a taught behaviour the windows where it beats every trained one. Elsewhere the network's choice stands.

        Args:
            chances: (windows, trained and taught classes), changed in place.
            descriptors: (windows, descriptors).
        """
        scores = np.maximum(self._kernel(self._reference.embed_with_posture(descriptors)) @ self._weights, 0)
        taught = scores[:, : len(self._taught_labels)]
        best_trained = scores[:, len(self._taught_labels) :].max(axis=1, keepdims=True, initial=_LEAST_SCORE)
        shares = taught / (taught + best_trained)

        best_share = shares.max(axis=1)
        won = np.flatnonzero(best_share > 0.5)
        chances[won] *= 1 - best_share[won, None]
        chances[won, self._taught_labels[shares[won].argmax(axis=1)]] += best_share[won]
