"""Windows in which one known behaviour turns into another. They are like neither, and yet nothing new."""

import numpy as np

from ethoedge.discovery.neighbours import median
from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.runs import find_runs
from ethoedge.signals.spec import SignalSpec

_EARLIEST_CUT = 0.1  # of a window


def find_transitions(labels: np.ndarray, animals: np.ndarray) -> np.ndarray:
    """A (windows,) mask of the brief unlabelled runs that lie between two different behaviours.

    Args:
        labels: (windows,) class numbers, each animal's in time order; -1 is unlabelled or mixed.
        animals: (windows,) animal numbers.
    """
    labelled = np.flatnonzero(labels >= 0)
    before = labelled[:-1]
    after = labelled[1:]
    brief = after - before - 1 <= SETTINGS.longest_transition
    changes = brief & (labels[before] != labels[after]) & (animals[before] == animals[after])
    transitions = np.zeros(len(labels), bool)
    for last, following in zip(before[changes], after[changes]):
        transitions[last + 1 : following] = True
    return transitions


def lie_at_changes(points: np.ndarray) -> np.ndarray:
    """A mask of those of one tag's consecutive `points` that are like neither neighbour, where the neighbours differ.

    That holds at a change between any two behaviours, named or not. A brief event within one bout is not marked.
    """
    if len(points) < SETTINGS.seed_size:
        return np.zeros(len(points), bool)
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    far = max(SETTINGS.change_distance, 2 * float(median(steps)))
    # The first and the last have only one neighbour to go by.
    unlike_neighbours = np.append(steps > far, True) & np.append(True, steps > far)
    neighbours_differ = np.concatenate([[True], np.linalg.norm(points[2:] - points[:-2], axis=1) > far, [True]])
    # In a wild bout every window is unlike the next. A change has something steady on each side.
    is_steady = np.concatenate([[True, True], steps <= far, [True, True]])
    return unlike_neighbours & neighbours_differ & is_steady[:-3] & is_steady[3:]


def share_in_passing(rows: np.ndarray, nearest: np.ndarray) -> float:
    """The share of a group's windows that lie in brief runs which lead from one known behaviour to another.

    Args:
        rows: The group's, ascending.
        nearest: (windows,): the known class that each window is most like, in time order.
    """
    runs = find_runs(rows - np.arange(len(rows)), np.zeros(len(rows), bool))
    lengths = runs.last - runs.first + 1
    before = nearest[np.maximum(rows[runs.first] - 1, 0)]
    after = nearest[np.minimum(rows[runs.last] + 1, len(nearest) - 1)]
    return float(lengths[(lengths <= SETTINGS.longest_passing) & (before != after)].sum() / len(rows))


def splice_transitions(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Made-up windows that begin with one behaviour and end with another, since labels catch few real ones.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples), all labelled.
        labels: (windows,) class numbers.
        animals: (windows,) animal numbers. Both parts come from one animal, whose tag sits one way.
        rng: Chooses the pairs and the cuts.
    """
    could_follow = (animals[:, None] == animals) & (labels[:, None] != labels)
    pairs = np.argwhere(could_follow)
    if not len(pairs):
        return windows[:0]
    first, second = pairs[rng.integers(len(pairs), size=SETTINGS.spliced_transitions)].T
    cuts = rng.uniform(_EARLIEST_CUT, 1 - _EARLIEST_CUT, (len(first), 1, 1)) * spec.window
    spliced = np.where(np.arange(spec.window) < cuts, windows[first], windows[second])
    spliced[:, spec.layout.intermittent] = windows[second][:, spec.layout.intermittent]
    return spliced
