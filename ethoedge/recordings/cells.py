"""Columns of text as numbers and times. What cannot be read, or could be read two ways, is an error."""

import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import MISSING, tidy_name
from ethoedge.core.times import EARLIEST_UNIX, Clock, time_zone

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_OF_DAY = r"(?<h>\d{1,2}):(?<m>\d{1,2})(?::(?<s>\d{1,2}(?:[.,:]\d+)?))?\s*(?<half>am|pm)?"
_DATE = r"(?<a>\d{1,4}|[a-z]+)[-/. ]+(?<b>\d{1,2}|[a-z]+)[-/., ]+(?<c>\d{1,4})"
_ZONE = r"\s*(?<zone>z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zh>\d{1,2}):?(?<zm>\d{2})?)?"
_QUICK_FORMATS = ("%Y-%m-%dT%H:%M:%S%.3fZ", "%Y-%m-%d %H:%M:%S%.3f", "%Y-%m-%dT%H:%M:%S%.fZ", "%Y-%m-%d %H:%M:%S%.f")
_UNIX_DATENUM = 719_529


class BadCell(Exception):
    def __init__(self, cells: pl.Series, bad: pl.Series, problem: str) -> None:
        self.row = int(bad.arg_true()[0])
        super().__init__(f"{cells.name} is {str(cells[self.row])[:60]!r}, {problem}")


def text(cells: pl.Series) -> pl.Series:
    """Trimmed text, null where the cell says that it is missing."""
    trimmed = pl.col(cells.name).cast(pl.String).str.strip_chars().str.strip_chars('"')
    return cells.to_frame().select(pl.when(~trimmed.is_in(MISSING)).then(trimmed).alias(cells.name)).to_series()


def names(cells: pl.Series) -> pl.Series:
    tidy = text(cells).fill_null("")
    return tidy.replace({name: tidy_name(name) for name in tidy.unique()})


def numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_numeric():
        return cells
    cells = text(cells)
    digits = cells.str.replace_all("−", "-", literal=True).str.replace_all(r"[\s']", "")
    if digits.str.contains(",", literal=True).any():
        if digits.str.contains(r",\d{3}\.").any():
            digits = digits.str.replace_all(",", "", literal=True)
        elif digits.str.contains(r"\.\d{3},").any() or not digits.str.contains(".", literal=True).any():
            digits = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False)
    if (bad := values.is_null() & cells.is_not_null()).any():
        raise BadCell(cells, bad, "which is not a number; mend it or leave the cell empty")
    return values


class TimeReader:
    """Reads one file's times, holding to the form that its first ones had."""

    def __init__(self, date_order: str, zone: str) -> None:
        if date_order not in ("", "dmy", "mdy", "ymd"):
            raise UserError("--date-order is dmy, mdy or ymd")
        time_zone(zone)
        self.order, self.zone = date_order, "UTC" if zone.upper() == "UTC" else zone
        self.clock: Clock | None = None
        self._per_second = 1.0

    def seconds(self, cells: pl.Series, role: str = "time") -> pl.Series:
        if isinstance(cells.dtype, pl.Datetime):
            self.clock = "date"
            return cells.dt.epoch("us") / 1e6 if cells.dtype.time_zone else self._local(cells)
        if isinstance(cells.dtype, pl.Duration):
            cells = cells.dt.total_microseconds() / 1e6
        first = cells.drop_nulls().head(1000)
        if cells.dtype.is_numeric() or not first.cast(pl.String).str.contains(r":|\d[-/]\d|\d\.\d+\.\d+$").any():
            return self._from_numbers(numbers(cells).cast(pl.Float64), role)
        for pattern in _QUICK_FORMATS:
            if not first.head(1).str.to_datetime(pattern, time_unit="us", strict=False).null_count():
                moments = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
                if moments.null_count() == cells.null_count():
                    self.clock = "date"
                    return moments.dt.epoch("us") / 1e6 if pattern.endswith("Z") else self._local(moments)
        return self._from_text(text(cells))

    def _from_numbers(self, values: pl.Series, role: str) -> pl.Series:
        if role == "datenum":
            self.clock = "date"
            return ((values - _UNIX_DATENUM) * 86400).round(4)
        if self.clock is None and len(known := values.drop_nulls()):
            self._per_second = 1e3 if role == "millis" else 1.0
            while known[0] / self._per_second > 1e11:  # Unix times in ms, µs or ns
                self._per_second *= 1e3
            self.clock = "unix" if known[0] / self._per_second >= EARLIEST_UNIX else "relative"
        return values if self._per_second == 1 else values / self._per_second

    def _local(self, moments: pl.Series) -> pl.Series:
        if self.zone != "UTC":
            placed = moments.dt.replace_time_zone(self.zone, ambiguous="null", non_existent="null")
            if (bad := placed.is_null() & moments.is_not_null()).any():
                raise BadCell(moments, bad, f"which a clock change in {self.zone} repeats or skips; save times in UTC")
            moments = placed
        return moments.dt.epoch("us") / 1e6

    def _from_text(self, cells: pl.Series) -> pl.Series:
        pattern = rf"^(?:{_DATE}[t ,_]+)?{_OF_DAY}{_ZONE}$"
        parts = cells.str.to_lowercase().str.extract_groups(pattern).struct.unnest()
        self._refuse(cells, parts["h"].is_null())
        hours = parts["h"].cast(pl.Int64)
        hours = hours.zip_with(parts["half"].is_null(), hours % 12 + 12 * (parts["half"] == "pm").cast(pl.Int64))
        of_day = hours * 3600 + parts["m"].cast(pl.Int64) * 60
        of_day += parts["s"].str.replace("[,:]", ".").cast(pl.Float64).fill_null(0)
        if parts["a"].is_null().all():
            self.clock = "relative"
            return of_day
        self.clock = "date"
        written = self._days(cells, parts) * 86400.0 + of_day
        self._refuse(cells, written.is_null())
        stated = parts["zone"].is_not_null() | parts["sign"].is_not_null()
        ahead = parts["zh"].cast(pl.Int64).fill_null(0) * 3600 + parts["zm"].cast(pl.Int64).fill_null(0) * 60
        utc = written - ahead * (1 - 2 * (parts["sign"] == "-").fill_null(False).cast(pl.Int64))
        if self.zone == "UTC" or stated.all():
            return utc
        local = (written * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")).alias(cells.name)
        return utc.zip_with(stated, self._local(local))

    @staticmethod
    def _refuse(cells: pl.Series, unread: pl.Series) -> None:
        if (bad := unread & cells.is_not_null()).any():
            raise BadCell(cells, bad, "which is not a time; write seconds or 2024-05-13T14:44:00.000Z")

    def _days(self, cells: pl.Series, parts: pl.DataFrame) -> pl.Series:
        written = parts.select("a", "b", "c").drop_nulls().unique(maintain_order=True)
        days = []
        for a, b, c in written.iter_rows():
            order = "ymd" if len(a) == 4 and a.isdigit() else "mdy" if a.isalpha() else "dmy" if b.isalpha() else ""
            fields = dict(zip(order or self._day_order(cells, written), (a, b, c)))
            month = _MONTHS.index(fields["m"][:3]) + 1 if fields["m"][:3] in _MONTHS else fields["m"]
            days.append(f"{'20' * (len(fields['y']) == 2)}{fields['y']}-{month}-{fields['d']}")
        known = written.with_columns(day=pl.Series(days).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64))
        return parts.join(known, on=["a", "b", "c"], how="left", maintain_order="left")["day"]

    def _day_order(self, cells: pl.Series, written: pl.DataFrame) -> str:
        if not self.order:
            first, second = (written[part].cast(pl.Int64, strict=False) for part in "ab")
            if (written["c"].str.len_chars() == 4).all():
                if (first > 12).any() != (second > 12).any():
                    self.order = "dmy" if (first > 12).any() else "mdy"
                elif (first == second).all():
                    return "dmy"
            if not self.order:
                raise BadCell(
                    cells, cells.is_not_null(), "where day and month could be swapped; give --date-order dmy or mdy"
                )
        return self.order
