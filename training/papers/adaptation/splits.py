"""Training, validation and test sets of whole animals."""

from dataclasses import dataclass

import numpy as np

from ethoedge.analysis.window_set import WindowSet

_HELD_OUT_SHARE = 0.15  # of the labelled animals, for validation and again for the test


@dataclass(frozen=True, kw_only=True)
class AnimalSplit:
    """One species' windows. No animal is in two parts."""

    train: WindowSet
    validation: WindowSet
    test: WindowSet


def all_for_training(data: WindowSet) -> AnimalSplit:
    """`data` with no validation or test animals."""
    nothing = data[np.zeros(len(data), bool)]
    return AnimalSplit(train=data, validation=nothing, test=nothing)


def scorable(data: WindowSet) -> np.ndarray:
    """A mask of the windows of `data` that a held-out animal is scored on.

    The paper filters only training windows, so mixed ones count too. Each has the label of its middle sample.
    """
    return data.targets.any(1) & data.tiled


def split_by_animal(data: WindowSet, rng: np.random.Generator, hold_out: bool = True) -> AnimalSplit:
    """70/15/15 among labelled animals, as nearly as their number allows. Unlabelled animals join the training pool.

    Args:
        data: One species' windows.
        rng: Shuffles the animals.
        hold_out: With False, every animal is for training.
    """
    animals = rng.permutation(np.unique(data.animal[data.labelled]))
    held = max(1, round(_HELD_OUT_SHARE * len(animals))) if hold_out else 0
    if len(animals) >= 3:
        test_animals = animals[:held]
        validation_animals = animals[held : 2 * held]
    else:  # The first animal trains, and a second one validates.
        test_animals = animals[:0]
        validation_animals = animals[1 : 1 + held]
    in_test = np.isin(data.animal, test_animals)
    in_validation = np.isin(data.animal, validation_animals)
    return AnimalSplit(
        train=data[~(in_test | in_validation)],
        validation=data[in_validation & scorable(data)],
        test=data[in_test & scorable(data)],
    )
