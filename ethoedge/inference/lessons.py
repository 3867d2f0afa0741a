"""Behaviours taught to a bundle by example, with no retraining."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import among_themselves, reach
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.settings import SETTINGS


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
