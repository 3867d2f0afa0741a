import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.augment import balanced_draw, placement_spread, vary

SPEC = SignalSpec(XYZ, rate_hz=10, window=16)


def still_animals(degrees_by_animal, windows_each=5):
    """Animals in one behaviour, each with its tag pitched by its own angle."""
    radians = np.radians(np.repeat(degrees_by_animal, windows_each))
    gravity = np.stack([np.sin(radians), np.zeros_like(radians), np.cos(radians)], axis=1)
    values = np.repeat(gravity[:, :, None], SPEC.window, axis=2)
    data = WindowSet.of(SPEC, ["resting", "walking"], values, np.zeros(len(values), int))
    data.animal = np.repeat(np.arange(len(degrees_by_animal)), windows_each)
    return data


@pytest.mark.parametrize(
    ("degrees_by_animal", "spread"),
    [
        ([0, 12, 36], (12 + 24 + 36) / 3 / 2),
        ([0, 1], 3),  # the least
        ([0, 170], 30),  # the most
        ([0], 10),  # nothing to compare
    ],
)
def test_the_spread_is_half_the_mean_angle_between_animals(degrees_by_animal, spread):
    assert placement_spread(still_animals(degrees_by_animal)) == pytest.approx(spread, abs=1e-3)


def test_postures_are_compared_only_within_a_behaviour_and_with_enough_windows():
    data = still_animals([0, 16, 90])
    data.targets[data.animal == 2] = [False, True]
    assert placement_spread(data) == pytest.approx(8, abs=1e-3)
    assert placement_spread(still_animals([0, 16], windows_each=4)) == 10


def test_varying_tilts_gravity_by_the_angle_asked_for():
    upright = still_animals([0], windows_each=4000).values
    gravity = vary(SPEC, upright, tilt=15, rng=np.random.default_rng(0)).mean(axis=2)
    degrees = np.degrees(np.arctan2(np.hypot(gravity[:, 0], gravity[:, 1]), gravity[:, 2]))
    # Two of a turn's three normal parts move the vertical: Rayleigh's mean. The tags' zeros add a little.
    assert degrees.mean() == pytest.approx(15 * np.sqrt(np.pi / 2), rel=0.05)
    assert np.linalg.norm(gravity, axis=1).mean() == pytest.approx(1, abs=0.01)
    assert (upright[:, 2] == 1).all()


def test_varying_scales_movement_by_a_lognormal_gain():
    bouncing = still_animals([0], windows_each=4000).values
    bouncing[:, 2] += np.resize([1, -1], SPEC.window)
    gains = vary(SPEC, bouncing, tilt=0, rng=np.random.default_rng(0), gain=0.3)[:, 2].std(axis=1)
    assert np.log(gains).mean() == pytest.approx(0, abs=0.02)
    assert np.log(gains).std() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(("strength", "rare_share"), [(0, 10 / 100), (0.5, 1 / (1 + 3)), (1, 1 / 2)])
def test_a_balanced_draw_favours_the_rare_class_by_its_strength(strength, rare_share):
    labels = np.repeat([0, 1], [90, 10])
    rows = balanced_draw(labels[:, None] == [0, 1], 20_000, np.random.default_rng(0), strength)
    assert labels[rows].mean() == pytest.approx(rare_share, abs=0.01)


def test_a_window_of_two_classes_is_drawn_as_its_rarer_one():
    targets = np.array([[1, 1], [1, 0], [1, 0], [1, 0], [0, 0]], bool)
    rows = balanced_draw(targets, 20_000, np.random.default_rng(0), strength=1)
    np.testing.assert_allclose(np.bincount(rows, minlength=5) / 20_000, np.array([4, 1, 1, 1, 0]) / 7, atol=0.01)
