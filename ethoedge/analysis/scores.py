"""Scores overall, by class and by animal.

scikit-learn is imported where it is used: it takes a second to load, and export needs only `macro_f1`.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.labels import decide


class ClassScore(msgspec.Struct):
    """How well one class is found."""

    precision: float
    recall: float
    f1: float
    windows: int  # that are labelled with it


class AnimalScore(msgspec.Struct):
    """How well one animal's windows are classified."""

    macro_f1: float  # over the classes that this animal shows
    accuracy: float
    windows: int


class Scores(msgspec.Struct):
    """How well predictions agree with labels. A class that labels no window is left out of every mean over classes."""

    windows: int
    macro_f1: float  # the mean over classes
    micro_f1: float  # from the counts of all classes together
    weighted_f1: float  # the mean over classes, each weighted by its windows
    accuracy: float  # the share of windows with every label right
    precision: float  # the mean over classes
    recall: float  # the mean over classes
    pr_auc: float | None  # the mean over the classes that label some windows and not all; None if there are none
    roc_auc: float | None  # likewise
    classes: dict[str, ClassScore]
    animals: dict[str, AnimalScore]
    confusion: list[list[int]]  # true by predicted, in the order of `classes`
    notes: list[str] = []


class _AverageScore(NamedTuple):
    precision: float
    recall: float
    f1: float


def macro_f1(targets: np.ndarray, chosen: np.ndarray) -> float:
    """The mean F1 over the classes that the windows hold: an absent class has no F1.

    Args:
        targets: (windows, classes) mask of the true labels.
        chosen: (windows, classes) mask of the predicted ones.
    """
    present = targets.any(axis=0)
    hits = (targets & chosen).sum(axis=0)
    labelled_plus_chosen = targets.sum(axis=0) + chosen.sum(axis=0)
    return float((2 * hits[present] / labelled_plus_chosen[present]).mean())


def score(data: WindowSet, chances: np.ndarray, multi_label: bool) -> Scores:
    """Score predictions against labels.

    Args:
        data: Labelled windows.
        chances: (windows, classes), for the windows and the classes of `data`.
        multi_label: Whether a window may be given several classes.
    """
    from sklearn.metrics import average_precision_score, roc_auc_score

    targets = data.targets
    chosen = decide(chances, multi_label)
    present = np.flatnonzero(targets.any(axis=0))
    macro = _average(targets, chosen, "macro", classes=present)
    return Scores(
        windows=len(data),
        macro_f1=macro.f1,
        micro_f1=_average(targets, chosen, "micro", classes=np.arange(len(data.classes))).f1,
        weighted_f1=_average(targets, chosen, "weighted", classes=present).f1,
        accuracy=_accuracy(targets, chosen),
        precision=macro.precision,
        recall=macro.recall,
        pr_auc=_mean_area(average_precision_score, targets, chances),
        roc_auc=_mean_area(roc_auc_score, targets, chances),
        classes=_by_class(data, chosen),
        animals=_by_animal(data, chosen),
        confusion=(targets.T.astype(int) @ chosen).tolist(),
    )


def _accuracy(targets: np.ndarray, chosen: np.ndarray) -> float:
    return float((targets == chosen).all(axis=1).mean())


def _with_spare_class(mask: np.ndarray) -> np.ndarray:
    """scikit-learn would read a mask of one column as binary labels."""
    return np.pad(mask, ((0, 0), (0, 1)))


def _average(
    targets: np.ndarray, chosen: np.ndarray, kind: Literal["macro", "micro", "weighted"], classes: np.ndarray
) -> _AverageScore:
    from sklearn.metrics import precision_recall_fscore_support

    precision, recall, f1, _ = precision_recall_fscore_support(
        _with_spare_class(targets), _with_spare_class(chosen), labels=classes, average=kind, zero_division=0
    )
    return _AverageScore(precision=float(precision), recall=float(recall), f1=float(f1))


def _mean_area(
    area_under_curve: Callable[[np.ndarray, np.ndarray], float], targets: np.ndarray, chances: np.ndarray
) -> float | None:
    """A curve needs windows with the class and windows without it."""
    has_curve = targets.any(axis=0) & ~targets.all(axis=0)
    areas = [area_under_curve(targets[:, column], chances[:, column]) for column in np.flatnonzero(has_curve)]
    return float(np.mean(areas)) if areas else None


def _by_class(data: WindowSet, chosen: np.ndarray) -> dict[str, ClassScore]:
    from sklearn.metrics import precision_recall_fscore_support

    columns = np.arange(len(data.classes))
    precision, recall, f1, windows = precision_recall_fscore_support(
        _with_spare_class(data.targets), _with_spare_class(chosen), labels=columns, average=None, zero_division=0
    )
    return {
        name: ClassScore(
            precision=float(precision[column]),
            recall=float(recall[column]),
            f1=float(f1[column]),
            windows=int(windows[column]),
        )
        for column, name in enumerate(data.classes)
    }


def _by_animal(data: WindowSet, chosen: np.ndarray) -> dict[str, AnimalScore]:
    scores = {}
    for animal in np.unique(data.animal):
        own = data.animal == animal
        scores[data.animals[animal]] = AnimalScore(
            macro_f1=macro_f1(data.targets[own], chosen[own]),
            accuracy=_accuracy(data.targets[own], chosen[own]),
            windows=int(own.sum()),
        )
    return scores
