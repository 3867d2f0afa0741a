"""The adaptation paper's class sizes: how large each should be, and shrinking those that are larger."""

import math

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin

_MOST_SYNTHETIC_SHARE = 0.2  # of a class's real rows
_MOST_CENTRES = 512  # k-means is quadratic when k grows with the rows, so a large class is clustered in random parts.


def label_sets(targets: np.ndarray) -> np.ndarray:
    """A number for each row of `targets`, (rows, classes), that is the same for rows with the same labels."""
    _, numbers = np.unique(targets, axis=0, return_inverse=True)
    return numbers.ravel()


def balanced_size(targets: np.ndarray) -> int:
    """The size that balancing aims at: the geometric mean over the classes that have rows in `targets`."""
    counts = targets.sum(0)
    return round(float(np.exp(np.log(counts[counts > 0]).mean())))


def shortfall(targets: np.ndarray) -> np.ndarray:
    """How many synthetic rows each class of `targets`, (rows, classes), may get."""
    counts = targets.sum(0)
    return np.clip(balanced_size(targets) - counts, 0, _MOST_SYNTHETIC_SHARE * counts).astype(int)


def prototypes(vectors: np.ndarray, targets: np.ndarray, goal: int, seed: int) -> np.ndarray:
    """The numbers of the rows to keep: of a class that is too large, the real rows nearest its k-means centres.

    Args:
        vectors: (rows, values).
        targets: (rows, classes). Rows with several labels shrink only as far as their rarest label allows.
        goal: The rows that a class should have.
        seed: For k-means.
    """
    sets = label_sets(targets)
    counts = targets.sum(0)
    kept = []
    for number in range(sets.max() + 1):
        rows = np.flatnonzero(sets == number)
        labels = targets[rows[0]]
        wanted = max(1, round(len(rows) * goal / counts[labels].min()))
        if wanted >= len(rows):
            kept.append(rows)
            continue
        shuffled = np.random.default_rng(seed).permutation(rows)
        for part in np.array_split(shuffled, math.ceil(wanted / _MOST_CENTRES)):
            centres = max(1, wanted * len(part) // len(rows))
            means = MiniBatchKMeans(centres, init="random", n_init=1, random_state=seed).fit(vectors[part])
            kept.append(part[pairwise_distances_argmin(means.cluster_centers_, vectors[part])])
    return np.unique(np.concatenate(kept))
