"""The tables that loggers and public data sets write, each a declaration for the one reader."""

from collections.abc import Mapping
from dataclasses import dataclass

from ethoedge.signals.sensors import ACCELERATION, CHANNELS, ROTATION

# `millis` is a time in milliseconds, `datenum` in MATLAB's days. `burst*` hold a whole burst in one row.
LABELS = ("label", "label2", "label3")
ROLES = ("animal", "recording", "date", "time", "millis", "datenum", *CHANNELS, *LABELS)
BURST = ("burst", "burst_axes", "burst_rate")


@dataclass(frozen=True)
class Layout:
    name: str
    columns: Mapping[str, tuple[str, ...]]
    required: tuple[str, ...] = ("ax",)
    units: str = ""
    rate: float | None = None
    unlabelled: tuple[str, ...] = ()
    raw_counts: bool = False
    first_label_leads: bool = False  # whether a row with no first label is unlabelled, whatever the others say


def _axes(roles: tuple[str, ...], *patterns: str) -> dict[str, tuple[str, ...]]:
    return {role: tuple(pattern.format(role[1]) for pattern in patterns) for role in roles}


_MOVEBANK = {
    "animal": ("individual-local-identifier", "animal-id", "tag-local-identifier"),
    "time": ("timestamp",),
    "speed": ("ground-speed",),
}
_SHORT_NAMES = _axes(ACCELERATION.channels, "a{}") | _axes(ROTATION.channels, "g{}")

# The first that fits wins, so the particular come before the general.
LAYOUTS = (
    Layout(
        "Movebank e-obs bursts",
        _MOVEBANK
        | {
            "burst": ("eobs:accelerations-raw",),
            "burst_axes": ("eobs:acceleration-axes",),
            "burst_rate": ("eobs:acceleration-sampling-frequency-per-axis",),
        },
        (*BURST, "time"),
        raw_counts=True,
    ),
    Layout("Movebank", _MOVEBANK | _axes(ACCELERATION.channels, "tilt-{}"), ("ax", "time")),
    Layout(
        "Movebank",
        _MOVEBANK | _axes(ACCELERATION.channels, "acceleration-{}", "acceleration-raw-{}"),
        ("ax", "time", "animal"),
    ),
    Layout(
        "Ornitela",
        {"animal": ("device_id",), "time": ("UTC_timestamp", "UTC_datetime"), "speed": ("speed_km_h",)}
        | _axes(ACCELERATION.channels, "acc_{}"),
        ("ax", "animal", "time"),
        units="mg,km/h",
    ),
    Layout(
        "WitMotion",
        {"animal": ("Device name",), "time": ("Time",)}
        | _axes(ACCELERATION.channels, "Acceleration {}", "Acc{}")
        | _axes(ROTATION.channels, "Angular velocity {}", "As{}"),
        ("ax", "gx", "time", "animal"),
    ),
    Layout(
        "ActiGraph",
        {"time": ("Timestamp",)}
        | _axes(ACCELERATION.channels, "Accelerometer {}")
        | _axes(ROTATION.channels, "Gyroscope {}"),
    ),
    Layout(
        "Technosmart Axy",
        {"animal": ("TagID",), "date": ("Date",), "time": ("Timestamp", "Time"), "label": ("label",)}
        | _axes(ACCELERATION.channels, "{}", "acc{}"),
        ("ax", "animal", "time"),
    ),
    Layout(
        "DogMoveData",
        {"animal": ("DogID",), "recording": ("TestNum",), "time": ("t_sec",)}
        | {role: (f"Behavior_{number}",) for number, role in enumerate(LABELS, 1)}
        | _axes(ACCELERATION.channels, "ANeck_{}")
        | _axes(ROTATION.channels, "GNeck_{}"),
        unlabelled=("<undefined>",),
    ),
    Layout(
        "goats and sheep",
        {"animal": ("animal_ID",), "recording": ("segment_ID",), "millis": ("timestamp_ms",), "label": ("label",)}
        | _SHORT_NAMES,
        ("ax", "animal", "recording", "millis"),
        units="m/s2",
    ),
    Layout(
        "Horsing Around",
        {"animal": ("subject",), "recording": ("segment",), "label": ("label",)} | _SHORT_NAMES,
        ("ax", "gx", "animal", "recording"),
        units="m/s2",
        rate=100,
        unlabelled=("unknown",),
    ),
    Layout(
        "plain table",
        {role: (role,) for role in ("recording", "date", "millis", *CHANNELS)}
        | {
            "animal": ("animal", "animal_id", "individual", "tag", "tag_id"),
            "time": ("time", "timestamp", "datetime"),
            "label": ("label", "behaviour", "behavior"),
        },
    ),
)
PLAIN = LAYOUTS[-1]
FIVE_GOATS = Layout("five goats", _SHORT_NAMES | {"label": ("label",)}, units="m/s2", rate=100, unlabelled=("unknown",))
BEBE = Layout(
    "BEBE",
    {"animal": ("individual_id",), "label": ("label",)}
    | _axes(ACCELERATION.channels, "Acc{}")
    | _axes(ROTATION.channels, "Gyr{}"),
)

# Tables with no header, by their number of columns. An empty role is a column that is skipped.
HEADERLESS = {
    4: ("Axivity", ("time", *ACCELERATION.channels)),
    7: ("Axivity", ("time", *ACCELERATION.channels, *ROTATION.channels)),
    8: ("gull rows", ("animal", "time", "", "label", *ACCELERATION.channels, "speed")),
}
