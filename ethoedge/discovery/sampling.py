"""Choosing a few windows so that no class or animal is left out."""

import numpy as np


def spread_evenly(labels: np.ndarray, animals: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `limit` row numbers, in turn from each class and, within it, from each animal."""

    def ranks(groups: np.ndarray, order: np.ndarray) -> np.ndarray:
        order = order[np.argsort(groups[order], kind="stable")]
        rank = np.empty(len(order), np.int64)
        rank[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
        return rank

    in_animal = ranks(labels.astype(np.int64) * (int(animals.max()) + 1) + animals, rng.permutation(len(labels)))
    in_class = ranks(labels, np.argsort(in_animal, kind="stable"))
    return np.sort(np.argsort(in_class, kind="stable")[:limit])
