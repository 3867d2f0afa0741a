"""The table of sensors, and what is read from it: layouts, units, turning and variation."""

import numpy as np
import pytest
from kit import XYZ

from ethoedge import UserError
from ethoedge.signals.mounting import axis_matrix, turn_samples, turn_windows
from ethoedge.signals.sensors import ACCELERATION, ROTATION, SENSORS, layout_of, ordered_channels
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.units import unit_conversion
from ethoedge.signals.variation import amplified, vary_sensors

SEVEN = (*XYZ, "gx", "gy", "gz", "speed")
SPEC = SignalSpec(SEVEN, 10, 20)


def test_continuous_sensors_come_first():
    continuous = [sensor.is_continuous for sensor in SENSORS]
    assert continuous == sorted(continuous, reverse=True)


def test_a_layout_finds_sensors_among_any_channels():
    channels = ordered_channels(["Speed", "gz ", "ay", "ax"])
    layout = layout_of(channels)
    assert channels[layout.positions(ACCELERATION)] == ("ax", "ay")
    assert channels[layout.positions(ROTATION)] == ("gz",)
    assert channels[layout.continuous] == ("ax", "ay", "gz")
    assert channels[layout.intermittent] == ("speed",)
    assert not layout.has_all_of(ACCELERATION)


def test_a_missing_axis_is_zero():
    spec = SignalSpec(("ax", "az"), 10, 8)
    windows = np.ones((1, 2, 8), np.float32) * [[2], [3]]
    assert spec.axes(windows, ACCELERATION)[0, :, 0].tolist() == [2, 0, 3]


@pytest.mark.parametrize(
    ("units", "written", "expected"),
    [
        ("m/s², rad/s, km/h", [9.80665, 0, 0, np.pi, 0, 0, 36], [1, 0, 0, 180, 0, 0, 10]),
        ("mg", [500, 0, 0, 7, 0, 0, 3], [0.5, 0, 0, 7, 0, 0, 3]),
        ("512/g@2048,az:256/g@2000,16.4/dps", [2560, 2048, 1744, 164, 0, 0, 3], [1, 0, -1, 10, 0, 0, 3]),
    ],
)
def test_units_become_g_degrees_and_metres(units, written, expected):
    conversion = unit_conversion(units, SEVEN)
    np.testing.assert_allclose((written - conversion.zero) * conversion.gain, expected, atol=1e-4)


@pytest.mark.parametrize("units", ["furlongs", "0/g", "gx:mg", "g@zero"])
def test_an_unknown_unit_is_refused(units):
    with pytest.raises(UserError, match="unknown unit"):
        unit_conversion(units, SEVEN)


def test_both_vectors_turn_and_speed_does_not():
    samples = np.float32([[1, 2, 3, 4, 5, 6, 7]])
    windows = samples[:, :, None].repeat(20, axis=2)
    turn_samples(SEVEN, samples, axis_matrix("y,-x,z"))
    assert samples.tolist() == [[2, -1, 3, 5, -4, 6, 7]]
    assert turn_windows(SPEC, windows, axis_matrix("y,-x,z"))[:, :, 0].tolist() == samples.tolist()


@pytest.mark.parametrize("axes", ["x,y", "x,x,z", "x,y,w", "x,y,z,x"])
def test_axes_name_each_axis_once(axes):
    with pytest.raises(UserError, match="once each"):
        axis_matrix(axes)


def test_each_sensor_varies_as_the_table_says():
    swing = np.resize([1, -1], 20)
    windows = np.float32(5 + np.zeros((4000, 7, 1)) + swing)
    vary_sensors(SPEC, windows, np.full((4000, 1, 1), 2, np.float32), np.random.default_rng(0))
    means = windows[:, 0].mean(axis=1)
    assert (means.mean(), means.std()) == pytest.approx((5, 0.04), rel=0.05)
    noise = windows[:, 0] - means[:, None] - 2 * swing
    assert noise.std() == pytest.approx(0.02 / np.sqrt(3), rel=0.1)
    assert (windows[:, 3] == 10 + 2 * swing).all()
    missing = np.isnan(windows[:, 6, 0])
    assert missing.mean() == pytest.approx(0.1, abs=0.02)
    assert (windows[~missing, 6] == 5 + swing).all()


def test_amplifying_scales_movement_and_leaves_means_and_speed():
    windows = np.float32(5 + np.zeros((1, 7, 1)) + np.resize([1, -1], 20))
    assert amplified(SPEC, windows, 3.0)[0, :, 0].tolist() == [8] * 6 + [6]
