import numpy as np
import pytest
from kit import XYZ

from ethoedge.discovery.contrast import Contrasts, HerdWindows, unlabelled_contrast
from ethoedge.discovery.evidence import GroupScorer, Placement, strength
from ethoedge.discovery.joining import join_alike
from ethoedge.discovery.reference import fit_reference
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import run_to_end
from ethoedge.signals.features import describe
from ethoedge.signals.spec import SignalSpec

SPEC = SignalSpec(XYZ, 20, 40)
TAGS = np.repeat([0, 1], 200)
IN_GROUP = np.tile(np.arange(200) < 50, 2)
GROUP = np.flatnonzero(IN_GROUP)


def contrasts(in_group, elsewhere=0.5, of_class=0.3):
    return Contrasts(np.where(IN_GROUP, in_group, elsewhere), np.array([of_class, 0.3]))


def score(in_herd=None, unlabelled=None, shift=1.0, others_class=0, bout_share=0.9, by_tag=(50, 50)):
    herd = HerdWindows(np.zeros((400, 1)), TAGS, counted=np.ones(400, bool))
    placement = Placement(residuals=shift * IN_GROUP[:, None], nearest=np.where(IN_GROUP, 0, others_class))
    scorer = GroupScorer(herd, placement, in_herd or contrasts(0.9), unlabelled)
    return scorer.score(GROUP, bout_share, np.array(by_tag))


@pytest.mark.parametrize(
    "doubt",
    [
        {"in_herd": contrasts(0.6)},
        {"in_herd": contrasts(0.9, elsewhere=0.8)},
        {"in_herd": contrasts(0.9, of_class=0.6)},
        {"shift": 0.5},
        {"others_class": 1},
        {"bout_share": 0.3},
        {"by_tag": (100, 0)},
    ],
    ids=["low contrast", "odd all day", "common class", "near", "in place of known", "no bouts", "one animal"],
)
def test_each_doubt_lowers_a_score(doubt):
    assert score(**doubt) < score() - 0.03


def test_the_training_animals_unlabelled_time_can_only_add_to_a_score():
    assert score(unlabelled=contrasts(0.9)) > score() + 0.5
    assert score(unlabelled=contrasts(0.1)) == score()
    assert score(unlabelled=contrasts(0.9, of_class=0.9)) == score(), "a known behaviour that was seldom labelled"


def test_strength_grows_with_windows_and_levels_off():
    assert strength(1, 40) > 1.8 * strength(1, 10)
    assert strength(1, 10**7) == pytest.approx(SETTINGS.enough_windows**0.5, rel=0.01)


def swinging(rng, count, rhythm):
    phases = rhythm * np.arange(SPEC.window) + rng.uniform(0, 6, (count, 3, 1))
    return np.float32(0.3 * np.sin(phases) + rng.normal(0, 0.03, phases.shape) + [[0], [0], [1]])


def test_what_was_left_unlabelled_stands_out_only_if_no_label_is_like_it():
    rng = np.random.default_rng(0)
    slow, quick, unnamed = 0.3, 1.0, 2.2
    windows = np.concatenate([swinging(rng, 150, rhythm) for rhythm in (slow, quick, slow, unnamed)])
    labels = np.repeat([0, 1, -1, -1], 150)
    reference = fit_reference(SPEC, windows, labels, np.arange(600) // 75 % 2, classes=2)
    herd = describe(SPEC, np.concatenate([swinging(rng, 50, slow), swinging(rng, 50, unnamed)]))
    found = run_to_end(unlabelled_contrast(reference, herd, rng)).of_windows
    assert found[:50].mean() < 0.6
    assert found[50:].mean() > 0.85

    all_labelled = fit_reference(SPEC, windows[:300], labels[:300], np.arange(300) // 75 % 2, classes=2)
    assert run_to_end(unlabelled_contrast(all_labelled, herd, rng)) is None


def test_parts_of_one_behaviour_are_joined_and_two_behaviours_are_not():
    rng = np.random.default_rng(0)

    def around(*centre):
        return np.float32(rng.normal(centre, 1, (90, 2)))

    known = around(0, 0)
    overlapping = [around(2, -1.2), around(2, 1.2)]
    far_from_all_known = [around(-60, 0), around(-60, 8)]
    assert run_to_end(join_alike([*overlapping, around(0, -9), *far_from_all_known], known)) == [0, 0, 2, 3, 3]
