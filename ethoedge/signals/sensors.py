"""The one table of sensors: each channel's unit, how it turns with the tag, and how training varies it.

Other code asks this table, through `ChannelLayout`, and never reads a sensor from a channel's name.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ethoedge.core.errors import UserError

STANDARD_GRAVITY = 9.80665  # m/s²


@dataclass(frozen=True)
class Variation:
    """How a sensor's readings differ when another animal, with another tag, does the same thing."""

    # What a livelier animal makes larger: the movement about a window's mean, the whole reading, or nothing.
    gain_applies_to: Literal["movement", "reading", "nothing"] = "nothing"
    zero_offset: float = 0.0  # the standard deviation of a tag's zero, in the sensor's unit
    most_noise: float = 0.0  # the standard deviation of the noisiest tag's noise, in the sensor's unit
    missing_share: float = 0.0  # of windows, that have no reading


@dataclass(frozen=True, eq=False)
class Sensor:
    """One kind of measurement that a tag makes."""

    name: str
    abbreviation: str  # in the names of features
    channels: tuple[str, ...]
    unit: str  # inside the program
    factors: Mapping[str, float]  # each unit that users may give, with the factor that takes it to `unit`
    decimals: int  # that a recording needs
    turns_with_tag: bool  # whether the channels are a vector along the tag's x, y and z
    variation: Variation
    # An intermittent sensor gives a fix now and then, which holds for this long. A continuous one has None.
    fix_lasts_seconds: float | None = None

    @property
    def is_continuous(self) -> bool:
        """Whether every sample must have a reading, so that a missing one breaks the stretch."""
        return self.fix_lasts_seconds is None


ACCELERATION = Sensor(
    name="acceleration",
    abbreviation="acc",
    channels=("ax", "ay", "az"),
    unit="g",
    factors={"g": 1.0, "mg": 1e-3, "m/s2": 1 / STANDARD_GRAVITY},
    decimals=6,
    turns_with_tag=True,
    variation=Variation(gain_applies_to="movement", zero_offset=0.04, most_noise=0.02),
)
ROTATION = Sensor(
    name="rotation",
    abbreviation="gyro",
    channels=("gx", "gy", "gz"),
    unit="deg/s",
    factors={"deg/s": 1.0, "dps": 1.0, "mdps": 1e-3, "rad/s": 180 / math.pi, "mrad/s": 0.18 / math.pi},
    decimals=3,
    turns_with_tag=True,
    variation=Variation(gain_applies_to="reading"),
)
SPEED = Sensor(
    name="speed",
    abbreviation="speed",
    channels=("speed",),
    unit="m/s",
    factors={"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704, "knots": 1852 / 3600},
    decimals=3,
    turns_with_tag=False,
    variation=Variation(missing_share=0.1),
    fix_lasts_seconds=30.0,
)

# Every array of samples keeps its channels in this order. Continuous sensors come before intermittent ones.
SENSORS = (ACCELERATION, ROTATION, SPEED)
SENSOR_OF = {channel: sensor for sensor in SENSORS for channel in sensor.channels}
CHANNELS = tuple(SENSOR_OF)


class ChannelLayout:
    """Where each sensor lies along an array's channel axis. Get one from `layout_of`.

    Attributes:
        channels: The names, in the table's order.
        sensors: The sensors that have at least one of these channels.
        continuous_channels: The channels that every sample must have.
        intermittent_channels: The channels that are NaN between fixes.
        continuous: The positions of `continuous_channels`, which come first.
        intermittent: The positions of `intermittent_channels`; an empty slice where there are none.
    """

    def __init__(self, channels: tuple[str, ...]) -> None:
        self.channels = channels
        self.sensors = tuple(dict.fromkeys(SENSOR_OF[name] for name in channels))
        self.continuous_channels = tuple(name for name in channels if SENSOR_OF[name].is_continuous)
        self.intermittent_channels = channels[len(self.continuous_channels) :]
        self.continuous = slice(0, len(self.continuous_channels))
        self.intermittent = slice(len(self.continuous_channels), len(channels))
        self._positions = {}
        for sensor in self.sensors:
            own = [position for position, name in enumerate(channels) if SENSOR_OF[name] is sensor]
            self._positions[sensor] = slice(own[0], own[-1] + 1)

    def has(self, sensor: Sensor) -> bool:
        """Whether any channel of `sensor` is here."""
        return sensor in self._positions

    def has_all_of(self, sensor: Sensor) -> bool:
        """Whether every channel of `sensor` is here."""
        return len(self.channels[self.positions(sensor)]) == len(sensor.channels)

    def positions(self, sensor: Sensor) -> slice:
        """Where the channels of `sensor` are; an empty slice if it has none here."""
        return self._positions.get(sensor, slice(0, 0))


@lru_cache(maxsize=256)
def layout_of(channels: tuple[str, ...]) -> ChannelLayout:
    """The layout of `channels`, which must be in the table's order."""
    return ChannelLayout(channels)


def ordered_channels(names: Iterable[str]) -> tuple[str, ...]:
    """Check a user's channels, and put them in the table's order.

    Args:
        names: Channel names in any order and letter case.
    """
    wanted = {name.strip().lower() for name in names}
    unknown = sorted(wanted - set(CHANNELS))
    if unknown:
        raise UserError(f"unknown channel {unknown[0]!r}; choose from {', '.join(CHANNELS)}")
    if not wanted & set(ACCELERATION.channels):
        raise UserError("the channels need at least one acceleration axis: ax, ay or az")
    return tuple(name for name in CHANNELS if name in wanted)
