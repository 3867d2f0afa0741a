"""From a block of cells to the samples of each animal and recording in it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.times import Clock
from ethoedge.recordings import cells
from ethoedge.recordings.bursts import burst_channels, unpack_bursts
from ethoedge.recordings.headers import TablePlan
from ethoedge.recordings.layouts import LABEL_ROLES, TIME_ROLES
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.rows import Block, NumberedRows, data_rows, group_rows
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.series import label_code
from ethoedge.recordings.time_cells import TimeReader
from ethoedge.signals.sensors import ACCELERATION, CHANNELS
from ethoedge.signals.spec import check_rate
from ethoedge.signals.units import unit_conversion

_STARTS_WITH_HOURS = r"^\s*\d+:"


class SeriesKey(NamedTuple):
    """What tells one series of a file from another."""

    animal: str
    recording: str


class BlockDecoder:
    """Decodes one file's blocks, in order. Making one refuses a file that lacks what samples need.

    Attributes:
        channels: The columns of the samples' values. A file of bursts has none until its first is decoded.
        label_names: The names by code, which grow as labels are met.
        stated_rate_hz: The rate of a table with no times; None where it has them.
        stated_start: The time of such a table's first sample.
    """

    def __init__(self, path: Path, plan: TablePlan, options: ReadOptions) -> None:
        self._path = path
        self._plan = plan
        if plan.layout.raw_counts and not options.units:
            raise UserError("it holds raw counts with no scale; give the tag's calibration, as in --units 512/g@2048")
        self._units = f"{plan.units},{options.units}".strip(",")  # Later entries win.

        self._time_role = next((role for role in TIME_ROLES if role in plan.columns), None)
        self.stated_rate_hz = None if self._time_role else _stated_rate(plan, options)
        self._time_reader = TimeReader(options.date_order or plan.date_order, options.timezone)
        self.stated_start = 0.0
        if self.stated_rate_hz and plan.start:
            self.stated_start = self._time_reader.seconds(pl.Series("start", [plan.start]))[0]

        self._has_bursts = "burst" in plan.columns
        self.channels = () if self._has_bursts else _channels_in_columns(plan)
        self.label_names = [""]

    @property
    def clock(self) -> Clock:
        """How the file has written its times."""
        return self._time_reader.clock or "relative"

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
        if self._units:
            conversion = unit_conversion(self._units, self.channels)
            values = (values - conversion.zero) * conversion.gain
        yield from self._by_series(rows, Samples(times=times, values=values, labels=self._label_codes(rows.frame)))

    def _times(self, rows: NumberedRows) -> np.ndarray:
        """(rows,) seconds."""
        frame = rows.frame
        if not self._time_role:
            return np.zeros(len(frame))
        stamps = frame[self._time_role]
        if "date" in frame.columns and _are_times_of_day(stamps):
            stamps = (cells.text(frame["date"]) + " " + cells.text(stamps)).alias("time")
        with cells.naming_lines(rows.lines):
            seconds = self._time_reader.seconds(stamps, self._time_role).to_numpy()
            has_time = np.isfinite(seconds)
            if not has_time.all():
                shown = stamps.cast(pl.String).fill_null("")
                raise cells.BadCell(shown, pl.Series(~has_time), "and every row needs a time")
        return seconds

    def _values(self, rows: NumberedRows) -> np.ndarray:
        """(rows, channels), in the file's units."""
        with cells.naming_lines(rows.lines):
            by_channel = [cells.numbers(rows.frame[channel]).to_numpy() for channel in self.channels]
        return np.stack(by_channel, dtype=np.float32).T

    def _label_codes(self, frame: pl.DataFrame) -> np.ndarray:
        """(rows,) codes into `label_names`."""
        groups = group_rows(frame, [role for role in LABEL_ROLES if role in frame.columns])
        codes = []
        for written_labels in groups.names:
            if self._plan.layout.first_label_leads and written_labels and not written_labels[0]:
                written_labels = ()
            codes.append(label_code(self.label_names, map(self._label, written_labels)))
        return np.array(codes, np.int32)[groups.of_row]

    def _label(self, written: str) -> str:
        if self._plan.label_by_number:
            return self._plan.label_by_number.get(_as_whole_number(written), written)
        return "" if written.lower() in self._plan.layout.unlabelled else written

    def _by_series(self, rows: NumberedRows, samples: Samples) -> Iterator[tuple[SeriesKey, Samples]]:
        roles: list[str] = [role for role in ("animal", "recording") if role in rows.frame.columns]
        groups = group_rows(rows.frame, roles)
        for number, (names, own_rows) in enumerate(zip(groups.names, groups.members())):
            name_by_role = dict(zip(roles, names))
            if name_by_role.get("animal") == "":
                with cells.naming_lines(rows.lines):
                    nameless = pl.Series(groups.of_row == number)
                    raise cells.BadCell(rows.frame["animal"].fill_null(""), nameless, "and every row needs one")
            yield self._series_key(name_by_role), samples.take(own_rows)

    def _series_key(self, name_by_role: dict[str, str]) -> SeriesKey:
        plan = self._plan
        animal = name_by_role.get("animal") or plan.animal or self._path.name.split(".")[0]
        if plan.label_by_number:
            animal = _as_whole_number(animal)
        # These layouts have no times, and spread an animal over files that each count from 0.
        file_is_recording = plan.layout.rate or plan.label_by_number
        recording = name_by_role.get("recording", self._path.stem if file_is_recording else "")
        return SeriesKey(animal=animal, recording=recording)


def _stated_rate(plan: TablePlan, options: ReadOptions) -> float:
    rate_hz = plan.rate or options.rate
    if not rate_hz:
        raise UserError("it has no time column; name one with --columns time=NAME, or give --rate")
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
