"""Scores by class and by animal, from scikit-learn."""

import msgspec
import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.labels import decide


class ClassScore(msgspec.Struct):
    precision: float
    recall: float
    f1: float
    windows: int


class AnimalScore(msgspec.Struct):
    macro_f1: float
    accuracy: float
    windows: int


class Scores(msgspec.Struct):
    windows: int
    macro_f1: float
    micro_f1: float
    weighted_f1: float
    accuracy: float
    precision: float
    recall: float
    pr_auc: float | None
    roc_auc: float | None
    classes: dict[str, ClassScore]
    animals: dict[str, AnimalScore]
    confusion: list[list[int]]  # true by predicted, in the order of `classes`
    notes: list[str] = []


def macro_f1(targets: np.ndarray, chosen: np.ndarray) -> float:
    """Over the classes that the windows hold: an absent class has no F1."""
    present = targets.any(0)
    return float((2 * (targets & chosen).sum(0)[present] / (targets.sum(0) + chosen.sum(0))[present]).mean())


def score(data: WindowSet, chances: np.ndarray, multi_label: bool) -> Scores:
    """`chances` has a row for each window of `data` and a column for each of its classes."""
    from sklearn import metrics  # It takes a second to load, and export needs only the rest of this file.

    targets, chosen = data.targets, decide(chances, multi_label)
    padded = [np.pad(mask, ((0, 0), (0, 1))) for mask in (targets, chosen)]  # One column would read as binary labels.
    shown = np.flatnonzero(targets.any(0))

    def averaged(kind: str | None, labels: np.ndarray) -> tuple:
        return metrics.precision_recall_fscore_support(*padded, labels=labels, average=kind, zero_division=0)

    everything, macro = np.arange(len(data.classes)), averaged("macro", shown)
    right = (targets == chosen).all(1)
    ranked = np.flatnonzero(targets.any(0) & ~targets.all(0))
    areas = [
        float(np.mean([area(targets[:, at], chances[:, at]) for at in ranked])) if len(ranked) else None
        for area in (metrics.average_precision_score, metrics.roc_auc_score)
    ]
    by_class = zip(data.classes, *(column.tolist() for column in averaged(None, everything)))
    by_animal = {data.animals[animal]: data.animal == animal for animal in np.unique(data.animal)}
    return Scores(
        len(data),
        float(macro[2]),
        float(averaged("micro", everything)[2]),
        float(averaged("weighted", shown)[2]),
        float(right.mean()),
        float(macro[0]),
        float(macro[1]),
        areas[0],
        areas[1],
        {name: ClassScore(precision, recall, f1, int(count)) for name, precision, recall, f1, count in by_class},
        {
            name: AnimalScore(macro_f1(targets[mine], chosen[mine]), float(right[mine].mean()), int(mine.sum()))
            for name, mine in by_animal.items()
        },
        (targets.T.astype(int) @ chosen).tolist(),
    )
