"""The same behaviour as another animal, wearing another tag at another angle, might have recorded it."""

from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.mounting import turn_windows
from ethoedge.signals.sensors import ACCELERATION
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.variation import vary_sensors

_LEAST_TILT, _MOST_TILT = 3.0, 30.0


def placement_spread(data: WindowSet) -> float:
    """Degrees by which tags sit differently: half the mean angle between two animals doing the same thing."""
    gravity, labels, angles = data.spec.axes(data.values, ACCELERATION).mean(2), data.labels, []
    for label in np.unique(labels[labels >= 0]):
        shown = [(labels == label) & (data.animal == animal) for animal in np.unique(data.animal)]
        means = [gravity[mine].mean(0) for mine in shown if mine.sum() >= 5]
        angles += [np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b) for a, b in combinations(means, 2)]
    return float(np.clip(np.degrees(np.mean(angles)) / 2, _LEAST_TILT, _MOST_TILT)) if angles else 10.0


def vary(spec: SignalSpec, windows: np.ndarray, tilt: float, rng: np.random.Generator, gain: float = 0.2) -> np.ndarray:
    count = len(windows)
    rotations = rng.normal(size=(count, 3)) * np.radians(tilt) * rng.uniform(0, 2, (count, 1))
    varied = turn_windows(spec, windows, Rotation.from_rotvec(rotations).as_matrix())
    gains = rng.lognormal(0, gain, (count, 1, 1)).astype(np.float32)
    vary_sensors(spec, varied, gains, rng)
    return varied


def balanced_draw(targets: np.ndarray, count: int, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Row numbers, with rare classes drawn more often: equally often at strength 1."""
    weights = (targets / np.maximum(targets.sum(0), 1) ** strength).max(1)
    return rng.choice(len(targets), count, p=weights / weights.sum())
