"""What a signal is: channels, rate, window and units."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec
import numpy as np

from .errors import UserError

ACCELERATION = ("ax", "ay", "az")
ROTATION = ("gx", "gy", "gz")
CHANNELS = (*ACCELERATION, *ROTATION, "speed")
MIN_WINDOW, MAX_WINDOW = 8, 4096
MAX_RATE_HZ = 10_000.0
STANDARD_GRAVITY = 9.80665

_UNITS: dict[str, tuple[tuple[str, ...], float]] = {
    "g": (ACCELERATION, 1.0),
    "mg": (ACCELERATION, 1e-3),
    "m/s2": (ACCELERATION, 1 / STANDARD_GRAVITY),
    "deg/s": (ROTATION, 1.0),
    "dps": (ROTATION, 1.0),
    "rad/s": (ROTATION, 180 / np.pi),
    "m/s": (("speed",), 1.0),
    "km/h": (("speed",), 1 / 3.6),
}


class SignalSpec(msgspec.Struct, frozen=True):
    """The windows that a model takes: arrays of (windows, channels, samples) in g, deg/s and m/s."""

    channels: tuple[str, ...]
    rate_hz: float
    window: int

    def __post_init__(self) -> None:
        if self.channels != ordered_channels(self.channels):
            raise UserError(f"channels must be in the order {', '.join(CHANNELS)}")
        check_rate(self.rate_hz)
        if not MIN_WINDOW <= self.window <= MAX_WINDOW:
            raise UserError(
                f"a window of {self.window} samples is outside {MIN_WINDOW} to {MAX_WINDOW}; change --window or --rate"
            )

    @property
    def seconds(self) -> float:
        return self.window / self.rate_hz

    @property
    def has_rotation(self) -> bool:
        return any(name in ROTATION for name in self.channels)

    @property
    def has_speed(self) -> bool:
        return self.channels[-1] == "speed"

    @property
    def motion_channels(self) -> int:
        return len(self.channels) - self.has_speed

    def empty(self) -> np.ndarray:
        return np.empty((0, len(self.channels), self.window), np.float32)

    def axes(self, windows: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """A sensor's three axes, with zeros for those that the model lacks."""
        rows = [self.channels.index(name) for name in names if name in self.channels]
        if len(rows) == 3:
            return windows[:, rows[0] : rows[0] + 3]
        padded = np.zeros((len(windows), 3, self.window), np.float32)
        padded[:, [name in self.channels for name in names]] = windows[:, rows]
        return padded


def check_rate(rate_hz: float) -> None:
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise UserError(f"a rate of {rate_hz:g} Hz is outside 0 to {MAX_RATE_HZ:g} Hz")


def ordered_channels(names: Iterable[str]) -> tuple[str, ...]:
    wanted = {name.strip().lower() for name in names}
    if unknown := wanted - set(CHANNELS):
        raise UserError(f"unknown channel {sorted(unknown)[0]!r}; choose from {', '.join(CHANNELS)}")
    if not wanted & set(ACCELERATION):
        raise UserError("the channels need at least one acceleration axis: ax, ay or az")
    return tuple(name for name in CHANNELS if name in wanted)


def is_unit(text: str) -> bool:
    return _unit_name(text) in _UNITS


def _unit_name(text: str) -> str:
    return text.strip().lower().replace("^", "").replace("²", "2").replace("°", "deg").replace("m/s/s", "m/s2")


@lru_cache(maxsize=256)
def unit_conversion(units: str, channels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """(zero, gain) for each channel, so that (value - zero) * gain is in g, deg/s and m/s.

    `units` is a comma list such as "m/s2,rad/s". Raw counts are "2048/g", "16.4/dps", or "512/g@2048" with
    the count that means zero; "az:512/g@2040" sets one axis. Later entries win.
    """
    zero, gain = np.zeros(len(channels), np.float32), np.ones(len(channels), np.float32)
    for entry in filter(str.strip, units.split(",")):
        axis, _, unit = _unit_name(entry).rpartition(":")
        unit, _, offset = unit.partition("@")
        try:
            counts, _, base = ("1", "", unit) if unit in _UNITS else unit.partition("/")
            names, factor = _UNITS[base]
            if axis:
                names = (names[names.index(axis)],)
            chosen = [name in names for name in channels]
            zero[chosen], gain[chosen] = float(offset or 0), factor / float(counts)
        except (KeyError, ValueError, ZeroDivisionError):
            raise UserError(
                f"unknown unit {entry.strip()!r}; use {', '.join(_UNITS)}, or counts such as 2048/g or 512/g@2048"
            ) from None
    return zero, gain


def likely_units(magnitude: float) -> str | None:
    """Why a typical acceleration of `magnitude` cannot be in g, or None when it can."""
    if 0.2 < magnitude < 4:
        return None
    if 6 < magnitude < 16:
        mend = "that looks like m/s²: set the units to m/s2"
    elif magnitude >= 4:
        mend = "that looks like mg or raw counts: set the units to mg, or to the counts in one g, such as 2048/g"
    else:
        mend = "the units are scaled too far, or gravity has been removed"
    return f"acceleration is typically {magnitude:.3g} where about 1 g is expected; {mend}"
