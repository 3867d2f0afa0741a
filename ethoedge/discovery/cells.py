"""Dividing a herd's windows into small cells, and nesting the cells into ever larger groups."""

from typing import NamedTuple

import numpy as np

from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps

_ROUNDS = 12


class HerdCells(NamedTuple):
    """None is empty."""

    of_windows: np.ndarray  # (windows,) cell numbers
    centres: np.ndarray  # (cells, dimensions)
    spreads: np.ndarray  # (cells,): the mean squared distance of a cell's windows to its centre


def divide_into_cells(
    points: np.ndarray, contrasts: list[np.ndarray], follows: np.ndarray, rng: np.random.Generator
) -> Steps[HerdCells]:
    """Cells of windows that are alike in movement and in contrast, so that they part where the known ends.

    Args:
        points: (windows, dimensions), in time order.
        contrasts: Each is (windows,).
        follows: (windows - 1,): whether each window but the first is in the same stretch as the one before it.
        rng: Chooses where the cells start.
    """
    columns = [SETTINGS.cell_contrast_weight * _with_neighbours(contrast, follows) for contrast in contrasts]
    points = np.column_stack([points, *columns]).astype(np.float32)
    count = min(SETTINGS.cells, len(points) // SETTINGS.least_cell_windows)
    centres = yield from find_cells(points, max(count, 1), rng)
    distances = squared_distances(points, centres)
    used, cells = np.unique(distances.argmin(axis=1), return_inverse=True)
    return HerdCells(cells, centres[used], spreads=np.bincount(cells, distances.min(axis=1)) / np.bincount(cells))


def _with_neighbours(values: np.ndarray, follows: np.ndarray) -> np.ndarray:
    before = np.append(values[0], np.where(follows, values[:-1], values[1:]))
    after = np.append(np.where(follows, values[1:], values[:-1]), values[-1])
    return (before + values + after) / 3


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
        cells = squared_distances(points, centres).argmin(axis=1)
        sizes = np.bincount(cells, minlength=count)
        sums = np.column_stack([np.bincount(cells, column, count) for column in points.T])
        filled = sizes > 0
        centres[filled] = sums[filled] / sizes[filled, None]
        yield
    return centres


def nest_cells(cells: HerdCells) -> Steps[list[np.ndarray]]:
    """Merge the nearest two of the `cells` again and again. Each cell and each merger gives a (cells,) mask."""
    centres = cells.centres.copy()
    sizes = np.bincount(cells.of_windows).astype(np.float32)
    unmerged = list(np.eye(len(sizes), dtype=bool))
    nests = list(unmerged)
    while len(unmerged) > 1:
        # Between Ward's linkage and the plain distance: small cells merge early, but a far one stays apart.
        costs = squared_distances(centres, centres) * np.sqrt(np.outer(sizes, sizes) / np.add.outer(sizes, sizes))
        np.fill_diagonal(costs, np.inf)
        kept, merged = sorted(divmod(int(costs.argmin()), len(sizes)))
        centres[kept] = np.average(centres[[kept, merged]], axis=0, weights=sizes[[kept, merged]])
        sizes[kept] += sizes[merged]
        unmerged[kept] = unmerged[kept] | unmerged.pop(merged)
        nests.append(unmerged[kept])
        centres = np.delete(centres, merged, axis=0)
        sizes = np.delete(sizes, merged)
        yield
    return nests
