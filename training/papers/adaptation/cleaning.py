"""The adaptation paper's three ways to find training windows that are noise or mislabelled.

Each takes `vectors` of (rows, values) and boolean `targets` of (rows, classes), and gives a mask of the rows to keep.
"""

import numpy as np
from imblearn.under_sampling import EditedNearestNeighbours, TomekLinks
from scipy.stats import chi2
from sklearn.covariance import LedoitWolf
from sklearn.random_projection import SparseRandomProjection

from ethoedge.training.papers.adaptation.balancing import label_sets

_SMALLEST_CLEANED = 20  # A class this small is spared: its neighbours are bound to outvote it.
_PROJECTED_VALUES = 10
_INLIER_SHARE = 0.999  # of a normal distribution


def _sparing_small_classes(kept: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Keep all of a class that would be left too small."""
    left = np.bincount(sets, weights=kept)
    return kept | (left[sets] < _SMALLEST_CLEANED)


def mahalanobis_inliers(vectors: np.ndarray, targets: np.ndarray, seed: int) -> np.ndarray:
    """The rows that lie within their own class's spread, in a random projection.

    Args:
        vectors: (rows, values).
        targets: (rows, classes).
        seed: For the projection.
    """
    sets = label_sets(targets)
    dimensions = min(_PROJECTED_VALUES, vectors.shape[1])
    projected = SparseRandomProjection(dimensions, random_state=seed).fit_transform(vectors)
    limit = chi2.ppf(_INLIER_SHARE, dimensions)
    kept = np.ones(len(vectors), bool)
    for number in np.flatnonzero(np.bincount(sets) > _SMALLEST_CLEANED):
        own = projected[sets == number]
        kept[sets == number] = LedoitWolf().fit(own).mahalanobis(own) <= limit
    return _sparing_small_classes(kept, sets)


def _kept_by(sampler: EditedNearestNeighbours | TomekLinks, vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    sets = label_sets(targets)
    if sets.max() == 0 or len(sets) <= _SMALLEST_CLEANED:
        return np.ones(len(sets), bool)
    sampler.fit_resample(vectors, sets)
    return _sparing_small_classes(np.isin(np.arange(len(sets)), sampler.sample_indices_), sets)


def edited_neighbours(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rows of `vectors` whose `targets` are the commonest among their three nearest neighbours'."""
    return _kept_by(EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode"), vectors, targets)


def without_tomek_links(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The rows of `vectors`, less any two that are each other's nearest and have different `targets`."""
    return _kept_by(TomekLinks(sampling_strategy="all"), vectors, targets)
