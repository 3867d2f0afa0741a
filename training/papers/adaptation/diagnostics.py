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
from ethoedge.training.adaptation.species_pair import SpeciesPair
from ethoedge.training.fitting import prepare, seeded
from ethoedge.training.papers.adaptation.balancing import label_sets
from ethoedge.training.papers.adaptation.ontology import jsd_matrix
from ethoedge.training.papers.adaptation.preprocessing import features_of, fit_inputs
from ethoedge.training.papers.adaptation.splits import scorable

Row = dict[str, Any]

_SCREENED_WINDOWS = 20_000  # of each species
_SCREENED_COMPONENTS = (5, 10, 20, 30)
_SCREENING_ITERATIONS = 300
_SILHOUETTE_WINDOWS = 1000  # of each species; the cost is quadratic
_SHAP_BACKGROUND_WINDOWS = 20
_SHAP_EXPLAINED_WINDOWS = 40
_SHAP_FEATURES_SHOWN = 15


def _random_windows(data: WindowSet, among: np.ndarray, count: int, rng: np.random.Generator) -> WindowSet:
    """At most `count` of the windows in the mask `among`."""
    return data[rng.permutation(np.flatnonzero(among))[:count]]


def _random_labelled(data: WindowSet, count: int, rng: np.random.Generator) -> WindowSet:
    return _random_windows(data, data.labelled & data.tiled, count, rng)


def _pca_screening(pair: SpeciesPair, rng: np.random.Generator) -> list[Row]:
    """Logistic regression from the source to the target's validation animals, in each PCA space."""
    train = _random_labelled(pair.source.train, _SCREENED_WINDOWS, rng)
    held_out = pair.target.validation
    if not len(held_out):  # The regression sees no target label, so the training animals can stand in.
        held_out = _random_windows(pair.target.train, scorable(pair.target.train), _SCREENED_WINDOWS, rng)
    train_features = features_of(train)
    held_out_features = features_of(held_out)
    shown = train.targets.any(0)

    def screen(fitted_on: str, components: int | None = None) -> Row:
        inputs = Inputs(fit_inputs(pair.pca_sets[fitted_on], components=components))
        projected = inputs.project(train_features)
        classifier = OneVsRestClassifier(LogisticRegression(max_iter=_SCREENING_ITERATIONS, class_weight="balanced"))
        classifier.fit(projected, train.targets[:, shown])
        chances = np.zeros(held_out.targets.shape)
        chances[:, shown] = classifier.predict_proba(inputs.project(held_out_features))
        f1 = macro_f1(held_out.targets, decide(chances, pair.multi_label))
        return {"fitted on": fitted_on, "components": projected.shape[1], "macro_f1": f1}

    by_set = [screen(name) for name in pair.pca_sets]
    by_size = [screen("source", count) for count in _SCREENED_COMPONENTS if count < train_features.shape[1]]
    return by_set + by_size


def _silhouettes(pipeline: PaperPipeline, rng: np.random.Generator) -> list[Row]:
    """How far apart the species lie, and how far the behaviours, after each stage."""
    source = _random_labelled(pipeline.pair.source.train, _SILHOUETTE_WINDOWS, rng)
    target = _random_labelled(pipeline.pair.target.train, _SILHOUETTE_WINDOWS, rng)
    windows = np.concatenate([source.values, target.values])
    features = np.concatenate([features_of(source), features_of(target)])
    is_source = np.arange(len(windows)) < len(source)
    behaviours = label_sets(np.concatenate([source.targets, target.targets]))

    inputs = prepare(source.spec, pipeline.inputs, windows)
    _, after_transfer = pipeline.source_network.infer(inputs)
    _, after_dann = pipeline.dann_network.infer(inputs)
    spaces = {
        "raw signal": np.nan_to_num(windows).mean(2),
        "statistical features": Inputs(fit_inputs([source, target], skip=frozenset({"pca"}))).project(features),
        "PCA": Inputs(fit_inputs([source])).project(features),
        "transfer embedding": after_transfer,
        "DANN embedding": after_dann,
    }
    return [
        {
            "stage": name,
            "dimensions": points.shape[1],
            "domain": float(silhouette_score(points, is_source)),
            "behaviour": float(silhouette_score(points, behaviours)),
        }
        for name, points in spaces.items()
    ]


def _shap_importance(pipeline: PaperPipeline, rng: np.random.Generator) -> list[Row]:
    """Mean absolute SHAP value of each named feature, through the PCA and the DANN network."""
    import shap

    if pipeline.inputs.kind != "statistics":
        return []
    inputs = Inputs(pipeline.inputs)
    data = pipeline.pair.target.train
    every_window = np.ones(len(data), bool)
    background = features_of(_random_windows(data, every_window, _SHAP_BACKGROUND_WINDOWS, rng))
    explained = features_of(_random_windows(data, every_window, _SHAP_EXPLAINED_WINDOWS, rng))

    def logits_from(features: np.ndarray) -> np.ndarray:
        logits, _ = pipeline.dann_network.infer([as_sequence(inputs.project(features))])
        return logits

    names = statistic_names(data.spec)
    one_permutation = 2 * len(names) + 1  # evaluations, forwards and back
    explainer = shap.PermutationExplainer(logits_from, background, seed=pipeline.settings.seed)
    shap_values = explainer(explained, max_evals=one_permutation, silent=True).values  # (windows, features, classes)
    importance = np.abs(shap_values).mean((0, 2))
    ranked = np.argsort(-importance)[:_SHAP_FEATURES_SHOWN]
    return [{"feature": names[feature], "importance": float(importance[feature])} for feature in ranked]


def _divergences(pair: SpeciesPair) -> list[Row]:
    matrix = jsd_matrix(pair.source.train, pair.target.train)
    return [{"source class": name, **dict(zip(pair.classes, row.tolist()))} for name, row in zip(pair.classes, matrix)]


def diagnose(pipeline: PaperPipeline) -> dict[str, list[Row]]:
    """The four tables for the pair of `pipeline`, which no other thread may be using."""
    with seeded(pipeline.settings.seed) as rng:
        return {
            "jsd": _divergences(pipeline.pair),
            "pca": _pca_screening(pipeline.pair, rng),
            "silhouettes": _silhouettes(pipeline, rng),
            "shap": _shap_importance(pipeline, rng),
        }
