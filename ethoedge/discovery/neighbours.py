"""Nearest neighbours among a few hundred points, as dense matrix products.

Points are (points, dimensions) float32. `distances` are always squared, with a row for each point that is asked about.
"""

from collections.abc import Sequence

import numpy as np

_NOWHERE = 1e4  # a coordinate far from any window


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """From each of `points` to each of `others`, as (points, others)."""
    distances = points @ (others.T * np.float32(-2))
    distances += np.einsum("ij,ij->i", others, others)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    return np.abs(distances, out=distances)  # Rounding can leave a duplicate just below zero.


def least_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The least of `squared_distances` for each of `points` among `others`, with half the passes over the matrix."""
    distances = points @ (others.T * np.float32(-2))
    distances += np.einsum("ij,ij->i", others, others)
    return np.abs(distances.min(axis=1) + np.einsum("ij,ij->i", points, points))


def median(values: np.ndarray) -> float:
    """Of a few hundred `values` with no NaN, for which np.median's checks take several times as long as the sort."""
    in_order = np.sort(values)
    return (in_order[(len(values) - 1) // 2] + in_order[len(values) // 2]) / 2


def among_themselves(points: np.ndarray) -> np.ndarray:
    """The squared distances between `points`, as (points, points). No point is its own neighbour."""
    distances = squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    return distances


def smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """The `count` smallest in each row of `distances`, ascending, or all where there are fewer."""
    count = min(count, distances.shape[-1])
    return np.sort(np.partition(distances, count - 1)[..., :count])


def nth_smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """For each row of `distances`, the limit that takes in its `count` nearest neighbours."""
    place = min(count, distances.shape[-1]) - 1
    return np.partition(distances, place)[..., place]


def reach(distances: np.ndarray, count: int) -> np.ndarray:
    """For each row of `distances`, the RMS distance to its `count` nearest neighbours: low where points are dense."""
    return np.sqrt(smallest(distances, count).mean(axis=-1))


def averaging(distances: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The matrix that averages over each row's neighbours.

    Args:
        distances: (points, others).
        limits: (points,): the squared distance within which another is a neighbour.
    """
    within = (distances <= limits[:, None]).astype(np.float32)
    return within / np.einsum("ij->i", within)[:, None]


def residuals(points: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """The step to each of `points` from the mean of its `count` nearest `others`, as (points, dimensions)."""
    distances = squared_distances(points, others)
    return points - averaging(distances, nth_smallest(distances, count)) @ others


def shift(points: np.ndarray, others: np.ndarray, count: int) -> float:
    """How far a group lies to one side of others. Noise cancels in the mean residual; a real difference stays.

    Args:
        points: The group.
        others: What it is compared with.
        count: How many neighbours each point is compared with.
    """
    return float(np.linalg.norm(residuals(points, others, count).mean(axis=0)))


class PointGroups:
    """Several small groups of points, padded to one size so that a single product measures against them all."""

    def __init__(self, groups: Sequence[np.ndarray]) -> None:
        largest = max(len(points) for points in groups)
        dimensions = groups[0].shape[1]
        self._points = np.full((len(groups), largest, dimensions), _NOWHERE, np.float32)
        for padded, points in zip(self._points, groups):
            padded[: len(points)] = points

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared, from `points` to every group's members, as (points, groups, members)."""
        groups, members, dimensions = self._points.shape
        return squared_distances(points, self._points.reshape(-1, dimensions)).reshape(-1, groups, members)

    def shifts(self, points: np.ndarray, count: int) -> np.ndarray:
        """What `shift` gives for `points` and `count` against each group, as (groups,)."""
        distances = self.distances(points)
        short_of_padding = _NOWHERE**2 / 2
        limits = np.minimum(nth_smallest(distances, count), short_of_padding)
        within = (distances <= limits[..., None]).astype(np.float32)
        neighbour_counts = np.maximum(np.einsum("ngm->ng", within), 1)
        weights = np.einsum("ngm,ng->gm", within, 1 / neighbour_counts / len(points))
        neighbour_means = np.einsum("gm,gmd->gd", weights, self._points)
        return np.linalg.norm(points.mean(axis=0) - neighbour_means, axis=1)
