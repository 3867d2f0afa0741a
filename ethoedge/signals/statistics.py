"""The adaptation paper's named statistical features: 15 a channel, and 4 a sensor (98 for six axes)."""

import numpy as np

from ethoedge.signals.sensors import Sensor
from ethoedge.signals.spec import SignalSpec

_BANDS_HZ = {"band01": (0, 1), "band13": (1, 3), "band35": (3, 5), "band5up": (5, np.inf)}
_MOMENTS = ("mean", "std", "min", "max", "rms", "skew", "kurtosis", "zcr")
_PER_CHANNEL = (*_MOMENTS, "dom_freq", "dom_ratio", "entropy", *_BANDS_HZ)
_PER_VECTOR = ("mean", "std", "max", "jerk")  # of its length


def _vector_sensors(spec: SignalSpec) -> list[Sensor]:
    return [sensor for sensor in spec.layout.sensors if sensor.turns_with_tag]


def statistic_names(spec: SignalSpec) -> list[str]:
    """The name of each column that `statistics` gives for the signal `spec`."""
    by_channel = [f"{channel}_{name}" for channel in spec.layout.continuous_channels for name in _PER_CHANNEL]
    by_vector = [f"svm_{sensor.abbreviation}_{name}" for sensor in _vector_sensors(spec) for name in _PER_VECTOR]
    return [*by_channel, *by_vector, *spec.layout.intermittent_channels]


def statistics(spec: SignalSpec, windows: np.ndarray) -> np.ndarray:
    """The (windows, features) of `windows` in the signal `spec`. A missing fix counts as 0."""
    by_channel = _channel_statistics(spec, windows[:, spec.layout.continuous])
    columns = [np.stack([by_channel[name] for name in _PER_CHANNEL], axis=2).reshape(len(windows), -1)]
    for sensor in _vector_sensors(spec):
        length = np.linalg.norm(spec.axes(windows, sensor), axis=1)
        jerk = np.abs(np.diff(length)).mean(axis=1)
        columns += [length.mean(axis=1), length.std(axis=1), length.max(axis=1), jerk]
    columns.append(np.nan_to_num(windows[:, spec.layout.intermittent, 0]))
    return np.column_stack(columns).astype(np.float32)


def _channel_statistics(spec: SignalSpec, readings: np.ndarray) -> dict[str, np.ndarray]:
    """From (windows, channels, samples) to each statistic's (windows, channels)."""
    mean = readings.mean(axis=2)
    spread = readings.std(axis=2)
    moving = readings - mean[:, :, None]
    standard = moving / (spread[:, :, None] + 1e-6)
    squared = standard * standard
    power = np.abs(np.fft.rfft(moving)[:, :, 1:]) ** 2 + 1e-9
    shares = power / power.sum(axis=2, keepdims=True)
    hertz = np.fft.rfftfreq(spec.window, 1 / spec.rate_hz)[1:]
    found = {
        "mean": mean,
        "std": spread,
        "min": readings.min(axis=2),
        "max": readings.max(axis=2),
        "rms": np.hypot(mean, spread),
        "skew": (squared * standard).mean(axis=2),
        "kurtosis": (squared * squared).mean(axis=2),
        "zcr": np.diff(moving > 0, axis=2).mean(axis=2),
        "dom_freq": hertz[shares.argmax(axis=2)],
        "dom_ratio": shares.max(axis=2),
        "entropy": -(shares * np.log2(shares)).sum(axis=2),
    }
    for name, (low, high) in _BANDS_HZ.items():
        found[name] = shares[:, :, (hertz > low) & (hertz <= high)].sum(axis=2)
    return found
