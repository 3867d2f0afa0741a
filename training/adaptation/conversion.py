"""Bringing the source's stored windows into the signal and class names that the target has."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.recordings.study import Study
from ethoedge.signals.sensors import ordered_channels
from ethoedge.signals.spec import MIN_WINDOW, SignalSpec
from ethoedge.signals.windows import Windower
from ethoedge.training.model import Model

_MUCH_SLOWER = 0.75  # Tags below this share of the source's rate would show the network too smooth a signal.
_GAP_SECONDS = 100  # between windows that are laid end to end, so that each is resampled as a stretch of its own


def target_signal(
    source: SignalSpec,
    study: Study,
    window: float | None = None,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
) -> SignalSpec:
    """The signal of the adapted model.

    Args:
        source: The source model's signal.
        study: The target's recordings.
        window: Seconds; None keeps the source's.
        rate: Hz; None keeps the source's, unless the target's tags are much slower.
        channels: None keeps those of the source's that the target has.
    """
    kept = ordered_channels(channels or [name for name in source.channels if name in study.channels])
    lacking = [name for name in kept if name not in source.channels]
    if lacking:
        raise UserError(
            f"the source model has no {', '.join(lacking)}; choose --channels among {','.join(source.channels)}"
        )
    if not rate:
        much_slower = study.rate_hz < _MUCH_SLOWER * source.rate_hz
        rate = float(max(1, int(study.rate_hz))) if much_slower else source.rate_hz
    samples = round(window * rate) if window else max(MIN_WINDOW, round(source.seconds * rate))
    return SignalSpec(channels=kept, rate_hz=rate, window=samples)


def source_windows(model: Model, spec: SignalSpec, rename: Callable[[str], str] = str) -> WindowSet:
    """The windows that a model carries, of those that its training saw.

    Args:
        model: The source model.
        spec: The signal to convert them to.
        rename: Gives each class's new name. Classes with one name merge, and those named "" lose their labels.
    """
    sample = model.sample[model.seen] if model.seen.any() else model.sample
    new_names = [rename(name) for name in sample.classes]
    classes = sorted(set(new_names) - {""})
    becomes = np.array([[name == merged for merged in classes] for name in new_names], bool)  # (old, new classes)
    values = converted(sample.spec, sample.values, spec)
    return replace(sample, spec=spec, values=values, classes=classes, targets=sample.targets @ becomes)


def converted(spec: SignalSpec, windows: np.ndarray, to: SignalSpec) -> np.ndarray:
    """Windows at another rate, length and set of channels. One that is too short is mirrored to length.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        to: The signal wanted. A channel that `spec` lacks is zero, or has no fix if it is intermittent.
    """
    values = np.zeros((len(windows), len(to.channels), spec.window), np.float32)
    values[:, to.layout.intermittent] = np.nan
    for position, name in enumerate(to.channels):
        if name in spec.channels:
            values[:, position] = windows[:, spec.channels.index(name)]
    if to.rate_hz == spec.rate_hz and to.window == spec.window:
        return values
    return _cut_again(values, spec.rate_hz, to)


def _cut_again(windows: np.ndarray, rate_hz: float, to: SignalSpec) -> np.ndarray:
    """Take each window as a short recording, and keep the first window that the usual path cuts from it."""
    count, channels, samples = windows.shape
    length = max(samples, int(np.ceil(to.seconds * rate_hz)) + 1)
    extended = np.pad(windows, ((0, 0), (0, 0), (0, length - samples)), "reflect")
    first_samples = np.arange(count) * (length + _GAP_SECONDS * rate_hz)
    times = (first_samples[:, None] + np.arange(length)) / rate_hz
    windower = Windower(to, rate_hz)
    parts = [windower.push(times.ravel(), extended.transpose(0, 2, 1).reshape(-1, channels)), windower.end()]
    return np.concatenate([part.values[part.first] for part in parts if part])
