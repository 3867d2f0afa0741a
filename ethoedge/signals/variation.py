"""The same behaviour as another animal, with another tag, might have recorded it."""

import numpy as np

from ethoedge.signals.sensors import Variation
from ethoedge.signals.spec import SignalSpec


def vary_sensors(spec: SignalSpec, windows: np.ndarray, gains: np.ndarray, rng: np.random.Generator) -> None:
    """Vary windows in place, each sensor as its entry in the table of sensors says.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        gains: (windows, 1, 1): how much livelier each window's animal is.
        rng: Draws the offsets, the noise and the missing fixes.
    """
    for sensor in spec.layout.sensors:
        positions = spec.layout.positions(sensor)
        windows[:, positions] = _varied(windows[:, positions], sensor.variation, gains, rng)
        if sensor.variation.missing_share:
            missing = rng.random(len(windows)) < sensor.variation.missing_share
            windows[missing, positions] = np.nan


def _varied(readings: np.ndarray, variation: Variation, gains: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count, channels, _ = readings.shape
    noise: np.ndarray | float = 0.0
    if variation.most_noise:
        noise = rng.standard_normal(readings.shape, np.float32) * rng.uniform(0, variation.most_noise, (count, 1, 1))
    offsets: np.ndarray | float = 0.0
    if variation.zero_offset:
        offsets = rng.normal(0, variation.zero_offset, (count, channels, 1))

    if variation.gain_applies_to == "movement":
        mean = readings.mean(axis=2, keepdims=True)
        return mean + offsets + (readings - mean) * gains + noise
    if variation.gain_applies_to == "reading":
        readings = readings * gains
    return readings + offsets + noise


def amplified(
    spec: SignalSpec, windows: np.ndarray, gains: np.ndarray | float, offsets: np.ndarray | float = 0.0
) -> np.ndarray:
    """A copy of windows with every continuous channel's movement about its mean scaled.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        gains: One factor, or (windows, 1, 1).
        offsets: Added to the means: one number, or (windows, continuous channels, 1).
    """
    continuous = spec.layout.continuous
    readings = windows[:, continuous]
    mean = readings.mean(axis=2, keepdims=True)
    stronger = windows.copy()
    stronger[:, continuous] = mean + offsets + (readings - mean) * gains
    return stronger
