"""What the words in a header mean, for tables of no known layout: sensors' axes, times and units."""

import re
from functools import lru_cache
from typing import NamedTuple

from ethoedge.core.dates import without_zone, zone_in
from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import plain_name
from ethoedge.signals.sensors import ACCELERATION, ROTATION, Sensor
from ethoedge.signals.units import sensor_of_unit

_IN_BRACKETS = re.compile(r"\[(.+?)\]|\(((?:[^()]|\(.*?\))+)\)")
_LAST_WORD = re.compile(r"^(.+?)[\s_,.]+([^\s_,.]+)\s*$")
_AXES = "xyz"
# Worked out from the readings, and not the readings themselves.
_DERIVED = re.compile("linear|linacc|free|user|static|dyn|grav|dba|mean|std|bias")
_SENSOR_WORDS = {
    ACCELERATION: re.compile(r"acc(?:el(?:eration|erometer)?)?|^a$"),
    ROTATION: re.compile(r"gyr(?:o(?:scope)?)?|ang(?:ular)?(?:vel|rate)\w*|^g$"),
}
_BARE_NAMES = ("", "axis")  # as in x,y,z and x-axis

_TIME_NAMES = ("time", "timestamp", "datetime")
_TIME_ROLE_BY_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "time"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "millis"),
    **dict.fromkeys(("us", "µs", "μs", "usec", "micros", "microseconds"), "micros"),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), "nanos"),
}
_NAMES_OF_TIME_ROLES = ("millis", "micros", "nanos")
_LOOSE_TIME_NAMES = ("t", "ts", "seconds", "elapsed", "epoch")
_MAY_NAME_AN_ANIMAL = re.compile(
    r"(?:animal|individual|ind|subject|participant|user|device|collar|logger|sensor|imu|node|mac|cow|calf|cattle|"
    r"horse|dog|cat|sheep|ewe|goat|pig|bird|hen|seal|deer|fish)(?:id|name|no|nr|num|number|type)?|id|name"
)


class Axes(NamedTuple):
    """Three columns whose headers differ only in x, y and z."""

    positions: tuple[int, ...]
    place: str  # what else their headers say, such as "neck"
    is_bare: bool  # whether nothing says what they measure


@lru_cache(maxsize=4096)
def name_and_unit(header: str) -> tuple[str, str]:
    """A `header` as its plain name and a sensor's unit, if it has one: `ax (mg)`, `ax_mg` or `X Accel, g (No. 5)`."""
    for bracketed in _IN_BRACKETS.finditer(header):
        unit = bracketed[1] or bracketed[2]
        if sensor_of_unit(unit):
            return plain_name(header.replace(bracketed[0], "")), unit
    last_word = _LAST_WORD.match(_IN_BRACKETS.sub("", header))
    if last_word and sensor_of_unit(last_word[2]):
        return plain_name(last_word[1]), last_word[2]
    return plain_name(header), ""


def in_brackets(header: str) -> str:
    """What the first brackets of a `header` hold."""
    bracketed = _IN_BRACKETS.search(header)
    return (bracketed[1] or bracketed[2]).strip() if bracketed else ""


def find_axes(cells: list[str], sensor: Sensor) -> list[Axes]:
    """Each three of the header's `cells` that may be the readings of a `sensor`. Bare x, y, z count only if alone."""
    by_rest: dict[tuple[str, str], dict[str, list[int]]] = {}
    for position, cell in enumerate(cells):
        name, _ = name_and_unit(cell)
        for letter in re.finditer("[xyz]", name):
            around = (name[: letter.start()], name[letter.end() :])
            by_rest.setdefault(around, {axis: [] for axis in _AXES})[letter[0]].append(position)
    found = []
    for around, by_axis in by_rest.items():
        rest = "".join(around)
        for positions in zip(*by_axis.values()):
            by_unit = sensor_of_unit(name_and_unit(cells[positions[0]])[1])
            is_named = bool(_SENSOR_WORDS[sensor].search(rest))
            is_bare = rest in _BARE_NAMES and by_unit is None and sensor is ACCELERATION
            if (by_unit is sensor or (by_unit is None and is_named) or is_bare) and not _DERIVED.search(rest):
                place = _SENSOR_WORDS[sensor].sub("", rest) + ("" if by_unit else in_brackets(cells[positions[0]]))
                found.append(Axes(positions=positions, place=place, is_bare=is_bare))
    return [axes for axes in found if not axes.is_bare] or found


def time_role(header: str) -> str:
    """The role of a time column, by the unit in its `header`: in brackets, or at its end."""
    role = _TIME_ROLE_BY_UNIT.get(in_brackets(header).lower())
    return role or _time_name_and_role(header)[1]


def _time_name_and_role(header: str) -> tuple[str, str]:
    name = plain_name(without_zone(header))
    if name in _NAMES_OF_TIME_ROLES:
        return name, name
    if name in (*_TIME_NAMES, *_LOOSE_TIME_NAMES):
        return name, "time"
    last_word = _LAST_WORD.match(_IN_BRACKETS.sub("", without_zone(header)))
    if last_word and last_word[2].lower() in _TIME_ROLE_BY_UNIT:
        return plain_name(last_word[1]), _TIME_ROLE_BY_UNIT[last_word[2].lower()]
    for unit, role in _TIME_ROLE_BY_UNIT.items():
        if name.removesuffix(unit) in _TIME_NAMES:
            return name.removesuffix(unit), role
    return name, "time"


def find_time(cells: list[str], loosely: bool) -> int | None:
    """The position of the time among the header's `cells`. With `loosely`, a lone header that hints at it will do."""
    names = [_time_name_and_role(cell)[0] for cell in cells]
    for wanted in (*_TIME_NAMES, *_NAMES_OF_TIME_ROLES, *(_LOOSE_TIME_NAMES if loosely else ())):
        if wanted in names:
            return _the_one(cells, [position for position, name in enumerate(names) if name == wanted])
    hinting = [position for position, name in enumerate(names) if "time" in name]
    if loosely and len(hinting) == 1:
        return hinting[0]
    return find_date(cells, "") if loosely and not hinting else None


def find_date(cells: list[str], time_header: str) -> int | None:
    """The position among `cells` of the dates that go with the times under `time_header`, as rtcDate with rtcTime."""
    names = [plain_name(without_zone(cell)) for cell in cells]
    twins = [
        position for position, cell in enumerate(cells) if cell.lower() == time_header.lower().replace("time", "date")
    ]
    positions = [position for position in twins if cells[position] != time_header]
    positions = positions or [position for position, name in enumerate(names) if name == "date"]
    return _the_one(cells, positions) if positions else None


def _the_one(cells: list[str], positions: list[int]) -> int:
    """Of headers with one name, that with a zone, or else the one with nothing added."""
    with_zone = [position for position in positions if zone_in(cells[position]) is not None]
    bare = [
        position for position in positions if plain_name(cells[position]) == _time_name_and_role(cells[position])[0]
    ]
    for choice in (positions, with_zone, bare):
        if len(choice) == 1:
            return choice[0]
    if len({cells[position].lower() for position in positions}) == len(positions):
        return (with_zone or positions)[0]
    raise UserError(f"two columns are called {cells[positions[0]]!r}; rename one")


def find_possible_animal(cells: list[str]) -> int | None:
    """The position of the first of the header's `cells` that may tell animals or tags apart."""
    positions = [position for position, cell in enumerate(cells) if _MAY_NAME_AN_ANIMAL.fullmatch(plain_name(cell))]
    return min(positions, key=lambda position: plain_name(cells[position]) == "id", default=None)
