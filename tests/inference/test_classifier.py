import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.cutting import cut_windows
from ethoedge.discovery.records import as_records
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.inputs import Inputs, InputSpec, as_sequence, standardising
from ethoedge.inference.labels import as_text, decide, probabilities
from ethoedge.inference.lessons import Lesson
from ethoedge.recordings.study import read_study
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec


def test_one_label_is_a_softmax_and_several_are_sigmoids():
    logits = np.log([[3, 4, 1], [0.1, 0.2, 0.5]])
    np.testing.assert_allclose(probabilities(logits, multi_label=False)[0], [3 / 8, 4 / 8, 1 / 8])
    chances = probabilities(logits, multi_label=True)
    np.testing.assert_allclose(chances[0], [3 / 4, 4 / 5, 1 / 2])
    names = ["wet", "swim", "rest"]
    assert as_text(decide(chances, multi_label=True), names).tolist() == ["swim|wet", "rest"]
    assert as_text(decide(chances, multi_label=False), names).tolist() == ["swim", "rest"]


def test_the_discovery_papers_scaling():
    spec = SignalSpec((*XYZ, "gx", "speed"), 10, 8)
    windows = np.float32([[3, -3, 1, 180, 11], [0, 0, 1, 0, np.nan]])[:, :, None].repeat(8, axis=2)
    (scaled,) = Inputs(InputSpec("clipped"))(Motion(spec, windows))
    np.testing.assert_allclose(scaled[:, :, 0], [[2, -2, 1, np.pi, 0.5], [0, 0, 1, 0, 0]], rtol=1e-6)


def test_standard_scores_are_clipped_and_a_constant_column_is_left_unscaled():
    inputs = Inputs(standardising("statistics", np.float32([[1, 7], [5, 7]])))
    assert inputs.project(np.float32([[7, 8], [900, 7]])).tolist() == [[2, 1], [6, 0]]


def test_a_vector_is_read_eight_values_a_step():
    steps = as_sequence(np.arange(1, 11)[None])[0].T
    assert steps.tolist() == [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 0, 0, 0, 0, 0, 0]]


@pytest.fixture(scope="module")
def unseen(bundle, unseen_csv):
    data = cut_windows(read_study(unseen_csv), bundle.signal, overlap=1)
    return data[data.labelled]


def test_a_faulty_window_has_no_behaviour_in_any_batch(bundle, unseen):
    windows = unseen.values[:50].copy()
    windows[[3, 47]] = 1
    found = Classifier(bundle, batch_samples=1000)(windows)
    assert np.flatnonzero(found.behaviour == "").tolist() == [3, 47]
    assert np.flatnonzero(found.confidence == 0).tolist() == [3, 47]


def test_a_lesson_from_one_animal_takes_its_behaviour_in_another_and_leaves_the_rest(bundle, unseen):
    shaking = unseen.labels == unseen.classes.index("shaking")
    examples = as_records(bundle.signal, bundle.reference, unseen.values[shaking & (unseen.animal == 0)][:20])
    taught = bundle.with_lessons([Lesson("c1", "shaking", examples)])
    other = unseen.animal == 1
    before = Classifier(bundle)(unseen.values[other])
    after = Classifier(taught)(unseen.values[other])
    assert after.behaviour.tolist() == np.where(shaking[other], "shaking", before.behaviour).tolist()
    np.testing.assert_allclose(after.chances.sum(axis=1), 1, atol=1e-5)
    assert after.novelty[shaking[other]].mean() < before.novelty[shaking[other]].mean() == 1
