"""Neighbours, sampling and the reference, against values worked out by hand."""

import numpy as np
import pytest
from kit import XYZ

from ethoedge.discovery.neighbours import PointGroups, among_themselves, reach, residuals, shift, squared_distances
from ethoedge.discovery.reference import Reference, fit_reference
from ethoedge.discovery.sampling import spread_evenly
from ethoedge.discovery.whitening import fit_whitening
from ethoedge.signals.spec import SignalSpec

ON_A_LINE = np.float32([[0, 0], [2, 0], [10, 0]])


def test_distances_reach_and_shift():
    point = np.float32([[0, 3]])
    distances = squared_distances(point, ON_A_LINE)
    assert distances.tolist() == [[9, 13, 109]]
    assert reach(distances, 2) == pytest.approx([11**0.5])
    assert residuals(point, ON_A_LINE, 2).tolist() == [[-1, 3]]
    assert among_themselves(ON_A_LINE).min(axis=1).tolist() == [4, 4, 64]


def test_scatter_cancels_in_a_shift_and_an_offset_does_not():
    assert shift(np.float32([[1, 3], [1, -3]]), ON_A_LINE, 2) == 0
    assert shift(np.float32([[1, 3], [1, 5]]), ON_A_LINE, 2) == 4


def test_groups_of_any_size_are_measured_as_if_alone():
    rng = np.random.default_rng(0)
    points, *groups = (np.float32(rng.normal(size / 50, 1, (size, 30))) for size in (20, 96, 6, 40))
    alone = [shift(points, group, 8) for group in groups]
    np.testing.assert_allclose(PointGroups(groups).shifts(points, 8), alone, rtol=1e-4)


def test_an_even_sample_favours_no_class_or_animal():
    labels = np.repeat([0, 0, 1, 2], [900, 20, 70, 4])
    animals = np.repeat([0, 1, 0, 1], [900, 20, 70, 4])
    rows = spread_evenly(labels, animals, 44, np.random.default_rng(0))
    assert np.bincount(labels[rows]).tolist() == [20, 20, 4]
    assert np.bincount(animals[rows][labels[rows] == 0]).tolist() == [10, 10]


def test_whitening_shrinks_what_differs_by_animal_or_size_and_keeps_what_differs_by_behaviour():
    labels = np.repeat([0, 1], 200)
    animals = np.tile(np.repeat([0, 1], 100), 2)
    noise = np.random.default_rng(0).normal(0, 0.05, (400, 3))
    movement = np.column_stack([labels, animals, labels]) + noise
    resized = movement + np.array([0, 0, 0.5])
    by_behaviour, by_animal, by_size = np.linalg.norm(fit_whitening(movement, resized, labels, animals), axis=1)
    # Each column has a spread of about 0.5, so a difference of one is 2 standard units, over the root of the nuisance.
    assert by_behaviour == pytest.approx(2 / (0.01 + 0.3) ** 0.5, rel=0.03)
    assert by_animal == pytest.approx(2 / (1 + 4 / 5 + 0.3) ** 0.5, rel=0.03)
    assert by_size == pytest.approx(2 / (0.01 + 4 + 0.3) ** 0.5, rel=0.03)


def plain_reference(points, labels):
    """A reference whose space is the descriptors' own, after three columns of posture."""
    width = points.shape[1]
    return Reference(
        descriptors=np.pad(np.float32(points), ((0, 0), (3, 0))),
        labels=np.asarray(labels),
        mean=np.zeros(width, np.float32),
        projection=np.eye(width, dtype=np.float32),
        radii=np.ones(max(labels) + 1),
        usual=np.linspace(0, 4, 101),
        transitions=np.empty((0, width + 3)),
        unlabelled=np.empty((0, width + 3)),
        more_descriptors=np.empty((0, width + 3)),
        more_labels=np.empty(0, int),
    )


def test_novelty_is_a_percentile_of_the_distance_to_the_nearest_known_window():
    reference = plain_reference(ON_A_LINE, [0, 0, 1])
    assert reference.novelty(np.float32([[2, 0], [2, 1], [10, 3], [50, 0]])) == pytest.approx([0, 0.25, 0.75, 1])


def test_a_window_with_no_fix_borrows_that_of_the_nearest_known_one():
    reference = plain_reference(np.array([[0, 9], [5, 1]]), [0, 1])
    asked = np.float32([[0, 0, 0, 1, np.nan], [0, 0, 0, 4, np.nan], [0, 0, 0, 1, 2]])
    assert reference.complete(asked)[:, -1].tolist() == [9, 1, 2]


@pytest.mark.parametrize(
    ("centre", "spread", "lowest", "highest", "nearest"),
    [
        ((20, 0), 0.3, 0.95, 1, 1),  # inside a class
        ((0, 0), 6, 0.95, 1, 0),  # around one
        ((3, 0), 1, 0.1, 0.7, 0),
        ((12, 0), 1, 0, 0, 1),
    ],
)
def test_containment_counts_either_way_round(centre, spread, lowest, highest, nearest):
    rng = np.random.default_rng(0)
    known = np.concatenate([rng.normal((0, 0), 1, (300, 2)), rng.normal((20, 0), 1, (300, 2))])
    found = plain_reference(known, [0] * 300 + [1] * 300).containment(np.float32(rng.normal(centre, spread, (96, 2))))
    assert lowest <= found.share <= highest
    assert found.nearest == nearest


def test_the_unit_of_distance_is_to_another_animal_doing_the_same():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 120)
    animals = np.tile(np.repeat([0, 1, 2], 40), 2)
    hertz = 1 + 4 * labels + 0.8 * animals
    windows = rng.normal(0, 0.01, (240, 3, 50)) + np.sin(2 * np.pi * hertz[:, None, None] * np.arange(50) / 25) * 0.3
    windows[:, 2] += 1
    reference = fit_reference(SignalSpec(XYZ, 25, 50), windows, labels, animals, classes=2)
    distances = squared_distances(reference.points, reference.points)
    distances[(animals[:, None] == animals) | (labels[:, None] != labels)] = np.inf
    assert np.median(reach(distances, 5)) == pytest.approx(1, rel=0.01)
