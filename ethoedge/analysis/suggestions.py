"""`adapt --suggest`: the unlabelled windows that would teach the most."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import scale

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.signals.features import describe

MAX_SUGGESTIONS = 1000
_MOST_WINDOWS = 10_000  # unlabelled, and as many labelled, that are looked at
_DISTANCE_POWER = 4  # so steep that a few windows far from every label outweigh many that are near one
_LEAST_WEIGHT = 1e-9  # k-means needs some weight even where every window has a labelled twin.


class SuggestedWindows(NamedTuple):
    """Windows to label, those that stand for the most first. Each array is (suggestions,)."""

    rows: np.ndarray  # of the pool
    shares: np.ndarray  # of the unlabelled windows, that each stands for


def worth_labelling(pool: WindowSet, count: int, seed: int) -> SuggestedWindows:
    """Group the unlabelled windows, with most care where no label covers them, and give each group's typical one.

    Args:
        pool: Windows, labelled or not. Only those that tile the data are used.
        count: How many to suggest. There are fewer if the pool has fewer distinct windows.
        seed: For sampling the pool and starting the groups.
    """
    if not 0 < count <= MAX_SUGGESTIONS:
        raise UserError(f"--suggest takes 1 to {MAX_SUGGESTIONS}")
    rng = np.random.default_rng(seed)
    unlabelled_rows = _sample_rows(pool.tiled & ~pool.targets.any(axis=1), rng)
    if not len(unlabelled_rows):
        raise UserError("every window has a label already")
    labelled_rows = _sample_rows(pool.tiled & pool.labelled, rng)

    points = _standardised_descriptors(pool, np.concatenate([unlabelled_rows, labelled_rows]))
    unlabelled = points[: len(unlabelled_rows)]
    labelled = points[len(unlabelled_rows) :]
    groups = KMeans(n_clusters=min(count, len(unlabelled)), n_init=1, random_state=seed)
    groups.fit(unlabelled, sample_weight=_need_for_a_label(unlabelled, labelled))

    sizes = np.bincount(groups.labels_)
    largest_first = [group for group in np.argsort(-sizes, kind="stable") if sizes[group]]
    typical = [_nearest_to_centre(unlabelled, groups, group) for group in largest_first]
    return SuggestedWindows(rows=unlabelled_rows[typical], shares=sizes[largest_first] / len(unlabelled))


def _sample_rows(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(mask))[:_MOST_WINDOWS]


def _standardised_descriptors(pool: WindowSet, rows: np.ndarray) -> np.ndarray:
    """(rows, descriptors), each descriptor with a mean of 0 and a deviation of 1."""
    descriptors = np.nan_to_num(describe(pool.spec, pool.values[rows]))
    return scale(descriptors.astype(float))


def _need_for_a_label(unlabelled: np.ndarray, labelled: np.ndarray) -> np.ndarray | None:
    """A weight for each unlabelled point, which grows with its distance from the nearest labelled one, if any is."""
    if not len(labelled):
        return None
    _, distances = pairwise_distances_argmin_min(unlabelled, labelled)
    return distances**_DISTANCE_POWER + _LEAST_WEIGHT


def _nearest_to_centre(points: np.ndarray, groups: KMeans, group: int) -> int:
    members = np.flatnonzero(groups.labels_ == group)
    squared_distances = np.square(points[members] - groups.cluster_centers_[group]).sum(axis=1)
    return members[squared_distances.argmin()]
