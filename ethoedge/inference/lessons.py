"""Behaviours taught to a bundle by example, with no retraining."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import among_themselves, reach, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS

_RIDGE = 1.0
_KERNEL_WIDTH = 4.0
_LEAST_SCORE = 0.2  # Far from every example all scores fade, and the highest means nothing.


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
        np.quantile(reach(among_themselves(reference.embed(descriptors[labels == label])), 5), SETTINGS.region_mass)
        for label in range(len(reference.radii), len(names))
    ]
    return replace(reference, descriptors=descriptors, labels=labels, radii=np.r_[reference.radii, radii])


class TaughtHead:
    """Kernel ridge regression over movement and posture, in which taught behaviours compete with the trained ones."""

    def __init__(self, reference: Reference, trained_points: int) -> None:
        self._embed = reference.embed_with_posture
        self._points = self._embed(reference.descriptors)
        self.labels = np.unique(reference.labels[trained_points:])
        # Examples given to a known name are a class of their own here, so that they win only near themselves.
        columns = reference.labels.astype(int) + len(self.labels)
        columns[trained_points:] = np.searchsorted(self.labels, reference.labels[trained_points:])
        sizes = np.bincount(columns)
        ridge = _RIDGE * sizes[columns] * np.count_nonzero(sizes) / len(columns)
        kernel = self._kernel(self._points) + np.diag(ridge)
        self._weights = np.linalg.solve(kernel, np.eye(len(sizes))[columns]).astype(np.float32)

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        return np.exp(squared_distances(points, self._points) / np.float32(-2 * _KERNEL_WIDTH**2))

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """For each window and taught behaviour, a score that passes one half where it beats every trained one."""
        scores = self._kernel(self._embed(descriptors)) @ self._weights
        taught, trained = np.split(np.maximum(scores, 0), [len(self.labels)], axis=1)
        return taught / (taught + trained.max(1, keepdims=True, initial=_LEAST_SCORE))
