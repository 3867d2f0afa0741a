"""The adaptation paper's named statistical features: 15 a channel, and 4 a sensor (98 for six axes)."""

import numpy as np

from ethoedge.signals.sensors import ACCELERATION, ROTATION
from ethoedge.signals.spec import SignalSpec

_BANDS_HZ = {"band01": (0, 1), "band13": (1, 3), "band35": (3, 5), "band5up": (5, np.inf)}
_PER_CHANNEL = (
    *("mean", "std", "min", "max", "rms", "skew", "kurtosis", "zcr", "dom_freq", "dom_ratio", "entropy"),
    *_BANDS_HZ,
)
_PER_SENSOR = ("mean", "std", "max", "jerk")


def statistic_names(spec: SignalSpec) -> list[str]:
    names = [f"{channel}_{name}" for channel in spec.channels[: spec.motion_channels] for name in _PER_CHANNEL]
    names += [f"svm_{sensor}_{name}" for sensor in ("acc", "gyro")[: 1 + spec.has_rotation] for name in _PER_SENSOR]
    return names + ["speed"] * spec.has_speed


def statistics(spec: SignalSpec, windows: np.ndarray) -> np.ndarray:
    motion = windows[:, : spec.motion_channels]
    mean, spread = motion.mean(2), motion.std(2)
    moving = motion - mean[:, :, None]
    standard = moving / (spread[:, :, None] + 1e-6)
    squared = standard * standard
    power = np.abs(np.fft.rfft(moving)[:, :, 1:]) ** 2 + 1e-9
    shares = power / power.sum(2, keepdims=True)
    hertz = np.fft.rfftfreq(spec.window, 1 / spec.rate_hz)[1:]
    per_channel = [
        mean,
        spread,
        motion.min(2),
        motion.max(2),
        np.hypot(mean, spread),
        (squared * standard).mean(2),
        (squared * squared).mean(2),
        np.diff(moving > 0, axis=2).mean(2),
        hertz[shares.argmax(2)],
        shares.max(2),
        -(shares * np.log2(shares)).sum(2),
        *(shares[:, :, (hertz > low) & (hertz <= high)].sum(2) for low, high in _BANDS_HZ.values()),
    ]
    columns = [np.stack(per_channel, 2).reshape(len(windows), -1)]
    for sensor in (ACCELERATION, ROTATION)[: 1 + spec.has_rotation]:
        length = np.linalg.norm(spec.axes(windows, sensor), axis=1)
        columns += [length.mean(1), length.std(1), length.max(1), np.abs(np.diff(length)).mean(1)]
    if spec.has_speed:
        columns.append(np.nan_to_num(windows[:, -1, 0]))
    return np.column_stack(columns).astype(np.float32)
