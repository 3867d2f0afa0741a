"""Every adaptation method and baseline behind one interface, so that comparisons are fair."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.inference.inputs import InputSpec
from ethoedge.inference.labels import decide
from ethoedge.signals.statistics import statistics
from ethoedge.training.adaptation.aligned import adapt_aligned
from ethoedge.training.fitting import on_device, prepare, seeded
from ethoedge.training.model import Model
from ethoedge.training.network import Network, architecture_for, check_encoder
from ethoedge.training.papers.adaptation import stages
from ethoedge.training.papers.adaptation.losses import ALIGNMENTS
from ethoedge.training.papers.adaptation.ontology import btss, btss_weights
from ethoedge.training.papers.adaptation.preprocessing import Prepared, Split, fit_inputs, preprocess
from ethoedge.training.supervised import Recipe, assemble, fit_model

NEED_LABELS = ("target-only", "fine-tune", "forest")
METHODS = ("aligned", "transfer", *ALIGNMENTS, "dpst", "kmeans", "centroid", *NEED_LABELS)
_T = TypeVar("_T")
_PAPER_SHAPE = {"width": 64, "stem": False, "dropout": 0.5}


@dataclass(frozen=True)
class Settings:
    encoder: str = "tcn"
    seed: int = 0
    target_weight: float = 0.2
    step_cap: int | None = None
    paper: bool = False  # the paper's preprocessing and transfer stage, in place of the given source network
    skip: frozenset[str] = frozenset()
    pca_on: str = "source"

    def __post_init__(self) -> None:
        check_encoder(self.encoder)
        if self.target_weight < 0 or self.seed < 0 or (self.step_cap is not None and self.step_cap < 1):
            raise UserError("--target-weight and --seed must be at least 0, and --steps at least 1")


class Forest:
    """A random forest on the statistical features of labelled windows."""

    def __init__(self, data: WindowSet, seed: int) -> None:
        data = data[data.labelled & data.tiled] if (data.labelled & data.tiled).any() else data[data.labelled]
        self._spec, self._label_sets = data.spec, np.unique(data.targets, axis=0, return_inverse=True)
        self._forest = RandomForestClassifier(200, class_weight="balanced", random_state=seed)
        self._forest.fit(statistics(data.spec, data.values), self._label_sets[1].ravel())

    def chances(self, windows: np.ndarray) -> np.ndarray:
        return self._forest.predict_proba(statistics(self._spec, windows)) @ self._label_sets[0]


@dataclass
class Task:
    """Source and target under one signal spec and one list of classes. Test animals are never looked at."""

    source: Split
    target: Split
    settings: Settings
    source_model: Model | None = None  # with the same spec, where there is one to start from
    third: WindowSet | None = None  # for fitting the PCA on
    shared: dict = field(default_factory=dict)  # work that tasks with the same source can reuse

    @property
    def multi_label(self) -> bool:
        return self.target.train.multi_label if self.target.train.labelled.any() else self.source.train.multi_label

    def with_settings(self, **changes: Any) -> "Task":
        return replace(self, settings=replace(self.settings, **changes))

    def _remembered(self, key: tuple, make: Callable[[], _T]) -> _T:
        if key not in self.shared:
            with seeded(self.settings.seed):
                self.shared[key] = make()
        return self.shared[key]

    @property
    def _pipeline(self) -> tuple:
        return self.settings.skip, self.settings.pca_on

    @cached_property
    def _start(self) -> Model:
        recipe = Recipe(self.settings.encoder, self.settings.seed, min(500, self.settings.step_cap or 500))
        return self.source_model or self._remembered(("start", recipe), lambda: fit_model(self.source.train, recipe))

    @cached_property
    def inputs(self) -> InputSpec:
        settings = self.settings
        if not settings.paper:
            return self._start.description.inputs
        sets = self.pca_sets.get(settings.pca_on) or self.pca_sets["third"]
        return fit_inputs(sets, settings.skip)

    @property
    def pca_sets(self) -> dict[str, list[WindowSet]]:
        source, target = self.source.train, self.target.train
        own = {"source": [source], "target": [target], "both": [source, target]}
        return own | {"third": [self.third]} if self.third else own

    def _plain(self, data: WindowSet) -> Prepared:
        return Prepared(prepare(data.spec, self.inputs, data.values) if len(data) else [], data.targets)

    def _prepared(self, data: WindowSet) -> Prepared:
        if not self.settings.paper:
            return self._plain(data[data.labelled])
        return preprocess(data, self.inputs, self.settings.skip, self.settings.seed, self.settings.step_cap)

    @cached_property
    def prepared_source(self) -> Prepared:
        return self._remembered(("source", self.inputs, *self._pipeline), lambda: self._prepared(self.source.train))

    @cached_property
    def prepared_target(self) -> Prepared:
        key = ("target", id(self.target), self.inputs, *self._pipeline)
        return self._remembered(key, lambda: (self.target, self._prepared(self.target.train)))[1]

    def _source_sets(self) -> tuple[stages.Labelled, stages.Labelled]:
        parts = self.prepared_source, self._plain(self.source.validation)
        source, validation = (stages.Labelled(p.inputs, p.targets, self.source.train.multi_label) for p in parts)
        return source, validation

    @cached_property
    def domains(self) -> stages.Domains:
        pool = self.target.train[self.target.train.tiled].labelled_only_at(np.empty(0, int))
        parts = self.prepared_target, self._plain(self.target.validation), self._plain(pool)
        target, validation, unlabelled = (stages.Labelled(p.inputs, p.targets, self.multi_label) for p in parts)
        if self.settings.paper and "btss" not in self.settings.skip and len(target):
            target.weights = target.weights * on_device(btss_weights(btss(self.source.train, self.target.train)))[0]
        return stages.Domains(*self._source_sets(), target, validation, unlabelled, self.settings.step_cap)

    @cached_property
    def transferred(self) -> Network:
        """The source network, with a head for this task's classes."""
        classes, settings = self.target.train.classes, self.settings
        if not settings.paper:
            known = [name.casefold() for name in self._start.description.classes]
            with seeded(settings.seed):
                rows = [known.index(name.casefold()) if name.casefold() in known else -1 for name in classes]
                return self._start.network.with_classes(rows).eval()

        def train() -> Network:
            network = Network(
                architecture_for(settings.encoder, self.prepared_source.inputs, len(classes), **_PAPER_SHAPE)
            )
            return stages.transfer(network, *self._source_sets(), settings.step_cap)

        return self._remembered(("transfer", settings.encoder, self.inputs, *self._pipeline), train)

    @cached_property
    def adversarial(self) -> Network:
        start, domains = self.transferred, self.domains
        with seeded(self.settings.seed):
            return stages.align(start, domains, "dann", self.settings.target_weight)

    def run(self, method: str) -> Model | Forest:
        settings, target = self.settings, self.target.train
        if method not in METHODS:
            raise UserError(f"unknown method {method!r}; choose from auto, {', '.join(METHODS)}")
        if method in NEED_LABELS and not target.labelled.any():
            raise UserError(f"{method} needs target labels, and there are none; label some, or use another --method")
        if method == "forest":
            return Forest(target, settings.seed)
        if method in ("aligned", "target-only"):
            source = self.source.train[np.full(len(self.source.train), method == "aligned")]
            goes_on = source.labelled.any() and not settings.paper and self.inputs.kind == "motion"
            start = (self.transferred, self.inputs) if goes_on else None
            return adapt_aligned(source, target, settings.encoder, settings.seed, settings.step_cap, start)
        network = self.adversarial if method in ("dann", "dpst", "kmeans") else self.transferred
        if method not in ("dann", "transfer"):
            last_stages: dict[str, Callable[[Network, stages.Domains], Network]] = {
                "dpst": stages.self_train,
                "kmeans": partial(stages.k_means_head, seed=settings.seed),
                "centroid": stages.nearest_centroid_head,
                "fine-tune": stages.fine_tune,
            }
            stage = last_stages.get(method, partial(stages.align, method=method, target_weight=settings.target_weight))
            domains = self.domains  # Made before taking the generator, which another thread making it may wait for.
            with seeded(settings.seed):
                network = stage(network, domains)
        return assemble(target, network, self.inputs, self.multi_label, seed=settings.seed)

    def as_model(self, fitted: Model | Forest) -> Model:
        """A forest cannot run on the gateway, so a network learns to label the pool as it does."""
        if isinstance(fitted, Model):
            return fitted
        pool = self.target.train
        targets = np.where(pool.labelled[:, None], pool.targets, decide(fitted.chances(pool.values), self.multi_label))
        recipe = Recipe(self.settings.encoder, self.settings.seed, min(600, self.settings.step_cap or 600))
        student = fit_model(replace(pool, targets=targets, purity=np.ones(len(pool))), recipe)
        return assemble(pool, student.network, student.description.inputs, self.multi_label, seed=recipe.seed)


def whole(data: WindowSet) -> Split:
    """No validation or test animals."""
    nothing = data[np.zeros(len(data), bool)]
    return Split(data, nothing, nothing)


def draw_labels(data: WindowSet, per_class: int, rng: np.random.Generator) -> WindowSet:
    """Keep up to `per_class` random labelled windows of each class, and mask the rest."""
    eligible = data.labelled & data.tiled
    return data.labelled_only_at(
        np.concatenate([rng.permutation(np.flatnonzero(eligible & c))[:per_class] for c in data.targets.T])
    )
