"""The adaptation paper's way from windows to training vectors. Each step can be skipped."""

from dataclasses import dataclass, field

import msgspec
import numpy as np
from sklearn.decomposition import PCA

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.inference.inputs import Inputs, InputSpec, as_sequence, standardising
from ethoedge.signals.statistics import statistics
from ethoedge.training.fitting import prepare

STEPS = (
    *("split", "homogeneity", "boosting", "features", "pca", "mahalanobis", "enn", "tomek"),
    *("synthesis", "undersampling", "btss"),
)
GROUPS = {"cleaning": ("mahalanobis", "enn", "tomek"), "balancing": ("synthesis", "undersampling")}
OVERLAP = 4  # Windows are cut this densely, so that boosting has overlaps to add.
VARIANCE_KEPT = 0.99
_HOMOGENEOUS = 0.9


def skipped_steps(names: list[str] | tuple[str, ...]) -> frozenset[str]:
    steps = frozenset(step for name in names for step in GROUPS.get(name, (name,)))
    if unknown := steps - set(STEPS):
        raise UserError(f"unknown step {sorted(unknown)[0]!r}; choose from {', '.join((*STEPS, *GROUPS))}")
    return steps


def features_of(data: WindowSet) -> np.ndarray:
    return np.concatenate([statistics(data.spec, data.values[at : at + 2048]) for at in range(0, len(data), 2048)])


def fit_inputs(sets: list[WindowSet], skip: frozenset[str], components: int | None = None) -> InputSpec:
    """One scaling and one PCA for both species, fitted on the training animals in `sets`."""
    if "features" in skip:
        samples = [np.nan_to_num(data.values[data.tiled]).transpose(0, 2, 1) for data in sets]
        return standardising("raw", np.concatenate(samples).reshape(-1, samples[0].shape[2]))
    features = np.concatenate([features_of(data[data.tiled]) for data in sets])
    spec = standardising("statistics", features)
    if "pca" in skip:
        return spec
    pca = PCA(components or VARIANCE_KEPT, svd_solver="full").fit(Inputs(spec).project(features))
    return msgspec.structs.replace(spec, projection=tuple(map(tuple, pca.components_.T.round(6).tolist())))


@dataclass
class NetworkExamples:
    inputs: list[np.ndarray]
    targets: np.ndarray
    counts: dict[str, int] = field(default_factory=dict)  # windows left after each step


def as_examples(data: WindowSet, inputs: InputSpec) -> NetworkExamples:
    return NetworkExamples(prepare(data.spec, inputs, data.values) if len(data) else [], data.targets)


def preprocess(
    data: WindowSet, inputs: InputSpec, skip: frozenset[str], seed: int, step_cap: int | None
) -> NetworkExamples:
    from ethoedge.training.papers.adaptation import balancing

    usable = data.targets.any(1)
    counts = {"windows": int((usable & data.tiled).sum())}
    if "homogeneity" not in skip:
        usable &= data.purity >= _HOMOGENEOUS
    counts["homogeneity"] = int((usable & data.tiled).sum())
    if not counts["homogeneity"]:
        return NetworkExamples([], data.targets[:0], counts)
    base = data.targets[usable & data.tiled]
    minority = data.targets[:, base.sum(0) < balancing.class_target(base)].any(1) & ("boosting" not in skip)
    data = data[usable & (data.tiled | minority)]
    counts["boosting"] = len(data)

    features, targets = features_of(data), data.targets
    raw = prepare(data.spec, inputs, data.values)[0] if inputs.kind == "raw" else None
    judged = Inputs(standardising("statistics", features) if raw is not None else inputs).project(features)
    vectors = judged if raw is None else raw.reshape(len(raw), -1)
    cleaners = balancing.mahalanobis_inliers, balancing.edited_neighbours, balancing.without_tomek_links
    for step, cleaner in zip(GROUPS["cleaning"], cleaners):
        if step not in skip:
            kept = cleaner(judged, targets, seed)
            judged, vectors, targets = judged[kept], vectors[kept], targets[kept]
        counts[step] = len(targets)

    goal = balancing.class_target(targets)
    if "synthesis" not in skip:
        if data.multi_label:
            made, labels = balancing.mlsmote(vectors, targets, np.random.default_rng(seed))
        else:
            made, labels = balancing.cwgan_gp(
                vectors, targets, min(balancing.GAN_STEPS, step_cap or balancing.GAN_STEPS)
            )
        real, vectors, targets = len(targets), np.concatenate([vectors, made]), np.concatenate([targets, labels])
        kept = (np.arange(len(targets)) < real) | balancing.edited_neighbours(vectors, targets)
        vectors, targets = vectors[kept], targets[kept]
    counts["synthesis"] = len(targets)
    if "undersampling" not in skip:
        kept = balancing.prototypes(vectors, targets, goal, seed)
        vectors, targets = vectors[kept], targets[kept]
    counts["undersampling"] = len(targets)
    return NetworkExamples(
        [as_sequence(vectors) if raw is None else vectors.reshape(-1, *raw.shape[1:])], targets, counts
    )
