"""Choosing the channels, rate and window that a user leaves open."""

from collections.abc import Sequence

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.recordings.study import Study
from ethoedge.signals.sensors import ACCELERATION, SENSOR_OF, ordered_channels
from ethoedge.signals.spec import SignalSpec, check_rate

_HIGHEST_RATE_HZ = 50.0
_USUAL_SECONDS = 2.0
_USUAL_SAMPLES = 50  # At a low rate the window grows until it holds this many.
_LEAST_SAMPLES = 20  # A window that is shortened to fit bursts still holds this many, if a burst does.
_SHORT_STRETCH_SHARE = 0.1  # of the data, that may be in stretches too short for the window


def choose_signal(study: Study, window: float | None, rate: float | None, channels: Sequence[str] | None) -> SignalSpec:
    """Fill in what the user left open from the data.

    Args:
        study: The data. A channel that is left out is added to its notes.
        window: Seconds, or None for a length that suits the rate and the bursts.
        rate: Hz, or None for the data's own, up to a limit.
        channels: Names in any order, or None for all that carry a signal.
    """
    if channels is None:
        channels = _channels_with_a_signal(study)
    if rate is None:
        rate = min(study.rate_hz, _HIGHEST_RATE_HZ)
    if window is None:
        check_rate(rate)
        window = _window_seconds(study.stretch_seconds(), rate)
    if not (np.isfinite(window) and np.isfinite(rate)):
        raise UserError("--window and --rate must be numbers")
    return SignalSpec(channels=ordered_channels(channels), rate_hz=float(rate), window=round(window * rate))


def _channels_with_a_signal(study: Study) -> list[str]:
    """Loggers fill an axis that they lack with zeros. An intermittent sensor may truly give one value."""
    missing = set(ACCELERATION.channels) - set(study.channels)
    if missing:
        raise UserError(
            f"the data have no {', '.join(sorted(missing))} column; "
            f"add it, or give --channels {','.join(study.channels)}"
        )
    channels = []
    for name in study.channels:
        if SENSOR_OF[name].is_continuous and not _ever_changes(study, name):
            study.notes.append(f"{name} never changes, so it is left out")
        else:
            channels.append(name)
    return channels


def _ever_changes(study: Study, channel: str) -> bool:
    for series in study.series:
        for chunk in series.chunks():
            values = chunk.values[:, series.channels.index(channel)]
            if np.fmax.reduce(values) > np.fmin.reduce(values):  # These pass over NaN.
                return True
    return False


def _window_seconds(stretch_seconds: np.ndarray, rate_hz: float) -> float:
    """The usual window, unless the data come in bursts that would not hold two of them."""
    lengths = np.sort(stretch_seconds)
    # Most of the data is in stretches at least this long.
    burst = lengths[np.searchsorted(np.cumsum(lengths), _SHORT_STRETCH_SHARE * lengths.sum())]
    usual = max(_USUAL_SECONDS, _USUAL_SAMPLES / rate_hz)
    if burst >= 2 * usual:
        return usual
    half_burst = np.floor(burst / 2)  # Whole seconds waste the least of a burst.
    if half_burst == 0:
        return burst
    return min(max(half_burst, _LEAST_SAMPLES / rate_hz), burst)
