"""From the units that a file or a tag uses to each sensor's own."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.signals.sensors import SENSORS, Sensor

_SENSOR_BY_UNIT = {unit: sensor for sensor in SENSORS for unit in sensor.factors}
_SPELLINGS = {
    "^": "",
    "(": "",
    ")": "",
    "²": "2",
    "°": "deg",
    "º": "deg",
    "degrees": "deg",
    "/sec": "/s",
    "m/s/s": "m/s2",
    "m/ss": "m/s2",
    "m s-2": "m/s2",
    "ms-2": "m/s2",
    "ms2": "m/s2",
    "mps2": "m/s2",
    "kmh": "km/h",
    "kph": "km/h",
}

# The typical length of an acceleration vector, which is mostly gravity.
_LEAST_IN_G = 0.2
_MOST_IN_G = 4
_LEAST_IN_METRES = 6
_MOST_IN_METRES = 16


class UnitConversion(NamedTuple):
    """`(value - zero) * gain` is in the sensor's own unit. Each array is (channels,)."""

    zero: np.ndarray
    gain: np.ndarray


class _UnitEntry(NamedTuple):
    channels: tuple[str, ...]
    zero: float
    gain: float


def _standard_spelling(text: str) -> str:
    text = text.strip().lower()
    for written, standard in _SPELLINGS.items():
        text = text.replace(written, standard)
    return text


def sensor_of_unit(text: str) -> Sensor | None:
    """The sensor whose unit `text` names, in any usual spelling; None if it names none."""
    return _SENSOR_BY_UNIT.get(_standard_spelling(text))


def _parse_entry(entry: str) -> _UnitEntry:
    """Read `[channel:][counts/]unit[@zero]`."""
    channel, _, scale = _standard_spelling(entry).rpartition(":")
    unit, _, zero = scale.partition("@")
    counts = "1"
    if unit not in _SENSOR_BY_UNIT:
        counts, _, unit = unit.partition("/")
    sensor = _SENSOR_BY_UNIT[unit]
    if channel and channel not in sensor.channels:
        raise ValueError(f"{channel} is not measured in {unit}")
    if not (np.isfinite(float(counts)) and np.isfinite(float(zero or 0))):
        raise ValueError("not a number")
    return _UnitEntry(
        channels=(channel,) if channel else sensor.channels,
        zero=float(zero or 0),
        gain=sensor.factors[unit] / float(counts),
    )


@lru_cache(maxsize=256)
def unit_conversion(units: str, channels: tuple[str, ...]) -> UnitConversion:
    """Work out how to convert each channel.

    Args:
        units: A comma list such as "m/s2,rad/s". Raw counts are "2048/g", "16.4/dps", or "512/g@2048" with the count
            that means zero; "az:512/g@2040" sets one axis. Later entries win.
        channels: The channels of the values to convert. Those that `units` does not mention stay as they are.
    """
    zero = np.zeros(len(channels), np.float32)
    gain = np.ones(len(channels), np.float32)
    for text in units.split(","):
        if not text.strip():
            continue
        try:
            entry = _parse_entry(text)
        except (KeyError, ValueError, ZeroDivisionError):
            known = ", ".join(_SENSOR_BY_UNIT)
            raise UserError(
                f"unknown unit {text.strip()!r}; use {known}, or counts such as 2048/g or 512/g@2048"
            ) from None
        chosen = [name in entry.channels for name in channels]
        zero[chosen] = entry.zero
        gain[chosen] = entry.gain
    return UnitConversion(zero, gain)


def likely_units(magnitude: float) -> str | None:
    """Why a typical acceleration of `magnitude` cannot be in g, or None when it can."""
    if _LEAST_IN_G < magnitude < _MOST_IN_G:
        return None
    if _LEAST_IN_METRES < magnitude < _MOST_IN_METRES:
        mend = "that looks like m/s²: set the units to m/s2"
    elif magnitude >= _MOST_IN_G:
        mend = "that looks like mg or raw counts: set the units to mg, or to the counts in one g, such as 2048/g"
    else:
        mend = "the units are scaled too far, or gravity has been removed"
    return f"acceleration is typically {magnitude:.3g} where about 1 g is expected; {mend}"
