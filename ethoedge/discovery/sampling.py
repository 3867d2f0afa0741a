"""Choosing a few windows so that no class or animal is left out."""

import numpy as np


def spread_evenly(labels: np.ndarray, animals: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Row numbers, ascending, taken in turn from each class and, within it, from each animal.

    Args:
        labels: (rows,) class numbers.
        animals: (rows,) animal numbers.
        limit: The most rows to take.
        rng: Chooses among the rows of one class and animal.
    """
    class_and_animal = labels.astype(np.int64) * (int(animals.max()) + 1) + animals
    turn_in_animal = _ranks_within(class_and_animal, order=rng.permutation(len(labels)))
    turn_in_class = _ranks_within(labels, order=np.argsort(turn_in_animal, kind="stable"))
    return np.sort(np.argsort(turn_in_class, kind="stable")[:limit])


def _ranks_within(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its group come before it in `order`."""
    grouped = order[np.argsort(groups[order], kind="stable")]
    group_starts = np.searchsorted(groups[grouped], groups[grouped])
    ranks = np.empty(len(grouped), np.int64)
    ranks[grouped] = np.arange(len(grouped)) - group_starts
    return ranks
