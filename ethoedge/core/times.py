"""Single times as text. Inside, a time is UTC seconds, or seconds from a recording's start."""

import math
from datetime import UTC, datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ethoedge.core.errors import UserError

Clock = Literal["relative", "unix", "date"]  # how a file wrote its times
EARLIEST_UNIX = 1e8  # 1973; a smaller number of seconds counts from a recording's start


def time_zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"unknown time zone {name!r}; use a name such as Europe/Amsterdam") from None


def parse_time(text: str, zone: str = "UTC") -> float:
    """Seconds, or an ISO 8601 time, which is in `zone` unless it names its own."""
    try:
        if math.isfinite(seconds := float(text.replace(",", "."))):
            return seconds
    except ValueError:
        pass
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC").replace("/", "-"))
    except ValueError:
        raise UserError(f"{text!r} is not a time; write seconds, or a date as 2024-05-13T14:44:00Z") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=time_zone(zone))).timestamp()


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(round(seconds, 3), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def in_own_form(seconds: float, clock: Clock) -> float | str:
    return iso(seconds) if clock == "date" else round(seconds, 4)
