"""The random forest: a rival of the networks, and the way to run it on a gateway."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from ethoedge.analysis.window_set import WindowSet
from ethoedge.inference.labels import decide
from ethoedge.signals.statistics import statistics
from ethoedge.training.adaptation.settings import AdaptationSettings
from ethoedge.training.model import Model
from ethoedge.training.supervised import Recipe, assemble, fit_model

TREES = 200
_STUDENT_STEPS = 600


class Forest:
    """A random forest on the statistical features of labelled windows. Each set of labels is one class to it."""

    def __init__(self, data: WindowSet, seed: int) -> None:
        rows = data.labelled & data.tiled
        if not rows.any():
            rows = data.labelled
        self._spec = data.spec
        self._label_sets, set_of_window = np.unique(data.targets[rows], axis=0, return_inverse=True)  # (sets, classes)
        self._forest = RandomForestClassifier(n_estimators=TREES, class_weight="balanced", random_state=seed)
        self._forest.fit(statistics(data.spec, data.values[rows]), set_of_window.ravel())

    def chances(self, windows: np.ndarray) -> np.ndarray:
        """(windows, classes) for `windows` of (windows, channels, samples)."""
        return self._forest.predict_proba(statistics(self._spec, windows)) @ self._label_sets


def copy_into_network(forest: Forest, pool: WindowSet, multi_label: bool, settings: AdaptationSettings) -> Model:
    """A forest cannot run on the gateway, so a network learns to label the pool as it does.

    Args:
        forest: The teacher.
        pool: The target's windows. Those with a label keep it.
        multi_label: Whether a window may have several labels.
        settings: The network's encoder, seed and step cap.
    """
    guesses = decide(forest.chances(pool.values), multi_label)
    targets = np.where(pool.labelled[:, None], pool.targets, guesses)
    recipe = Recipe(encoder=settings.encoder, seed=settings.seed, steps=settings.capped(_STUDENT_STEPS))
    student = fit_model(replace(pool, targets=targets, purity=np.ones(len(pool))), recipe)
    return assemble(pool, student.network, student.description.inputs, multi_label, seed=settings.seed)
