"""`adapt --suggest`: the unlabelled windows that would teach the most."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import scale

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.signals.features import describe

MAX_SUGGESTIONS = 1000
_POOL = 10_000


def worth_labelling(pool: WindowSet, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the share of the pool that each stands for: the typical windows of groups that no label covers."""
    if not 0 < count <= MAX_SUGGESTIONS:
        raise UserError(f"--suggest takes 1 to {MAX_SUGGESTIONS}")
    rng = np.random.default_rng(seed)
    open_rows = rng.permutation(np.flatnonzero(pool.tiled & ~pool.targets.any(1)))[:_POOL]
    if not len(open_rows):
        raise UserError("every window has a label already")
    given = rng.permutation(np.flatnonzero(pool.labelled & pool.tiled))[:_POOL]
    points = scale(np.nan_to_num(describe(pool.spec, pool.values[np.r_[open_rows, given]])).astype(float))
    points, covered = points[: len(open_rows)], points[len(open_rows) :]
    weights = pairwise_distances_argmin_min(points, covered)[1] ** 4 + 1e-9 if len(covered) else None
    groups = KMeans(min(count, len(points)), n_init=1, random_state=seed).fit(points, sample_weight=weights)
    sizes = np.bincount(groups.labels_)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    members = [np.flatnonzero(groups.labels_ == group) for group in order]
    typical = [
        rows[np.square(points[rows] - groups.cluster_centers_[g]).sum(1).argmin()] for rows, g in zip(members, order)
    ]
    return open_rows[typical], sizes[order] / len(points)
