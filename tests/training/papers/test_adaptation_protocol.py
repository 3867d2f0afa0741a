"""What the adaptation paper's methods may see, and what they are scored on."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from ethoedge.analysis.cutting import cut_windows
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.adaptation.methods import run_method
from ethoedge.training.adaptation.pipelines import GivenModelPipeline, PaperPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair
from ethoedge.training.model import load_model
from ethoedge.training.papers.adaptation.experiment import UNSUPERVISED_BASELINES
from ethoedge.training.papers.adaptation.ontology import btss
from ethoedge.training.papers.adaptation.preprocessing import skipped_steps
from ethoedge.training.papers.adaptation.splits import all_for_training, split_by_animal


@pytest.fixture(scope="module")
def windows(known_csv, unseen_csv):
    return cut_windows(read_study([known_csv, unseen_csv]), SignalSpec(("ax", "ay", "az"), 25, 48), overlap=4)


def scrambled(data):
    """Every window gets the next class's label, so that no vote can come out the same by luck."""
    return replace(data, targets=np.roll(data.targets, 1, axis=1))


@pytest.fixture(scope="module")
def pipelines(windows):
    """The same pair twice, the second time with the target's labels scrambled."""
    some = windows[np.arange(0, len(windows), 5)]
    source = split_by_animal(some, np.random.default_rng(0))
    target = split_by_animal(some, np.random.default_rng(1))
    muddled = replace(target, train=scrambled(target.train), validation=scrambled(target.validation))
    skip = skipped_steps(["cleaning", "balancing"])
    settings = AdaptationSettings(encoder="cnn1d", step_cap=12, paper=True, skip=skip, target_weight=0.0)
    honest = PaperPipeline(pair=SpeciesPair(source=source, target=target), settings=settings)
    return honest, replace(honest, pair=SpeciesPair(source=source, target=muddled))


@pytest.fixture(scope="module")
def given_model_pipeline(model_path):
    model = load_model(model_path)
    model.network.head.weight.data *= 3  # Label smoothing leaves it less confident than a pseudo-label must be.
    some = all_for_training(model.sample[np.arange(0, len(model.sample), 5)])
    pair = SpeciesPair(source=some, target=some)
    return GivenModelPipeline(pair=pair, settings=AdaptationSettings(step_cap=2), source_model=model)


def give_the_same_network(method, pipelines):
    first, second = (run_method(method, pipeline).network.state_dict() for pipeline in pipelines)
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("method", [*UNSUPERVISED_BASELINES, "dann", "dpst"])
def test_at_a_target_weight_of_0_the_targets_labels_change_nothing(pipelines, method):
    assert give_the_same_network(method, pipelines)


def test_at_a_target_weight_of_0_no_stage_can_stop_by_the_targets_labels(pipelines):
    honest, _ = pipelines
    assert len(honest.domains.target_validation) > 0
    assert len(honest.permitted_domains.target_validation) == 0


def test_above_0_they_change_dann_but_never_the_centroid_head(pipelines):
    weighted = [pipeline.with_settings(target_weight=0.2) for pipeline in pipelines]
    assert not give_the_same_network("dann", weighted)
    assert give_the_same_network("centroid", weighted)


@pytest.mark.parametrize(
    ("method", "start"), [("dpst", "dann"), ("kmeans", "dann"), ("centroid", "transfer")], ids=lambda name: name
)
def test_each_head_sits_on_the_encoder_of_its_stage(pipelines, method, start):
    honest, _ = pipelines
    ours, theirs = (run_method(name, honest).network.encoder.state_dict() for name in (method, start))
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize(
    ("method", "start"),
    [
        *((method, "transfer") for method in ("dann", "cdan", "coral", "pseudo-dann", "entropy", "centroid")),
        ("fine-tune", "transfer"),
        ("dpst", "dann"),
        ("kmeans", "dann"),
    ],
)
def test_each_method_changes_the_network_that_it_starts_from(given_model_pipeline, method, start):
    after = run_method(method, given_model_pipeline).network
    before = run_method(start, given_model_pipeline).network
    assert not torch.equal(after.head.weight, before.head.weight)


def test_btss_scales_the_weights_of_the_targets_loss(pipelines):
    honest, _ = pipelines
    plain = honest.with_settings(skip=honest.settings.skip | {"btss"})
    ratios = (honest.domains.target.class_weights / plain.domains.target.class_weights).cpu().numpy()
    unscaled = 1 - 0.7 * btss(honest.pair.source.train, honest.pair.target.train)
    assert ratios == pytest.approx(unscaled / unscaled.mean(), rel=1e-5)


def test_splits_keep_animals_whole(windows):
    split = split_by_animal(windows, np.random.default_rng(0))
    animals = [set(part.animal) for part in (split.train, split.validation, split.test)]
    assert [len(part) for part in animals] == [3, 1, 1]
    assert len(set.union(*animals)) == 5
    assert len(split_by_animal(windows, np.random.default_rng(0), hold_out=False).train) == len(windows)


def test_held_out_animals_keep_their_mixed_windows(windows):
    split = split_by_animal(windows, np.random.default_rng(0))
    for part in (split.validation, split.test):
        every_tile = windows[np.isin(windows.animal, part.animal) & windows.tiled]
        assert part.start.tolist() == every_tile.start.tolist()
        assert (part.targets.sum(1) == 1).all()
    assert (split.validation.purity < 1).any() or (split.test.purity < 1).any()


def test_windows_without_a_label_are_not_scored(windows):
    half_labelled = windows.labelled_only_at(np.flatnonzero(windows.start < 400))
    test = split_by_animal(half_labelled, np.random.default_rng(0)).test
    assert len(test) > 0
    assert test.start.max() < 400
