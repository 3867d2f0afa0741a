"""Columns of times as seconds. A time that could be read two ways is an error."""

import numpy as np
import polars as pl

from ethoedge.core.dates import WRITTEN_TIME, DateOrder, WrittenDate
from ethoedge.core.errors import UserError
from ethoedge.core.times import EARLIEST_UNIX, Clock, iso, time_zone
from ethoedge.recordings import cells
from ethoedge.signals.spec import MAX_RATE_HZ

TICKS_PER_SECOND = {"time": 1.0, "millis": 1e3, "micros": 1e6, "nanos": 1e9}  # by role

_SECONDS_IN_A_DAY = 86400.0
_MICROSECONDS_IN_A_SECOND = 1e6
_DATENUM_OF_1970 = 719_529  # in MATLAB's days
_SERIAL_OF_1970 = 25_569  # in a spreadsheet's
_MOST_DAYS_SINCE_1970 = 50_000
_DAYS_DECIMALS = 4  # of a second; a float that counts days holds no more
_LATEST_UNIX = 1e11  # the year 5138; a larger number is in ms, µs or ns
_CELLS_TO_JUDGE_BY = 1000
_SHORTEST_MONTH = 27 * _SECONDS_IN_A_DAY
_OVER_MIDNIGHT_SECONDS = 7200

_NOT_A_NUMBER = r":|\d[-/]\d|\d\.\d+\.\d+$"  # a clock face, 13/05 or 13.05.2024
# polars reads these itself, many times quicker than the pattern below.
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.3fZ", "%Y-%m-%d %H:%M:%S%.3f", "%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%d %H:%M:%S%.f")

_NOT_A_TIME = "which is not a time; write seconds or 2024-05-13T14:44:00.000Z"


class TimeReader:
    """Reads one file's times, holding to the form that its first ones had.

    Args:
        date_order: As for --date-order; or "" to take it from the dates, where they show it.
        zone: The time zone of times that name none.
        seconds_ahead_of_utc: The zone that the file names for all its times, which wins over that.

    Attributes:
        clock: How the file writes its times. None until one has been read.
        ticks_per_second: Of times that are plain numbers; None for any others.
        are_times_of_day: Whether they are clock faces with no date.
    """

    def __init__(self, date_order: str, zone: str, seconds_ahead_of_utc: float | None = None) -> None:
        self._order = DateOrder(date_order)
        time_zone(zone)  # Refuses an unknown one.
        self._zone = None if zone.upper() == "UTC" or seconds_ahead_of_utc is not None else zone
        self._seconds_ahead = seconds_ahead_of_utc or 0.0
        self._day_of_1970: int | None = None  # where numbers count days
        self._last_on_the_wall = np.empty(0)
        self.clock: Clock | None = None
        self.ticks_per_second: float | None = None
        self.are_times_of_day = False

    def seconds(self, column: pl.Series, role: str = "time") -> pl.Series:
        """UTC seconds, or seconds from a recording's start; null where a cell is empty.

        Args:
            column: Numbers, text, datetimes, times of day or durations.
            role: One of `TIME_ROLES`, which says what a number counts.
        """
        if column.dtype == pl.Time:
            column = column.cast(pl.String)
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
        if self.clock is None and values.null_count() < len(values):
            self._learn_clock(values.drop_nulls().head(_CELLS_TO_JUDGE_BY).to_numpy(), role)
        if self._day_of_1970 is not None:
            return self._from_wall(((values - self._day_of_1970) * _SECONDS_IN_A_DAY).round(_DAYS_DECIMALS))
        return values if self.ticks_per_second in (1, None) else values / self.ticks_per_second

    def _learn_clock(self, first_times: np.ndarray, role: str) -> None:
        """The size of a file's first times, and of their steps, tells what its numbers count, and from when."""
        steps = np.abs(np.diff(first_times))
        too_quick_for_seconds = role == "time" and steps.any() and np.median(steps[steps > 0]) < 0.9 / MAX_RATE_HZ
        for day_of_1970 in (_DATENUM_OF_1970, _SERIAL_OF_1970):
            is_recent = 0 < first_times[0] - day_of_1970 < _MOST_DAYS_SINCE_1970
            if role == "datenum" or (too_quick_for_seconds and is_recent):
                self._day_of_1970 = day_of_1970
                self.clock = "date"
                return
        ticks_per_second = TICKS_PER_SECOND[role]
        while _LATEST_UNIX < first_times[0] / ticks_per_second < np.inf:
            ticks_per_second *= 1e3
        self.ticks_per_second = ticks_per_second
        self.clock = "unix" if first_times[0] / ticks_per_second >= EARLIEST_UNIX else "relative"

    def _from_iso(self, column: pl.Series, first_cell: pl.Series) -> pl.Series | None:
        """None unless every cell is in one and the same of the ISO formats."""
        if self._order.given == "ydm":
            return None
        for iso_format in _ISO_FORMATS:
            if first_cell.str.to_datetime(iso_format, time_unit="us", strict=False).null_count():
                continue
            moments = column.str.to_datetime(iso_format, time_unit="us", strict=False, cache=False)
            if moments.null_count() == column.null_count():
                self.clock = "date"
                if iso_format.endswith("Z"):
                    return _unix_seconds(moments)
                self._refuse_month_at_midnight(_unix_seconds(moments))
                return self._from_local(moments)
        return None

    def _from_text(self, column: pl.Series) -> pl.Series:
        parts = column.str.to_lowercase().str.extract_groups(WRITTEN_TIME).struct.unnest()
        cells.refuse_unread(column, parts["hours"], _NOT_A_TIME)
        since_midnight = _seconds_since_midnight(parts)
        if parts["first"].is_null().all():  # No cell has a date.
            self.clock = "relative"
            self.are_times_of_day = True
            return since_midnight

        self.clock = "date"
        on_the_wall = self._days_since_1970(column, parts) * _SECONDS_IN_A_DAY + since_midnight
        cells.refuse_unread(column, on_the_wall, _NOT_A_TIME)
        self._refuse_month_at_midnight(on_the_wall)
        by_own_zone = on_the_wall - _seconds_ahead_of_utc(parts)
        names_its_zone = parts["zone"].is_not_null() | parts["sign"].is_not_null()
        if names_its_zone.all():
            return by_own_zone
        return by_own_zone.zip_with(names_its_zone, self._from_wall(on_the_wall.alias(column.name)))

    def _days_since_1970(self, column: pl.Series, parts: pl.DataFrame) -> pl.Series:
        """The day of each cell in `column`, from its `parts`; null where it has none that the calendar knows."""
        date_columns = list(WrittenDate._fields)
        distinct = parts.select(date_columns).drop_nulls().unique(maintain_order=True)
        dates = list(map(WrittenDate._make, distinct.iter_rows()))
        self._order.learn(dates)
        iso_dates = []
        for date in dates:
            order = self._order.of(date)
            if order is None:
                problem = "where day and month could be swapped; give --date-order dmy or mdy"
                raise cells.BadCell(column, column.is_not_null(), problem)
            iso_dates.append(date.as_iso(order))
        days = pl.Series(iso_dates).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
        joined = parts.join(distinct.with_columns(day=days), on=date_columns, how="left", maintain_order="left")["day"]
        cells.refuse_unread(column, joined, "which is not a date; if its parts are in another order, give --date-order")
        return joined

    def _refuse_month_at_midnight(self, on_the_wall: pl.Series) -> None:
        """Where the clock runs over midnight into the same day of the next month, day and month are swapped."""
        seconds = on_the_wall.to_numpy()
        before = self._last_on_the_wall
        self._last_on_the_wall = seconds[-1:].copy()
        if self._order.given:
            return
        seconds = np.concatenate([before, seconds])
        for row in np.flatnonzero(np.diff(seconds) > _SHORTEST_MONTH):
            earlier, later = seconds[row : row + 2]
            over_midnight = _SECONDS_IN_A_DAY - earlier % _SECONDS_IN_A_DAY + later % _SECONDS_IN_A_DAY
            days = [iso(moment).partition("T")[0] for moment in (earlier, later)]
            is_next_month = days[0][-2:] == days[1][-2:] and later - earlier < 32 * _SECONDS_IN_A_DAY
            if over_midnight < _OVER_MIDNIGHT_SECONDS and is_next_month:
                raise UserError(
                    f"its clock runs over midnight from {days[0]} to {days[1]}, so day and month look swapped; "
                    "give --date-order ydm for year, day, month, or the order that is right (ymd, dmy or mdy)"
                )

    def _from_wall(self, seconds: pl.Series) -> pl.Series:
        """UTC seconds from those that a clock on the wall shows."""
        if self._zone is None:
            return seconds - self._seconds_ahead
        return self._from_local((seconds * _MICROSECONDS_IN_A_SECOND).round().cast(pl.Int64).cast(pl.Datetime("us")))

    def _from_local(self, moments: pl.Series) -> pl.Series:
        """UTC seconds from datetimes that name no zone."""
        if self._zone is None:
            return _unix_seconds(moments) - self._seconds_ahead
        zoned = moments.dt.replace_time_zone(self._zone, ambiguous="null", non_existent="null")
        problem = f"which a clock change in {self._zone} repeats or skips; save times in UTC, or if the logger's clock "
        cells.refuse_unread(moments, zoned, problem + "did not change, give a fixed zone such as Etc/GMT-2 for UTC+2")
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
