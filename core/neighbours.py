"""Nearest neighbours among a few hundred points, as dense matrix products."""

import numpy as np


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = points @ (others.T * np.float32(-2))
    distances += np.einsum("ij,ij->i", others, others)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    return np.abs(distances, out=distances)  # Rounding can leave a duplicate just below zero.


def smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """Each row's `count` smallest values, ascending."""
    count = min(count, distances.shape[1])
    return np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)


def reach(distances: np.ndarray, count: int) -> np.ndarray:
    """The RMS distance to each row's `count` nearest neighbours: low where points are dense."""
    return np.sqrt(smallest(distances, count).mean(1))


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
