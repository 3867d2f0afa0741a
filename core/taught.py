"""Behaviours taught to a bundle by example, with no retraining."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .neighbours import among_themselves, reach, squared_distances
from .reference import HDR_MASS, Reference

_RIDGE = 1.0
_KERNEL_WIDTH = 2.0
_LEANING = 1.12  # Examples from one animal make a narrow class; more than this starts to take from the others.


class Lesson(NamedTuple):
    candidate: str
    name: str  # "" for a candidate that was dismissed
    records: np.ndarray


def with_lessons(reference: Reference, lessons: Sequence[Lesson], names: list[str]) -> Reference:
    """The reference, in the same space, with the named examples added."""
    if not (named := [lesson for lesson in lessons if lesson.name]):
        return reference
    descriptors = np.concatenate([reference.descriptors, *(lesson.records["descriptors"] for lesson in named)])
    taught = [np.full(len(lesson.records), names.index(lesson.name), np.int16) for lesson in named]
    labels = np.concatenate([reference.labels, *taught])
    radii = [
        np.quantile(reach(among_themselves(reference.embed(descriptors[labels == label])), 5), HDR_MASS)
        for label in range(len(reference.radii), len(names))
    ]
    return replace(reference, descriptors=descriptors, labels=labels, radii=np.r_[reference.radii, radii])


class TaughtHead:
    """Kernel ridge regression that tells each taught behaviour from everything else in the reference."""

    def __init__(self, reference: Reference, trained_points: int) -> None:
        taught = np.arange(len(reference.labels)) >= trained_points
        self.labels = np.unique(reference.labels[taught])
        self._points = reference.points
        targets = (reference.labels[:, None] == self.labels).astype(np.float32)
        weights = len(taught) / len(np.unique(reference.labels)) / np.bincount(reference.labels)[reference.labels]
        kernel = self._kernel(self._points) + np.diag(_RIDGE / weights)
        self._weights = np.linalg.solve(kernel, targets).astype(np.float32)

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        return np.exp(squared_distances(points, self._points) / np.float32(-2 * _KERNEL_WIDTH**2))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """For each point and taught behaviour, a score that passes one half where it applies."""
        return np.clip(_LEANING * self._kernel(points) @ self._weights, 0, 1)
