"""The novelty reference must come from the target species, and a few labels are too few for one.

So the model labels the pool, except for windows that may be a behaviour that nobody has named.
"""

from dataclasses import replace

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.cells import HerdCells, divide_into_cells, nest_cells
from ethoedge.discovery.herd_space import fit_herd_space
from ethoedge.discovery.neighbours import reach, squared_distances
from ethoedge.discovery.reference import Reference, fit_bare_reference
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import run_to_end
from ethoedge.inference.labels import decide
from ethoedge.signals.features import describe
from ethoedge.training.model import Model

_DOUBTFUL_SHARE = 0.25
_FARTHEST_SHARE = 0.4
# Leaving out nearer windows hides a known behaviour's own strays from calibration, which then overspends the budget.
_FAR_RADII = 1.6
_NEIGHBOURS = 5
_MOST_LABELS_COMPARED = 1000  # of a class
_LABELS_MISSED = 2.0  # A group of a known behaviour is left with none by chance one time in seven.


def _confident(chances: np.ndarray) -> np.ndarray:
    """A mask without the least confident windows of each predicted class."""
    guesses = chances.argmax(1)
    confidence = chances.max(1)
    least = np.zeros(chances.shape[1])
    for label in np.unique(guesses):
        least[label] = np.quantile(confidence[guesses == label], _DOUBTFUL_SHARE, method="lower")
    return confidence >= least[guesses]


def _trusted(sample: WindowSet, chances: np.ndarray) -> np.ndarray:
    """A mask of the windows that the given labels can speak for. A model is often sure of what it has never seen."""
    given = sample.labelled
    if given.sum() < SETTINGS.min_members:
        return _confident(chances)
    few = sample[given]
    reference = fit_bare_reference(few.spec, few.values, few.labels, few.animal, len(few.classes))
    descriptors = reference.complete(describe(sample.spec, sample.values))
    rng = np.random.default_rng(0)
    space = run_to_end(fit_herd_space(descriptors[given], few.labels, descriptors, sample.animal, rng))
    follows = np.diff(sample.animal) == 0
    points = space.smoothed(space.embed(descriptors), follows)
    cells = run_to_end(divide_into_cells(points, [], follows, rng))

    guesses = chances.argmax(1)
    is_near = _near_a_label(reference, descriptors) & _nearest_of_each_class(sample, points, guesses)
    return is_near & ~_missed_by_the_labels(sample, cells, guesses)


def _nearest_of_each_class(sample: WindowSet, points: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """A mask without the windows that lie farthest from the labels of the class that they are guessed to be."""
    is_near = np.zeros(len(sample), bool)
    for label in np.intersect1d(guesses, sample.labels[sample.labelled]):
        of_class = points[sample.labelled & (sample.labels == label)]
        distances = squared_distances(points[guesses == label], of_class[:_MOST_LABELS_COMPARED]).min(axis=1)
        is_near[guesses == label] = distances <= np.quantile(distances, 1 - _FARTHEST_SHARE)
    return is_near


def _missed_by_the_labels(sample: WindowSet, cells: HerdCells, guesses: np.ndarray) -> np.ndarray:
    """A mask of the groups with no label, though they would have some if they were what the model guesses."""
    given = sample.labelled
    labels_by_class = np.bincount(sample.labels[given], minlength=len(sample.classes))
    chance_of_label = labels_by_class[guesses] / np.bincount(guesses)[guesses]
    missed = np.zeros(len(sample), bool)
    for nest in run_to_end(nest_cells(cells)):
        members = nest[cells.of_windows]
        if not given[members].any() and chance_of_label[members].sum() >= _LABELS_MISSED:
            missed |= members
    return missed


def _near_a_label(reference: Reference, descriptors: np.ndarray) -> np.ndarray:
    """A mask of the windows that move like the labelled ones of some class."""
    points = reference.embed(descriptors)
    distances = squared_distances(points, reference.points)  # (windows, labelled windows)
    limits = _FAR_RADII * reference.radii
    near = np.zeros(len(points), bool)
    for label in np.unique(reference.labels):
        near |= reach(distances[:, reference.labels == label], _NEIGHBOURS) <= limits[label]
    return near


def label_own_sample(model: Model) -> None:
    """Add the labels that `model` is sure of to the sample that it carries. Only the given ones count as seen."""
    sample = model.sample
    given = sample.labelled
    chances = model.chances(sample.values)
    trusted = _trusted(sample, chances)
    guesses = decide(chances, model.description.multi_label) & trusted[:, None]
    targets = np.where(given[:, None], sample.targets, guesses)
    model.sample = replace(sample, targets=targets, purity=np.ones(len(sample)))
    model.seen = given
