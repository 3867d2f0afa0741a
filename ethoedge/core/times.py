"""Single times as text. Inside, a time is UTC seconds, or seconds from a recording's start."""

import math
from datetime import UTC, datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ethoedge.core.errors import UserError

Clock = Literal["relative", "unix", "date"]  # how a file wrote its times
EARLIEST_UNIX = 1e8  # 1973; a smaller number of seconds counts from a recording's start
SECONDS_DECIMALS = 4  # of a time that is written as a number: one sample at the highest rate
_MILLISECOND_DECIMALS = 3


def time_zone(name: str) -> tzinfo:
    """The zone with an IANA `name`, such as Europe/Amsterdam. UTC may be in any letter case."""
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"unknown time zone {name!r}; use a name such as Europe/Amsterdam") from None


def parse_time(text: str, zone: str = "UTC") -> float:
    """Read a time as seconds.

    Args:
        text: A number of seconds, with a decimal point or comma, or an ISO 8601 time.
        zone: The zone of an ISO time that names none of its own.
    """
    seconds = _finite_number(text)
    if seconds is not None:
        return seconds
    standard = text.strip().upper().removesuffix(" UTC").replace("/", "-")
    try:
        moment = datetime.fromisoformat(standard)
    except ValueError:
        raise UserError(f"{text!r} is not a time; write seconds, or a date as 2024-05-13T14:44:00Z") from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=time_zone(zone))
    return moment.timestamp()


def _finite_number(text: str) -> float | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def iso(seconds: float) -> str:
    """UTC `seconds` as ISO 8601, to the nearest millisecond: 2024-05-13T14:44:00.000Z."""
    moment = datetime.fromtimestamp(round(seconds, _MILLISECOND_DECIMALS), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def in_own_form(seconds: float, clock: Clock) -> float | str:
    """A time in `seconds` as a file with this `clock` would write it: ISO text for dates, and otherwise a number."""
    if clock == "date":
        return iso(seconds)
    return round(seconds, SECONDS_DECIMALS)
