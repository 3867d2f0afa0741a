"""The discovery paper's semi-supervised k-means, with one free cluster (Vaze et al., 2022)."""

from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import squared_distances

_STARTS = 3
_MOST_ITERATIONS = 100
_LEAST_WEIGHT = 1e-12  # so that a start can be drawn even where every point lies on a class's mean


class _Clustering(NamedTuple):
    clusters: np.ndarray  # (pool,)
    inertia: float  # the sum of every point's squared distance to its centre


def guided_k_means(labelled: np.ndarray, labels: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cluster a pool, with a cluster for each class and one more. Labelled points stay with their class.

    Args:
        labelled: (labelled points, dimensions).
        labels: (labelled points,): their classes, counted from 0.
        pool: (pool, dimensions): the unlabelled points.
        rng: Draws where the free cluster starts.

    Returns:
        (pool,): each point's cluster. The free one is `labels.max() + 1`.
    """
    classes = labels.max() + 1
    membership = _one_hot(labels, classes + 1)
    class_means = (membership.T @ labelled / np.maximum(membership.sum(axis=0), 1)[:, None])[:classes]
    # As in k-means++, the free centre is likelier to start far from the other centres.
    weights = squared_distances(pool, class_means).min(axis=1).astype(float) + _LEAST_WEIGHT
    attempts = []
    for _ in range(_STARTS):
        free_centre = pool[rng.choice(len(pool), p=weights / weights.sum())]
        attempts.append(_converge(labelled, labels, pool, centres=np.vstack([class_means, free_centre])))
    return min(attempts, key=lambda attempt: attempt.inertia).clusters


def _converge(labelled: np.ndarray, labels: np.ndarray, pool: np.ndarray, centres: np.ndarray) -> _Clustering:
    """Lloyd's iterations from `centres`, (clusters, dimensions), in which only the pool changes cluster."""
    points = np.vstack([labelled, pool])
    clusters = np.full(len(pool), -1)
    for _ in range(_MOST_ITERATIONS):
        distances = squared_distances(pool, centres)
        nearest = distances.argmin(axis=1)
        if (nearest == clusters).all():
            break
        clusters = nearest
        membership = _one_hot(np.concatenate([labels, clusters]), len(centres))
        sizes = membership.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, membership.T @ points / np.maximum(sizes, 1), centres)
    inertia = distances.min(axis=1).sum() + np.square(labelled - centres[labels]).sum()
    return _Clustering(clusters=clusters, inertia=float(inertia))


def _one_hot(clusters: np.ndarray, count: int) -> np.ndarray:
    """(points, count), with a 1 at each point's cluster."""
    return np.eye(count, dtype=np.float32)[clusters]
