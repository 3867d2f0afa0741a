from dataclasses import fields, replace

import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.window_set import UNLABELLED, WindowSet
from ethoedge.signals.spec import SignalSpec

SPEC = SignalSpec(channels=XYZ, rate_hz=10, window=8)


@pytest.fixture
def windows():
    """Five windows, each starting at its own row number. The only one that shakes does not do so throughout."""
    bare = WindowSet.of(SPEC, ["Walk", "pant", "shake"], np.zeros((5, 3, 8)), np.zeros(5, int))
    return replace(
        bare,
        targets=np.array([[1, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]], bool),
        purity=np.array([1, 1, 1, 0.9, 1]),
        start=np.arange(5.0),
    )


def test_a_window_with_several_labels_counts_as_its_rarest(windows):
    assert windows.labels.tolist() == [0, 1, 0, UNLABELLED, UNLABELLED]
    assert windows.multi_label
    assert not windows[np.array([0, 2, 3])].multi_label


def test_with_no_classes_every_window_is_unlabelled(windows):
    assert windows.with_classes([]).labels.tolist() == [UNLABELLED] * 5


def test_indexing_takes_the_rows_of_every_array(windows):
    taken = windows[np.array([3, 1])]
    arrays = [getattr(taken, field.name) for field in fields(taken) if field.type is np.ndarray]
    assert {len(array) for array in arrays} == {2}
    assert taken.start.tolist() == [3, 1]


def test_other_classes_are_matched_in_any_letter_case(windows):
    changed = windows.with_classes(["swim", "WALK"])
    assert changed.labels.tolist() == [1, 1, 1, UNLABELLED, UNLABELLED]
    assert not changed.targets[:, 0].any()


def test_a_class_with_only_impure_windows_is_not_shown(windows):
    assert windows.with_shown_classes().classes == ["Walk", "pant"]


def test_a_withheld_class_takes_its_windows_with_it(windows):
    rest = windows.without_class("pant")
    assert rest.classes == ["Walk", "shake"]
    assert rest.start.tolist() == [0, 2, 3, 4]


def test_hiding_labels_leaves_the_original_alone(windows):
    assert windows.labelled_only_at(np.array([2])).labelled.tolist() == [False, False, True, False, False]
    assert windows.labelled.tolist() == [True, True, True, False, False]
