"""From a block of cells to the samples of each animal and recording in it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.times import Clock
from ethoedge.recordings import cells
from ethoedge.recordings.bursts import burst_channels, unpack_bursts
from ethoedge.recordings.headers import TablePlan, listed
from ethoedge.recordings.identity import facts_in, name_of
from ethoedge.recordings.layouts import LABEL_ROLES, POSSIBLE_ANIMAL, ROW_KIND
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.pieces import SeriesKey
from ethoedge.recordings.rows import Block, NumberedRows, data_rows, group_rows
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.series import label_code
from ethoedge.recordings.time_cells import TimeReader
from ethoedge.signals.sensors import ACCELERATION, CHANNELS, layout_of
from ethoedge.signals.spec import check_rate
from ethoedge.signals.units import unit_conversion

_STARTS_WITH_HOURS = r"^\s*\d+:"
_LEAST_ROWS_OF_AN_ANIMAL = 4  # A column with fewer for each value counts rows.


class BlockDecoder:
    """Decodes one file's blocks, in order. Making one refuses a file that lacks what samples need.

    Attributes:
        channels: The columns of the samples' values. A file of bursts has none until its first is decoded.
        units: That the values are converted from.
        label_names: The names by code, which grow as labels are met.
        untimed_hz: The rate of a table with no times; None where it has them.
        origin: The date from which its rows or its seconds count; 0 where it states none.
        time_reader: Knows how the file writes its times.
        guessed_animal: What its samples are called where nothing names their animal; else "".
    """

    def __init__(self, path: Path, plan: TablePlan, options: ReadOptions) -> None:
        self._path = path
        self._plan = plan
        self._facts = facts_in(path, options.pattern)
        self._animals_seen: set[str] = set()
        self.units = f"{plan.units},{options.units}".strip(",")  # Later entries win.
        is_named = "animal" in plan.columns or self._facts.animal or plan.animal
        self.guessed_animal = "" if is_named else plan.serial_number or name_of(path)

        self.untimed_hz = None if plan.time_role else _stated_rate(plan, options)
        date_order = plan.date_order or options.date_order
        self.time_reader = TimeReader(date_order, options.timezone, plan.seconds_ahead_of_utc)
        self.origin = 0.0
        if plan.start:
            start_reader = TimeReader(date_order, options.timezone, plan.seconds_ahead_of_utc)
            self.origin = start_reader.seconds(pl.Series("start", [plan.start]))[0]

        self._has_bursts = "burst" in plan.columns
        self.channels = () if self._has_bursts else _channels_in_columns(plan)
        self.label_names = [""]

    @property
    def clock(self) -> Clock:
        """How the file has written its times."""
        clock = self.time_reader.clock or "relative"
        return "date" if clock == "relative" and self.origin else clock

    def decode(self, block: Block) -> Iterator[tuple[SeriesKey, Samples]]:
        """The samples of each series in `block`, in the file's order. In a table with no times, every time is 0."""
        rows = data_rows(block, self._plan)
        if self._has_bursts:
            rows = rows.only(cells.text(rows.frame["burst"]).is_not_null())
        if rows.frame.is_empty():
            return

        times = self._times(rows)
        if self._has_bursts:
            self.channels = self.channels or burst_channels(rows.frame)
            rows, times, values = unpack_bursts(rows, times, self.channels)
        else:
            values = self._values(rows)
        if self.units:
            conversion = unit_conversion(self.units, self.channels)
            values = (values - conversion.zero) * conversion.gain
        yield from self._by_series(rows, Samples(times=times, values=values, labels=self._label_codes(rows.frame)))

    def _times(self, rows: NumberedRows) -> np.ndarray:
        """(rows,) seconds."""
        frame = rows.frame
        role = self._plan.time_role
        if not role:
            return np.zeros(len(frame))
        stamps = frame[role]
        if "date" in frame.columns and _are_times_of_day(stamps):
            stamps = (cells.text(frame["date"]) + " " + cells.text(stamps)).alias("time")
        with cells.naming_lines(rows.lines):
            seconds = self.time_reader.seconds(stamps, role).to_numpy()
            has_time = np.isfinite(seconds)
            if not has_time.all():
                shown = stamps.cast(pl.String).fill_null("")
                raise cells.BadCell(shown, pl.Series(~has_time), "and every row needs a time")
        return seconds + self.origin if self.origin and self.time_reader.clock == "relative" else seconds

    def _values(self, rows: NumberedRows) -> np.ndarray:
        """(rows, channels), in the file's units."""
        with cells.naming_lines(rows.lines):
            by_channel = [cells.numbers(rows.frame[channel]).to_numpy() for channel in self.channels]
        values = np.stack(by_channel, dtype=np.float32).T
        if ROW_KIND in rows.frame.columns:
            is_fix = cells.text(rows.frame[ROW_KIND]).str.to_uppercase().str.starts_with("GPS").fill_null(False)
            values[is_fix.to_numpy(), layout_of(self.channels).continuous] = np.nan
        return values

    def _label_codes(self, frame: pl.DataFrame) -> np.ndarray:
        """(rows,) codes into `label_names`."""
        groups = group_rows(frame, [role for role in LABEL_ROLES if role in frame.columns])
        codes = []
        for written_labels in groups.names:
            if self._plan.first_label_leads and written_labels and not written_labels[0]:
                written_labels = ()
            labels = list(filter(None, map(self._label, written_labels)))
            codes.append(label_code(self.label_names, labels or [self._facts.label]))
        return np.array(codes, np.int32)[groups.of_row]

    def _label(self, written: str) -> str:
        if self._plan.label_by_number:
            return self._plan.label_by_number.get(_as_whole_number(written), written)
        return "" if written.lower() in self._plan.layout.unlabelled else written

    def _by_series(self, rows: NumberedRows, samples: Samples) -> Iterator[tuple[SeriesKey, Samples]]:
        if POSSIBLE_ANIMAL in rows.frame.columns:
            values = group_rows(rows.frame, [POSSIBLE_ANIMAL]).names
            if len(values) * _LEAST_ROWS_OF_AN_ANIMAL <= len(rows.frame):
                self._require_one_animal(POSSIBLE_ANIMAL, [name for (name,) in values])
        roles: list[str] = [role for role in ("animal", "tag", "recording") if role in rows.frame.columns]
        groups = group_rows(rows.frame, roles)
        for number, (names, own_rows) in enumerate(zip(groups.names, groups.members())):
            name_by_role = dict(zip(roles, names))
            if name_by_role.get("animal") == "" and not name_by_role.get("tag"):  # A tag may be on no animal.
                with cells.naming_lines(rows.lines):
                    nameless = pl.Series(groups.of_row == number)
                    raise cells.BadCell(rows.frame["animal"].fill_null(""), nameless, "and every row needs one")
            yield self._series_key(name_by_role), samples.take(own_rows)

    def _require_one_animal(self, role: str, names: list[str]) -> None:
        self._animals_seen.update(filter(None, names))
        if len(self._animals_seen) > 1:
            header = self._plan.header[self._plan.columns[role]]
            first, second, *_ = sorted(self._animals_seen)
            raise UserError(
                f"its rows would all be one animal's, but {header!r} has {first!r} and {second!r}; "
                f"give --columns 'animal={header}' if they are different animals or sensors, or else --columns animal=-"
            )

    def _series_key(self, name_by_role: dict[str, str]) -> SeriesKey:
        plan = self._plan
        in_file = name_by_role.get("animal", plan.animal)
        if plan.label_by_number:
            in_file = _as_whole_number(in_file)
        if self._facts.animal and "animal" in name_by_role:
            self._require_one_animal("animal", [in_file])
        animal = self._facts.animal or self.guessed_animal or in_file
        # These layouts have no times, and spread an animal over files that each count from 0.
        file_is_recording = self.untimed_hz and (plan.layout.rate or plan.label_by_number)
        recording = name_by_role.get("recording", name_of(self._path) if file_is_recording else "")
        recording = "/".join(filter(None, dict.fromkeys([self._facts.recording, recording])))
        return SeriesKey(animal=animal, tag=name_by_role.get("tag") or in_file or animal, recording=recording)


def _stated_rate(plan: TablePlan, options: ReadOptions) -> float:
    rate_hz = plan.rate or options.rate or plan.layout.rate or options.assumed_rate
    if not rate_hz:
        found = f" among {listed(plan.unused)}" if plan.unused else ""
        raise UserError(f"it has no time column{found}; name one with --columns time=NAME, or give --rate")
    check_rate(rate_hz)
    return rate_hz


def _channels_in_columns(plan: TablePlan) -> tuple[str, ...]:
    if not set(ACCELERATION.channels) & set(plan.columns):
        raise UserError("it has no acceleration column: ax, ay or az")
    return tuple(channel for channel in CHANNELS if channel in plan.columns)


def _are_times_of_day(stamps: pl.Series) -> bool:
    return stamps.dtype == pl.String and stamps.head(1).str.contains(_STARTS_WITH_HOURS).all()


def _as_whole_number(written: str) -> str:
    """BEBE writes its numbers for animals and labels as floats, such as 3.000e+00."""
    try:
        return str(round(float(written)))
    except (ValueError, OverflowError):
        return written
