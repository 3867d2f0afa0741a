"""The adaptation paper's way from windows to training examples. Each step can be skipped.

`cleaning` is imported only where it is used, since it needs the `papers` extra.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np
from sklearn.decomposition import PCA

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.inference.inputs import Inputs, InputSpec, as_sequence, standardising
from ethoedge.signals.statistics import statistics
from ethoedge.training.fitting import prepare
from ethoedge.training.papers.adaptation import balancing, synthesis

GROUPS = {"cleaning": ("mahalanobis", "enn", "tomek"), "balancing": ("synthesis", "undersampling")}
STEPS = ("split", "homogeneity", "boosting", "features", "pca", *GROUPS["cleaning"], *GROUPS["balancing"], "btss")
OVERLAP = 4  # Windows are cut this densely, so that boosting has overlaps to add.

_LEAST_PURITY = 0.9
_VARIANCE_KEPT = 0.99
_PROJECTION_DECIMALS = 6  # It is stored as text.
_FEATURE_BATCH = 2048  # windows


def skipped_steps(names: Iterable[str]) -> frozenset[str]:
    """The steps that a user's `names` stand for. Each is in `STEPS` or `GROUPS`."""
    steps = frozenset(step for name in names for step in GROUPS.get(name, (name,)))
    unknown = sorted(steps - set(STEPS))
    if unknown:
        raise UserError(f"unknown step {unknown[0]!r}; choose from {', '.join((*STEPS, *GROUPS))}")
    return steps


def features_of(data: WindowSet) -> np.ndarray:
    """The statistical features of `data`, as (windows, features)."""
    starts = range(0, len(data), _FEATURE_BATCH)
    return np.concatenate([statistics(data.spec, data.values[start : start + _FEATURE_BATCH]) for start in starts])


def fit_inputs(sets: list[WindowSet], skip: frozenset[str] = frozenset(), components: int | None = None) -> InputSpec:
    """One scaling and one PCA for both species.

    Args:
        sets: The training animals to fit on. Their labels are not read.
        skip: With `pca`, features are only scaled. With `features`, the network reads scaled raw windows.
        components: None keeps 99% of the variance.
    """
    if "features" in skip:
        windows = np.concatenate([np.nan_to_num(data.values[data.tiled]).transpose(0, 2, 1) for data in sets])
        return standardising("raw", windows.reshape(-1, windows.shape[2]))  # (samples, channels)
    features = np.concatenate([features_of(data[data.tiled]) for data in sets])
    scaling = standardising("statistics", features)
    if "pca" in skip:
        return scaling
    pca = PCA(components or _VARIANCE_KEPT, svd_solver="full").fit(Inputs(scaling).project(features))
    projection = pca.components_.T.round(_PROJECTION_DECIMALS)  # (features, components)
    return msgspec.structs.replace(scaling, projection=tuple(tuple(row) for row in projection.tolist()))


@dataclass(frozen=True, kw_only=True)
class NetworkExamples:
    """Windows as a network takes them."""

    inputs: list[np.ndarray]  # each of the network's inputs, (windows, ...); empty where there are no windows
    targets: np.ndarray  # (windows, classes)
    counts: dict[str, int] = field(default_factory=dict)  # windows left after each step of `preprocess`


def as_examples(data: WindowSet, inputs: InputSpec) -> NetworkExamples:
    """Every window of `data`, through `inputs` and nothing else."""
    return NetworkExamples(inputs=prepare(data.spec, inputs, data.values) if len(data) else [], targets=data.targets)


def preprocess(
    data: WindowSet, inputs: InputSpec, *, skip: frozenset[str], seed: int, step_cap: int | None
) -> NetworkExamples:
    """Choose, clean and balance one species' training windows.

    Args:
        data: The training animals, cut with `OVERLAP`.
        inputs: From `fit_inputs`.
        skip: The steps to leave out.
        seed: For all but the GAN, which draws from torch's global generator.
        step_cap: The most steps for the GAN; None for the paper's number.
    """
    counts: dict[str, int] = {}
    data = _chosen_windows(data, skip, counts)
    if not len(data):
        return NetworkExamples(inputs=[], targets=data.targets, counts=counts)

    features = features_of(data)
    if inputs.kind == "raw":  # Cleaning still judges by features: distances between raw windows mean little.
        (windows,) = prepare(data.spec, inputs, data.values)
        vectors = windows.reshape(len(windows), -1)
        judged_by = Inputs(standardising("statistics", features)).project(features)
    else:
        vectors = Inputs(inputs).project(features)
        judged_by = vectors
    clean = _clean_rows(judged_by, data.targets, skip, seed, counts)
    vectors = vectors[clean]
    targets = data.targets[clean]

    goal = balancing.balanced_size(targets)
    if "synthesis" not in skip:
        vectors, targets = _with_synthetic_rows(vectors, targets, data.multi_label, seed, step_cap)
    counts["synthesis"] = len(targets)
    if "undersampling" not in skip:
        kept = balancing.prototypes(vectors, targets, goal, seed)
        vectors = vectors[kept]
        targets = targets[kept]
    counts["undersampling"] = len(targets)

    sequences = vectors.reshape(-1, *data.values.shape[1:]) if inputs.kind == "raw" else as_sequence(vectors)
    return NetworkExamples(inputs=[sequences], targets=targets, counts=counts)


def _chosen_windows(data: WindowSet, skip: frozenset[str], counts: dict[str, int]) -> WindowSet:
    """Labelled windows that are pure enough, with overlapping ones only for small classes. It adds to `counts`."""
    usable = data.targets.any(1)
    counts["windows"] = int((usable & data.tiled).sum())
    if "homogeneity" not in skip:
        usable &= data.purity >= _LEAST_PURITY
    chosen = usable & data.tiled
    counts["homogeneity"] = int(chosen.sum())
    if not chosen.any():
        return data[chosen]
    if "boosting" not in skip:
        targets = data.targets[chosen]
        small_classes = targets.sum(0) < balancing.balanced_size(targets)
        chosen |= usable & data.targets[:, small_classes].any(1)
    counts["boosting"] = int(chosen.sum())
    return data[chosen]


def _clean_rows(
    vectors: np.ndarray, targets: np.ndarray, skip: frozenset[str], seed: int, counts: dict[str, int]
) -> np.ndarray:
    """The numbers of the rows that pass each cleaning step in turn. It adds to `counts`."""
    from ethoedge.training.papers.adaptation import cleaning

    cleaners: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
        "mahalanobis": partial(cleaning.mahalanobis_inliers, seed=seed),
        "enn": cleaning.edited_neighbours,
        "tomek": cleaning.without_tomek_links,
    }
    rows = np.arange(len(targets))
    for step, cleaner in cleaners.items():
        if step not in skip:
            rows = rows[cleaner(vectors[rows], targets[rows])]
        counts[step] = len(rows)
    return rows


def _with_synthetic_rows(
    vectors: np.ndarray, targets: np.ndarray, multi_label: bool, seed: int, step_cap: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The vectors and targets of the real rows, then of the synthetic ones that their neighbours agree with."""
    from ethoedge.training.papers.adaptation.cleaning import edited_neighbours

    if multi_label:
        made = synthesis.mlsmote(vectors, targets, np.random.default_rng(seed))
    else:
        made = synthesis.cwgan_gp(vectors, targets, min(synthesis.GAN_STEPS, step_cap or synthesis.GAN_STEPS))
    all_vectors = np.concatenate([vectors, made.vectors])
    all_targets = np.concatenate([targets, made.targets])
    kept = edited_neighbours(all_vectors, all_targets)
    kept[: len(targets)] = True
    return all_vectors[kept], all_targets[kept]
