"""`--recipe paper` for `train` and `adapt`: a model by the adaptation paper's pipeline, scored on held-out animals."""

from dataclasses import replace

import numpy as np

from ethoedge.analysis.scores import score
from ethoedge.analysis.window_set import WindowSet
from ethoedge.training.adaptation.methods import exportable_model
from ethoedge.training.adaptation.pipelines import PaperPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair
from ethoedge.training.model import Model
from ethoedge.training.papers.adaptation.splits import split_by_animal
from ethoedge.training.supervised import assemble, trainable


def train_by_paper(data: WindowSet, settings: AdaptationSettings) -> Model:
    """The paper's preprocessing and transfer stage, on the one species in `data`, under `settings`."""
    data, notes = trainable(data)
    split = split_by_animal(data, np.random.default_rng(settings.seed), hold_out="split" not in settings.skip)
    pipeline = PaperPipeline(pair=SpeciesPair(source=split, target=split), settings=settings)
    model = assemble(
        data, pipeline.source_network, pipeline.inputs, data.multi_label, method="paper", seed=settings.seed
    )
    model.seen = model.seen & np.isin(model.sample.animal, split.train.animal)

    about = model.description
    about.notes = notes
    for step, count in pipeline.source_examples.counts.items():
        about.training[f"windows after {step}"] = count
    held_out = split.test if len(split.test) else split.validation
    if len(held_out):
        about.scores = score(held_out, model.chances(held_out.values), data.multi_label)
    return model


def adapt_by_paper(pair: SpeciesPair, method: str, settings: AdaptationSettings) -> Model:
    """Split both species by animal, and run one method from new weights.

    Args:
        pair: With every animal among the training windows.
        method: A key of `METHODS`.
        settings: With the steps to skip and the sets to fit the PCA on.
    """
    every_target_animal = pair.target.train
    rng = np.random.default_rng(settings.seed)
    hold_out = "split" not in settings.skip
    source = split_by_animal(pair.source.train, rng, hold_out)
    target = split_by_animal(every_target_animal, rng, hold_out)
    pipeline = PaperPipeline(pair=replace(pair, source=source, target=target), settings=settings)
    multi_label = pipeline.pair.multi_label
    fitted = exportable_model(method, pipeline)
    model = assemble(every_target_animal, fitted.network, fitted.description.inputs, multi_label, seed=settings.seed)

    about = model.description
    if len(target.test):
        about.scores = score(target.test, model.chances(target.test.values), multi_label)
    for side, examples in (("source", pipeline.source_examples), ("target", pipeline.target_examples)):
        for step, count in examples.counts.items():
            about.training[f"{side} windows after {step}"] = count
    return model
