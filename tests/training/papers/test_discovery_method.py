"""The discovery paper's formulas, and its deployment in blocks."""

import math

import numpy as np
import pytest
from kit import XYZ

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.records import record_type
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.papers.discovery.clustering import guided_k_means
from ethoedge.training.papers.discovery.containment import kde_containment
from ethoedge.training.papers.discovery.method import BlockwiseDiscovery, halves


def on_a_line(*positions):
    return np.array(positions, np.float32)[:, None]


def test_the_free_cluster_takes_what_no_class_explains():
    clusters = guided_k_means(
        labelled=on_a_line(-1, 1, 9, 11),
        labels=np.array([0, 0, 1, 1]),
        pool=on_a_line(0, 2, 8, 50, 52),
        rng=np.random.default_rng(0),
    )
    assert clusters.tolist() == [0, 0, 1, 2, 2]


def test_centres_move_with_their_pool():
    """5.2 starts nearer the second class's 10. The 4s draw the first centre to 3, and it changes sides."""
    clusters = guided_k_means(
        labelled=on_a_line(0, 10),
        labels=np.array([0, 1]),
        pool=on_a_line(4, 4, 4, 5.2, 1000),
        rng=np.random.default_rng(0),
    )
    assert clusters.tolist() == [0, 0, 0, 0, 2]


def test_a_labelled_point_stays_with_its_class_though_another_is_nearer():
    """The first class's 12 holds its centre near 4, so 6.5 joins it. Were 12 free to leave, 6.5 would follow."""
    clusters = guided_k_means(
        labelled=on_a_line(0, 0, 12, 10, 10),
        labels=np.array([0, 0, 0, 1, 1]),
        pool=on_a_line(6.5, 1000),
        rng=np.random.default_rng(0),
    )
    assert clusters.tolist() == [0, 2]


def test_the_start_with_the_least_inertia_wins():
    """A start is a little likelier on the six 10s than on the -20, and saves 600 there as against 400."""
    pool = on_a_line(10, 10, 10, 10, 10, 10, -20)
    labelled = np.zeros((1000, 1), np.float32)
    draws = [guided_k_means(labelled, np.zeros(1000, int), pool, np.random.default_rng(seed)) for seed in range(200)]
    best_share = np.mean([clusters.tolist() == [1, 1, 1, 1, 1, 1, 0] for clusters in draws])
    assert best_share == pytest.approx(1 - 0.4**3, abs=0.05)


def test_containment_is_the_mass_within_the_highest_density_region():
    """The density of points in one place is a Gaussian, whose 95% region is a disc that a grid can integrate over."""
    count = 20
    bandwidth = count ** (-1 / 6)  # Silverman's rule in two dimensions
    radius = bandwidth * math.sqrt(-2 * math.log(0.05))
    cell = 0.01
    across, up = np.meshgrid(np.arange(-2, 2, cell), np.arange(-2, 2, cell))
    in_disc = np.hypot(across, up) <= radius
    for distance in (0, 1, 1.5, 2, 10):
        density = np.exp(-((across - distance) ** 2 + up**2) / (2 * bandwidth**2)) / (2 * math.pi * bandwidth**2)
        mass = density[in_disc].sum() * cell**2
        cluster = np.tile([distance, 0.0], (count, 1))
        estimates = [kde_containment(cluster, [np.zeros((count, 2))], seed) for seed in range(8)]
        assert np.mean(estimates) == pytest.approx(mass / 0.95, abs=0.02)


def test_containment_takes_the_larger_direction():
    one_place = np.zeros((20, 2))
    four_places = np.repeat([[0.0, 0], [20, 0], [40, 0], [60, 0]], 5, axis=0)
    no_points = np.zeros((0, 2))
    assert kde_containment(one_place, [four_places, no_points]) == pytest.approx([1, 0], abs=0.02)
    assert kde_containment(four_places, [one_place]) == pytest.approx([1], abs=0.02)


def test_halves_take_half_of_each_class_rounded_up():
    labels = np.repeat([0, 1, 2], [10, 5, 1])
    assert np.bincount(labels[halves(labels, np.random.default_rng(0))]).tolist() == [5, 3, 1]


def test_blocks_are_judged_as_they_fill_and_only_a_new_behaviour_is_raised():
    spec = SignalSpec(XYZ, rate_hz=10, window=8)
    rng = np.random.default_rng(0)

    def windows_of(labels):
        """Each class lies along its own axis."""
        postures = np.eye(3)[labels] + rng.normal(0, 0.05, (len(labels), 3))
        return np.repeat(postures[:, :, None], spec.window, axis=2).astype(np.float32)

    known_labels = np.repeat([0, 1], 40)
    known = WindowSet.of(spec, ["resting", "walking"], windows_of(known_labels), known_labels)
    method = BlockwiseDiscovery(spec, lambda windows: windows.mean(axis=2), known, labelled=halves(known_labels, rng))
    records = np.zeros(130, record_type(spec))
    records["window"] = windows_of(np.repeat([0, 2, 1], [70, 30, 30]))
    records["serial"] = np.arange(130)

    assert method.observe("tag", records[:99]) == []
    (growth,) = method.observe("tag", records[99:])
    assert growth.members["serial"].tolist() == list(range(70, 100))
    assert method.release("tag") == []
