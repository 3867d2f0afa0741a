"""The adaptation paper's looks inside one pair: Tables 10, 11 and 19, and the JSD matrix."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import silhouette_score
from sklearn.multiclass import OneVsRestClassifier

from ethoedge.analysis.scores import macro_f1
from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.inputs import Inputs, as_sequence
from ethoedge.inference.labels import decide
from ethoedge.signals.statistics import statistic_names
from ethoedge.training.adaptation.pipelines import PaperPipeline
from ethoedge.training.fitting import prepare, seeded
from ethoedge.training.papers.adaptation.balancing import label_sets
from ethoedge.training.papers.adaptation.ontology import jsd_matrix
from ethoedge.training.papers.adaptation.preprocessing import features_of, fit_inputs
from ethoedge.training.papers.adaptation.splits import scorable

Row = dict[str, Any]
_SAMPLE = 1000
_COMPONENTS = (5, 10, 20, 30)


def _some(data: WindowSet, count: int, rng: np.random.Generator) -> WindowSet:
    return data[rng.permutation(np.flatnonzero(data.labelled & data.tiled))[:count]]


def pca_screening(task: PaperPipeline, rng: np.random.Generator) -> list[Row]:
    """Logistic regression from the source to the target's validation animals, in each PCA space."""
    source, target, fitted_on = task.pair.source.train, task.pair.target.train, task.pair.pca_sets
    train = _some(source, 20 * _SAMPLE, rng)
    held_out = task.pair.target.validation or target[rng.permutation(np.flatnonzero(scorable(target)))[: 20 * _SAMPLE]]
    features, shown, rows = (features_of(train), features_of(held_out)), train.targets.any(0), []
    sweep = [("source", count) for count in _COMPONENTS if count < features[0].shape[1]]
    for name, components in [*((name, None) for name in fitted_on), *sweep]:
        inputs = Inputs(fit_inputs(fitted_on[name], frozenset(), components))
        screen = OneVsRestClassifier(LogisticRegression(max_iter=300, class_weight="balanced"))
        screen.fit(projected := inputs.project(features[0]), train.targets[:, shown])
        chances = np.zeros(held_out.targets.shape)
        chances[:, shown] = screen.predict_proba(inputs.project(features[1]))
        f1 = macro_f1(held_out.targets, decide(chances, task.pair.multi_label))
        rows.append({"fitted on": name, "components": projected.shape[1], "macro_f1": f1})
    return rows


def silhouettes(task: PaperPipeline, rng: np.random.Generator) -> list[Row]:
    parts = [_some(split.train, _SAMPLE, rng) for split in (task.pair.source, task.pair.target)]
    values, features = (
        np.concatenate([part.values for part in parts]),
        np.concatenate([features_of(part) for part in parts]),
    )
    domain, behaviour = (
        np.arange(len(values)) < len(parts[0]),
        label_sets(np.concatenate([part.targets for part in parts])),
    )
    inputs = prepare(parts[0].spec, task.inputs, values)
    spaces = {
        "raw signal": np.nan_to_num(values).mean(2),
        "statistical features": Inputs(fit_inputs(parts, frozenset({"pca"}))).project(features),
        "PCA": Inputs(fit_inputs(parts[:1], frozenset())).project(features),
        "transfer embedding": task.source_network.infer(inputs)[1],
        "DANN embedding": task.dann_network.infer(inputs)[1],
    }
    return [
        {"stage": name, "dimensions": points.shape[1]}
        | {
            key: float(silhouette_score(points, groups))
            for key, groups in (("domain", domain), ("behaviour", behaviour))
        }
        for name, points in spaces.items()
    ]


def shap_importance(task: PaperPipeline, rng: np.random.Generator) -> list[Row]:
    """Mean absolute SHAP value of each named feature, through the PCA and the DANN network."""
    import shap

    if task.inputs.kind != "statistics":
        return []
    inputs, data = Inputs(task.inputs), task.pair.target.train
    background, explained = (features_of(data[rng.permutation(len(data))[:count]]) for count in (20, 40))

    def logits(features: np.ndarray) -> np.ndarray:
        return task.dann_network.infer([as_sequence(inputs.project(features))])[0]

    explainer = shap.PermutationExplainer(logits, background, seed=task.settings.seed)
    importance = np.abs(explainer(explained, max_evals=2 * background.shape[1] + 1, silent=True).values).mean((0, 2))
    names = statistic_names(data.spec)
    return [{"feature": names[at], "importance": float(importance[at])} for at in np.argsort(-importance)[:15]]


def diagnose(task: PaperPipeline) -> Row:
    source, target = task.pair.source.train, task.pair.target.train
    with seeded(task.settings.seed) as rng:
        divergence = [
            {"source class": name, **dict(zip(target.classes, row.tolist()))}
            for name, row in zip(source.classes, jsd_matrix(source, target))
        ]
        return {
            "jsd": divergence,
            "pca": pca_screening(task, rng),
            "silhouettes": silhouettes(task, rng),
            "shap": shap_importance(task, rng),
        }
