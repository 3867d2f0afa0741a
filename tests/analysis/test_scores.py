from dataclasses import replace

import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.scores import macro_f1, score
from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.spec import SignalSpec

SPEC = SignalSpec(channels=XYZ, rate_hz=10, window=8)
CLASSES = ["rest", "walk", "run", "swim"]

# Ten windows: six of Ada and four of Bea. Nobody swims, but one window is taken for it.
ANIMALS = np.array([0, 0, 0, 0, 0, 0, 1, 1, 1, 1])
LABELLED = "rest rest rest rest walk walk rest walk run run"
PREDICTED = "rest rest rest walk walk walk swim walk run walk"
# F1 is twice the hits over the labelled plus the predicted.
REST_F1 = 2 * 3 / (5 + 3)
WALK_F1 = 2 * 3 / (3 + 5)
RUN_F1 = 2 * 1 / (2 + 1)


def mask_of(names):
    return np.array([[name == known for known in CLASSES] for name in names.split()])


def windows_with(targets, classes):
    bare = WindowSet.of(SPEC, classes, np.zeros((len(targets), 3, SPEC.window)), np.zeros(len(targets), int))
    return replace(bare, targets=np.array(targets, bool))


@pytest.fixture(scope="module")
def scores():
    data = replace(windows_with(mask_of(LABELLED), CLASSES), animals=["Ada", "Bea", "Cleo"], animal=ANIMALS)
    return score(data, mask_of(PREDICTED).astype(float), multi_label=False)


def test_the_means_leave_out_a_class_that_labels_no_window(scores):
    assert scores.macro_f1 == pytest.approx((REST_F1 + WALK_F1 + RUN_F1) / 3)
    assert scores.weighted_f1 == pytest.approx((5 * REST_F1 + 3 * WALK_F1 + 2 * RUN_F1) / 10)
    assert scores.precision == pytest.approx((3 / 3 + 3 / 5 + 1 / 1) / 3)
    assert scores.recall == pytest.approx((3 / 5 + 3 / 3 + 1 / 2) / 3)
    assert macro_f1(mask_of(LABELLED), mask_of(PREDICTED)) == pytest.approx((REST_F1 + WALK_F1 + RUN_F1) / 3)


def test_micro_f1_and_accuracy_count_every_mistake(scores):
    assert scores.windows == 10
    assert scores.micro_f1 == pytest.approx(2 * 7 / (10 + 10))
    assert scores.accuracy == pytest.approx(7 / 10)


def test_each_class(scores):
    rest = scores.classes["rest"]
    assert (rest.precision, rest.recall, rest.f1, rest.windows) == pytest.approx((3 / 3, 3 / 5, REST_F1, 5))
    swim = scores.classes["swim"]
    assert (swim.precision, swim.recall, swim.f1, swim.windows) == (0, 0, 0, 0)


def test_each_animal_is_scored_on_the_classes_that_it_shows(scores):
    assert list(scores.animals) == ["Ada", "Bea"]
    ada = scores.animals["Ada"]
    assert (ada.macro_f1, ada.accuracy, ada.windows) == pytest.approx(((6 / 7 + 4 / 5) / 2, 5 / 6, 6))
    bea = scores.animals["Bea"]
    assert (bea.macro_f1, bea.accuracy, bea.windows) == pytest.approx(((0 + 2 / 3 + 2 / 3) / 3, 2 / 4, 4))


def test_the_confusion_matrix_has_a_row_for_each_true_class(scores):
    assert scores.confusion == [
        [3, 1, 0, 1],
        [0, 3, 0, 0],
        [0, 1, 1, 0],
        [0, 0, 0, 0],
    ]


def test_several_labels_a_window():
    data = windows_with([[1, 1], [1, 0], [1, 1], [1, 0]], ["walk", "pant"])
    chances = np.array([[0.9, 0.8], [0.9, 0.6], [0.9, 0.4], [0.9, 0.1]])
    scores = score(data, chances, multi_label=True)
    assert scores.accuracy == 2 / 4  # Only the first and the last have both labels right.
    assert scores.micro_f1 == pytest.approx(2 * 5 / (6 + 6))
    assert scores.macro_f1 == pytest.approx((1 + 1 / 2) / 2)
    # Every window walks, so only panting has curves. Ranked by their chances, its windows are first and third.
    assert scores.roc_auc == pytest.approx(3 / 4)
    assert scores.pr_auc == pytest.approx((1 / 1 + 2 / 3) / 2)


def test_a_single_class_has_scores_and_no_curves():
    scores = score(windows_with([[1], [1]], ["rest"]), np.ones((2, 1)), multi_label=False)
    assert scores.macro_f1 == 1
    assert scores.classes["rest"].windows == 2
    assert scores.roc_auc is None
    assert scores.pr_auc is None
