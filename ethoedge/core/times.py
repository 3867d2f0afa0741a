"""Single times as text. Inside, a time is UTC seconds, or seconds from a recording's start."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ethoedge.core.dates import WRITTEN_TIME, DateOrder, WrittenDate, seconds_ahead_of_utc
from ethoedge.core.errors import UserError

Clock = Literal["relative", "unix", "date"]  # how a file wrote its times
EARLIEST_UNIX = 1e8  # 1973; a smaller number of seconds counts from a recording's start
SECONDS_DECIMALS = 4  # of a time that is written as a number: one sample at the highest rate
_MILLISECOND_DECIMALS = 3
# A date that has lost its format: days since 1899, with more decimals than anyone gives to seconds.
_SPREADSHEET_DAY = re.compile(r"[345]\d{4}([.,]\d+)?")
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_ISO_START = re.compile(r"\d{4}-\d\d-\d\dT")


def time_zone(name: str) -> tzinfo:
    """The zone with an IANA `name`, such as Europe/Amsterdam. UTC may be in any letter case."""
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"unknown time zone {name!r}; use a name such as Europe/Amsterdam") from None


class TimeParser:
    """Reads the times of one small table.

    Args:
        zone: The zone of times that name none.
        date_order: As for --date-order.
        cells: All the table's times. One of them may show the order of day and month in the others.
    """

    def __init__(self, zone: tzinfo, date_order: str = "", cells: Sequence[str] = ()) -> None:
        self._zone = zone
        self._order = DateOrder(date_order)
        self._order.learn(_date_of(parts) for parts in map(_dated_parts, cells) if parts)
        written = [cell for cell in cells if cell]
        self._counts_days = all(map(_SPREADSHEET_DAY.fullmatch, written)) and any(
            len(cell) > len("45425.123456") for cell in written
        )

    def seconds(self, text: str) -> float:
        """Read `text`: a number of seconds, with a decimal point or comma, or a date with or without a time of day."""
        number = _finite_number(text)
        if number is not None and self._counts_days:
            moment = _SPREADSHEET_DAY_ZERO + timedelta(seconds=round(number * 86400, _MILLISECOND_DECIMALS))
            return self.seconds(moment.isoformat())
        if number is not None:
            return number
        is_iso = _ISO_START.match(text) and self._order.given != "ydm"
        parts = None if is_iso and text.endswith("Z") else _dated_parts(text)  # A gateway reads one for each line.
        try:
            moment = self._moment(parts) if parts else datetime.fromisoformat(text.strip().upper())
        except ValueError:
            raise UserError(f"{text!r} is not a time; write seconds, or a date as 2024-05-13T14:44:00Z") from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone)
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise UserError(f"a clock change in {self._zone} repeats or skips {text!r}; write it in UTC, with a Z")
        return moment.timestamp()

    def _moment(self, parts: re.Match[str]) -> datetime:
        date = _date_of(parts)
        order = self._order.of(date)
        if order is None:
            raise UserError(f"day and month could be swapped in {parts[0]!r}; give --date-order dmy or mdy")
        hours = int(parts["hours"])
        if parts["half"]:
            hours = hours % 12 + (12 if parts["half"] == "pm" else 0)
        moment = datetime.fromisoformat(f"{date.as_iso(order)}T{hours:02}:{int(parts['minutes']):02}")
        moment += timedelta(seconds=float(re.sub("[,:]", ".", parts["seconds"] or "0")))
        if parts["sign"]:
            return moment.replace(tzinfo=fixed_zone(seconds_ahead_of_utc(parts[0][parts.start("sign") :])))
        return moment.replace(tzinfo=UTC) if parts["zone"] else moment


def fixed_zone(seconds_ahead: float) -> tzinfo:
    """The zone that is always `seconds_ahead` of UTC."""
    return timezone(timedelta(seconds=seconds_ahead))


def parse_time(text: str, zone: str = "UTC", date_order: str = "") -> float:
    """Read one time as seconds, as `TimeParser` does.

    Args:
        text: A number of seconds, or a date.
        zone: The name of the zone of a date that names none of its own.
        date_order: As for --date-order.
    """
    return TimeParser(time_zone(zone), date_order).seconds(text)


def _dated_parts(text: str) -> re.Match[str] | None:
    text = text.strip().lower()
    parts = re.match(WRITTEN_TIME, text if ":" in text else f"{text} 0:00")
    return parts if parts and parts["first"] else None


def _date_of(parts: re.Match[str]) -> WrittenDate:
    return WrittenDate(*parts.group(*WrittenDate._fields))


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
