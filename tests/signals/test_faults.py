import numpy as np
import pytest
from kit import XYZ

from ethoedge import UserError
from ethoedge.signals.faults import FAULTS, find_faults, require_units
from ethoedge.signals.spec import SignalSpec


def faults_in(windows, channels=XYZ):
    return {FAULTS[code] for code in find_faults(SignalSpec(channels, 25, 50), np.float32(windows))}


def walking():
    rng = np.random.default_rng(0)
    windows = 0.25 * np.sin(np.arange(50) / 2 + rng.uniform(0, 6, (30, 3, 1))) + rng.normal(0, 0.05, (30, 3, 50))
    windows[:, 2] += 1
    return windows


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("", lambda windows: windows),
        ("stuck", lambda windows: np.broadcast_to(windows[:, :, :1], windows.shape)),
        ("stuck", lambda windows: np.concatenate([windows[:, :2], np.full_like(windows[:, 2:], 0.5)], axis=1)),
        ("saturated", lambda windows: np.clip(windows * 8, -2, 2)),
        ("saturated", lambda windows: np.clip(windows * 200, -16, 16)),
        ("dropout", lambda windows: windows * (np.arange(50) < 30)),
        ("units", lambda windows: windows * 9.81),
        ("units", lambda windows: windows * 2048),
        ("units", lambda windows: windows / 20),
    ],
)
def test_sensor_faults_are_named(fault, spoil):
    assert faults_in(spoil(walking())) == {fault}


@pytest.mark.parametrize(("fault", "turning"), [("", 60), ("units", np.radians(60)), ("stuck", 0)])
def test_a_lively_animal_must_turn(fault, turning):
    acceleration = walking()
    acceleration[:, 0] *= 3
    windows = np.concatenate([acceleration, walking() * turning], axis=1)
    assert faults_in(windows, (*XYZ, "gx", "gy", "gz")) == {fault}


def test_a_few_odd_windows_pass_and_many_mean_wrong_units():
    require_units(windows=1000, in_wrong_units=50)
    with pytest.raises(UserError, match="--units"):
        require_units(windows=1000, in_wrong_units=51)
