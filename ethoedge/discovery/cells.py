"""Dividing a herd's windows into cells, and joining the cells of high contrast into behaviours."""

from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps

_ROUNDS = 12


class CellGroup(NamedTuple):
    """Cells that together are one behaviour."""

    cells: list[int]
    contrast: float  # of its best cell


def find_cells(points: np.ndarray, count: int, rng: np.random.Generator) -> Steps[np.ndarray]:
    """The (cells, dimensions) centres that k-means finds.

    Args:
        points: (windows, dimensions).
        count: How many cells.
        rng: Chooses where they start, far apart.
    """
    centres = np.empty((count, points.shape[1]), np.float32)
    to_nearest = np.ones(len(points))
    for cell in range(count):
        chances = to_nearest + 1e-12
        centres[cell] = points[rng.choice(len(points), p=chances / chances.sum())]
        to_this = np.sqrt(squared_distances(points, centres[cell : cell + 1])[:, 0])
        to_nearest = np.minimum(to_nearest, to_this) if cell else to_this.astype(float)
        yield
    for _ in range(_ROUNDS):
        membership = np.eye(count, dtype=np.float32)[squared_distances(points, centres).argmin(axis=1)]
        sizes = membership.sum(axis=0)
        filled = sizes > 0
        centres[filled] = (membership.T @ points)[filled] / sizes[filled, None]
        yield
    return centres


def join_cells(
    points: np.ndarray, cells: np.ndarray, contrasts: np.ndarray, threshold: float
) -> Steps[list[CellGroup]]:
    """Start a group from each cell above a threshold, best first, and add the cells that no valley parts from it.

    Args:
        points: (windows, dimensions).
        cells: (windows,) cell numbers.
        contrasts: (cells,).
        threshold: The contrast that starts a group. A cell a little below it may still join one.
    """
    by_contrast = np.argsort(-contrasts, kind="stable").tolist()
    free = {
        cell: points[cells == cell] for cell in by_contrast if contrasts[cell] > threshold - SETTINGS.joining_margin
    }
    groups = []
    for seed in by_contrast:
        if contrasts[seed] <= threshold:
            break
        if seed not in free:
            continue
        group = CellGroup(cells=[seed], contrast=float(contrasts[seed]))
        members = free.pop(seed)
        while free:
            separations = {cell: separation(members, others) for cell, others in free.items()}
            nearest = min(separations, key=lambda cell: separations[cell])
            yield
            if separations[nearest] > SETTINGS.one_behaviour_separation:
                break
            group.cells.append(nearest)
            members = np.concatenate([members, free.pop(nearest)])
        groups.append(group)
    return groups


def separation(points: np.ndarray, others: np.ndarray) -> float:
    """How far apart the means of `points` and `others` are, over their summed spreads along the line between them."""
    line = points.mean(axis=0) - others.mean(axis=0)
    return float(line @ line / ((points @ line).std() + (others @ line).std() + 1e-9))
