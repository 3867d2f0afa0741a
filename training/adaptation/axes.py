"""Finding how the target's tags are turned, compared with the source's."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.sensors import ACCELERATION

_ORIENTATIONS = 6000  # random ones to try; one is then likely to be within ten degrees of the truth
_STILL_ENERGY = 0.01  # g², summed over a window. Below this its axes of movement are noise, and count for little.
# Tags worn alike should not be turned to fit a few labels, so a turn must beat no turn by the larger of these.
_LEAST_GAIN_SHARE = 0.3  # of the best turn's cost
_LEAST_GAIN_PER_CLASS = 0.05


class _Carriage(NamedTuple):
    """How a tag lies and moves during one behaviour."""

    gravity: np.ndarray  # (3,)
    scatter: np.ndarray  # (3, 3): the axes along which it moves, whatever the size of the movement


def _carriage(data: WindowSet, rows: np.ndarray) -> _Carriage:
    acceleration = data.spec.axes(data.values[rows], ACCELERATION)  # (windows, 3, samples)
    movement = acceleration - acceleration.mean(2, keepdims=True)
    scatter = movement @ movement.transpose(0, 2, 1)
    energy = np.einsum("nii->n", scatter)[:, None, None]
    return _Carriage(gravity=acceleration.mean((0, 2)), scatter=(scatter / (energy + _STILL_ENERGY)).mean(0))


def find_alignment(source: WindowSet, target: WindowSet) -> np.ndarray:
    """The (3, 3) rotation that takes the axes of `source` to those of `target`.

    It best matches the classes that both have labels for, or all windows where there are none.
    """
    shared = np.flatnonzero(source.targets.any(0) & target.targets.any(0))
    groups = [(source.targets[:, label], target.targets[:, label]) for label in shared]
    if not groups:
        groups = [(np.ones(len(source), bool), np.ones(len(target), bool))]

    random_turns = Rotation.random(_ORIENTATIONS, np.random.default_rng(0)).as_matrix()
    turns = np.concatenate([np.eye(3)[None], random_turns])  # The first is no turn.
    costs = np.zeros(len(turns))
    for source_rows, target_rows in groups:
        found = _carriage(source, source_rows)
        wanted = _carriage(target, target_rows)
        costs += np.square(turns @ found.gravity - wanted.gravity).sum(1)
        costs += np.square(turns @ found.scatter @ turns.transpose(0, 2, 1) - wanted.scatter).sum((1, 2))
    costs[0] -= max(_LEAST_GAIN_SHARE * costs.min(), _LEAST_GAIN_PER_CLASS * len(groups))
    return turns[costs.argmin()]
