import math

import numpy as np
import pytest

from ethoedge import UserError
from ethoedge.analysis.cutting import cut_windows
from ethoedge.discovery.calibration import Calibration, FalseScores, fit_novelty
from ethoedge.recordings.study import read_study


def test_a_threshold_lets_the_allowed_number_through():
    found = FalseScores("far", windows=10_000, scores=[5.0, 3.0, 2.0, 1.0])
    assert [found.threshold(allowed / 10_000) for allowed in (1, 2.5, 9)] == [5, 2.5, 1]
    assert found.threshold(1 / math.e / 10_000) == pytest.approx(5.1)


def test_each_route_gets_its_share_of_the_budget_and_the_worst_replay_decides():
    falling = [8.0, 7.0, 6.0, 5.0, 4.0, 3.0]
    replays = [
        FalseScores("change", windows=10_000, scores=falling),
        FalseScores("change", windows=20_000, scores=falling),
        FalseScores("far", windows=10_000, scores=falling),
    ]
    calibration = Calibration(windows=10_000, animals=2, replays=replays, budget=4)
    assert calibration.thresholds() == pytest.approx({"change": 6, "far": 8})
    assert calibration.thresholds(8) == pytest.approx({"change": 3, "far": 7})
    with pytest.raises(UserError, match="budget"):
        calibration.thresholds(0)


@pytest.fixture(scope="module")
def known(bundle, known_csv):
    return cut_windows(read_study(known_csv), bundle.signal, overlap=1)


def highest_far_score(data, values, labels):
    _, calibration = fit_novelty(data.spec, values, labels, data.animal, len(data.classes), budget=4)
    return max(score for replay in calibration.replays if replay.route == "far" for score in [-1, *replay.scores])


def test_an_odd_animal_raises_the_threshold_unless_its_oddity_is_unlabelled(known):
    """Were the animal in its own reference, its oddity would not show."""
    odd = np.flatnonzero((known.animal == 0) & (known.labels == known.classes.index("walking")))[:40]
    values = known.values.copy()
    values[odd, 1] += np.sin(np.arange(50) * 2.0)
    unlabelled = known.labels.copy()
    unlabelled[odd] = -1

    usual = highest_far_score(known, known.values, known.labels)
    assert highest_far_score(known, values, known.labels) > usual + 1
    assert highest_far_score(known, values, unlabelled) < usual + 0.3
