import numpy as np
import pytest
from kit import XYZ, wobble

from ethoedge import UserError
from ethoedge.analysis.suggestions import worth_labelling
from ethoedge.analysis.window_set import UNLABELLED, WindowSet
from ethoedge.signals.spec import SignalSpec

SPEC = SignalSpec(channels=XYZ, rate_hz=25, window=50)
# Three behaviours, in this order. Each repeats a movement of its own.
BEHAVIOUR = np.repeat([0, 1, 2], [60, 30, 10])


@pytest.fixture
def labelled():
    movements = np.stack([wobble(SPEC.window, seed).T for seed in range(3)])
    noise = np.random.default_rng(0).normal(0, 0.002, (len(BEHAVIOUR), 3, SPEC.window))
    return WindowSet.of(SPEC, ["common", "usual", "rare"], movements[BEHAVIOUR] + noise, BEHAVIOUR)


@pytest.fixture
def unlabelled(labelled):
    return labelled.labelled_only_at(np.zeros(len(labelled), bool))


def test_each_behaviour_is_suggested_once_with_its_share_the_commonest_first(unlabelled):
    suggested = worth_labelling(unlabelled, count=3, seed=0)
    assert BEHAVIOUR[suggested.rows].tolist() == [0, 1, 2]
    assert suggested.shares == pytest.approx([0.6, 0.3, 0.1])


def test_a_rare_behaviour_with_no_label_comes_before_common_ones_that_have_one(labelled):
    pool = labelled.labelled_only_at(np.array([0, 60]))  # one window of each of the first two
    assert BEHAVIOUR[worth_labelling(pool, count=1, seed=0).rows].tolist() == [2]


def test_the_window_suggested_is_the_middle_of_its_group():
    movement = wobble(SPEC.window).T.copy()
    leaning = np.stack([movement + np.array([[lean], [0], [0]]) for lean in (0.30, 0.31, 0.32, 0.33, 0.34)])
    pool = WindowSet.of(SPEC, ["any"], leaning, np.full(5, UNLABELLED))
    assert worth_labelling(pool, count=1, seed=0).rows.tolist() == [2]


def test_only_unlabelled_windows_that_tile_the_data_are_suggested(labelled):
    pool = labelled.labelled_only_at(np.arange(92))
    pool.tiled[1::2] = False
    assert sorted(worth_labelling(pool, count=50, seed=0).rows) == [92, 94, 96, 98]


def test_there_must_be_something_to_suggest(labelled, unlabelled):
    with pytest.raises(UserError, match="every window has a label"):
        worth_labelling(labelled, count=3, seed=0)
    with pytest.raises(UserError, match="1 to 1000"):
        worth_labelling(unlabelled, count=0, seed=0)
