"""The discovery paper's containment: how much of one group lies in the highest-density region (HDR) of another."""

from collections.abc import Sequence

import numpy as np
from sklearn.neighbors import KernelDensity

_HDR_MASS = 0.95
_MONTE_CARLO_SAMPLES = 2000


class _DensityRegion:
    """A kernel density estimate of some points, samples from it, and the density that bounds its HDR."""

    def __init__(self, points: np.ndarray, seed: int) -> None:
        self._density = KernelDensity(bandwidth="silverman").fit(points)
        self._samples = self._density.sample(_MONTE_CARLO_SAMPLES, random_state=seed)
        self._least_log_density = np.quantile(self._density.score_samples(self._samples), 1 - _HDR_MASS)

    def share_held(self, other: "_DensityRegion") -> float:
        """How much of the mass of `other` is in this HDR, scaled so that a region holds all of itself."""
        inside = self._density.score_samples(other._samples) >= self._least_log_density
        return min(1.0, float(inside.mean()) / _HDR_MASS)


def kde_containment(cluster: np.ndarray, classes: Sequence[np.ndarray], seed: int = 0) -> np.ndarray:
    """How far a cluster lies within each class, or the class within it, whichever is more.

    Args:
        cluster: (points, dimensions).
        classes: Each class's (points, dimensions). One with no points scores 0.
        seed: For the Monte Carlo samples.

    Returns:
        (classes,), from 0 to 1.
    """
    cluster_region = _DensityRegion(cluster, seed)
    scores = np.zeros(len(classes))
    for label, points in enumerate(classes):
        if len(points):
            class_region = _DensityRegion(points, seed)
            scores[label] = max(cluster_region.share_held(class_region), class_region.share_held(cluster_region))
    return scores
