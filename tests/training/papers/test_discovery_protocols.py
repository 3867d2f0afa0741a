"""How the discovery experiment divides its data, splices its streams and scores what is found."""

from functools import partial

import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.window_set import WindowSet
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.papers.discovery import field_protocol as field
from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.experiment import sample_folds
from ethoedge.training.papers.discovery.method import BlockwiseDiscovery, halves
from ethoedge.training.papers.discovery.streams import USUAL_VARIANT, VARIANTS, FieldFold, splice
from ethoedge.training.papers.discovery.withheld_protocol import our_withheld, withheld_split


def counted_windows(*sizes_by_animal):
    """Blank windows: for each animal, so many of each of three classes."""
    spec = SignalSpec(XYZ, rate_hz=10, window=8)
    labels = np.concatenate([np.repeat([0, 1, 2], sizes) for sizes in sizes_by_animal])
    data = WindowSet.of(spec, ["a", "b", "c"], np.zeros((len(labels), len(XYZ), spec.window)), labels)
    data.animal = np.repeat(np.arange(len(sizes_by_animal)), np.sum(sizes_by_animal, axis=1))
    return data


def fold_to_splice(windows_each=200):
    labels = np.repeat([0, 1, 2, -1], windows_each)
    return FieldFold(start=None, records=None, labels=labels, first_in_burst=np.arange(len(labels)) % 4 == 0)


@pytest.fixture(scope="module")
def simulated(once):
    study = read_study(once("protocols.csv", simulated_herd(animals=4, minutes=16).write_csv))
    return cut_windows(study, SignalSpec(XYZ, rate_hz=25, window=50), overlap=1)


@pytest.fixture(scope="module")
def without_shaking(simulated):
    shaking = simulated.classes.index("shaking")
    return next(fold for fold in field.eligible(simulated) if fold.withheld == (shaking,))


@pytest.mark.parametrize(("trial", "block"), [(0, slice(200, 300)), (1, slice(0, 100))])
def test_a_stream_has_one_block_with_the_behaviour_and_its_control_has_none(trial, block):
    fold = fold_to_splice()
    stream = splice(fold, [2], VARIANTS[USUAL_VARIANT], trial=trial)
    control = splice(fold, [2], VARIANTS[USUAL_VARIANT], trial=trial, control=True)
    assert len(stream) == len(set(stream)) == 300
    assert len(control) == len(set(control)) == 300
    assert (fold.labels[stream] == 2).sum() == (fold.labels[stream[block]] == 2).sum() == 30
    assert set(fold.labels[stream]) == {0, 1, 2}
    assert set(fold.labels[control]) == {0, 1}


def test_each_variant_changes_the_stream_as_it_says():
    fold = fold_to_splice()
    assert (fold.labels[splice(fold, [2], VARIANTS["10 in 100"], trial=0)] == 2).sum() == 10
    assert fold.first_in_burst[splice(fold, [2], VARIANTS["one window a burst"], trial=0)].all()
    in_order = splice(fold, [2], VARIANTS["in time order"], trial=0)
    assert np.flatnonzero(np.diff(in_order) < 0).tolist() == [199]  # where the history ends
    assert splice(fold_to_splice(windows_each=34), [2], VARIANTS[USUAL_VARIANT], trial=0) is None


def test_a_fold_needs_30_windows_of_the_behaviour_and_70_of_others():
    data = counted_windows([30, 41, 29], [30, 40, 29])
    assert list(field.eligible(data)) == [field.LeftOut(animal=0, withheld=(0,))]
    assert list(field.eligible(counted_windows([99, 99, 99]), count=2)) == []  # One class would be left.


def test_training_sees_neither_the_animal_nor_the_behaviour():
    known = field.training_windows(counted_windows([1, 2, 3], [4, 5, 6]), field.LeftOut(animal=0, withheld=(1,)))
    assert known.classes == ["a", "c"]
    assert known.labels.tolist() == [0] * 4 + [1] * 6


def test_the_papers_pools_share_no_window_with_its_labelled_half():
    data = counted_windows([10, 7, 4])
    split = withheld_split(data, label=1, seed=0)
    assert np.bincount(data.labels[split.labelled]).tolist() == [5, 0, 2]
    assert np.bincount(data.labels[split.control_pool]).tolist() == [5, 0, 2]
    np.testing.assert_array_equal(split.trial_pool, ~split.labelled)


def test_the_papers_folds_cover_every_behaviour_before_repeating_one():
    folds = [field.LeftOut(animal, withheld=(0,)) for animal in range(20)]
    folds += [field.LeftOut(0, withheld=(1,)), field.LeftOut(0, withheld=(2,))]
    assert sorted(fold.withheld for fold in sample_folds(folds, count=4, seed=0)) == [(0,), (0,), (1,), (2,)]


@pytest.mark.parametrize(
    ("of_the_behaviour", "others", "is_hit"),
    [(10, 0, True), (10, 9, True), (9, 0, False), (10, 10, False), (0, 0, False)],
)
def test_a_hit_is_mostly_the_behaviour_with_ten_windows_of_it(of_the_behaviour, others, is_hit):
    assert field.is_hit(np.repeat([2, 0], [of_the_behaviour, others]), label=2) is is_hit


def test_hits_are_averaged_by_animal_then_behaviour_and_false_candidates_are_pooled():
    def row(behaviour, animal, hit, false=0, windows=100):
        return {"behaviour": behaviour, "animal": animal, "hit": hit, "false": false, "windows": windows}

    rows = [
        row("flap", "a", hit=True, false=2),
        row("flap", "a", hit=True),
        row("flap", "a", hit=False),
        row("flap", "b", hit=False),
        row("sit", "a", hit=True, false=1, windows=600),
    ]
    summary = field.summarise(rows)
    assert summary["behaviours"] == pytest.approx({"flap": (2 / 3 + 0) / 2, "sit": 1})
    assert summary["found"] == pytest.approx((1 / 3 + 1) / 2)
    assert summary["false_per_10000"] == 30
    assert (summary["trials"], summary["control_windows"]) == (5, 1000)


def test_our_method_finds_the_behaviour_in_the_field_and_its_controls_stay_quiet(simulated, without_shaking):
    (shaking,) = without_shaking.withheld
    fold = field.our_fold(simulated, without_shaking, budget=4)
    trials = field.field_trials(fold, shaking, [USUAL_VARIANT], trials=range(2))
    assert [(trial["hit"], trial["false"]) for trial in trials] == [(True, 0), (True, 0)]
    assert field.whole_recording(fold, shaking)["hit"]


def test_the_papers_members_are_traced_to_their_labels(simulated, without_shaking):
    (shaking,) = without_shaking.withheld
    known = field.training_windows(simulated, without_shaking)
    known = known[np.flatnonzero(known.labelled)[::10]]
    fold = field.our_fold(simulated, without_shaking, budget=4)
    labelled = halves(known.labels, np.random.default_rng(0))
    fold.start = partial(BlockwiseDiscovery, known.spec, lambda windows: windows.std(axis=2), known, labelled)
    block = splice(fold, [shaking], VARIANTS[USUAL_VARIANT], trial=1)[:100]
    (members,) = fold.candidates(block)
    assert set(members) == {shaking}
    assert len(members) > 20


def test_our_method_finds_the_class_that_the_papers_protocol_withholds(simulated):
    outcomes = our_withheld(simulated, Design(), simulated.classes.index("shaking"))
    assert outcomes.trial.purity > 0.9
    assert 0.5 < outcomes.trial.share <= 1
    assert not outcomes.control.flagged
