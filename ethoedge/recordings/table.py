"""The one table reader: any layout in, a Series for each animal and recording out."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import LABEL_JOINER
from ethoedge.recordings import cells
from ethoedge.recordings.blocks import open_blocks
from ethoedge.recordings.layouts import LABELS
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Samples, Series, Spool
from ethoedge.recordings.sniff import TablePlan
from ethoedge.signals.sensors import ACCELERATION, CHANNELS
from ethoedge.signals.spec import check_rate
from ethoedge.signals.units import unit_conversion

_LOWEST_RATE_HZ = 0.95


@dataclass
class Table:
    path: Path
    layout: str
    series: list[Series]
    notes: list[str] = field(default_factory=list)


def read_table(path: Path, options: ReadOptions, progress: Callable[[float], None]) -> Table:
    try:
        plan, blocks = open_blocks(path, options)
        reader = _Reader(path, plan, options)
        for block in blocks:
            try:
                reader.take(block.frame)
            except cells.BadCell as error:
                raise UserError(f"line {block.first_line + reader.line_of(error.row)}: {error}") from None
            progress(block.progress)
        return reader.finish()
    except (UserError, cells.BadCell) as error:
        raise UserError(f"{path}: {error}") from None
    except (EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        raise UserError(f"{path} is damaged or cut short: {str(error).splitlines()[0][:120]}") from None


def label_code(names: list[str], parts: list[str]) -> int:
    """The code for a set of labels, added to `names` if it is new."""
    name = LABEL_JOINER.join(sorted({piece.strip() for part in parts for piece in part.split(LABEL_JOINER)} - {""}))
    if name not in names:
        names.append(name)
    return names.index(name)


class _Reader:
    def __init__(self, path: Path, plan: TablePlan, options: ReadOptions) -> None:
        self.path, self.plan, self.options = path, plan, options
        if plan.layout.raw_counts and not options.units:
            raise UserError("it holds raw counts with no scale; give the tag's calibration, as in --units 512/g@2048")
        self.time_role = next((role for role in ("time", "millis", "datenum") if role in plan.columns), None)
        self.rate = None if self.time_role else plan.rate or options.rate
        if not (self.time_role or self.rate):
            raise UserError("it has no time column; name one with --columns time=NAME, or give --rate")
        if self.rate:
            check_rate(self.rate)
        self.times = cells.TimeReader(options.date_order or plan.date_order, options.timezone)
        self.origin = self.times.seconds(pl.Series("start", [plan.start]))[0] if plan.start and self.rate else 0.0
        self.channels = tuple(name for name in CHANNELS if name in plan.columns)
        if not {"burst", *ACCELERATION.channels} & set(plan.columns):
            raise UserError("it has no acceleration column: ax, ay or az")
        self.label_names = [""]
        self.series: dict[tuple[str, str], Series] = {}
        self.spool: Spool | None = None
        self.empty_rows = 0
        self._rows: np.ndarray | None = None

    def line_of(self, row: int) -> int:
        return row if self._rows is None else int(self._rows[row])

    def _only(self, frame: pl.DataFrame, keep: pl.Series) -> pl.DataFrame:
        if keep.all():
            return frame
        rows = np.flatnonzero(keep.to_numpy())
        self._rows = rows if self._rows is None else self._rows[rows]
        return frame.filter(keep)

    def _without_furniture(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Drop empty rows, comments and repeats of the header."""
        if self.plan.header and frame.schema.get("ax") == pl.String:
            heading = self.plan.header[self.plan.columns["ax"]]
            frame = self._only(frame, frame["ax"].str.strip_chars().ne_missing(heading))
        first = frame.columns[0]
        if frame.schema[first] == pl.String and frame[frame.columns[1]].null_count():
            comment = frame[first].str.starts_with("#").fill_null(False) & frame[frame.columns[1]].is_null()
            frame = self._only(frame, ~comment)
        if frame[first].null_count() or frame.schema.get("ax") == pl.String:
            filled = [cells.text(frame[name]).is_not_null() for name in frame.columns]
            frame = self._only(frame, pl.DataFrame(filled).select(pl.any_horizontal(pl.all())).to_series())
        return frame

    def take(self, frame: pl.DataFrame) -> None:
        self._rows = None
        frame = self._without_furniture(frame)
        if "burst" in frame.columns:
            frame = self._only(frame, cells.text(frame["burst"]).is_not_null())
        if frame.is_empty():
            return
        times = self._read_times(frame)
        if "burst" in frame.columns:
            frame, times, values = self._unpack_bursts(frame, times)
        else:
            values = np.stack([cells.numbers(frame[name]).to_numpy() for name in self.channels], dtype=np.float32).T
        if units := f"{self.plan.units},{self.options.units}".strip(","):
            zero, gain = unit_conversion(units, self.channels)
            values = (values - zero) * gain

        label_roles = [role for role in LABELS if role in frame.columns]
        label_keys, label_numbers = self._distinct(frame, label_roles)
        if self.plan.layout.first_label_leads:
            label_keys = [key if key and key[0] else () for key in label_keys]
        codes = np.array([label_code(self.label_names, [*map(self._label, key)]) for key in label_keys], np.int32)
        samples = Samples(times, values, codes[label_numbers])

        key_roles: list[str] = [role for role in ("animal", "recording") if role in frame.columns]
        keys, numbers = self._distinct(frame, key_roles)
        order = None if (numbers[1:] >= numbers[:-1]).all() else np.argsort(numbers, kind="stable")
        edges = np.r_[0, np.cumsum(np.bincount(numbers))]
        for number, key in enumerate(keys):
            named = dict(zip(key_roles, key))
            if named.get("animal") == "":
                raise cells.BadCell(
                    frame["animal"].fill_null(""), pl.Series(numbers == number), "and every row needs one"
                )
            rows = slice(edges[number], edges[number + 1])
            self._store(named, samples.take(rows if order is None else order[rows]))

    def _label(self, name: str) -> str:
        if self.plan.label_names:
            return self.plan.label_names.get(self._whole(name), name)
        return "" if name.lower() in self.plan.layout.unlabelled else name

    @staticmethod
    def _whole(name: str) -> str:
        """BEBE writes its ids as floats."""
        try:
            return str(round(float(name)))
        except (ValueError, OverflowError):
            return name

    @staticmethod
    def _distinct(frame: pl.DataFrame, roles: list[str]) -> tuple[list[tuple[str, ...]], np.ndarray]:
        """The distinct tidy values of some columns in order of first sight, and each row's number among them."""
        if not roles:
            return [()], np.zeros(len(frame), np.int32)
        changed = pl.any_horizontal(pl.col(role).ne_missing(pl.col(role).shift()) for role in roles)
        starts = np.union1d([0], frame.select(changed.arg_true()).to_series().to_numpy()).astype(np.int64)
        runs = pl.DataFrame([cells.names(frame[role].gather(starts)) for role in roles])
        distinct = runs.unique(maintain_order=True)
        numbers = runs.join(distinct.with_row_index(), on=roles, how="left", maintain_order="left")["index"]
        return distinct.rows(), np.repeat(numbers.to_numpy().astype(np.int32), np.diff(np.r_[starts, len(frame)]))

    def _read_times(self, frame: pl.DataFrame) -> np.ndarray:
        if not self.time_role:
            return np.zeros(len(frame))
        stamps = frame[self.time_role]
        if "date" in frame.columns and stamps.dtype == pl.String and stamps.head(1).str.contains(r"^\s*\d+:").all():
            stamps = (cells.text(frame["date"]) + " " + cells.text(stamps)).alias("time")
        seconds = self.times.seconds(stamps, self.time_role).to_numpy()
        if not (timed := np.isfinite(seconds)).all():
            raise cells.BadCell(stamps.cast(pl.String).fill_null(""), pl.Series(~timed), "and every row needs a time")
        return seconds

    def _unpack_bursts(self, frame: pl.DataFrame, times: np.ndarray) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
        axes = cells.text(frame["burst_axes"]).fill_null("").str.to_lowercase()
        self.channels = self.channels if self.spool else tuple(f"a{axis}" for axis in "xyz" if axis in axes[0])
        counts = cells.text(frame["burst"]).str.extract_all(r"\S+")
        width = max(len(self.channels), 1)
        if (bad := (axes != "".join(name[1] for name in self.channels)) | (counts.list.len() % width != 0)).any():
            raise cells.BadCell(axes, bad, "which does not fit the other bursts or this one's length")
        lengths = counts.list.len().to_numpy().astype(np.int64) // width
        row = np.repeat(np.arange(len(frame)), lengths)
        within = np.arange(len(row)) - (np.cumsum(lengths) - lengths)[row]
        times = times[row] + within / cells.numbers(frame["burst_rate"]).to_numpy()[row]
        self._rows = np.repeat(np.arange(len(frame)) if self._rows is None else self._rows, lengths * width)
        values = cells.numbers(counts.explode()).to_numpy().astype(np.float32).reshape(-1, width)
        self._rows = self._rows[::width]
        return frame.drop("burst")[row], times, values

    def _store(self, named: dict[str, str], samples: Samples) -> None:
        animal = named.get("animal") or self.plan.animal or self.path.name.split(".")[0]
        animal = self._whole(animal) if self.plan.label_names else animal
        key = animal, named.get("recording", self.path.stem if self.plan.layout.rate or self.plan.label_names else "")
        self.spool = self.spool or Spool(len(self.channels))
        if key not in self.series:
            self.series[key] = Series(self.path, *key, self.channels, self.label_names, self.spool, tag=animal)
        series = self.series[key]
        if self.rate:
            samples = samples._replace(times=self.origin + (series.rows + np.arange(len(samples.times))) / self.rate)
        elif np.isnan(samples.values[:, 0]).any():
            # GPS rows share their times with samples, so they must not count towards the rate.
            has_speed = self.channels[-1] == "speed"
            blank = np.isnan(samples.values[:, : len(self.channels) - has_speed]).all(1)
            fixes = blank & np.isfinite(samples.values[:, -1])
            if fixes.any():
                series.fixes.append(samples.take(fixes))
                series.filled.add("speed")
            self.empty_rows += int(blank.sum() - fixes.sum())
            samples = samples.take(~blank)
        if len(samples.times):
            series.append(samples)

    def finish(self) -> Table:
        found = [series for series in self.series.values() if series.rows]
        if not found:
            raise UserError("it has a header and no samples")
        repeats = 0
        for series in found:
            series.clock = self.times.clock or "relative"
            repeats += series.settle()
        timed = sorted((series for series in found if not math.isnan(series.rate_hz)), key=lambda series: series.rows)
        if not (timed or self.options.rate):
            raise UserError("its times never advance, so it has no rate; mend the time column")
        usual = timed[-1].rate_hz if timed else self.options.rate or 0
        if usual < _LOWEST_RATE_HZ:
            raise UserError(
                f"its rows are {1 / usual:.4g} s apart, so they are activity summaries and not raw samples; export "
                "the raw acceleration, or if the times are in milliseconds give --columns millis=NAME"
            )
        for series in found:
            series.rate_hz = series.rate_hz if series.rate_hz >= _LOWEST_RATE_HZ else usual
            check_rate(series.rate_hz)
        notes = {
            f"{repeats:,} rows repeat others exactly, and count once": repeats,
            f"{self.empty_rows:,} rows hold no acceleration": self.empty_rows,
            f"no animal column, so the animal is called {found[0].animal}": "animal" not in self.plan.columns,
        }
        said = [f"{self.path.name}: {note}" for note, applies in notes.items() if applies]
        return Table(self.path, self.plan.layout.name, found, said)
