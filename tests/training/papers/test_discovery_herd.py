"""The herd protocol: its halves, its variants and its scores."""

from dataclasses import replace

import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.cutting import cut_windows
from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.recordings.simulated import simulated_herd
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.herd_protocol import (
    HerdFold,
    herd_folds,
    judged,
    our_herd_results,
    search_blocks,
)
from ethoedge.training.papers.discovery.herd_scores import (
    HerdResult,
    HerdScore,
    majority_labels,
    score_candidates,
    summarise_herd,
)
from ethoedge.training.papers.discovery.herd_variants import HERD_VARIANTS, SearchedRows, bouts_of, some_blocks
from ethoedge.training.papers.discovery.method import BlockwiseDiscovery, halves
from ethoedge.training.papers.discovery.our_method import as_exported, fit_our_method

NEW = 2
# Rows 0 to 99 are a known behaviour, 100 to 199 the new one, and 200 to 299 unlabelled.
LABELS = np.repeat([0, NEW, -1], 100)


def candidate(known=0, new=0, unlabelled=0):
    return np.concatenate([np.arange(known), 100 + np.arange(new), 200 + np.arange(unlabelled)])


def blank_herd(**runs_by_animal):
    """Blank windows of three classes. Each animal is given as (label, windows) runs."""
    streams = [np.repeat(*np.transpose(runs)) for runs in runs_by_animal.values()]
    labels = np.concatenate(streams)
    data = WindowSet.of(SignalSpec(XYZ, rate_hz=10, window=8), ["a", "b", "c"], np.zeros((len(labels), 3, 8)), labels)
    animal = np.repeat(np.arange(len(streams)), [len(stream) for stream in streams])
    return replace(data, animals=list(runs_by_animal), animal=animal)


def samples(variant, herd, withheld=NEW):
    return list(HERD_VARIANTS[variant](herd, withheld, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("members", "found", "false"),
    [
        (candidate(new=10), True, 0),
        (candidate(new=9), False, 0),  # too small for a hit, but not false
        (candidate(new=10, known=9), True, 0),
        (candidate(new=10, known=10), False, 1),
        (candidate(new=10, known=9, unlabelled=90), True, 0),
        (candidate(known=11, unlabelled=10), False, 1),
        (candidate(known=10, unlabelled=10), False, 0),
        (candidate(unlabelled=50), False, 0),
    ],
)
def test_one_candidate_is_a_hit_or_false_or_neither(members, found, false):
    score = score_candidates([members], LABELS, NEW)
    assert (score.found, score.false, score.listed) == (found, false, 1)


def test_only_the_first_five_can_be_hits_but_all_are_listed_and_can_be_false():
    wrong = candidate(known=20)
    assert score_candidates([wrong] * 4 + [candidate(new=20)], LABELS, NEW).found
    score = score_candidates([wrong] * 5 + [candidate(new=20), wrong], LABELS, NEW)
    assert score == HerdScore(found=False, covered=0, false=6, listed=7, windows=300)


def test_covered_counts_each_window_of_the_behaviour_once_and_only_in_hits():
    hits = [candidate(new=20, known=5), np.arange(110, 135)]
    diluted = candidate(new=60, known=70)
    assert score_candidates([diluted, *hits], LABELS, NEW).covered == 0.35


def test_with_nothing_withheld_every_mostly_labelled_candidate_is_false():
    score = score_candidates([candidate(new=20), candidate(known=3), candidate(unlabelled=20)], LABELS, None)
    assert score == HerdScore(found=False, covered=0, false=2, listed=3, windows=300)


def test_trials_are_averaged_and_the_rates_of_controls_are_pooled():
    def result(behaviour, control, **score):
        return HerdResult("ours", "whole", half=0, behaviour=behaviour, control=control, score=HerdScore(**score))

    results = [
        result("flap", False, found=True, covered=0.6, false=3, listed=4, windows=10),
        result("flap", False, found=False, covered=0, false=0, listed=0, windows=10),
        result("sit", False, found=True, covered=0.3, false=0, listed=2, windows=10),
        result(None, True, found=False, covered=0, false=1, listed=5, windows=1000),
        result(None, True, found=False, covered=0, false=2, listed=2, windows=4000),
    ]
    summary = summarise_herd(results)
    assert summary.pop("behaviours") == {"flap": 0.5, "sit": 1}
    trials = {"found": 2 / 3, "covered": 0.3, "false": 1, "listed": 2, "trials": 3}
    assert summary == pytest.approx(trials | {"control_false": 1.5, "false_per_10000": 6, "listed_per_10000": 14})
    assert summarise_herd(results[:3])["false_per_10000"] is None


def test_the_halves_alternate_by_name_and_a_herd_needs_40_windows_of_the_behaviour():
    few = [(0, 5), (1, 5), (2, 5)]
    data = blank_herd(cat=[(0, 35), (1, 34)], ant=few, dog=few, bee=[(2, 35)])
    assert {data.animals[animal] for animal in data.animal[HerdFold(0, None).is_herd(data)]} == {"ant", "cat"}
    assert list(herd_folds(data)) == [(0, None), (0, 0), (1, None), (1, 2)]
    assert list(herd_folds(data, withhold=[2])) == [(0, None), (1, None), (1, 2)]


def test_the_training_half_keeps_the_withheld_windows_unlabelled_unless_asked():
    data = blank_herd(ant=[(0, 50)], bee=[(0, 1), (1, 2), (2, 3)])
    fold = HerdFold(half=0, withheld=1)
    assert fold.training_half(data).classes == ["a", "c"]
    assert fold.training_half(data).labels.tolist() == [0, -1, -1, 1, 1, 1]
    assert fold.training_half(data, drop_withheld=True).labels.tolist() == [0, 1, 1, 1]


def test_mixed_windows_are_searched_and_scored_and_the_search_sees_no_labels():
    herd = blank_herd(ant=[(-1, 5), (NEW, 10)])
    herd.purity[5:] = 0.6

    def everything(given):
        assert not given.targets.any()
        return [np.arange(len(given))]

    result = judged(herd, HerdFold(0, NEW), SearchedRows(np.arange(15)), everything, method="ours", variant="whole")
    assert result.score == HerdScore(found=True, covered=1, false=0, listed=1, windows=15)


def test_a_bout_ends_with_its_label_its_recording_or_its_animal():
    herd = blank_herd(ant=[(NEW, 3), (0, 1), (NEW, 2)], bee=[(NEW, 1)])
    herd.series[2:] = 1
    assert [bout.tolist() for bout in bouts_of(herd, NEW)] == [[0, 1], [2], [4, 5], [6]]


def test_a_rare_behaviour_keeps_whole_bouts_up_to_a_fiftieth_of_the_herd():
    herd = blank_herd(ant=[(0, 49), (NEW, 7)] * 30)  # 1,470 other windows leave room for 30.
    first, second = samples("rare", herd)
    for sample in (first, second):
        assert np.bincount(herd.labels[sample.rows]).tolist() == [1470, 0, 28]
        assert {len(bout) for bout in bouts_of(herd[sample.rows], NEW)} == {7}
    assert first.rows.tolist() != second.rows.tolist()
    assert samples("rare", blank_herd(ant=[(0, 49), (NEW, 1)] * 19)) == []


def test_one_animal_keeps_30_consecutive_windows_in_place_and_its_control_keeps_none():
    herd = blank_herd(ant=[(NEW, 29), (0, 9)], bee=[(NEW, 5), (0, 4), (NEW, 40), (-1, 3)])
    trial, control = samples("one-animal", herd)
    assert set(herd.animal[trial.rows]) == {1}
    assert majority_labels(herd[trial.rows]).tolist() == [0] * 4 + [NEW] * 30 + [-1] * 3
    assert majority_labels(herd[control.rows]).tolist() == [0] * 4 + [-1] * 3
    assert (trial.control, control.control) == (False, True)


def test_the_papers_blocks_are_whole_and_some_show_the_behaviour():
    herd = blank_herd(ant=[(0, 4000), (NEW, 10), (0, 90)])
    rows = some_blocks(herd, NEW, count=3, rng=np.random.default_rng(0)).rows
    assert np.unique(rows // 100, return_counts=True)[1].tolist() == [100] * 3
    assert rows[-1] == 4099


def test_an_unknown_variant_is_refused():
    with pytest.raises(UserError, match="--variant is among whole, rare, one-animal"):
        Design(variants=("common",))


@pytest.fixture(scope="module")
def simulated(once):
    study = read_study(once("protocols.csv", simulated_herd(animals=4, minutes=16).write_csv))
    return cut_windows(study, SignalSpec(XYZ, rate_hz=25, window=50), overlap=1)


def test_our_members_are_traced_to_the_rows_of_each_animal(simulated):
    fold = HerdFold(half=0, withheld=simulated.classes.index("shaking"))
    start = fit_our_method(as_exported(fold.training_half(simulated)), budget=4)
    (result,) = our_herd_results(simulated, fold, start, ["whole"], seed=0)
    assert result.score.covered > 0.7
    assert result.score.windows == fold.is_herd(simulated).sum()


def test_the_papers_members_are_traced_to_their_rows(simulated):
    fold = HerdFold(half=0, withheld=simulated.classes.index("shaking"))
    known = fold.training_half(simulated)
    known = known[np.flatnonzero(known.labelled)[::10]]
    labelled = halves(known.labels, np.random.default_rng(0))
    method = BlockwiseDiscovery(known.spec, lambda windows: windows.std(axis=2), known, labelled)
    herd = simulated[fold.is_herd(simulated)]
    block = herd[some_blocks(herd, fold.withheld, count=1, rng=fold.rng(0)).rows]
    assert score_candidates(search_blocks(method, block), majority_labels(block), fold.withheld).covered > 0.5
