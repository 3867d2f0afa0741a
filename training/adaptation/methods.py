"""The table of adaptation methods and baselines. They share one interface, so that comparisons are fair."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.training.adaptation.aligned import StartingNetwork, adapt_aligned
from ethoedge.training.adaptation.forest import Forest, copy_into_network
from ethoedge.training.adaptation.pipelines import AdaptationPipeline, GivenModelPipeline
from ethoedge.training.fitting import seeded
from ethoedge.training.model import Model
from ethoedge.training.network import Network
from ethoedge.training.papers.adaptation import heads, stages
from ethoedge.training.papers.adaptation.batches import Domains
from ethoedge.training.supervised import assemble


@dataclass(frozen=True)
class AdaptationMethod:
    """One way to get a classifier for the target."""

    fit: Callable[[AdaptationPipeline], Model | Forest]
    needs_labels: bool = False  # of the target


def _as_target_model(pipeline: AdaptationPipeline, network: Network) -> Model:
    pair = pipeline.pair
    return assemble(pair.target.train, network, pipeline.inputs, pair.multi_label, seed=pipeline.settings.seed)


def _after_stage(
    pipeline: AdaptationPipeline, stage: Callable[[Network, Domains], Network], start: Network, domains: Domains
) -> Model:
    """`start` and `domains` come ready made, since nothing may be asked of the pipeline under `seeded`."""
    with seeded(pipeline.settings.seed):
        network = stage(start, domains)
    return _as_target_model(pipeline, network)


def _aligned(pipeline: AdaptationPipeline) -> Model:
    source = pipeline.pair.source.train
    start = None
    if source.labelled.any() and isinstance(pipeline, GivenModelPipeline) and pipeline.inputs.kind == "motion":
        start = StartingNetwork(network=pipeline.source_network, inputs=pipeline.inputs)
    return adapt_aligned(source, pipeline.pair.target.train, pipeline.settings, start)


def _target_only(pipeline: AdaptationPipeline) -> Model:
    no_source = pipeline.pair.source.train[np.empty(0, int)]
    return adapt_aligned(no_source, pipeline.pair.target.train, pipeline.settings, start=None)


def _forest(pipeline: AdaptationPipeline) -> Forest:
    return Forest(pipeline.pair.target.train, pipeline.settings.seed)


def _transfer(pipeline: AdaptationPipeline) -> Model:
    return _as_target_model(pipeline, pipeline.source_network)


def _dann(pipeline: AdaptationPipeline) -> Model:
    return _as_target_model(pipeline, pipeline.dann_network)


def _other_alignment(loss_name: str, pipeline: AdaptationPipeline) -> Model:
    return _as_target_model(pipeline, pipeline.aligned_by(loss_name))


def _dpst(pipeline: AdaptationPipeline) -> Model:
    return _after_stage(pipeline, heads.self_train, pipeline.dann_network, pipeline.permitted_domains)


def _k_means(pipeline: AdaptationPipeline) -> Model:
    stage = partial(heads.k_means_head, seed=pipeline.settings.seed)
    return _after_stage(pipeline, stage, pipeline.dann_network, pipeline.permitted_domains)


def _centroid(pipeline: AdaptationPipeline) -> Model:
    unlabelled = pipeline.domains.without_target_labels()
    return _after_stage(pipeline, heads.nearest_centroid_head, pipeline.source_network, unlabelled)


def _fine_tune(pipeline: AdaptationPipeline) -> Model:
    return _after_stage(pipeline, stages.fine_tune, pipeline.source_network, pipeline.domains)


METHODS = {
    "aligned": AdaptationMethod(_aligned),
    "transfer": AdaptationMethod(_transfer),
    "dann": AdaptationMethod(_dann),
    "cdan": AdaptationMethod(partial(_other_alignment, "cdan")),
    "coral": AdaptationMethod(partial(_other_alignment, "coral")),
    "pseudo-dann": AdaptationMethod(partial(_other_alignment, "pseudo-dann")),
    "entropy": AdaptationMethod(partial(_other_alignment, "entropy")),
    "dpst": AdaptationMethod(_dpst),
    "kmeans": AdaptationMethod(_k_means),
    "centroid": AdaptationMethod(_centroid),
    "target-only": AdaptationMethod(_target_only, needs_labels=True),
    "fine-tune": AdaptationMethod(_fine_tune, needs_labels=True),
    "forest": AdaptationMethod(_forest, needs_labels=True),
}


def run_method(name: str, pipeline: AdaptationPipeline) -> Model | Forest:
    """Fit the method `name` of `METHODS` on the pair of `pipeline`. Either result gives `chances` for windows."""
    if name not in METHODS:
        raise UserError(f"unknown method {name!r}; choose from auto, {', '.join(METHODS)}")
    method = METHODS[name]
    if method.needs_labels and not pipeline.pair.target.train.labelled.any():
        raise UserError(f"{name} needs target labels, and there are none; label some, or use another --method")
    return method.fit(pipeline)


def exportable_model(name: str, pipeline: AdaptationPipeline) -> Model:
    """As `run_method` with the same `name` and `pipeline`, but a forest is copied into a network."""
    fitted = run_method(name, pipeline)
    if isinstance(fitted, Forest):
        return copy_into_network(fitted, pipeline.pair.target.train, pipeline.pair.multi_label, pipeline.settings)
    return fitted
