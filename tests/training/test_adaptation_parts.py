"""The small parts of `adapt`: axes, class shares, conversion, drawing labels and the cache."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.adaptation.aligned import adapt_aligned
from ethoedge.training.adaptation.axes import find_alignment
from ethoedge.training.adaptation.class_shares import share_ratios
from ethoedge.training.adaptation.conversion import converted, source_windows
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.adaptation.species_pair import draw_labels
from ethoedge.training.adaptation.stage_cache import StageCache
from ethoedge.training.model import load_model

XYZ = ("ax", "ay", "az")
SPEC = SignalSpec(XYZ, 10, 20)


def animal(gravities, swings, turn=None, seed=0):
    """Forty windows of each class, with its direction of gravity and its swing on each axis, all turned by `turn`."""
    labels = np.repeat(np.arange(len(gravities)), 40)
    movement = np.random.default_rng(seed).normal(size=(len(labels), 3, 20)) * np.array(swings)[labels, :, None]
    values = np.array(gravities)[labels, :, None] + movement
    if turn is not None:
        values = turn.as_matrix() @ values
    return WindowSet.of(SPEC, [f"class {label}" for label in range(len(gravities))], values, labels)


def degrees_between(matrix, turn):
    return np.degrees((Rotation.from_matrix(matrix) * turn.inv()).magnitude())


def test_the_turn_is_found_from_postures():
    postures = np.eye(3)
    swings = [[0.05] * 3] * 3
    turn = Rotation.from_euler("xyz", [100, -40, 70], degrees=True)
    found = find_alignment(animal(postures, swings), animal(postures, swings, turn, seed=1))
    assert degrees_between(found, turn) < 12


def test_a_turn_about_gravity_is_found_from_the_direction_of_movement():
    upright = [[0, 0, 1]]
    surging = [[0.4, 0.05, 0.05]]
    turn = Rotation.from_euler("z", 60, degrees=True)
    found = find_alignment(animal(upright, surging), animal(upright, surging, turn, seed=1))
    forwards = [1, 0, 0]
    assert abs(found @ forwards @ turn.apply(forwards)) > np.cos(np.radians(12))  # Back and forth look alike.


def test_tags_worn_nearly_alike_are_not_turned():
    postures = [[0, 0, 1], [0.8, 0, 0.6]]
    swings = [[0.05] * 3] * 2
    slipped = animal(postures, swings, Rotation.from_euler("y", 11, degrees=True), seed=1)
    assert find_alignment(animal(postures, swings), slipped).tolist() == np.eye(3).tolist()


def test_aligned_learns_postures_in_the_targets_axes_without_target_labels():
    # The turn gives each class the next one's posture, so an unturned source would teach every class wrong.
    swings = [[0.3, 0.1, 0.02]] * 3
    turn = Rotation.from_matrix(np.roll(np.eye(3), 1, axis=0))
    target = animal(np.eye(3), swings, turn, seed=1)
    pool = target.labelled_only_at(np.empty(0, int))
    model = adapt_aligned(animal(np.eye(3), swings), pool, AdaptationSettings(step_cap=30), start=None)
    assert (model.chances(target.values).argmax(1) == target.labels).mean() > 0.95


def test_class_shares_are_found_through_a_classifier_that_errs():
    # A sign that is right 80% of the time shows 68% to 32% where the true shares are 80% to 20%.
    chances = np.array([[0.8, 0.2]] * 68 + [[0.2, 0.8]] * 32)
    ratios = share_ratios(chances)
    assert ratios / ratios.sum() == pytest.approx([0.8, 0.2], abs=0.025)


def test_certain_predictions_give_their_own_shares_and_rule_no_class_out():
    chances = np.eye(3)[[0, 0, 0, 1]]
    assert share_ratios(chances) == pytest.approx(np.array([2.25, 0.75, 0]) + 0.02)


def test_conversion_takes_channels_by_name_and_leaves_speed_without_a_fix():
    windows = np.arange(3, dtype=np.float32)[None, :, None] + np.ones((2, 3, 20), np.float32)
    found = converted(SPEC, windows, SignalSpec(("ay", "az", "gx", "speed"), 10, 20))
    np.testing.assert_array_equal(found[1, :, 7], [2, 3, 0, np.nan])


def test_conversion_resamples_each_window_by_itself():
    def waves(rate_hz):
        return np.sin(2 * np.pi * np.arange(2 * rate_hz) / rate_hz) + np.arange(4)[:, None, None] * np.ones((3, 1))

    found = converted(SignalSpec(XYZ, 25, 50), waves(25).astype(np.float32), SPEC)
    assert found[:, :, 2:-2] == pytest.approx(waves(10)[:, :, 2:-2], abs=0.03)


def test_a_short_window_is_mirrored_to_length():
    ramp = np.tile(np.arange(20, dtype=np.float32), (1, 3, 1))
    assert converted(SPEC, ramp, SignalSpec(XYZ, 10, 23))[0, 0, 17:].tolist() == [17, 18, 19, 18, 17, 16]


def test_a_mapping_merges_and_drops_the_sources_classes(model_path):
    model = load_model(model_path)
    signal = model.description.signal
    grazing, _, walking = source_windows(model, signal).targets.sum(0)
    merged = source_windows(model, signal, {"grazing": "active", "walking": "active", "resting": ""}.get)
    assert merged.classes == ["active"]
    assert merged.targets.sum() == grazing + walking


def test_labels_are_drawn_from_tiles_and_every_window_stays():
    data = animal([[0, 0, 1]] * 2, [[0.1] * 3] * 2)
    data = replace(data, tiled=np.arange(80) < 43)
    few = draw_labels(data, 5, np.random.default_rng(0))
    assert len(few) == 80
    assert few.targets.sum(0).tolist() == [5, 3]
    assert not (few.targets & ~data.targets).any()


def test_the_cache_makes_each_result_once_and_whatever_came_before():
    cache = StageCache()
    first = cache.get("first", 3, lambda: torch.rand(2))
    assert cache.get("first", 3, lambda: torch.rand(2)) is first
    assert torch.equal(cache.get("second", 3, lambda: torch.rand(2)), first)
