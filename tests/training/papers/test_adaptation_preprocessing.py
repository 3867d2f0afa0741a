"""The adaptation paper's ontology, cleaning and balancing."""

from dataclasses import replace
from math import log2

import numpy as np
import pytest

from ethoedge import UserError
from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.inputs import Inputs
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.statistics import statistic_names, statistics
from ethoedge.training.fitting import seeded
from ethoedge.training.papers.adaptation import balancing, cleaning, ontology, synthesis
from ethoedge.training.papers.adaptation.preprocessing import STEPS, features_of, fit_inputs, preprocess, skipped_steps

SPEC = SignalSpec(("ax", "ay", "az"), 10, 20)


def noisy_windows(counts, liveliness=(0.05, 0.3, 1.0), seed=0):
    """`counts` windows of each class, which differ in how much they move."""
    labels = np.repeat(np.arange(len(counts)), counts)
    values = np.random.default_rng(seed).normal(size=(len(labels), 3, 20)) * np.array(liveliness)[labels, None, None]
    return WindowSet.of(SPEC, ["still", "slow", "fast"][: len(counts)], values, labels)


def one_hot(labels):
    return np.eye(max(labels) + 1, dtype=bool)[labels]


def plain_jsd(first, second, low, high):
    """Equations 1 and 2 for one feature."""
    edges = np.linspace(low, max(high, low + 1e-9), 21)[1:-1]
    shares = [np.bincount(np.digitize(values, edges), minlength=20) / len(values) for values in (first, second)]
    middle = (shares[0] + shares[1]) / 2
    return sum(share * log2(share / mean) / 2 for side in shares for share, mean in zip(side, middle) if share)


def test_jsd_and_btss_against_a_plain_loop():
    source = noisy_windows([40, 30])
    target = noisy_windows([25, 35], liveliness=(0.06, 0.6), seed=1)
    ours = statistics(SPEC, source.values)
    theirs = statistics(SPEC, target.values)
    lows, highs = np.quantile(np.concatenate([ours, theirs]), [0.01, 0.99], axis=0)
    expected = np.zeros((2, 2))
    for row, column in np.ndindex(2, 2):
        features = zip(ours[source.labels == row].T, theirs[target.labels == column].T, lows, highs)
        expected[row, column] = np.mean([plain_jsd(*feature) for feature in features])
    assert ontology.jsd_matrix(source, target) == pytest.approx(expected, abs=0.005)  # Values on an edge may differ.
    assert ontology.btss(source, target) == pytest.approx(1 - np.diag(expected), abs=0.005)


def test_btss_is_one_for_the_same_windows_and_zero_for_a_missing_class():
    data = noisy_windows([30, 30])
    assert ontology.btss(data, data[data.labels == 0]) == pytest.approx([1, 0])


def test_btss_weights():
    assert ontology.btss_weights(np.array([1.0, 0.5, 0.0])) == pytest.approx(np.array([0.3, 0.65, 1]) / 0.65)


def test_labels_are_mapped_by_movement_and_not_by_name():
    target = replace(noisy_windows([30, 30, 30], liveliness=(1.0, 0.05, 0.3), seed=1), classes=["a", "b", "c"])
    mapping = ontology.suggest_mapping(noisy_windows([30, 30, 30]), target)
    assert {row["label"]: row["class"] for row in mapping} == {"a": "fast", "b": "still", "c": "slow"}


def test_six_axes_have_the_papers_98_features():
    six = SignalSpec(("ax", "ay", "az", "gx", "gy", "gz"), 100, 128)
    assert len(statistic_names(six)) == statistics(six, np.ones((1, 6, 128), np.float32)).shape[1] == 98


def test_the_pca_keeps_just_enough_components_for_99_percent():
    data = noisy_windows([100, 100, 100])
    scaled = Inputs(fit_inputs([data], frozenset({"pca"}))).project(features_of(data))
    variances = Inputs(fit_inputs([data])).project(features_of(data)).var(0)
    assert variances[:-1].sum() < 0.99 * scaled.var(0).sum() <= variances.sum()


def test_mahalanobis_drops_a_row_that_is_far_from_its_own_class():
    vectors = np.random.default_rng(0).uniform(-1, 1, (200, 10))
    vectors[100:] += 10
    vectors[7] += 10  # It lies within the other class.
    kept = cleaning.mahalanobis_inliers(vectors, one_hot([0] * 100 + [1] * 100), seed=0)
    assert np.flatnonzero(~kept).tolist() == [7]


def two_rows_of_points(*strays):
    """Class 0 at 0 to 29 on a line, class 1 at 100 to 129, and more of class 1 at `strays`."""
    places = np.array([*range(30), *range(100, 130), *strays], float)
    return places[:, None], one_hot([0] * 30 + [1] * (30 + len(strays)))


def test_edited_neighbours_drops_only_a_row_that_is_outvoted():
    assert np.flatnonzero(~cleaning.edited_neighbours(*two_rows_of_points(10.2))).tolist() == [60]


def test_a_tomek_link_loses_both_its_rows():
    assert np.flatnonzero(~cleaning.without_tomek_links(*two_rows_of_points(10.2))).tolist() == [10, 60]


def test_a_small_class_is_spared_cleaning():
    places = np.array([*range(60), 10.2, 30.2, 50.2])[:, None]
    assert cleaning.edited_neighbours(places, one_hot([0] * 60 + [1] * 3)).all()


def test_classes_aim_at_the_geometric_mean_with_at_most_a_fifth_synthetic():
    targets = one_hot([0] * 1000 + [1] * 90 + [3] * 10)  # The cube root of 900,000 is 96.5.
    assert balancing.balanced_size(targets) == 97
    assert balancing.shortfall(targets).tolist() == [0, 7, 0, 2]


def test_prototypes_shrink_only_the_large_class_and_keep_its_extent():
    places = np.arange(2150.0)[:, None]
    targets = one_hot([0] * 2000 + [1] * 100 + [2] * 50)
    kept = balancing.prototypes(places, targets, 215, seed=0)
    assert targets[kept].sum(0) == pytest.approx([215, 100, 50], abs=10)
    assert np.diff(kept).max() < 50


def test_mlsmote_makes_new_rows_between_neighbours_with_their_labels():
    places = np.array([*range(400), *range(1000, 1050)], np.float32)
    targets = np.array([[True, False]] * 400 + [[True, True]] * 50)
    made = synthesis.mlsmote(np.stack([places, 2 * places], 1), targets, np.random.default_rng(0))
    along, across = made.vectors.T
    assert made.targets.tolist() == [[True, True]] * 10
    assert across == pytest.approx(2 * along)
    assert ((along > 1000) & (along < 1049) & (along % 1 != 0)).all()


def test_the_gans_rows_lean_towards_their_class(monkeypatch):
    monkeypatch.setattr(synthesis, "_GAN_BATCH", 32)  # for speed
    labels = np.repeat(np.arange(3), [2000, 100, 50])
    vectors = np.array([[0], [2], [-2]])[labels] + np.random.default_rng(0).normal(0, 0.2, (len(labels), 4))
    with seeded(0):
        made = synthesis.cwgan_gp(vectors.astype(np.float32), one_hot(labels), steps=150)
    assert made.targets.sum(0).tolist() == [0, 20, 10]
    assert made.vectors[made.targets[:, 1]].mean() > made.vectors[made.targets[:, 2]].mean() + 0.1


@pytest.fixture(scope="module")
def untidy():
    """Tiles: 200 still, of which 10 are impure and 5 mislabelled, and 50 slow. Each class has as many overlaps."""
    data = noisy_windows([400, 100])
    data.tiled = np.arange(500) % 2 == 0
    data.purity[:20] = 0.89
    data.purity[20:40] = 0.9
    data.values[40:50] = noisy_windows([0, 10], seed=1).values
    return data


def counts_with(data, *steps):
    skip = frozenset(STEPS) - skipped_steps(steps)
    with seeded(0):
        examples = preprocess(data, fit_inputs([data]), skip=skip, seed=0, step_cap=2)
    assert len(examples.inputs[0]) == len(examples.targets) == examples.counts["undersampling"]
    return examples.targets.sum(0).tolist()


def test_each_step_does_its_own_part(untidy):
    assert counts_with(untidy) == [200, 50]
    assert counts_with(untidy, "homogeneity") == [190, 50]
    assert counts_with(untidy, "boosting") == [200, 100]
    assert counts_with(untidy, "undersampling") == pytest.approx([100, 50], abs=5)
    for step in ("mahalanobis", "enn", "tomek"):
        assert 190 <= counts_with(untidy, step)[0] < 200, step


def test_synthesis_adds_to_the_small_class_and_drops_no_real_row(untidy):
    both_labels = replace(untidy, targets=untidy.targets | [True, False])
    everything, slow = counts_with(both_labels, "synthesis")
    assert 50 < slow <= 60
    assert everything - slow == 200


def test_steps_are_skipped_by_name_or_by_group():
    assert skipped_steps(["pca", "cleaning"]) == {"pca", "mahalanobis", "enn", "tomek"}
    with pytest.raises(UserError, match="unknown step 'magic'"):
        skipped_steps(["magic"])
