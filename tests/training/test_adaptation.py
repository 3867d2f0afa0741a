from dataclasses import replace

import msgspec
import numpy as np
import polars as pl
import pytest
from kit import cli_json

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.scores import score
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import read_study
from ethoedge.training.adaptation.adapting import collapse
from ethoedge.training.adaptation.comparison import choose_method, cross_validate
from ethoedge.training.adaptation.methods import METHODS, exportable_model, run_method
from ethoedge.training.adaptation.pipelines import GivenModelPipeline
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import SpeciesPair, draw_labels
from ethoedge.training.model import load_model
from ethoedge.training.papers.adaptation.splits import all_for_training


@pytest.fixture(scope="module")
def other_species(once):
    """Half the rate, other axes, and a behaviour that the source lacks: (a pool, an unseen animal)."""
    table = simulated_herd(4, 8, seed=5).gather_every(2).with_columns(ax=pl.col("az"), az=-pl.col("ax"))
    unseen = pl.col("animal") == "sim4"
    return once("pool.csv", table.filter(~unseen).write_csv), once("other.csv", table.filter(unseen).write_csv)


@pytest.fixture(scope="module")
def two_animals(model_path, unseen_csv):
    spec = load_model(model_path).description.signal
    return cut_windows(read_study(unseen_csv), spec, overlap=1).without_class("shaking")


@pytest.fixture(scope="module")
def pipeline(model_path, two_animals):
    """From the source model to the first animal, with five labels a class."""
    start = load_model(model_path)
    few = draw_labels(two_animals[two_animals.animal == 0], 5, np.random.default_rng(0))
    pair = SpeciesPair(source=all_for_training(start.sample), target=all_for_training(few))
    return GivenModelPipeline(pair=pair, settings=AdaptationSettings(step_cap=40), source_model=start)


def accuracy_on_the_second(model, two_animals):
    test = two_animals[(two_animals.animal == 1) & two_animals.labelled]
    return (model.chances(test.values).argmax(1) == test.labels).mean()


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
    bare = tmp_path / "bare.csv"
    table.drop("label").write_csv(bare)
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
def test_every_method_gives_a_working_model(pipeline, two_animals, method):
    assert accuracy_on_the_second(exportable_model(method, pipeline), two_animals) > 0.8


def test_adapting_goes_on_from_the_source_network(pipeline, two_animals):
    barely = pipeline.with_settings(step_cap=1)
    assert accuracy_on_the_second(run_method("aligned", barely), two_animals) > 0.95
    assert accuracy_on_the_second(run_method("target-only", barely), two_animals) < 0.95


def test_aligned_leans_towards_the_class_that_fills_the_pool(pipeline, two_animals):
    first = two_animals[two_animals.animal == 0]
    few = pipeline.pair.target.train
    biases = []
    for common in (0, 1):
        pool = all_for_training(few[few.labelled | (first.labels == common)])
        lopsided = replace(pipeline.with_settings(step_cap=1), pair=replace(pipeline.pair, target=pool))
        biases.append(run_method("aligned", lopsided).network.head.bias.detach().numpy())
    gained = biases[0] - biases[1]
    assert gained[0] > 0.5
    assert gained[1] < -0.5


@pytest.mark.parametrize("animals", [1, 2])
def test_cross_validation_never_scores_a_label_that_it_learnt(pipeline, two_animals, animals):
    some = two_animals[np.flatnonzero(two_animals.labelled & (two_animals.animal < animals))[::12]]
    meaningless = replace(some, targets=np.random.default_rng(0).permutation(some.targets))

    def forest_score(target):
        changed = replace(pipeline, pair=replace(pipeline.pair, target=all_for_training(target)))
        return cross_validate(changed, ["forest"])["forest"].macro_f1

    assert forest_score(meaningless) < 0.6  # A forest knows its own training labels by heart.
    assert forest_score(some) > 0.9


@pytest.mark.parametrize(
    ("windows", "lead", "chosen"),
    [(100, 0.09, "aligned"), (100, 0.11, "forest"), (10_000, 0.015, "aligned"), (10_000, 0.025, "forest")],
)
def test_a_rival_must_lead_by_more_where_labels_are_few(two_animals, windows, lead, chosen):
    some = two_animals[two_animals.labelled]
    scores = score(some, some.targets.astype(float), False)
    f1 = {"aligned": 0.6, "target-only": 0.5, "forest": 0.6 + lead, "transfer": 0.99}
    compared = {name: msgspec.structs.replace(scores, windows=windows, macro_f1=f1[name]) for name in f1}
    assert choose_method(compared) == chosen


def test_a_behaviour_left_unlabelled_in_the_pool_is_still_discovered(model_path, unseen_csv, tmp_path):
    table = pl.read_csv(unseen_csv)
    pool = tmp_path / "pool.csv"
    table.with_columns(pl.col("label").replace("shaking", None)).write_csv(pool)
    adapted = ethoedge.adapt(model_path, pool, method="aligned", labels_per_class=10)
    found = ethoedge.discover(ethoedge.export_bundle(adapted), pool).candidates[0]
    shaking = set(table.filter(label="shaking").select("animal", "time").rows())
    held = len({(member.animal, member.start) for member in found.members} & shaking)
    assert held > max(found.size / 2, 0.9 * len(shaking) / 50)


def test_a_collapsed_model_is_noticed_with_labels_or_without(pipeline):
    model = run_method("fine-tune", pipeline)
    few = pipeline.pair.target.train
    unlabelled = few.labelled_only_at(np.empty(0, int))
    assert collapse(model, few) is None
    assert collapse(model, unlabelled) is None
    model.network.head.bias.data[0] = 99
    assert "recognises 1 of the 3" in collapse(model, few)
    assert collapse(model, unlabelled) == "it calls 100% of all windows grazing"


@pytest.mark.parametrize("skip", [[], ["features", "balancing"]])
def test_the_papers_recipe_to_a_multi_label_species_runs_on_the_gateway(model_path, other_species, tmp_path, skip):
    table = pl.read_csv(other_species[0])
    data = tmp_path / "two.csv"
    table.with_columns(pace=pl.when(pl.col("label") != "resting").then(pl.lit("active"))).write_csv(data)
    read = ReadOptions(columns="label=label+pace")
    model = ethoedge.adapt(
        model_path, data, recipe="paper", skip=skip, encoder="cnn1d", steps=300, target_weight=1, read=read
    )
    assert model.description.multi_label and model.description.inputs.kind == ("raw" if skip else "statistics")
    labels = ethoedge.classify(ethoedge.export_bundle(model), other_species[1], tmp_path / "out.csv").behaviours
    assert any(label.startswith("active|") for label in labels)


def test_an_unknown_step_of_the_papers_recipe_is_refused(known_csv):
    with pytest.raises(UserError, match="unknown step"):
        ethoedge.train(known_csv, recipe="paper", skip=["magic"])
