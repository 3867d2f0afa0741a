"""`classify`: windows, bouts, time budgets and Movebank annotations, as CSV or Parquet."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.analysis.archive import ScoredSeries, score_archive
from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file, refuse_overwriting
from ethoedge.core.progress import task
from ethoedge.core.times import time_zone
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data, find_files
from ethoedge.recordings.writing import write_table

_PART_ROWS = 250_000


@dataclass
class ClassifySummary:
    windows: int
    behaviours: dict[str, int]
    faults: dict[str, int]
    files: dict[str, str]
    notes: list[str]


def _parts(tracks: list[ScoredSeries], seconds: float) -> Iterator[pl.DataFrame]:
    """The windows in bounded frames. `bout` counts up at each change of behaviour and at each break."""
    held: list[tuple[int, np.ndarray]] = []
    rows = bouts = 0
    names = list(dict.fromkeys(name for track in tracks for name in track.behaviours))
    about = pl.DataFrame([(t.animal, t.recording, t.tag) for t in tracks], ["animal", "recording", "tag"], orient="row")
    last = -1

    def frame() -> pl.DataFrame:
        nonlocal bouts, last
        joined = np.concatenate([part for _, part in held])
        opens = joined["first"] | (np.diff(joined["behaviour"], prepend=last) != 0)
        numbers = bouts + np.cumsum(opens)
        bouts, last = numbers[-1], joined["behaviour"][-1]
        return about[np.repeat([number for number, _ in held], [len(part) for _, part in held])].with_columns(
            start=joined["start"].round(4),
            end=(joined["start"] + seconds).round(4),
            behaviour=pl.Series([name or None for name in names], dtype=pl.String).gather(joined["behaviour"]),
            confidence=joined["confidence"].astype(float).round(4),
            novelty=joined["novelty"].astype(float).round(4),
            bout=numbers,
        )

    for number, track in enumerate(tracks):
        codes = np.array([names.index(name) for name in track.behaviours])
        for part in track.read():
            part["behaviour"] = codes[part["behaviour"]]
            held.append((number, part))
            if (rows := rows + len(part)) >= _PART_ROWS:
                yield frame()
                held, rows = [], 0
    if held:
        yield frame()


def _moment(column: str) -> pl.Expr:
    return (pl.col(column) * 1e3).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))


def _bouts(windows: pl.LazyFrame) -> pl.LazyFrame:
    firsts = pl.col("animal", "recording", "start").first()
    grouped = windows.drop_nulls("behaviour").group_by("bout")
    totals = pl.len().alias("windows"), pl.col("confidence").mean().round(4)
    return grouped.agg(firsts, pl.col("end").last(), pl.col("behaviour").first(), *totals).sort("bout").drop("bout")


def _budget(windows: pl.LazyFrame, seconds: float, zone: str | None) -> pl.LazyFrame:
    """By local day; or by recording, with no coverage, where there are no dates."""
    midnight = _moment("start").dt.convert_time_zone(zone or "UTC").dt.truncate("1d")
    period = midnight.alias("day") if zone else pl.col("recording")
    keys = ["animal", "day" if zone else "recording"]
    budget = windows.drop_nulls("behaviour").group_by("animal", period, "behaviour").agg(seconds=pl.len() * seconds)
    observed = pl.col("seconds").sum().over(keys)
    budget = budget.with_columns(share=(pl.col("seconds") / observed).round(4), observed_seconds=observed)
    if zone:
        length = (pl.col("day").dt.offset_by("1d") - pl.col("day")).dt.total_seconds()
        budget = budget.with_columns(
            coverage=(pl.col("observed_seconds") / length).round(6), day=pl.col("day").dt.date()
        )
    return budget.with_columns(pl.col("seconds", "observed_seconds").round(3)).sort(*keys, "behaviour")


def _movebank(windows: pl.LazyFrame) -> pl.LazyFrame:
    return windows.drop_nulls("behaviour").select(
        pl.col("tag").alias("tag-id"),
        pl.col("animal").alias("animal-id"),
        _moment("start").alias("timestamp"),
        pl.col("behaviour").alias("behaviour-classification"),
        pl.lit("machine").alias("behavior-according-to"),
    )


def classify_files(
    bundle: Bundle, data: Data, options: ReadOptions, outputs: dict[str, Path], day_zone: str, cluster: str | None
) -> ClassifySummary:
    """`outputs` maps windows, bouts, budget and movebank to their files."""
    time_zone(day_zone)
    inputs = [*find_files(data, options), *filter(None, [options.deployments])]
    for path in outputs.values():
        refuse_overwriting(path, inputs)
    if len({path.resolve() for path in outputs.values()}) < len(outputs):
        raise UserError("two outputs have the same name")
    seconds = bundle.signal.seconds
    with score_archive(bundle, data, options, False, cluster) as scored, tempfile.TemporaryDirectory() as folder:
        clocks = {track.clock for track in scored.tracks}
        if "relative" in clocks and len(clocks) > 1:
            raise UserError("some files have dates and others count from 0; classify them separately")
        if "movebank" in outputs and "relative" in clocks:
            raise UserError("Movebank needs dates, and these times count from a recording's start")
        for number, part in enumerate(_parts(scored.tracks, seconds)):
            part.write_ipc(Path(folder, f"{number:09d}.arrow"), compression="lz4")
        windows = pl.scan_ipc(sorted(Path(folder).iterdir()), glob=False)
        own_form = [_moment("start"), _moment("end")] * ("date" in clocks)
        tables = {
            "windows": windows.drop("tag", "bout").with_columns(own_form),
            "bouts": _bouts(windows).with_columns(own_form),
            "budget": _budget(windows, seconds, None if "relative" in clocks else day_zone.replace("utc", "UTC")),
            "movebank": _movebank(windows),
        }
        names = {
            text for track in scored.tracks for text in (track.animal, track.recording, track.tag, *track.behaviours)
        }
        with ExitStack() as stack, task("Writing"):
            for name, path in outputs.items():
                write_table(tables[name], stack.enter_context(atomic_file(path)), names)
        counts = dict(
            windows.drop_nulls("behaviour").group_by("behaviour").len().sort("behaviour").collect().iter_rows()
        )
    files = {name: str(path) for name, path in outputs.items()}
    return ClassifySummary(scored.windows, counts, dict(scored.faults), files, scored.notes)
