"""Which labels are the same behaviour: the adaptation paper's JSD and BTSS."""

import numpy as np
from scipy.spatial.distance import jensenshannon

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.statistics import statistics

BTSS_ALPHA = 0.7
_BINS = 20


def jsd_matrix(source: WindowSet, target: WindowSet) -> np.ndarray:
    """Mean Jensen-Shannon divergence over features, in bits, for each source and target class. NaN if one is empty."""
    sets = [data[data.labelled] for data in (source, target)]
    features = [statistics(data.spec, data.values) for data in sets]
    low, high = np.quantile(np.concatenate(features), [0.01, 0.99], axis=0)
    histograms = []
    for data, values in zip(sets, features):
        bins = np.clip((values - low) / np.maximum(high - low, 1e-9) * _BINS, 0, _BINS - 1).astype(int)
        counts = [[np.bincount(column, minlength=_BINS) for column in bins[rows].T] for rows in data.targets.T]
        histograms.append(np.array(counts, float))
    with np.errstate(invalid="ignore"):
        return np.square(jensenshannon(histograms[0][:, None], histograms[1][None], base=2, axis=3)).mean(2)


def btss(source: WindowSet, target: WindowSet) -> np.ndarray:
    """Transferability of each shared class, from 0 to 1 (the paper's equation 3)."""
    return 1 - np.nan_to_num(np.diag(jsd_matrix(source, target)), nan=1.0)


def btss_weights(scores: np.ndarray) -> np.ndarray:
    """Loss weights with a mean of one, higher where a class transfers badly (equation 4)."""
    weights = BTSS_ALPHA * (1 - scores) + 1 - BTSS_ALPHA
    return weights / weights.mean()


def suggest_mapping(source: WindowSet, target: WindowSet) -> list[dict[str, str | float]]:
    """For each target label, the source class that moves most like it. The names still need a biologist's eye."""
    divergence = np.nan_to_num(jsd_matrix(source, target), nan=1.0)
    return [
        {"label": label, "class": source.classes[column.argmin()], "btss": round(float(1 - column.min()), 3)}
        for label, column in zip(target.classes, divergence.T)
    ]
