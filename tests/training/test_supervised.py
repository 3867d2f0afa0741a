import numpy as np
from kit import XYZ

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.sample import capped_rows
from ethoedge.training.supervised import Recipe, animal_folds, train_model

SPEC = SignalSpec(XYZ, rate_hz=10, window=8)


def window_set(animals, labels):
    """Windows of noise, with an animal and a class each."""
    values = np.random.default_rng(0).normal(0, 0.02, (len(labels), len(XYZ), SPEC.window))
    data = WindowSet.of(SPEC, ["first", "second", "third"][: labels.max() + 1], values, labels)
    data.animal = animals
    data.animals = [f"animal{number}" for number in range(animals.max() + 1)]
    return data


def test_folds_deal_out_whole_labelled_animals_largest_first():
    animals = np.repeat([0, 1, 2, 3, 4], [10, 40, 99, 30, 20])
    data = window_set(animals, labels=np.where(animals == 2, -1, 0))
    folds = animal_folds(data, 2)
    np.testing.assert_array_equal(folds, [np.isin(animals, [1, 4]), np.isin(animals, [3, 0])])
    assert [set(animals[fold]) for fold in animal_folds(data, 9)] == [{1}, {3}, {4}, {0}]


def test_validation_scores_an_animal_by_a_network_that_never_saw_it():
    """The two animals wear their tags opposite ways up, so what holds for one is wrong for the other."""
    animals = np.repeat([0, 1], 40)
    labels = np.tile([0, 1], 40)
    data = window_set(animals, labels)
    data.values[:, 2] += np.where(labels == animals, 1, -1)[:, None]
    data.values[:, 0] += 0.3 * animals[:, None]  # A network that has seen both can tell them apart.
    model = train_model(data, Recipe(steps=150, folds=2))
    assert (model.chances(data.values).argmax(axis=1) == labels).mean() > 0.9
    assert model.description.scores.macro_f1 < 0.1


def test_a_sample_keeps_overlapping_windows_only_of_a_class_that_has_no_others():
    data = window_set(np.zeros(6, int), labels=np.array([0, 0, 1, 1, 2, -1]))
    data.tiled = np.array([True, False, False, False, True, False])
    assert capped_rows(data).tolist() == [0, 2, 3, 4]


def test_a_large_sample_is_capped_to_long_runs_and_keeps_a_rare_class():
    labels = np.zeros(50_000, int)
    rare = [1_234, 23_456, 45_678]
    labels[rare] = 1
    animals = np.repeat([0, 1], [49_000, 1_000])
    rows = capped_rows(window_set(animals, labels))
    assert 17_000 <= len(rows) <= 20_000
    assert set(rare) <= set(rows.tolist())
    assert (animals[rows] == 1).sum() == 1_000
    assert (np.diff(rows) == 1).mean() > 0.85
