"""What the demo keeps from training: one behaviour, and the animals that show most of it."""

from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.signals.features import Motion

_LEAST_BEHAVIOURS = 3  # one to withhold, and two to tell apart
_LEAST_ANIMALS = 3  # one to stream, and two so that export can leave each out in turn
# A behaviour is common if this many animals each show this many windows of it.
_COMMON_ANIMALS = 3
_COMMON_WINDOWS = 60
_ACTIVITY_WINDOWS = 1000  # enough to tell how lively a behaviour is
_ANIMALS_TO_SPARE_TWO = 5


class Holdout(NamedTuple):
    """What training must not see."""

    behaviour: str
    animals: list[str]


def choose_holdout(windows: WindowSet, behaviour: str | None) -> Holdout:
    """Choose a behaviour for the gateway to find, and the one or two animals to find it in.

    Args:
        windows: All the labelled data.
        behaviour: The user's choice, or None for the liveliest common one.
    """
    counted = windows.labelled & windows.tiled
    # (animals, classes): windows
    counts = np.array(
        [windows.targets[counted & (windows.animal == animal)].sum(axis=0) for animal in range(len(windows.animals))]
    )
    labelled_animals = np.count_nonzero(counts.any(axis=1))
    if len(windows.classes) < _LEAST_BEHAVIOURS or labelled_animals < _LEAST_ANIMALS:
        raise UserError("the demo needs three behaviours and three labelled animals")
    if behaviour is None:
        behaviour = _liveliest(windows, counted, _common_classes(counts))
    elif behaviour not in windows.classes:
        raise UserError(f"there is no behaviour {behaviour!r} to withhold; the data have {', '.join(windows.classes)}")

    most_first = np.argsort(-counts[:, windows.classes.index(behaviour)], kind="stable")
    spared = 2 if len(windows.animals) >= _ANIMALS_TO_SPARE_TWO else 1
    return Holdout(behaviour=behaviour, animals=[windows.animals[animal] for animal in sorted(most_first[:spared])])


def training_windows(windows: WindowSet, holdout: Holdout) -> WindowSet:
    """What is left of `windows` without the animals and the behaviour in `holdout`."""
    unseen = [windows.animals.index(animal) for animal in holdout.animals]
    return windows[~np.isin(windows.animal, unseen)].without_class(holdout.behaviour)


def _common_classes(counts: np.ndarray) -> np.ndarray:
    """The numbers of the common classes or, if none is common, of the most widespread."""
    animals_showing = (counts >= _COMMON_WINDOWS).sum(axis=0)
    return np.flatnonzero(animals_showing >= min(_COMMON_ANIMALS, animals_showing.max()))


def _liveliest(windows: WindowSet, counted: np.ndarray, classes: np.ndarray) -> str:
    activities = []
    for number in classes:
        examples = windows.values[counted & windows.targets[:, number]][:_ACTIVITY_WINDOWS]
        activities.append(np.median(Motion(windows.spec, examples).activity()))
    return windows.classes[classes[np.argmax(activities)]]
