"""Nearest neighbours among a few hundred points, as dense matrix products."""

from collections.abc import Sequence

import numpy as np

_NOWHERE = 1e4  # a coordinate far from any window


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = points @ (others.T * np.float32(-2))
    distances += np.einsum("ij,ij->i", others, others)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    return np.abs(distances, out=distances)  # Rounding can leave a duplicate just below zero.


def smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` smallest values, ascending."""
    count = min(count, distances.shape[-1])
    return np.sort(np.partition(distances, count - 1)[..., :count])


def reach(distances: np.ndarray, count: int) -> np.ndarray:
    """The RMS distance to each row's `count` nearest neighbours: low where points are dense."""
    return np.sqrt(smallest(distances, count).mean(-1))


def averaging(distances: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The matrix that averages over each row's neighbours within its limit."""
    within = (distances <= limits[:, None]).astype(np.float32)
    return within / np.einsum("ij->i", within)[:, None]


def residuals(points: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """From the mean of its `count` nearest `others` to each point."""
    distances = squared_distances(points, others)
    return points - averaging(distances, smallest(distances, count)[:, -1]) @ others


def shift(points: np.ndarray, others: np.ndarray, count: int) -> float:
    """How far a group lies to one side of `others`. Noise cancels in the mean residual; a real difference stays."""
    return float(np.linalg.norm(residuals(points, others, count).mean(0)))


def among_themselves(points: np.ndarray) -> np.ndarray:
    distances = squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    return distances


class Groups:
    """Several small groups of points, padded to one size so that a single product measures against them all."""

    def __init__(self, groups: Sequence[np.ndarray]) -> None:
        self._points = np.full((len(groups), max(map(len, groups)), groups[0].shape[1]), _NOWHERE, np.float32)
        for padded, points in zip(self._points, groups):
            padded[: len(points)] = points

    def distances(self, points: np.ndarray) -> np.ndarray:
        """Squared, as (points, groups, members)."""
        groups, members, width = self._points.shape
        return squared_distances(points, self._points.reshape(-1, width)).reshape(-1, groups, members)

    def shifts(self, points: np.ndarray, count: int) -> np.ndarray:
        """`shift` from each group."""
        distances = self.distances(points)
        within = (distances <= np.minimum(smallest(distances, count)[..., -1:], _NOWHERE**2 / 2)).astype(np.float32)
        weights = np.einsum("ngm,ng->gm", within, 1 / np.maximum(np.einsum("ngm->ng", within), 1) / len(points))
        return np.linalg.norm(points.mean(0) - np.einsum("gm,gmd->gd", weights, self._points), axis=1)
