"""What the methods start from: the network's inputs, both species as tensors, the source network and the DANN network.

There are two ways there, from a given model and by the paper's recipe. Each part is made when it is first asked for.

Threads share these parts, and one that is being made may wait for torch's generator. So ask for every part that
you need before taking the generator with `seeded`, never while you hold it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.inputs import InputSpec
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import OWN_PCA_CHOICES, SpeciesPair
from ethoedge.training.adaptation.stage_cache import StageCache
from ethoedge.training.fitting import seeded
from ethoedge.training.model import Model
from ethoedge.training.network import Network, architecture_for
from ethoedge.training.papers.adaptation import stages
from ethoedge.training.papers.adaptation.batches import BatchSource, Domains
from ethoedge.training.papers.adaptation.ontology import btss, btss_weights
from ethoedge.training.papers.adaptation.preprocessing import NetworkExamples, as_examples, fit_inputs, preprocess
from ethoedge.training.supervised import Recipe, fit_model

_STAND_IN_STEPS = 500  # for a source network to go on from, where the given one does not fit
_NEW_CLASS = -1  # to `Network.with_classes`
_PAPER_WIDTH = 64
_PAPER_DROPOUT = 0.5


@dataclass(kw_only=True)
class AdaptationPipeline(ABC):
    """The way from a pair's windows to what the methods need. Copies made with `replace` share the cache."""

    pair: SpeciesPair
    settings: AdaptationSettings
    # Share one only between pipelines of the same kind, source and seed; by the paper's recipe, the same step cap too.
    cache: StageCache = field(default_factory=StageCache)

    @property
    @abstractmethod
    def inputs(self) -> InputSpec:
        """How windows of either species become the network's inputs."""

    @property
    @abstractmethod
    def source_network(self) -> Network:
        """The network that has seen only the source, with a head for the pair's classes."""

    @abstractmethod
    def _training_examples(self, data: WindowSet, inputs: InputSpec) -> NetworkExamples:
        """What is learnt from, of one species' training animals."""

    def _weigh_target_classes(self, target: BatchSource) -> None:  # noqa: B027
        """Change the weights of the target's loss, if this pipeline does."""

    def with_settings(self, **changes: Any) -> Self:
        """A copy with `changes` to its settings."""
        return replace(self, settings=replace(self.settings, **changes))

    @cached_property
    def source_examples(self) -> NetworkExamples:
        """The source's labelled training windows, as the network takes them."""
        key = ("source", self.inputs, self.settings.skip)
        make = partial(self._training_examples, self.pair.source.train, self.inputs)
        return self.cache.get(key, self.settings.seed, make)

    @cached_property
    def target_examples(self) -> NetworkExamples:
        """The target's labelled training windows, as the network takes them."""
        key = ("target", self.pair, self.inputs, self.settings.skip)
        make = partial(self._training_examples, self.pair.target.train, self.inputs)
        return self.cache.get(key, self.settings.seed, make)

    @cached_property
    def domains(self) -> Domains:
        """Both species on the device."""
        train = self.pair.target.train
        pool = train[train.tiled].labelled_only_at(np.empty(0, int))
        multi_label = self.pair.multi_label
        target = BatchSource(self.target_examples, multi_label)
        self._weigh_target_classes(target)
        return Domains(
            source=BatchSource(self.source_examples, self.pair.source.train.multi_label),
            target=target,
            target_validation=BatchSource(as_examples(self.pair.target.validation, self.inputs), multi_label),
            pool=BatchSource(as_examples(pool, self.inputs), multi_label),
            step_cap=self.settings.step_cap,
        )

    @property
    def permitted_domains(self) -> Domains:
        """`domains` for DANN and all that follows it. A target weight of 0 is the unsupervised setting."""
        return self.domains if self.settings.target_weight else self.domains.without_target_labels()

    def aligned_by(self, loss_name: str) -> Network:
        """The source network, trained further on both species with the loss `loss_name` of `ALIGNMENTS`."""
        start = self.source_network
        domains = self.permitted_domains
        with seeded(self.settings.seed):
            return stages.align(start, domains, loss_name, self.settings.target_weight)

    @cached_property
    def dann_network(self) -> Network:
        """The network after the DANN stage, which several methods go on from."""
        return self.aligned_by("dann")


@dataclass(kw_only=True)
class GivenModelPipeline(AdaptationPipeline):
    """Starts from a trained model, and takes labelled windows as they are."""

    source_model: Model | None = None  # with the pair's spec; with None, a short run on the source stands in

    @cached_property
    def _start(self) -> Model:
        if self.source_model is not None:
            return self.source_model
        settings = self.settings
        recipe = Recipe(encoder=settings.encoder, seed=settings.seed, steps=settings.capped(_STAND_IN_STEPS))
        return self.cache.get(("stand-in", recipe), settings.seed, partial(fit_model, self.pair.source.train, recipe))

    @property
    def inputs(self) -> InputSpec:
        """The source model's."""
        return self._start.description.inputs

    @cached_property
    def source_network(self) -> Network:
        """The source model's network. A class that it lacks gets new weights in the head."""
        start = self._start
        row_of_class = {name.casefold(): row for row, name in enumerate(start.description.classes)}
        rows = [row_of_class.get(name.casefold(), _NEW_CLASS) for name in self.pair.classes]
        with seeded(self.settings.seed):
            return start.network.with_classes(rows).eval()

    def _training_examples(self, data: WindowSet, inputs: InputSpec) -> NetworkExamples:
        return as_examples(data[data.labelled], inputs)


@dataclass(kw_only=True)
class PaperPipeline(AdaptationPipeline):
    """The adaptation paper's features, PCA, cleaning and balancing, then its transfer stage from new weights."""

    @cached_property
    def inputs(self) -> InputSpec:
        """One scaling and PCA for both species."""
        choice = self.settings.pca_on if self.settings.pca_on in OWN_PCA_CHOICES else "third"
        return fit_inputs(self.pair.pca_sets[choice], self.settings.skip)

    @cached_property
    def source_network(self) -> Network:
        """The network after the transfer stage."""
        settings = self.settings
        examples = self.source_examples
        validation = as_examples(self.pair.source.validation, self.inputs)
        multi_label = self.pair.source.train.multi_label

        def train() -> Network:
            shape = architecture_for(
                settings.encoder,
                examples.inputs,
                len(self.pair.classes),
                width=_PAPER_WIDTH,
                stem=False,
                dropout=_PAPER_DROPOUT,
            )
            return stages.transfer(
                Network(shape),
                source=BatchSource(examples, multi_label),
                validation=BatchSource(validation, multi_label),
                step_cap=settings.step_cap,
            )

        return self.cache.get(("transfer", settings.encoder, self.inputs, settings.skip), settings.seed, train)

    def _training_examples(self, data: WindowSet, inputs: InputSpec) -> NetworkExamples:
        settings = self.settings
        return preprocess(data, inputs, skip=settings.skip, seed=settings.seed, step_cap=settings.step_cap)

    def _weigh_target_classes(self, target: BatchSource) -> None:
        if "btss" not in self.settings.skip and len(target):
            target.scale_class_weights(btss_weights(btss(self.pair.source.train, self.pair.target.train)))
