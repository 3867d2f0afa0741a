"""The space in which a herd's windows are grouped: bouts are tight in it, and animals lie on top of one another."""

from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import averaging, nth_smallest, squared_distances
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.discovery.whitening import descriptor_scale, less_class_means, whitening_of

_STEADY_SHARE = 0.8  # of the steps from one window to the next; the largest are changes of behaviour
_BOUT_STEP_RATIO = 0.8  # of the usual step to that between windows drawn at random
_ANIMAL_ROUNDS = 2
_WINDOWS_COMPARED = 1000
_ROWS_AT_ONCE = 32
_NEIGHBOURS = 8
_FAR = np.float32(1e9)


class HerdSpace(NamedTuple):
    """From descriptors to points."""

    mean: np.ndarray  # (descriptors,)
    projection: np.ndarray  # (descriptors, dimensions)
    usual_step: float  # the median squared distance from a window to the next
    has_bouts: bool = True  # Single bursts far apart have none: a window then says nothing of the next.

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        """From `descriptors` to (windows, dimensions)."""
        return (descriptors - self.mean) @ self.projection

    def smoothed(self, points: np.ndarray, follows: np.ndarray) -> np.ndarray:
        """Each point averaged with its neighbours in time, as far as they are like it, so a bout keeps its edges.

        Args:
            points: (windows, dimensions), in time order.
            follows: (windows - 1,): whether each window but the first came straight after the one before it.
        """
        if not self.has_bouts:
            return points
        stretches = np.concatenate([[0], np.cumsum(~follows)])
        sums = points.copy()
        total_weights = np.ones(len(points), np.float32)
        for apart in range(1, SETTINGS.smoothing_reach + 1):
            earlier = slice(None, -apart)
            later = slice(apart, None)
            steps = np.square(points[later] - points[earlier]).sum(axis=1) / np.float32(self.usual_step)
            weights = np.exp(-np.maximum(steps - 1, 0)) * (stretches[later] == stretches[earlier])
            sums[later] += weights[:, None] * points[earlier]
            sums[earlier] += weights[:, None] * points[later]
            total_weights[later] += weights
            total_weights[earlier] += weights
        return sums / total_weights[:, None]


def fit_herd_space(
    known: np.ndarray, labels: np.ndarray, herd: np.ndarray, tag_numbers: np.ndarray, rng: np.random.Generator
) -> Steps[HerdSpace]:
    """Whiten away how known behaviours vary, how a bout varies, and how the herd's animals differ.

    Args:
        known: (windows, descriptors) of the labelled animals.
        labels: (windows,): their class numbers.
        herd: (windows, descriptors), a tag after another, each in time order.
        tag_numbers: (windows,): whose those are.
        rng: Chooses the windows on which animals are compared.
    """
    mean = herd.mean(axis=0)
    scale = descriptor_scale(np.concatenate([known, herd]), SETTINGS.herd_posture_weight)
    standard = (herd - mean) / scale

    class_weights = 1 / np.bincount(labels)[labels]
    in_class = less_class_means(known / scale, labels)
    steps = np.diff(standard, axis=0)
    step_sizes = np.square(steps).sum(axis=1)
    in_bout = steps[step_sizes <= np.quantile(step_sizes, _STEADY_SHARE)]
    random_step_sizes = np.square(standard - rng.permutation(standard)).sum(axis=1)
    has_bouts = bool(np.median(step_sizes) < _BOUT_STEP_RATIO * np.median(random_step_sizes))
    nuisance = (
        (in_class.T * class_weights) @ in_class / class_weights.sum()
        + has_bouts * in_bout.T @ in_bout / len(in_bout) / 2  # A step has the noise of both its ends.
        + SETTINGS.herd_shrinkage * np.eye(len(scale))
    )
    averaged = (standard[:-2] + standard[1:-1] + standard[2:]) / 3
    averaged_tags = tag_numbers[1:-1]
    spread = averaged.T @ averaged / len(averaged)
    projection = _leading_directions(spread, nuisance)
    yield

    rows = rng.permutation(len(averaged))[:_WINDOWS_COMPARED]
    has_other_animals = len(np.unique(averaged_tags[rows])) > 1
    for _ in range(_ANIMAL_ROUNDS if has_other_animals else 0):
        quirks = yield from _animal_quirks(averaged[rows], averaged_tags[rows], projection)
        by_animal = quirks.T @ quirks / len(quirks)
        projection = _leading_directions(spread, nuisance + SETTINGS.herd_animal_nuisance * by_animal)

    usual_step = float(np.median(np.square(steps @ projection).sum(axis=1)))
    return HerdSpace(mean, projection / scale[:, None], usual_step=max(usual_step, 1e-6), has_bouts=has_bouts)


def _leading_directions(spread: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """The directions with most spread for their nuisance, scaled to a nuisance of 1."""
    whitening = whitening_of(nuisance)
    _, by_rising_spread = np.linalg.eigh(whitening.T @ spread @ whitening)
    return (whitening @ by_rising_spread[:, -SETTINGS.herd_dimensions :]).astype(np.float32)


def _animal_quirks(rows: np.ndarray, tag_numbers: np.ndarray, projection: np.ndarray) -> Steps[np.ndarray]:
    """The step to each row from the nearest of other animals, averaged over its own nearest so that noise cancels."""
    points = rows @ projection
    steps = np.empty_like(rows)
    own_neighbours = np.empty((len(rows), _NEIGHBOURS), int)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        distances = squared_distances(points[part], points)
        same_tag = tag_numbers[part, None] == tag_numbers
        to_others = np.where(same_tag, _FAR, distances)
        steps[part] = rows[part] - averaging(to_others, nth_smallest(to_others, _NEIGHBOURS)) @ rows
        own_neighbours[part] = np.argpartition(np.where(same_tag, distances, _FAR), _NEIGHBOURS - 1)[:, :_NEIGHBOURS]
        yield
    is_own = tag_numbers[own_neighbours] == tag_numbers[:, None]  # A tag may have fewer windows than that.
    return np.einsum("nk,nkd->nd", is_own / is_own.sum(axis=1, keepdims=True), steps[own_neighbours])
