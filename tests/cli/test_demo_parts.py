"""The demo's choices and its verdict, on herds small enough to work out by hand."""

import numpy as np
import polars as pl
import pytest

from ethoedge import UserError
from ethoedge.analysis.cutting import cut_windows
from ethoedge.cli.demo_casting import Holdout, choose_holdout, training_windows
from ethoedge.cli.demo_judging import judge, streamed_starts
from ethoedge.discovery.candidates import Sighting
from ethoedge.edge.events import CandidateEvent
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec

SIGNAL = SignalSpec(channels=("ax", "ay", "az"), rate_hz=10, window=10)  # a window a second
SWING_G = {"rest": 0.02, "walk": 0.1, "run": 0.2, "leap": 0.4, None: 0.1}
EPOCH = 1000.0


@pytest.fixture
def study_of(tmp_path):
    """A study from the seconds that each animal spends in each behaviour, in order."""

    def make(**animals):
        rng = np.random.default_rng(0)
        tables = []
        for animal, bouts in animals.items():
            labels = [label for label, seconds in bouts.items() for _ in range(seconds * SIGNAL.window)]
            swings = [SWING_G[label] for label in labels]
            columns = {
                "animal": animal,
                "time": np.arange(len(labels)) / SIGNAL.rate_hz,
                "ax": rng.normal(0, swings),
                "ay": rng.normal(0, swings),
                "az": rng.normal(1, swings),
                "label": labels,
            }
            tables.append(pl.DataFrame(columns))
        pl.concat(tables).write_parquet(tmp_path / "herd.parquet")
        return read_study(tmp_path / "herd.parquet")

    return make


@pytest.fixture
def five_animals(study_of):
    """Running is common. Leaping is livelier, but only two animals do much of it."""
    study = study_of(
        a={"rest": 60, "walk": 60, "run": 60, "leap": 59},
        b={"rest": 60, "walk": 60, "run": 70},
        c={"rest": 60, "walk": 60, "leap": 90},
        d={"rest": 60, "walk": 60, "run": 80},
        e={"rest": 60, "walk": 60, "leap": 60},
    )
    return cut_windows(study, SIGNAL)


def test_the_liveliest_common_behaviour_is_withheld_with_the_two_animals_that_show_most(five_animals):
    assert choose_holdout(five_animals, None) == Holdout(behaviour="run", animals=["b", "d"])


def test_the_user_may_choose_the_behaviour(five_animals):
    assert choose_holdout(five_animals, "leap") == Holdout(behaviour="leap", animals=["c", "e"])
    with pytest.raises(UserError, match="there is no behaviour 'fly'"):
        choose_holdout(five_animals, "fly")


def test_training_sees_neither_the_animals_nor_the_behaviour(five_animals):
    left = training_windows(five_animals, Holdout(behaviour="run", animals=["b", "d"]))
    assert {left.animals[animal] for animal in left.animal} == {"a", "c", "e"}
    assert sorted(left.classes) == ["leap", "rest", "walk"]
    assert left.tiled.sum() == 3 * 120 + 59 + 90 + 60


def test_a_small_herd_spares_one_animal_and_a_smaller_one_is_refused(study_of):
    usual = {"rest": 5, "walk": 5, "run": 5}
    three = cut_windows(study_of(a=usual, b=usual | {"run": 6}, c=usual), SIGNAL)
    assert choose_holdout(three, None) == Holdout(behaviour="run", animals=["b"])
    with pytest.raises(UserError, match="three labelled animals"):
        choose_holdout(cut_windows(study_of(a=usual, b=usual), SIGNAL), None)


def seen_on_b(start, end):
    """A candidate that was seen on animal b, between these seconds of its recording."""
    return CandidateEvent(
        id="c1",
        bundle="b",
        revision=1,
        size=end - start,
        tags=["b"],
        animals=[],
        first_seen=EPOCH + start,
        last_seen=EPOCH + end,
        containment=0.0,
        nearest="walk",
        signal=SIGNAL,
        sightings=[Sighting(tag="b", start=EPOCH + start, end=EPOCH + end)],
        examples=[],
    )


@pytest.mark.parametrize(
    ("start", "end", "labels", "share", "found"),
    [
        (3, 12, {"walk": 1, "run": 3, "unlabelled": 5}, 3 / 4, True),
        (1, 7, {"walk": 3, "run": 3}, 1 / 2, False),
        (8, 10, {"unlabelled": 2}, 0, False),
    ],
)
def test_a_candidate_is_judged_by_the_labels_under_its_sightings(study_of, start, end, labels, share, found):
    study = study_of(a={"rest": 20}, b={"walk": 4, "run": 3, None: 8})
    windows = cut_windows(study, SIGNAL)
    judged = judge(seen_on_b(start, end), windows, streamed_starts(study, windows, EPOCH), "run")
    assert judged.labels == labels
    assert judged.withheld_share == share
    assert judged.is_withheld_behaviour == found
