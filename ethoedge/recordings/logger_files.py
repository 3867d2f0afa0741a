"""Axivity .cwa, GENEActiv .bin and ActiGraph .gt3x files, which actfast decodes whole."""

from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.core.dates import seconds_ahead_of_utc
from ethoedge.core.errors import UserError
from ethoedge.recordings.rows import BinaryTable
from ethoedge.signals.sensors import ACCELERATION, ROTATION

_SAME_STEP_NS = 1000
_MOST_DRIFT = 0.1  # of a page's length; a longer wait for the next page is a gap
_STEPS_TO_JUDGE_BY = 1000


def open_logger_file(path: Path) -> BinaryTable:
    """The samples in the file at `path`."""
    import actfast

    try:
        decoded = actfast.read(path)
    except ValueError as error:
        raise UserError(f"it is damaged or cut short ({error}); export it as CSV with the maker's program") from None
    timeseries = next((table for table in decoded["timeseries"].values() if "acceleration" in table), None)
    if timeseries is None:
        raise UserError("it holds no raw acceleration")
    columns = dict(zip(ACCELERATION.channels, timeseries["acceleration"].T))
    if "gyroscope" in timeseries:
        columns |= dict(zip(ROTATION.channels, timeseries["gyroscope"].T))
    columns["time"] = _spread_over_pages(timeseries["datetime"]).view("datetime64[ns]")

    facts = {key: value.strip(" \0") for section in decoded["metadata"].values() for key, value in section.items()}
    zone = facts.get("Time Zone") or facts.get("TimeZone")
    return BinaryTable(
        name=decoded["format"],
        header=list(columns),
        rows=len(columns["time"]),
        read=lambda start, end: pl.LazyFrame({name: column[start:end] for name, column in columns.items()}),
        seconds_ahead_of_utc=seconds_ahead_of_utc(zone) if zone else None,
        animal=facts.get("Subject Code") or facts.get("Subject Name", ""),
    )


def _spread_over_pages(nanoseconds: np.ndarray) -> np.ndarray:
    """Only a page's first sample has a true time. The rest come at the nominal rate, which may be 2% off."""
    steps = np.diff(nanoseconds)
    if not len(steps):
        return nanoseconds
    nominal = int(np.median(steps[:_STEPS_TO_JUDGE_BY]))
    page_ends = np.flatnonzero((steps > nominal + _SAME_STEP_NS) | (steps < nominal - _SAME_STEP_NS))
    lengths = np.diff(page_ends, prepend=-1)
    excess = steps[page_ends] - nominal
    is_drift = np.abs(excess) < _MOST_DRIFT * nominal * np.minimum(lengths, np.median(lengths) if len(lengths) else 0)
    shares = np.where(is_drift, excess // lengths, 0)
    steps[: lengths.sum()] += shares.repeat(lengths)
    steps[page_ends] -= shares * lengths
    nanoseconds[1:] = nanoseconds[0] + np.cumsum(steps, out=steps)
    return nanoseconds
