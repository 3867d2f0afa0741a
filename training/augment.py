"""Drawing windows to train on, and varying them as another animal, wearing another tag at another angle, would."""

from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from ethoedge.analysis.window_set import UNLABELLED, WindowSet
from ethoedge.signals.mounting import turn_windows
from ethoedge.signals.sensors import ACCELERATION
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.variation import vary_sensors

_LEAST_TILT_DEGREES = 3.0
_MOST_TILT_DEGREES = 30.0
_ASSUMED_TILT_DEGREES = 10.0  # where no two animals can be compared
_WINDOWS_FOR_A_POSTURE = 5  # Fewer do not say how an animal usually holds itself.
_MOST_TILT_FACTOR = 2  # Each window's tilt is scaled by 0 to this, so that some are hardly turned.


def placement_spread(data: WindowSet) -> float:
    """Degrees by which the tags in `data` sit differently: half the mean angle between two animals in one behaviour."""
    gravity = data.spec.axes(data.values, ACCELERATION).mean(axis=2)  # (windows, 3)
    labels = data.labels
    angles = []
    for label in np.unique(labels[labels != UNLABELLED]):
        postures = []
        for animal in np.unique(data.animal):
            own = (labels == label) & (data.animal == animal)
            if own.sum() >= _WINDOWS_FOR_A_POSTURE:
                postures.append(gravity[own].mean(axis=0))
        angles += [_radians_between(first, second) for first, second in combinations(postures, 2)]
    if not angles:
        return _ASSUMED_TILT_DEGREES
    return float(np.clip(np.degrees(np.mean(angles)) / 2, _LEAST_TILT_DEGREES, _MOST_TILT_DEGREES))


def _radians_between(first: np.ndarray, second: np.ndarray) -> np.floating:
    return np.arctan2(np.linalg.norm(np.cross(first, second)), first @ second)


def vary(spec: SignalSpec, windows: np.ndarray, tilt: float, rng: np.random.Generator, gain: float = 0.2) -> np.ndarray:
    """A copy of windows, each turned at random and then varied as the table of sensors says.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        tilt: The typical turn about each axis, in degrees.
        rng: Draws every variation.
        gain: The standard deviation of the logarithm of how much livelier each window becomes.
    """
    count = len(windows)
    rotation_vectors = rng.normal(size=(count, 3)) * np.radians(tilt) * rng.uniform(0, _MOST_TILT_FACTOR, (count, 1))
    varied = turn_windows(spec, windows, Rotation.from_rotvec(rotation_vectors).as_matrix())
    gains = rng.lognormal(0, gain, (count, 1, 1)).astype(np.float32)
    vary_sensors(spec, varied, gains, rng)
    return varied


def balanced_draw(targets: np.ndarray, count: int, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Row numbers drawn with replacement, favouring rare classes. A window of several classes counts as its rarest.

    Args:
        targets: (windows, classes): whether each window is of each class.
        count: How many rows to draw.
        rng: Draws them.
        strength: At 0 the classes keep their shares, and at 1 each is drawn equally often.
    """
    class_sizes = np.maximum(targets.sum(axis=0), 1)
    weights = (targets / class_sizes**strength).max(axis=1)
    return rng.choice(len(targets), count, p=weights / weights.sum())
