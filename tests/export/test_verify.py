"""Each of the examination's refusals, drawn by a runtime that is torch but for one fault."""

import copy
from itertools import count

import numpy as np
import pytest
import torch

from ethoedge.export.verify import Examination
from ethoedge.training.model import load_model

WINDOWS = 400
LABELLED = 10  # the first windows, which are all of one class


@pytest.fixture(scope="module")
def model(model_path):
    return load_model(model_path)


@pytest.fixture(scope="module")
def windows(model):
    """Windows that the model is sure of, so that no changed label is a near tie."""
    chances = model.chances(model.sample.values)
    first_class = np.flatnonzero(chances[:, 0] > 0.7)
    other_classes = np.flatnonzero(chances[:, 1:].max(axis=1) > 0.7)
    others = np.random.default_rng(0).choice(other_classes, WINDOWS - LABELLED, replace=False)
    return model.sample.values[np.concatenate([first_class[:LABELLED], others])]


@pytest.fixture(scope="module")
def targets(model):
    mask = np.zeros((WINDOWS, len(model.description.classes)), bool)
    mask[:LABELLED, 0] = True
    return mask


@pytest.fixture(scope="module")
def examination(model, windows, targets):
    return Examination(model, windows, targets)


def runtime(model, logits_fault=None, embedding_factor=1.0):
    """`logits_fault` takes torch's logits and the signal input, and gives the runtime's logits."""

    def run(inputs):
        logits, embeddings = model.network.infer(inputs)
        if logits_fault:
            logits = logits_fault(logits, inputs[0])
        return [logits, embeddings * embedding_factor]

    return run


def next_class(logits):
    return np.roll(logits, 1, axis=1)


def mislabelling(examination, rows):
    """A fault that shows on those of the examination's windows, in whatever batch they come."""
    chosen = {window.tobytes() for window in examination.inputs[0][rows]}

    def fault(logits, signal):
        is_chosen = np.array([window.tobytes() in chosen for window in signal])
        return np.where(is_chosen[:, None], next_class(logits), logits)

    return fault


def out_of_range(examination, spoil):
    """A fault that shows only on larger inputs than any real window has, as int8 ranges that are too tight do."""
    largest = np.abs(examination.inputs[0]).max()

    def fault(logits, signal):
        is_beyond = np.abs(signal).max(axis=(1, 2)) > largest
        return np.where(is_beyond[:, None], spoil(logits), logits)

    return fault


def test_torch_itself_passes(model, examination):
    verdict = examination.judge(runtime(model))
    assert verdict.problems == []
    assert (verdict.agreement, verdict.macro_f1_before, verdict.macro_f1_after) == (1, 1, 1)


def test_values_that_are_not_numbers(model, examination):
    def on_real_windows(logits, signal):
        return logits * np.nan if len(signal) == WINDOWS else logits

    on_strong_windows = out_of_range(examination, lambda logits: logits * np.nan)
    for fault in (on_real_windows, on_strong_windows):
        assert examination.judge(runtime(model, fault)).problems == ["it returns values that are not numbers"]


def test_state_that_is_kept_between_calls(model, examination):
    calls = count()
    drifting = runtime(model, lambda logits, signal: logits + 2e-4 * next(calls))
    assert examination.judge(drifting).problems == ["its output depends on earlier calls"]


def test_a_scale_that_is_taken_from_the_whole_batch(model, examination):
    swayed = runtime(model, lambda logits, signal: logits + 0.01 * np.abs(signal).max())
    assert examination.judge(swayed).problems == ["its output depends on the batch"]


@pytest.mark.parametrize(("wrong", "problems"), [(5, []), (8, ["it gives torch's label on only 98.0% of windows"])])
def test_other_labels_than_torchs(model, examination, wrong, problems):
    unlabelled_rows = slice(LABELLED, LABELLED + wrong)
    verdict = examination.judge(runtime(model, mislabelling(examination, unlabelled_rows)))
    assert verdict.problems == problems
    assert verdict.agreement == pytest.approx(1 - wrong / WINDOWS)


def test_few_wrong_labels_that_fall_on_a_small_class(model, examination):
    verdict = examination.judge(runtime(model, mislabelling(examination, [3])))
    # Nine of ten found and none false: F1 is 2 * 9 / (10 + 9).
    assert verdict.problems == ["its macro-F1 falls from 1.000 to 0.947"]
    assert verdict.macro_f1_after == pytest.approx(18 / 19)


@pytest.mark.parametrize(
    ("factor", "problems"),
    [(1.07, []), (1.09, ["its embeddings are 9% off"]), (np.nan, ["its embeddings are nan% off"])],
)
def test_embeddings_that_are_off(model, examination, factor, problems):
    assert examination.judge(runtime(model, embedding_factor=factor)).problems == problems


def test_ranges_too_tight_for_very_strong_movements(model, examination):
    (problem,) = examination.judge(runtime(model, out_of_range(examination, next_class))).problems
    assert problem.endswith("of very strong movements")


def test_near_ties_may_change_side(model, windows, targets):
    undecided = copy.deepcopy(model)
    with torch.no_grad():
        for parameter in undecided.network.head.parameters():
            parameter *= 1e-4
    all_changed = runtime(undecided, lambda logits, signal: next_class(logits))
    verdict = Examination(undecided, windows, targets).judge(all_changed)
    assert verdict.problems == []
    assert (verdict.agreement, verdict.macro_f1_before, verdict.macro_f1_after) == (0, 1, 0)
