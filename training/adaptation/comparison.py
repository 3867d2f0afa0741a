"""Comparing methods on the target's few labels, and choosing one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ethoedge.analysis.scores import Scores, score
from ethoedge.analysis.window_set import WindowSet
from ethoedge.training.adaptation.methods import run_method
from ethoedge.training.adaptation.pipelines import AdaptationPipeline
from ethoedge.training.fitting import side_by_side
from ethoedge.training.papers.adaptation.splits import all_for_training
from ethoedge.training.supervised import animal_folds

FAVOURITE = "aligned"
RIVALS = (FAVOURITE, "target-only", "forest")  # what `--method auto` chooses among

_FOLDS = 3
LEAST_LABELS = 2 * _FOLDS  # for a comparison to be made at all
_COMPARISON_STEPS = 250
_LEAST_MARGIN = 0.02  # of macro-F1


def _folds_in_time(pool: WindowSet, scored: np.ndarray) -> list[np.ndarray]:
    """Masks that cut each class's scored windows into consecutive parts."""
    fold_of_window = np.zeros(len(pool), int)
    for rows in pool.targets.T & scored:
        count = rows.sum()
        fold_of_window[rows] = np.arange(count) * _FOLDS // max(count, 1)
    return [scored & (fold_of_window == fold) for fold in range(_FOLDS)]


def cross_validate(pipeline: AdaptationPipeline, methods: Sequence[str]) -> dict[str, Scores]:
    """Score the given labels by short runs that did not see them: whole animals, where two or more have labels.

    Args:
        pipeline: Its target's training windows hold the labels.
        methods: Keys of `METHODS`.
    """
    pool = pipeline.pair.target.train
    scored = pool.labelled & pool.tiled
    folds = animal_folds(pool, _FOLDS)
    if len(folds) < 2:
        folds = _folds_in_time(pool, scored)
        pool = pool.labelled_only_at(np.flatnonzero(scored))  # An overlapping window would give a held-out label away.
    quick = pipeline.with_settings(step_cap=pipeline.settings.capped(_COMPARISON_STEPS))
    chances = {method: np.zeros(pool.targets.shape) for method in methods}

    def leave_out(held_out: np.ndarray, method: str) -> None:
        rows = held_out & scored
        if rows.any() and pool.labelled[~held_out].any():
            the_rest = replace(pipeline.pair, target=all_for_training(pool[~held_out]))
            fitted = run_method(method, replace(quick, pair=the_rest))
            chances[method][rows] = fitted.chances(pool.values[rows])

    jobs = [partial(leave_out, held_out, method) for method in methods for held_out in folds]
    side_by_side("Comparing methods", jobs)
    return {method: score(pool[scored], chances[method][scored], pipeline.pair.multi_label) for method in methods}


def choose_method(compared: Mapping[str, Scores]) -> str:
    """The best of `RIVALS`. Few labels make scores noisy, so another must lead the favourite by two standard errors.

    Args:
        compared: From `cross_validate`; empty where there were too few labels.
    """
    if not compared:
        return FAVOURITE
    standing = {method: compared[method].macro_f1 for method in RIVALS}
    standing[FAVOURITE] += max(_LEAST_MARGIN, 1 / np.sqrt(compared[FAVOURITE].windows))
    return max(RIVALS, key=lambda method: standing[method])
