"""Dates as people and loggers write them. Which part is the day and which the month is never guessed."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ethoedge.core.errors import UserError

# Patterns for text in lower case, which Python and polars can both use.
_DATE = r"(?P<first>\d{1,4}|[a-z]+)[-/. ]+(?P<middle>\d{1,2}|[a-z]+)[-/., ]+(?P<last>\d{1,4})"
_TIME_OF_DAY = r"(?P<hours>\d{1,2}):(?P<minutes>\d{1,2})(?::(?P<seconds>\d{1,2}(?:[.,:]\d+)?))?\s*(?P<half>am|pm)?"
_OFFSET = r"(?P<sign>[-+])(?P<zone_hours>\d{1,2}):?(?P<zone_minutes>\d{2})?"
WRITTEN_TIME = rf"^(?:{_DATE}[t ,_]+)?{_TIME_OF_DAY}\s*(?P<zone>z|utc|gmt)?\s*(?:{_OFFSET})?$"
# As in "Time (UTC)", "UTC_datetime", "Date Time, GMT-04:00" and "timestamp (-0700)".
_NAMED_ZONE = re.compile(rf"(?<![a-z])(?:utc|gmt)(?![a-z])\s*(?:{_OFFSET})?|\((?=[-+]\d\d:?\d\d\))", re.IGNORECASE)

DATE_ORDERS = ("dmy", "mdy", "ymd", "ydm")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def seconds_ahead_of_utc(text: str) -> float:
    """The first offset in `text`, such as +02:00 or -0330; 0 if it has none."""
    offset = re.search(_OFFSET, text)
    if not offset:
        return 0.0
    seconds = 3600.0 * int(offset["zone_hours"]) + 60 * int(offset["zone_minutes"] or 0)
    return -seconds if offset["sign"] == "-" else seconds


def zone_in(header: str) -> float | None:
    """The seconds ahead of UTC of the zone that a `header` names, if it names one."""
    named = _NAMED_ZONE.search(header)
    if not named:
        return None
    return seconds_ahead_of_utc(header[named.start() :] if named[0] == "(" else named[0])


def without_zone(header: str) -> str:
    """A `header` less any UTC or GMT in it."""
    return _NAMED_ZONE.sub(lambda named: "(" if named[0] == "(" else "", header)


class WrittenDate(NamedTuple):
    """A date's three parts in the order in which they were written, as `WRITTEN_TIME` names them."""

    first: str
    middle: str
    last: str

    @property
    def starts_with_year(self) -> bool:
        """Whether its first part is a whole year."""
        return len(self.first) == 4 and self.first.isdigit()

    def as_iso(self, order: str) -> str:
        """Year, month and day with hyphens, taking the parts to be in `order`."""
        year, month, day = (self[order.index(letter)] for letter in "ymd")
        if len(year) == 2:
            year = f"20{year}"
        if month[:3] in _MONTHS:
            month = str(_MONTHS.index(month[:3]) + 1)
        return f"{year}-{month:0>2}-{day:0>2}"


class DateOrder:
    """The order of the parts in one file's dates.

    Attributes:
        given: The user's or the file's own word for it; "" where there is none.
    """

    def __init__(self, given: str = "") -> None:
        if given and given not in DATE_ORDERS:
            raise UserError(f"--date-order is one of {', '.join(DATE_ORDERS)}")
        self.given = given
        self._shown = ""

    def learn(self, dates: Iterable[WrittenDate]) -> None:
        """Take the order from `dates` that end in a whole year, if a part of one is too large for a month."""
        numeric = [date for date in dates if len(date.last) == 4 and (date.first + date.middle).isdigit()]
        first_is_day = any(int(date.first) > len(_MONTHS) for date in numeric)
        middle_is_day = any(int(date.middle) > len(_MONTHS) for date in numeric)
        if not self._shown and first_is_day != middle_is_day:
            self._shown = "dmy" if first_is_day else "mdy"

    def of(self, date: WrittenDate) -> str | None:
        """The order to read `date` in; None where day and month could be swapped."""
        if date.starts_with_year:
            return "ydm" if self.given == "ydm" else "ymd"
        if date.first.isalpha():
            return "mdy"
        if date.middle.isalpha():
            return "dmy"
        both_agree = len(date.last) == 4 and int(date.first) == int(date.middle)
        return self.given or self._shown or ("dmy" if both_agree else None)
