"""What `discover` finds in files is taught to a bundle, which is then applied to files again."""

import numpy as np
import pytest
from kit import cli_json
from scipy.spatial.transform import Rotation

import ethoedge
from ethoedge import UserError
from ethoedge.discovery.records import as_records
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.lessons import Lesson
from ethoedge.signals.mounting import turn_windows


@pytest.fixture(scope="module")
def findings(bundle, unseen_csv):
    return ethoedge.discover(bundle, unseen_csv)


@pytest.fixture(scope="module")
def shaking(findings):
    return findings.candidates[0]


@pytest.fixture(scope="module")
def taught_path(bundle, findings, shaking, tmp_path_factory):
    path = tmp_path_factory.mktemp("taught") / "taught.eeb"
    ethoedge.teach(bundle, shaking.id, findings, "shaking", path)
    return path


def places_of(candidate):
    return {(member.animal, member.start) for member in candidate.members}


def is_raised(candidate, bundle, data):
    """Whether `discover` finds a candidate that is mostly this one."""
    found = ethoedge.discover(bundle, data).candidates
    return any(len(places_of(candidate) & places_of(other)) > other.size / 2 for other in found)


def test_a_taught_behaviour_is_recognised_at_no_cost_to_the_others(bundle, taught_path, unseen_csv):
    before = ethoedge.evaluate(bundle, unseen_csv).classes
    after = ethoedge.evaluate(taught_path, unseen_csv).classes
    assert after["shaking"].f1 > 0.95
    for name in bundle.names:
        assert after[name].f1 >= before[name].f1 - 0.01


def test_a_candidate_that_was_named_merged_or_dismissed_is_not_raised_again(
    bundle, taught_path, findings, shaking, unseen_csv
):
    merged = ethoedge.teach(bundle, shaking.id, findings, "Walking")
    dismissed = ethoedge.teach(bundle, shaking.id, findings, None)
    assert merged.names == bundle.names
    assert is_raised(shaking, bundle, unseen_csv)
    for answered in (taught_path, merged, dismissed):
        assert not is_raised(shaking, answered, unseen_csv)


def test_undoing_a_lesson_gives_the_first_bundle_back(bundle, taught_path):
    assert ethoedge.undo(taught_path, "shaking").id == bundle.id


def test_a_lesson_carries_over_to_a_new_export(model_path, taught_path):
    assert ethoedge.export_bundle(model_path, taught_from=taught_path).names[-1] == "shaking"


def test_a_lesson_written_as_rows_can_be_trained_on(taught_path, known_csv, tmp_path):
    cli_json("teach", taught_path, "--rows", tmp_path / "rows.csv")
    assert "shaking" in ethoedge.train([known_csv, tmp_path / "rows.csv"], steps=5, folds=0).description.classes


def test_an_unknown_candidate_is_refused_with_the_known_ones(bundle, findings, shaking):
    with pytest.raises(UserError, match=shaking.id):
        ethoedge.teach(bundle, "c0", findings, "shaking")


def test_a_posture_can_be_taught_and_leaves_other_postures_alone(bundle):
    resting = bundle.examples[bundle.example_labels == bundle.names.index("resting")].astype(np.float32)

    def rolled(degrees):
        return turn_windows(bundle.signal, resting, Rotation.from_euler("x", degrees, degrees=True).as_matrix())

    on_its_side = rolled(80)
    records = as_records(bundle.signal, bundle.reference, on_its_side[::2].repeat(5, axis=0))
    classify = Classifier(bundle.with_lessons([Lesson(candidate="c1", name="lying", records=records)]))
    assert set(classify(on_its_side[1::2]).behaviour) == {"lying"}
    assert "lying" not in classify(np.concatenate([resting, rolled(180)])).behaviour
