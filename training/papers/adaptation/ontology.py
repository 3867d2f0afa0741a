"""Which labels are the same behaviour: the adaptation paper's JSD and BTSS."""

import numpy as np
from scipy.spatial.distance import jensenshannon

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.statistics import statistics

_BTSS_ALPHA = 0.7  # how much of a class's weight depends on its transferability
_BINS = 20
_BINNED_QUANTILES = (0.01, 0.99)  # The end bins take what lies beyond, so that an outlier cannot stretch them.
_LEAST_RANGE = 1e-9
_NOTHING_IN_COMMON = 1.0  # the divergence given to a class that has no windows


def _histograms(features: np.ndarray, targets: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Counts of (classes, features, bins), between each feature's `low` and `high`."""
    bins = np.clip((features - low) / np.maximum(high - low, _LEAST_RANGE) * _BINS, 0, _BINS - 1).astype(int)
    counts = [[np.bincount(feature, minlength=_BINS) for feature in bins[in_class].T] for in_class in targets.T]
    return np.array(counts, float)


def jsd_matrix(source: WindowSet, target: WindowSet) -> np.ndarray:
    """The Jensen-Shannon divergence in bits (equations 1 and 2), averaged over the statistical features.

    Args:
        source: Its classes are the rows. One with no labelled windows gives NaN.
        target: Its classes are the columns, likewise.
    """
    source = source[source.labelled]
    target = target[target.labelled]
    source_features = statistics(source.spec, source.values)
    target_features = statistics(target.spec, target.values)
    low, high = np.quantile(np.concatenate([source_features, target_features]), _BINNED_QUANTILES, axis=0)
    in_source = _histograms(source_features, source.targets, low, high)
    in_target = _histograms(target_features, target.targets, low, high)
    with np.errstate(invalid="ignore"):
        distances = jensenshannon(in_source[:, None], in_target[None], base=2, axis=3)
    return np.square(distances).mean(2)  # scipy gives the divergence's square root.


def btss(source: WindowSet, target: WindowSet) -> np.ndarray:
    """How well each class transfers, from 0 to 1 (equation 3). `source` and `target` have the same classes."""
    return 1 - np.nan_to_num(np.diag(jsd_matrix(source, target)), nan=_NOTHING_IN_COMMON)


def btss_weights(scores: np.ndarray) -> np.ndarray:
    """Loss weights with a mean of one, higher where the `scores` of `btss` are low (equation 4)."""
    weights = _BTSS_ALPHA * (1 - scores) + 1 - _BTSS_ALPHA
    return weights / weights.mean()


def suggest_mapping(source: WindowSet, target: WindowSet) -> list[dict[str, str | float]]:
    """For each label of `target`, the class of `source` that moves most like it. It still needs a biologist's eye."""
    divergences = np.nan_to_num(jsd_matrix(source, target), nan=_NOTHING_IN_COMMON)
    return [
        {"label": label, "class": source.classes[column.argmin()], "btss": round(float(1 - column.min()), 3)}
        for label, column in zip(target.classes, divergences.T)
    ]
