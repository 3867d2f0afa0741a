from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from kit import cli_json

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.analysis.cutting import cut_windows
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import read_study
from ethoedge.signals.sensors import CHANNELS
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.statistics import statistic_names, statistics
from ethoedge.training.adaptation import adapting
from ethoedge.training.adaptation.methods import METHODS, exportable_model, run_method
from ethoedge.training.adaptation.pipelines import GivenModelPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair, draw_labels
from ethoedge.training.model import load_model
from ethoedge.training.papers.adaptation import balancing, losses, ontology
from ethoedge.training.papers.adaptation.preprocessing import STEPS, fit_inputs, preprocess
from ethoedge.training.papers.adaptation.splits import all_for_training, split_by_animal


@pytest.fixture(scope="module")
def other_species(once):
    """Half the rate, other axes, and a behaviour that the source lacks: (a pool, an unseen animal)."""
    table = simulated_herd(4, 8, seed=5).gather_every(2).with_columns(ax=pl.col("az"), az=-pl.col("ax"))
    unseen = pl.col("animal") == "sim4"
    return once("pool.csv", table.filter(~unseen).write_csv), once("other.csv", table.filter(unseen).write_csv)


@pytest.fixture(scope="module")
def task(model_path, unseen_csv):
    start = load_model(model_path)
    target = cut_windows(read_study(unseen_csv), start.description.signal, overlap=1).without_class("shaking")
    few = draw_labels(target[target.animal == 0], 5, np.random.default_rng(0))
    return GivenModelPipeline(
        pair=SpeciesPair(all_for_training(start.sample), all_for_training(few)),
        settings=AdaptationSettings(step_cap=40),
        source_model=start,
    ), target[(target.animal == 1) & target.labelled]


def test_adapting_to_another_rate_axes_and_class(model_path, other_species, tmp_path):
    pool, unseen = other_species
    report = cli_json("adapt", model_path, pool, "--out", tmp_path / "m", "--labels-per-class", 10)
    assert set(report["comparison"]) == {"aligned", "target-only", "forest", "unadapted"}
    assert (report["signal"]["rate_hz"], report["training"]["labelled windows"]) == (12, 40)
    bundle = ethoedge.export_bundle(tmp_path / "m")
    assert ethoedge.evaluate(bundle, unseen).macro_f1 > 0.95 > ethoedge.evaluate(model_path, unseen).macro_f1
    assert sum(found.size for found in ethoedge.discover(bundle, unseen).candidates) < 0.15 * 240


def test_with_no_labels_it_says_so_and_suggests_what_to_label(model_path, other_species, tmp_path):
    table = pl.read_csv(other_species[0])
    table.drop("label").write_csv(bare := tmp_path / "bare.csv")
    assert "no better than chance" in ethoedge.adapt(model_path, bare).description.notes[-1]
    cli_json("adapt", model_path, bare, "--suggest", 16, "--out", tmp_path / "todo.csv")
    todo = pl.read_csv(tmp_path / "todo.csv").drop("label").sort("start")
    done = todo.join_asof(
        table.sort("time"), left_on="start", right_on="time", by="animal", strategy="forward", check_sortedness=False
    )
    assert (len(done), done["label"].n_unique()) == (16, 4)
    done.select("animal", "start", "end", "label").write_csv(tmp_path / "done.csv")
    adapted = ethoedge.adapt(model_path, bare, method="aligned", read=ReadOptions(annotations=(tmp_path / "done.csv",)))
    assert adapted.description.training["labelled windows"] == 16


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_a_working_model(task, method):
    task, test = task
    model = exportable_model(method, task)
    assert (model.chances(test.values).argmax(1) == test.labels).mean() > 0.8


def test_adapting_goes_on_from_the_source_network(task):
    task, test = task
    barely = task.with_settings(step_cap=1)
    kept, fresh = (run_method(method, barely).chances(test.values).argmax(1) for method in ("aligned", "target-only"))
    assert (kept == test.labels).mean() > 0.95 > (fresh == test.labels).mean()


def test_a_behaviour_left_unlabelled_in_the_pool_is_still_discovered(model_path, unseen_csv, tmp_path):
    table = pl.read_csv(unseen_csv)
    table.with_columns(pl.col("label").replace("shaking", None)).write_csv(pool := tmp_path / "pool.csv")
    adapted = ethoedge.adapt(model_path, pool, method="aligned", labels_per_class=10)
    found = ethoedge.discover(ethoedge.export_bundle(adapted), pool).candidates[0]
    shaking = set(table.filter(label="shaking").select("animal", "time").rows())
    held = len({(member.animal, member.start) for member in found.members} & shaking)
    assert held > max(found.size / 2, 0.9 * len(shaking) / 50)


def test_a_collapsed_model_is_noticed(task):
    task, _ = task
    model = run_method("fine-tune", task)
    assert adapting.collapse(model, task.pair.target.train) is None
    model.network.head.bias.data[0] = 99
    assert "recognises 1 of the 3" in adapting.collapse(model, task.pair.target.train)


@pytest.mark.parametrize("skip", [[], ["features", "balancing"]])
def test_the_papers_recipe_to_a_multi_label_species_runs_on_the_gateway(model_path, other_species, tmp_path, skip):
    table = pl.read_csv(other_species[0])
    table.with_columns(pace=pl.when(pl.col("label") != "resting").then(pl.lit("active"))).write_csv(
        data := tmp_path / "two.csv"
    )
    read = ReadOptions(columns="label=label+pace")
    model = ethoedge.adapt(
        model_path, data, recipe="paper", skip=skip, encoder="cnn1d", steps=300, target_weight=1, read=read
    )
    assert model.description.multi_label and model.description.inputs.kind == ("raw" if skip else "statistics")
    labels = ethoedge.classify(ethoedge.export_bundle(model), other_species[1], tmp_path / "out.csv").behaviours
    assert any(label.startswith("active|") for label in labels)


def test_splits_keep_animals_whole_and_each_step_can_be_skipped(unseen_csv, known_csv):
    data = cut_windows(read_study([known_csv, unseen_csv]), SignalSpec(CHANNELS[:3], 25, 48), overlap=4)
    split = split_by_animal(data, np.random.default_rng(0))
    split = split.train, split.validation, split.test
    assert [len(set(part.animal)) for part in split] == [3, 1, 1]
    assert len({animal for part in split for animal in part.animal}) == 5
    inputs = fit_inputs([data], frozenset())
    full, bare = (preprocess(data, inputs, frozenset(skip), 0, 5) for skip in ((), STEPS))
    assert set(bare.counts.values()) == {bare.counts["windows"]}
    assert full.counts["windows"] > full.counts["homogeneity"] < full.counts["boosting"] > full.counts["undersampling"]
    with pytest.raises(UserError, match="unknown step"):
        ethoedge.train(known_csv, recipe="paper", skip=["magic"])


def test_synthetic_rows_are_capped_and_lean_towards_their_class():
    rng, counts = np.random.default_rng(0), [2000, 100, 50]
    labels = np.repeat(np.arange(3), counts)
    vectors, targets = (
        np.float32(rng.normal(0, 0.2, (2150, 2)) + np.array([[0, 0], [2, 0], [0, 2]])[labels]),
        np.eye(3, dtype=bool)[labels],
    )
    torch.manual_seed(0)
    for made, made_targets in (balancing.mlsmote(vectors, targets, rng), balancing.cwgan_gp(vectors, targets, 300)):
        assert made_targets.sum(0).tolist() == [0, 20, 10]
        first, second = (made[made_targets[:, label]].mean(0) for label in (1, 2))
        assert first[0] > second[0] and first[1] < second[1]
    assert targets[balancing.prototypes(vectors, targets, 215, 0)].sum(0) == pytest.approx([215, 100, 50], abs=10)


def test_the_papers_formulas(task):
    values = torch.ones(2, requires_grad=True)
    (reversed_values := losses.reverse_gradient(values, 0.25)).sum().backward()
    assert (reversed_values.tolist(), values.grad.tolist()) == ([1, 1], [-0.25, -0.25])
    assert losses.reversal_strength(0.1) == pytest.approx(0.4621, abs=1e-4)
    even = losses.focal(torch.zeros(1, 2), torch.tensor([[1.0, 0]]), torch.ones(2), False)
    assert float(even) == pytest.approx(0.5**1.5 * np.log(2))
    assert ontology.btss_weights(np.array([1.0, 0.0])) == pytest.approx(np.array([0.3, 1]) / 0.65)
    six = SignalSpec(CHANNELS[:6], 100, 128)
    assert len(statistic_names(six)) == statistics(six, np.ones((1, 6, 128), np.float32)).shape[1] == 98

    source, test = task[0].pair.source.train, task[1]
    assert ontology.btss(source, source) == pytest.approx(1)
    renamed = replace(test, classes=[name.upper() + "?" for name in test.classes])
    assert [row["class"] for row in ontology.suggest_mapping(source, renamed)] == test.classes
