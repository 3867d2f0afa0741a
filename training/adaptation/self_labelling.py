"""The novelty reference must come from the target species, and a few labels are too few for one.

So the model labels the pool, except for windows that may be a behaviour that nobody has named.
"""

from dataclasses import replace

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.neighbours import reach, squared_distances
from ethoedge.discovery.reference import fit_reference
from ethoedge.discovery.search import MIN_MEMBERS
from ethoedge.inference.labels import decide
from ethoedge.signals.features import describe
from ethoedge.training.model import Model

_DOUBTFUL_SHARE = 0.25
# Leaving out nearer windows hides a known behaviour's own strays from calibration, which then overspends the budget.
_FAR_RADII = 1.6


def _confident(chances: np.ndarray) -> np.ndarray:
    guesses, confidence = chances.argmax(1), chances.max(1)
    least = np.zeros(chances.shape[1])
    for label in np.unique(guesses):
        least[label] = np.quantile(confidence[guesses == label], _DOUBTFUL_SHARE, method="lower")
    return confidence >= least[guesses]


def _near_a_label(sample: WindowSet) -> np.ndarray:
    if len(few := sample[sample.labelled]) < MIN_MEMBERS:
        return np.ones(len(sample), bool)
    reference = fit_reference(few.spec, few.values, few.labels, few.animal, len(few.classes))
    points = reference.embed(reference.complete(describe(sample.spec, sample.values)))
    distances = squared_distances(points, reference.points)
    limits = _FAR_RADII * reference.radii
    near = [reach(distances[:, reference.labels == c], 5) <= limits[c] for c in np.unique(reference.labels)]
    return np.any(near, axis=0)


def label_own_sample(model: Model) -> None:
    sample = model.sample
    given, chances = sample.labelled, model.chances(sample.values)
    guesses = decide(chances, model.description.multi_label) & (_confident(chances) & _near_a_label(sample))[:, None]
    targets = np.where(given[:, None], sample.targets, guesses)
    model.sample, model.seen = replace(sample, targets=targets, purity=np.ones(len(sample))), given
