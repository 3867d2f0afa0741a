import numpy as np
import pytest
from kit import XYZ

from ethoedge.discovery.cells import divide_into_cells, nest_cells
from ethoedge.discovery.contrast import HerdWindows, measure_contrast
from ethoedge.discovery.herd_map import as_bouts
from ethoedge.discovery.herd_space import HerdSpace, fit_herd_space
from ethoedge.discovery.records import record_type
from ethoedge.discovery.sample import HerdSample
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import run_to_end
from ethoedge.discovery.transitions import find_transitions, share_in_passing
from ethoedge.signals.spec import SignalSpec

RECORD = record_type(SignalSpec(XYZ, 10, 20))


def blobs(rng, *counts_and_centres):
    return np.concatenate([rng.normal(centre, 1, (count, 4)) for count, centre in counts_and_centres], dtype=np.float32)


def test_contrast_is_highest_for_what_several_animals_do_and_the_labelled_did_not():
    rng = np.random.default_rng(0)
    common, rare, new, quirk = 8 * np.eye(4)
    known = blobs(rng, (900, common), (30, rare))
    animals = [blobs(rng, (100, common), (200, rare), (100, new)) for _ in range(3)]
    descriptors = np.concatenate([*animals, blobs(rng, (100, quirk))])
    herd = HerdWindows(descriptors, np.repeat([0, 1, 2], [400, 400, 500]), counted=np.ones(1300, bool))
    contrasts = run_to_end(measure_contrast(known, np.repeat([0, 1], [900, 30]), herd, rng)).of_windows
    assert contrasts[:100].mean() < 0.3
    assert contrasts[300:400].mean() > 0.85
    assert contrasts[1200:].mean() < contrasts[300:400].mean() - 0.1


def test_the_herds_space_parts_behaviours_and_not_animals():
    rng = np.random.default_rng(0)
    behaviour = np.tile(np.repeat([0, 1], 50), 6)
    animal = np.repeat([0, 1], 300)
    herd = np.float32(rng.normal(0, 0.1, (600, 6)))
    herd[:, 3] += behaviour
    herd[:, 4] += animal
    space = run_to_end(fit_herd_space(herd[:50], np.zeros(50, int), herd, animal, rng))
    points = space.embed(herd)

    def apart(groups):
        return np.linalg.norm(points[groups == 0].mean(axis=0) - points[groups == 1].mean(axis=0))

    assert apart(behaviour) > 5 * apart(animal)


def test_smoothing_stops_at_the_edge_of_a_bout_and_at_a_gap():
    points = np.float32([[0], [1], [30], [31], [32]])
    smoothed = HerdSpace(None, None, usual_step=4).smoothed(points, follows=np.array([True, True, True, False]))
    assert smoothed[:, 0] == pytest.approx([0.5, 0.5, 30.5, 30.5, 32])


def test_windows_in_no_order_are_not_smoothed():
    rng = np.random.default_rng(0)
    in_bouts = blobs(rng, (100, 0), (100, 6), (100, -6))
    for herd, has_bouts in [(in_bouts, True), (rng.permutation(in_bouts), False)]:
        space = run_to_end(fit_herd_space(in_bouts[:100], np.zeros(100, int), herd, np.zeros(300, int), rng))
        points = space.embed(herd)
        assert space.has_bouts == has_bouts
        assert np.array_equal(space.smoothed(points, np.ones(299, bool)), points) != has_bouts


def test_a_behaviour_of_any_size_has_a_nest_of_cells_that_fits_it():
    rng = np.random.default_rng(0)
    points = blobs(rng, (1500, 0), (500, 5), (25, -8))
    behaviours = np.repeat([0, 1, 2], [1500, 500, 25])
    cells = run_to_end(divide_into_cells(points, [], np.ones(2024, bool), rng))
    nests = [nest[cells.of_windows] for nest in run_to_end(nest_cells(cells))]
    for behaviour in range(3):
        assert any(np.array_equal(nest, behaviours == behaviour) for nest in nests)


def test_cells_part_where_the_contrast_does():
    rng = np.random.default_rng(0)
    is_new = np.arange(1000) >= 900
    cells = run_to_end(divide_into_cells(blobs(rng, (1000, 0)), [is_new * 1.0], np.ones(999, bool), rng))
    assert not set(cells.of_windows[:899]) & set(cells.of_windows[901:])


def test_only_a_brief_run_between_two_behaviours_is_in_passing():
    nearest = np.repeat([0, 1, 0], [10, 10, 20])
    between_two, within_one, long_between_two = [9, 10], [30], [17, 18, 19, 20, 21]
    assert share_in_passing(np.array(between_two + long_between_two + within_one), nearest) == 2 / 8


def test_a_transition_is_brief_and_lies_between_two_behaviours_of_one_animal():
    labels = np.array([0, -1, 1, -1, 1, -1, -1, -1, -1, 0, -1, 1])
    animals = np.repeat([0, 1], [11, 1])
    assert np.flatnonzero(find_transitions(labels, animals)).tolist() == [1]


def sample_of(parts):
    sample = HerdSample(RECORD)
    for tag, serials in parts:
        records = np.zeros(len(serials), RECORD)
        records["serial"] = serials
        sample.add(tag, records)
    return sample


def test_the_sample_is_bounded_even_and_the_same_in_any_order():
    strides = np.split(np.arange(20_000), 400)
    in_turn = sample_of((tag, stride) for stride in strides for tag in "ab").windows()
    one_by_one = sample_of((tag, stride) for tag in "ba" for stride in strides).windows()
    assert in_turn.records.tobytes() == one_by_one.records.tobytes()
    assert len(in_turn.records) == SETTINGS.sample_windows
    assert (in_turn.records["serial"] < 10_000).mean() == pytest.approx(0.5, abs=0.1)
    assert in_turn.tag_numbers.mean() == pytest.approx(0.5, abs=0.1)
    assert in_turn.follows.mean() > 0.9


def test_a_bout_is_mended_and_followed_to_its_ends():
    points = np.float32([0, 0.1, 4, 5, 5.1, 5, 5.1, 2, 0.1, 0, 5, 0.1, 0])[:, None]
    numbers = np.array([-1, -1, -1, 0, 0, -1, 0, -1, -1, -1, 0, -1, -1])
    assert np.flatnonzero(as_bouts(numbers, points, np.ones(12, bool)) == 0).tolist() == [2, 3, 4, 5, 6]
