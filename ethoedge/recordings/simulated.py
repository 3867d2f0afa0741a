"""A made-up herd for the demo and for tests. It shows that the parts connect, and nothing about accuracy."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.spatial.transform import Rotation


class _Gait(NamedTuple):
    """How a behaviour moves the collar."""

    pitch_degrees: float
    rhythm_hz: float
    swing: tuple[float, float, float]  # along x, y and z, in g
    share: float  # of bouts


_GAITS = {
    "resting": _Gait(pitch_degrees=0, rhythm_hz=0.3, swing=(0.004, 0.004, 0.012), share=0.27),
    "grazing": _Gait(pitch_degrees=40, rhythm_hz=1.2, swing=(0.12, 0.06, 0.05), share=0.33),
    "walking": _Gait(pitch_degrees=10, rhythm_hz=2.0, swing=(0.12, 0.1, 0.28), share=0.27),
    "shaking": _Gait(pitch_degrees=5, rhythm_hz=5.5, swing=(0.2, 0.9, 0.3), share=0.13),
}
_RATE_HZ = 25
_SHORTEST_BOUT_SECONDS = 10
_LONGEST_BOUT_SECONDS = 30
_AXIS_PHASES = np.array([0, 1, 2])  # radians
_OVERTONE = 0.3  # of the swing, at twice the rhythm
_DECIMALS = 4

# Standard deviations
_SIZE_SPREAD = 0.1  # of the logarithm of an animal's size
_COLLAR_SPREAD = 0.12  # radians about each axis
_PITCH_SPREAD = 3  # degrees, from bout to bout
_RHYTHM_SPREAD = 0.15  # of the rhythm, from sample to sample
_SWING_SPREAD = 0.25  # of the swing, from sample to sample
_SENSOR_NOISE = 0.005  # g


def simulated_herd(animals: int = 5, minutes: float = 20, seed: int = 0) -> pl.DataFrame:
    """The plain table, with each animal its own size and its collar at its own angle.

    Args:
        animals: How many. They are called sim1, sim2 and so on.
        minutes: How long each is recorded, at least. Its last bout runs to its end.
        seed: The same seed gives the same herd.
    """
    rng = np.random.default_rng(seed)
    return pl.concat([_simulated_animal(f"sim{number}", minutes, rng) for number in range(1, animals + 1)])


def _simulated_animal(name: str, minutes: float, rng: np.random.Generator) -> pl.DataFrame:
    size = rng.lognormal(0, _SIZE_SPREAD)
    collar = Rotation.from_rotvec(rng.normal(0, _COLLAR_SPREAD, 3))
    bouts = []
    labels: list[str] = []
    while len(labels) < minutes * 60 * _RATE_HZ:
        behaviour = str(rng.choice(list(_GAITS), p=[gait.share for gait in _GAITS.values()]))
        samples = int(rng.uniform(_SHORTEST_BOUT_SECONDS, _LONGEST_BOUT_SECONDS) * _RATE_HZ)
        at_neck = _neck_acceleration(_GAITS[behaviour], size, samples, rng)
        bouts.append(collar.apply(at_neck) + rng.normal(0, _SENSOR_NOISE, (samples, 3)))
        labels += [behaviour] * samples
    ax, ay, az = np.concatenate(bouts).round(_DECIMALS).T
    times = np.arange(len(labels)) / _RATE_HZ
    return pl.DataFrame({"animal": name, "time": times, "ax": ax, "ay": ay, "az": az, "label": labels})


def _neck_acceleration(gait: _Gait, size: float, samples: int, rng: np.random.Generator) -> np.ndarray:
    """One bout as (samples, 3), gravity included. A larger animal swings further and slower."""
    radians_per_sample = 2 * np.pi * gait.rhythm_hz / size / _RATE_HZ
    phase = np.cumsum(radians_per_sample * rng.normal(1, _RHYTHM_SPREAD, samples))[:, None] + _AXIS_PHASES
    wave = np.sin(phase) + _OVERTONE * np.sin(2 * phase) + rng.normal(0, _SWING_SPREAD, (samples, 3))
    movement = np.array(gait.swing) * size * wave
    pitch = gait.pitch_degrees + rng.normal(0, _PITCH_SPREAD)
    gravity = Rotation.from_euler("y", pitch, degrees=True).apply([0, 0, 1])
    return gravity + movement
