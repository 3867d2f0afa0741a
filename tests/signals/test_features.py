"""Features of pure tones, whose values follow from the formulas."""

import numpy as np
import pytest
from kit import XYZ
from scipy.spatial.transform import Rotation

from ethoedge.signals.features import ENERGY, MOVEMENT, POSTURE, Motion, describe
from ethoedge.signals.mounting import turn_windows
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.statistics import statistic_names, statistics

SPEC = SignalSpec(XYZ, 32, 64)
EVERY_SENSOR = SignalSpec((*XYZ, "gx", "gy", "gz", "speed"), 32, 64)
PHASE = 2 * np.pi * 2 * np.arange(64) / 32 + 0.2  # 2 Hz: four cycles a window
STILL = np.zeros(64)


def window(x, y, z):
    """One window, with gravity on z."""
    return np.float32([[x, y, 1 + z]])


def test_descriptors_of_a_vertical_bounce():
    descriptors = describe(SPEC, window(STILL, STILL, 0.5 * np.sin(PHASE)))[0]
    total, vertical, horizontal, jerk = descriptors[ENERGY : ENERGY + 4]
    assert descriptors[POSTURE] == pytest.approx([0, 0, 1], abs=1e-5)
    assert np.exp([total, vertical]) == pytest.approx(0.5 / np.sqrt(2), rel=1e-3)
    assert np.exp(horizontal) == pytest.approx(0.005, rel=0.02)  # the noise floor
    assert np.exp(jerk) == pytest.approx(2 * np.sin(np.pi / 16) * 0.5 / np.sqrt(2), rel=0.02)

    vertical_bands = descriptors[9:16]
    assert np.exp(2 * vertical_bands).sum() == pytest.approx(0.5**2 / 2, rel=0.01)
    centre, _, peak_share, _, entropy, skew, kurtosis, linearity, slant = descriptors[25:34]
    assert np.exp(centre) == pytest.approx(4, rel=0.01)
    assert [peak_share, entropy, skew, slant] == pytest.approx([1, 0, 0, 0], abs=0.01)
    assert [np.expm1(kurtosis), linearity] == pytest.approx([1.5, 1], rel=0.01)


def test_circling_is_not_along_a_line_and_has_a_sense():
    one_way, other_way = (window(0.3 * np.cos(PHASE), sense * 0.3 * np.sin(PHASE), STILL) for sense in (1, -1))
    linearity = describe(SPEC, one_way)[0, 32]
    assert linearity == pytest.approx(0.5, rel=0.01)
    senses = [Motion(SPEC, windows).features()[0, -3] for windows in (one_way, other_way)]
    assert senses == pytest.approx(np.array([2, -2]) * np.sin(np.pi / 8), rel=0.02)


def test_activity_is_the_summed_mean_absolute_movement():
    windows = window(0.2 * np.sin(PHASE), STILL, 0.5 * np.sin(PHASE))
    assert Motion(SPEC, windows).activity() == pytest.approx([0.7 * 2 / np.pi], rel=0.01)


def test_the_encoders_series_are_the_asinh_of_readings_and_of_movement():
    series = Motion(SPEC, window(0.2 * np.sin(PHASE), STILL, 0.5 * np.cos(PHASE))).channels()[0]
    np.testing.assert_allclose(series[2], np.arcsinh(1 + 0.5 * np.cos(PHASE)), atol=1e-5)
    np.testing.assert_allclose(series[6], np.arcsinh(10 * np.cos(PHASE)) / 2, atol=1e-3)
    np.testing.assert_allclose(series[7], np.arcsinh(4 * np.abs(np.sin(PHASE))) / 2, atol=1e-3)


def test_movement_ignores_how_the_tag_is_worn_and_posture_does_not():
    scales = np.array([0.3, 0.1, 0.2, 40, 10, 20, 0])[:, None]
    windows = np.float32(np.random.default_rng(0).normal(0, scales, (20, 7, 64)))
    windows[:, [2, 6]] += 1
    matrix = Rotation.from_euler("xz", [70, 120], degrees=True).as_matrix()
    plain = describe(EVERY_SENSOR, windows)
    turned = describe(EVERY_SENSOR, turn_windows(EVERY_SENSOR, windows, matrix))
    np.testing.assert_allclose(turned[:, MOVEMENT], plain[:, MOVEMENT], atol=0.01)
    np.testing.assert_allclose(turned[:, POSTURE], plain[:, POSTURE] @ matrix.T, atol=1e-5)


def test_a_missing_fix_is_nan_in_the_descriptors_and_a_flag_in_the_features():
    windows = np.ones((2, 7, 64), np.float32)
    windows[:, 6] = [[9], [np.nan]]
    motion = Motion(EVERY_SENSOR, windows)
    np.testing.assert_allclose(motion.descriptors()[:, -1], [np.log(10), np.nan], rtol=1e-6)
    assert np.isfinite(motion.features()).all()
    assert motion.features()[:, -1].tolist() == [0, 1]


def test_the_papers_statistics_of_a_tone():
    windows = window(STILL, STILL, 0.5 * np.sin(PHASE))
    found = dict(zip(statistic_names(SPEC), statistics(SPEC, windows)[0], strict=True))
    expected = {
        "az_mean": 1,
        "az_std": 0.5 / np.sqrt(2),
        "az_min": 0.51,
        "az_max": 1.49,
        "az_rms": np.sqrt(1.125),
        "az_skew": 0,
        "az_kurtosis": 1.5,
        "az_zcr": 7 / 63,
        "az_dom_freq": 2,
        "az_dom_ratio": 1,
        "az_entropy": 0,
        "az_band01": 0,
        "az_band13": 1,
        "svm_acc_mean": 1,
        "svm_acc_jerk": 4 * 0.49 / 16,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.005)
    assert len(statistic_names(EVERY_SENSOR)) == 98 + 1


def test_the_order_of_an_array_in_memory_does_not_matter():
    windows = window(0.2 * np.sin(PHASE), STILL, 0.5 * np.cos(PHASE)).repeat(2, axis=0)
    np.testing.assert_allclose(describe(SPEC, np.asfortranarray(windows)), describe(SPEC, windows), atol=0.01)
