"""The tables that loggers and public data sets write, each a declaration for the one reader.

To add a logger's layout:

1. Add a `Layout` to `LAYOUTS`, above any more general one that its header would also fit. For a table with no header,
   add a `HeaderlessLayout` to `HEADERLESS_LAYOUTS`.
2. Add a sample of it to tests/recordings/test_layouts.py, and a row to docs/data.md.

A table whose headers say what they hold needs no layout: `header_words.py` finds its axes and its time. Only a file
that a declaration cannot describe needs code: `preambles.py` reads the lines above a header, and `blocks.py` chooses
the reader of a binary file.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ethoedge.signals.sensors import ACCELERATION, CHANNELS, ROTATION, SPEED, Sensor

# A role is what a column holds.
TIME_ROLES = ("time", "millis", "micros", "nanos", "datenum")  # seconds or text, smaller units, and MATLAB's days
LABEL_ROLES = ("label", "label2", "label3")
ROLES = ("animal", "tag", "recording", "date", *TIME_ROLES, *CHANNELS, *LABEL_ROLES)  # those that --columns takes
BURST_ROLES = ("burst", "burst_axes", "burst_rate")  # where one row holds a whole burst
ROW_KIND = "kind"  # of each row, where a GPS fix has a lone reading of its own
POSSIBLE_ANIMAL = "possible_animal"  # a column that is not taken for the animal, and so must not vary

HeadersByRole = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Layout:
    """One kind of table, known by its header.

    Attributes:
        name: As `inspect` shows it.
        columns: The headers that each role may have, the preferred one first. Letter case, punctuation and a unit in
            brackets do not matter.
        required: The roles that a header must have, to be of this layout.
        signature: Headers that it must have too, where those roles are not evidence enough.
        units: Of its channels, written as for --units. Empty is each sensor's own unit.
        rate: Samples a second, where the table has no times. Each such file is a recording of its own.
        unlabelled: The labels, in lower case, that mean no label.
        raw_counts: Whether the values have no known scale, so that the user must give one.
        is_utc: Whether its times are in UTC, though they do not say so.
        file_pattern: A regular expression that the file's name must match, where the header is not enough.
        folder_names_animal: Whether the animal is called after the file's folder, in place of the file.
    """

    name: str
    columns: Mapping[str, tuple[str, ...]]
    required: tuple[str, ...] = ("ax",)
    signature: tuple[str, ...] = ()
    units: str = ""
    rate: float | None = None
    unlabelled: tuple[str, ...] = ()
    raw_counts: bool = False
    is_utc: bool = False
    file_pattern: str | None = None
    folder_names_animal: bool = False


@dataclass(frozen=True)
class HeaderlessLayout:
    """One kind of table with no header, known by its number of columns and by having a date in its time column."""

    name: str
    roles: tuple[str, ...]  # of each column; an empty one is skipped
    unlabelled: tuple[str, ...] = ()  # the labels that mean no label


def _axes(sensor: Sensor, *patterns: str) -> HeadersByRole:
    """The headers of a sensor's three axes, where `{}` in a pattern stands for x, y and z."""
    return {
        channel: tuple(pattern.format(axis) for pattern in patterns) for channel, axis in zip(sensor.channels, "xyz")
    }


def _speed(header: str) -> HeadersByRole:
    return dict.fromkeys(SPEED.channels, (header,))


_SHORT_NAMES = {**_axes(ACCELERATION, "a{}"), **_axes(ROTATION, "g{}")}
_MOVEBANK = {
    "animal": ("individual-local-identifier", "animal-id"),
    "tag": ("tag-local-identifier", "tag-id"),
    "time": ("timestamp",),
    **_speed("ground-speed"),
}

# Every layout has these columns too, where it has none of its own for the role.
PLAIN = Layout(
    name="plain table",
    columns={
        **{role: (role,) for role in ("recording", *CHANNELS)},
        "animal": ("animal", "animal_id", "individual", "tag", "tag_id"),
        "label": ("label", "behaviour", "behavior"),
    },
)

# The first that fits wins, so the particular come before the general.
LAYOUTS = (
    Layout(
        name="five goats",
        columns={**_SHORT_NAMES, "label": ("label",)},
        units="m/s2",
        rate=100,
        unlabelled=("unknown",),
        file_pattern=r"pos_[A-Za-z]\.csv",
        folder_names_animal=True,
    ),
    Layout(
        name="Movebank bursts",
        columns={
            **_MOVEBANK,
            "burst": ("eobs:accelerations-raw", "accelerations-raw"),
            "burst_axes": ("eobs:acceleration-axes", "acceleration-axes"),
            "burst_rate": ("eobs:acceleration-sampling-frequency-per-axis", "acceleration-sampling-frequency-per-axis"),
        },
        required=(*BURST_ROLES, "time"),
        raw_counts=True,
        is_utc=True,
    ),
    *(
        Layout(
            name="Movebank",
            columns={
                **_MOVEBANK,
                **_axes(ACCELERATION, "tilt-{}", "acceleration-{}", "acceleration-raw-{}"),
                **_axes(ROTATION, "angular-velocity-{}"),
            },
            required=("ax", "time"),
            signature=(header,),
            is_utc=True,
        )
        for header in ("individual-local-identifier", "tag-local-identifier", "event-id", "start-timestamp")
    ),
    Layout(
        name="table of tilts",
        columns={"time": ("timestamp",), **_speed("ground-speed"), **_axes(ACCELERATION, "tilt-{}")},
        required=("ax", "time"),
    ),
    Layout(
        name="Ornitela",
        columns={
            "animal": ("device_id",),
            "time": ("UTC_timestamp", "UTC_datetime"),
            ROW_KIND: ("datatype",),
            **_speed("speed_km_h"),
            **_axes(ACCELERATION, "acc_{}"),
        },
        required=("ax", "animal", "time"),
        units="mg,km/h",
        is_utc=True,
    ),
    Layout(
        name="WitMotion",
        columns={
            "animal": ("Device name",),
            "time": ("Time",),
            **_axes(ACCELERATION, "Acceleration {}", "Acc{}"),
            **_axes(ROTATION, "Angular velocity {}", "As{}"),
        },
        required=("ax", "gx", "time", "animal"),
    ),
    Layout(
        name="MbientLab",
        columns={"millis": ("epoc", "epoch"), **_axes(ACCELERATION, "{}-axis")},
        required=("ax", "millis"),
        signature=("elapsed",),
    ),
    Layout(
        name="Technosmart Axy",
        columns={
            "animal": ("TagID",),
            "date": ("Date",),
            "time": ("Timestamp", "Time"),
            **_speed("ground-speed"),
            **_axes(ACCELERATION, "acc{}", "{}"),
        },
        required=("ax", "animal", "time"),
        units="km/h",
    ),
    Layout(
        name="DogMoveData",
        columns={
            "animal": ("DogID",),
            "recording": ("TestNum",),
            "time": ("t_sec",),
            "label": ("Behavior_1",),
            "label2": ("Behavior_2",),
            "label3": ("Behavior_3",),
            **_axes(ACCELERATION, "ANeck_{}"),
            **_axes(ROTATION, "GNeck_{}"),
        },
        unlabelled=("<undefined>",),
    ),
    Layout(
        name="goats and sheep",
        columns={
            "animal": ("animal_ID",),
            "recording": ("segment_ID",),
            "millis": ("timestamp_ms",),
            "label": ("label",),
            **_SHORT_NAMES,
        },
        required=("ax", "animal", "recording", "millis"),
        units="m/s2",
    ),
    Layout(
        name="Horsing Around",
        columns={"animal": ("subject",), "recording": ("segment",), "label": ("label",), **_SHORT_NAMES},
        required=("ax", "gx", "animal", "recording"),
        signature=("Mx",),
        units="m/s2",
        rate=100,
        unlabelled=("unknown",),
    ),
    PLAIN,
)

HEADERLESS_LAYOUTS = (
    HeaderlessLayout(name="Axivity", roles=("time", *ACCELERATION.channels)),
    HeaderlessLayout(name="Axivity", roles=("time", *ACCELERATION.channels, *ROTATION.channels)),
    HeaderlessLayout(
        name="gull rows",
        roles=("animal", "time", "", "label", *ACCELERATION.channels, *SPEED.channels),
        unlabelled=("-1",),
    ),
)

# Its header is in a side file, so it is not among those that a file's own lines are tried against.
BEBE = Layout(name="BEBE", columns={"animal": ("individual_id",)})
