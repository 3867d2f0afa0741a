"""Columns of times as seconds. A time that could be read two ways is an error."""

from typing import NamedTuple

import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.times import EARLIEST_UNIX, Clock, time_zone
from ethoedge.recordings import cells

_SECONDS_IN_A_DAY = 86400.0
_MICROSECONDS_IN_A_SECOND = 1e6
_DATENUM_OF_1970 = 719_529  # in MATLAB's days
_DATENUM_DECIMALS = 4  # of a second; a float that counts days holds no more
_LATEST_UNIX = 1e11  # the year 5138; a larger number is in ms, µs or ns
_CELLS_TO_JUDGE_BY = 1000

_NOT_A_NUMBER = r":|\d[-/]\d|\d\.\d+\.\d+$"  # a clock face, 13/05 or 13.05.2024
# polars reads these itself, many times quicker than the pattern below.
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.3fZ", "%Y-%m-%d %H:%M:%S%.3f", "%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%d %H:%M:%S%.f")

_DATE = r"(?<first>\d{1,4}|[a-z]+)[-/. ]+(?<middle>\d{1,2}|[a-z]+)[-/., ]+(?<last>\d{1,4})"
_TIME_OF_DAY = r"(?<hours>\d{1,2}):(?<minutes>\d{1,2})(?::(?<seconds>\d{1,2}(?:[.,:]\d+)?))?\s*(?<half>am|pm)?"
_ZONE = r"\s*(?<zone>z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zone_hours>\d{1,2}):?(?<zone_minutes>\d{2})?)?"
_WRITTEN_TIME = rf"^(?:{_DATE}[t ,_]+)?{_TIME_OF_DAY}{_ZONE}$"
_NOT_A_TIME = "which is not a time; write seconds or 2024-05-13T14:44:00.000Z"

_DATE_ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class TimeReader:
    """Reads one file's times, holding to the form that its first ones had.

    Args:
        date_order: "dmy", "mdy" or "ymd"; or "" to take it from the dates, where they show it.
        zone: The time zone of times that name none.

    Attributes:
        clock: How the file writes its times. None until one has been read.
    """

    def __init__(self, date_order: str, zone: str) -> None:
        self._dates = _DateReader(date_order)
        time_zone(zone)  # Refuses an unknown one.
        self._zone = "UTC" if zone.upper() == "UTC" else zone
        self._ticks_per_second = 1.0  # of times that are numbers
        self.clock: Clock | None = None

    def seconds(self, column: pl.Series, role: str = "time") -> pl.Series:
        """UTC seconds, or seconds from a recording's start; null where a cell is empty.

        Args:
            column: Numbers, text, datetimes or durations.
            role: One of `TIME_ROLES`, which says what a number counts.
        """
        if isinstance(column.dtype, pl.Datetime):
            self.clock = "date"
            return _unix_seconds(column) if column.dtype.time_zone else self._from_local(column)
        if isinstance(column.dtype, pl.Duration):
            column = column.dt.total_microseconds() / _MICROSECONDS_IN_A_SECOND

        first_cells = column.drop_nulls().head(_CELLS_TO_JUDGE_BY)
        if column.dtype.is_numeric() or not first_cells.cast(pl.String).str.contains(_NOT_A_NUMBER).any():
            return self._from_numbers(cells.numbers(column).cast(pl.Float64), role)
        from_iso = self._from_iso(column, first_cells.head(1))
        if from_iso is not None:
            return from_iso
        return self._from_text(cells.text(column))

    def _from_numbers(self, values: pl.Series, role: str) -> pl.Series:
        if role == "datenum":
            self.clock = "date"
            return ((values - _DATENUM_OF_1970) * _SECONDS_IN_A_DAY).round(_DATENUM_DECIMALS)
        if self.clock is None and values.null_count() < len(values):
            self._learn_clock(values.drop_nulls()[0], role)
        return values if self._ticks_per_second == 1 else values / self._ticks_per_second

    def _learn_clock(self, first_time: float, role: str) -> None:
        """The size of a file's first time tells what its numbers count, and from when."""
        self._ticks_per_second = 1e3 if role == "millis" else 1.0
        while first_time / self._ticks_per_second > _LATEST_UNIX:
            self._ticks_per_second *= 1e3
        self.clock = "unix" if first_time / self._ticks_per_second >= EARLIEST_UNIX else "relative"

    def _from_iso(self, column: pl.Series, first_cell: pl.Series) -> pl.Series | None:
        """None unless every cell is in one and the same of the ISO formats."""
        for iso_format in _ISO_FORMATS:
            if first_cell.str.to_datetime(iso_format, time_unit="us", strict=False).null_count():
                continue
            moments = column.str.to_datetime(iso_format, time_unit="us", strict=False, cache=False)
            if moments.null_count() == column.null_count():
                self.clock = "date"
                return _unix_seconds(moments) if iso_format.endswith("Z") else self._from_local(moments)
        return None

    def _from_text(self, column: pl.Series) -> pl.Series:
        parts = column.str.to_lowercase().str.extract_groups(_WRITTEN_TIME).struct.unnest()
        cells.refuse_unread(column, parts["hours"], _NOT_A_TIME)
        since_midnight = _seconds_since_midnight(parts)
        if parts["first"].is_null().all():  # No cell has a date.
            self.clock = "relative"
            return since_midnight

        self.clock = "date"
        on_the_wall = self._dates.days_since_1970(column, parts) * _SECONDS_IN_A_DAY + since_midnight
        cells.refuse_unread(column, on_the_wall, _NOT_A_TIME)
        by_own_zone = on_the_wall - _seconds_ahead_of_utc(parts)
        names_its_zone = parts["zone"].is_not_null() | parts["sign"].is_not_null()
        if self._zone == "UTC" or names_its_zone.all():
            return by_own_zone
        moments = (on_the_wall * _MICROSECONDS_IN_A_SECOND).round().cast(pl.Int64).cast(pl.Datetime("us"))
        return by_own_zone.zip_with(names_its_zone, self._from_local(moments.alias(column.name)))

    def _from_local(self, moments: pl.Series) -> pl.Series:
        """UTC seconds from datetimes that name no zone."""
        if self._zone == "UTC":
            return _unix_seconds(moments)
        zoned = moments.dt.replace_time_zone(self._zone, ambiguous="null", non_existent="null")
        cells.refuse_unread(moments, zoned, f"which a clock change in {self._zone} repeats or skips; save times in UTC")
        return _unix_seconds(zoned)


def _unix_seconds(moments: pl.Series) -> pl.Series:
    return moments.dt.epoch("us") / _MICROSECONDS_IN_A_SECOND


def _seconds_since_midnight(parts: pl.DataFrame) -> pl.Series:
    hours = pl.col("hours").cast(pl.Int64)
    half = pl.col("half")
    hours_of_24 = pl.when(half == "am").then(hours % 12).when(half == "pm").then(hours % 12 + 12).otherwise(hours)
    minutes = pl.col("minutes").cast(pl.Int64)
    seconds = pl.col("seconds").str.replace("[,:]", ".").cast(pl.Float64).fill_null(0)
    return parts.select(hours_of_24 * 3600 + minutes * 60 + seconds).to_series()


def _seconds_ahead_of_utc(parts: pl.DataFrame) -> pl.Series:
    hours = pl.col("zone_hours").cast(pl.Int64).fill_null(0)
    minutes = pl.col("zone_minutes").cast(pl.Int64).fill_null(0)
    apart = hours * 3600 + minutes * 60
    return parts.select(pl.when(pl.col("sign") == "-").then(-apart).otherwise(apart)).to_series()


class _WrittenDate(NamedTuple):
    """A date's three parts in the order in which they were written, as `_DATE` names them."""

    first: str
    middle: str
    last: str

    def evident_order(self) -> str | None:
        """The order, where a whole year or a month's name gives it away."""
        if len(self.first) == 4 and self.first.isdigit():
            return "ymd"
        if self.first.isalpha():
            return "mdy"
        if self.middle.isalpha():
            return "dmy"
        return None

    def as_iso(self, order: str) -> str:
        """Year, month and day with hyphens, taking the parts to be in `order`."""
        year, month, day = (self[order.index(letter)] for letter in "ymd")
        if len(year) == 2:
            year = f"20{year}"
        if month[:3] in _MONTHS:
            month = str(_MONTHS.index(month[:3]) + 1)
        return f"{year}-{month}-{day}"


class _DateReader:
    """Reads one file's dates. It never guesses which part is the day and which the month."""

    def __init__(self, order: str) -> None:
        if order and order not in _DATE_ORDERS:
            raise UserError("--date-order is dmy, mdy or ymd")
        self._order = order  # the user's, or else the first that the dates show

    def days_since_1970(self, column: pl.Series, parts: pl.DataFrame) -> pl.Series:
        """Each cell's day; null where it has none that the calendar knows.

        Args:
            column: The cells, for messages.
            parts: The groups of `_WRITTEN_TIME` in each cell.
        """
        date_columns = list(_WrittenDate._fields)
        distinct = parts.select(date_columns).drop_nulls().unique(maintain_order=True)
        iso_dates = []
        for date in map(_WrittenDate._make, distinct.iter_rows()):
            order = date.evident_order() or self._order_of_numbers(column, distinct)
            iso_dates.append(date.as_iso(order))
        days = pl.Series(iso_dates).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
        return parts.join(distinct.with_columns(day=days), on=date_columns, how="left", maintain_order="left")["day"]

    def _order_of_numbers(self, column: pl.Series, dates: pl.DataFrame) -> str:
        if self._order:
            return self._order
        if (dates["last"].str.len_chars() == 4).all():  # With a year of two digits, any part could be the year.
            first = dates["first"].cast(pl.Int64, strict=False)
            middle = dates["middle"].cast(pl.Int64, strict=False)
            first_is_day = (first > len(_MONTHS)).any()
            middle_is_day = (middle > len(_MONTHS)).any()
            if first_is_day != middle_is_day:
                self._order = "dmy" if first_is_day else "mdy"
                return self._order
            if (first == middle).all():
                return "dmy"  # Both orders agree on these dates, and later ones may yet tell.
        raise cells.BadCell(
            column, column.is_not_null(), "where day and month could be swapped; give --date-order dmy or mdy"
        )
