"""The same behaviour as another animal, wearing another tag at another angle, might have recorded it."""

from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.signal import ACCELERATION, ROTATION, SignalSpec
from .dataset import WindowSet

_LEAST_TILT, _MOST_TILT = 3.0, 30.0
_NO_FIX_SHARE = 0.1


def placement_spread(data: WindowSet) -> float:
    """Degrees by which tags sit differently: half the mean angle between two animals doing the same thing."""
    gravity, labels, angles = data.spec.axes(data.values, ACCELERATION).mean(2), data.labels, []
    for label in np.unique(labels[labels >= 0]):
        shown = [(labels == label) & (data.animal == animal) for animal in np.unique(data.animal)]
        means = [gravity[mine].mean(0) for mine in shown if mine.sum() >= 5]
        angles += [np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b) for a, b in combinations(means, 2)]
    return float(np.clip(np.degrees(np.mean(angles)) / 2, _LEAST_TILT, _MOST_TILT)) if angles else 10.0


def turn(spec: SignalSpec, windows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Windows in axes turned by one 3x3 matrix, or by one each."""
    turned = windows.copy()
    for sensor in (ACCELERATION, ROTATION)[: 1 + spec.has_rotation]:
        rows = [spec.channels.index(name) for name in sensor if name in spec.channels]
        turned[:, rows] = (matrices.astype(np.float32) @ spec.axes(windows, sensor))[
            :, [n in spec.channels for n in sensor]
        ]
    return turned


def vary(spec: SignalSpec, windows: np.ndarray, tilt: float, rng: np.random.Generator, gain: float = 0.2) -> np.ndarray:
    count, axes = len(windows), sum(name in ACCELERATION for name in spec.channels)
    rotations = rng.normal(size=(count, 3)) * np.radians(tilt) * rng.uniform(0, 2, (count, 1))
    varied = turn(spec, windows, Rotation.from_rotvec(rotations).as_matrix())
    gains = rng.lognormal(0, gain, (count, 1, 1)).astype(np.float32)
    mean = varied[:, :axes].mean(2, keepdims=True)
    noise = rng.standard_normal(varied[:, :axes].shape, np.float32) * rng.uniform(0, 0.02, (count, 1, 1))
    varied[:, :axes] = mean + rng.normal(0, 0.04, mean.shape) + (varied[:, :axes] - mean) * gains + noise
    varied[:, axes : spec.motion_channels] *= gains
    if spec.has_speed:
        varied[rng.random(count) < _NO_FIX_SHARE, -1] = np.nan
    return varied


def balanced_draw(targets: np.ndarray, count: int, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Row numbers, with rare classes drawn more often: equally often at strength 1."""
    weights = (targets / np.maximum(targets.sum(0), 1) ** strength).max(1)
    return rng.choice(len(targets), count, p=weights / weights.sum())
