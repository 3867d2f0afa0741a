"""The novelty reference must come from the target species, and a few labels are too few for one.

So the model labels the pool, except for windows that may be a behaviour that nobody has named.
"""

from dataclasses import replace

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.neighbours import reach, squared_distances
from ethoedge.discovery.reference import fit_reference
from ethoedge.discovery.settings import SETTINGS
from ethoedge.inference.labels import decide
from ethoedge.signals.features import describe
from ethoedge.training.model import Model

_DOUBTFUL_SHARE = 0.25
# Leaving out nearer windows hides a known behaviour's own strays from calibration, which then overspends the budget.
_FAR_RADII = 1.6
_NEIGHBOURS = 5


def _confident(chances: np.ndarray) -> np.ndarray:
    """A mask without the least confident windows of each predicted class."""
    guesses = chances.argmax(1)
    confidence = chances.max(1)
    least = np.zeros(chances.shape[1])
    for label in np.unique(guesses):
        least[label] = np.quantile(confidence[guesses == label], _DOUBTFUL_SHARE, method="lower")
    return confidence >= least[guesses]


def _near_a_label(sample: WindowSet) -> np.ndarray:
    """A mask of the windows that move like the labelled ones of some class; all, where labels are too few to tell."""
    few = sample[sample.labelled]
    if len(few) < SETTINGS.min_members:
        return np.ones(len(sample), bool)
    reference = fit_reference(few.spec, few.values, few.labels, few.animal, len(few.classes))
    points = reference.embed(reference.complete(describe(sample.spec, sample.values)))
    distances = squared_distances(points, reference.points)  # (windows, labelled windows)
    limits = _FAR_RADII * reference.radii
    near = np.zeros(len(sample), bool)
    for label in np.unique(reference.labels):
        near |= reach(distances[:, reference.labels == label], _NEIGHBOURS) <= limits[label]
    return near


def label_own_sample(model: Model) -> None:
    """Add the labels that `model` is sure of to the sample that it carries. Only the given ones count as seen."""
    sample = model.sample
    given = sample.labelled
    chances = model.chances(sample.values)
    trusted = _confident(chances) & _near_a_label(sample)
    guesses = decide(chances, model.description.multi_label) & trusted[:, None]
    targets = np.where(given[:, None], sample.targets, guesses)
    model.sample = replace(sample, targets=targets, purity=np.ones(len(sample)))
    model.seen = given
