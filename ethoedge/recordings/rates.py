"""From runs to series, each at one rate, and why that may not be possible."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.retiming import LOWEST_RATE_HZ, RowsAtRate, retime
from ethoedge.recordings.runs import SortedRun
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.series import Series
from ethoedge.recordings.table import Table
from ethoedge.recordings.time_cells import TICKS_PER_SECOND
from ethoedge.signals.rate_changes import SAME_RATE_IF_STEADY
from ethoedge.signals.sensors import SPEED
from ethoedge.signals.spec import MAX_RATE_HZ

_ROWS_TO_JUDGE_BY = 1000
_UNIT_NAMES = {"millis": "milliseconds", "micros": "microseconds", "nanos": "nanoseconds"}
_USUAL_RATES_HZ = (LOWEST_RATE_HZ, 950)  # so that only one unit fits


def as_series(
    runs: list[SortedRun], tables: Sequence[Table], options: ReadOptions, label_names: list[str]
) -> list[Series]:
    """A series for each rate in each run, with even times.

    Args:
        runs: Of all the files.
        tables: The files.
        options: Its `rate` is obeyed or refused.
        label_names: By code.
    """
    table_of = {table.path: table for table in tables}
    spans_of = {run: _spans(run, options.rate) for run in runs}
    usual_hz: dict[Path, float] = {}
    for run in sorted(runs, key=lambda run: run.store.rows):
        rate_hz = spans_of[run][0].rate_hz
        if rate_hz:
            usual_hz[run.store.path] = rate_hz

    all_series = []
    for run, spans in spans_of.items():
        for span in spans:
            # A few stray rows cannot tell their rate.
            stray_hz = None if run.has_ties else usual_hz.get(run.store.path)
            if run.store.rows == 1:
                stray_hz = stray_hz or options.rate
            rate_hz = run.form.untimed_hz or span.rate_hz or stray_hz
            if not rate_hz or not LOWEST_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
                raise UserError(f"{run.store.path}: {_why_no_rate(run, table_of[run.store.path])}")
            all_series.append(_series(run, span, rate_hz, label_names))
    if options.rate:
        _require_use_of(options.rate, all_series)
    return all_series


def _spans(run: SortedRun, stated_hz: float | None) -> list[RowsAtRate]:
    if run.form.untimed_hz:
        return [RowsAtRate(first_row=0, rows=run.store.rows, cadence=None)]
    return retime(run, stated_hz)


def _series(run: SortedRun, span: RowsAtRate, rate_hz: float, label_names: list[str]) -> Series:
    store = run.store[span.first_row : span.first_row + span.rows]
    start, end = store.start, store.end
    fixes = None
    if run.lone_fixes:
        fixes = Samples.join(run.lone_fixes)
        assert SPEED.fix_lasts_seconds
        rows = np.flatnonzero((fixes.times >= start - SPEED.fix_lasts_seconds) & (fixes.times <= end))
        fixes = fixes.take(rows[np.argsort(fixes.times[rows], kind="stable")])
    return Series(
        animal=run.key.animal,
        recording=run.key.recording,
        tag=run.key.tag,
        clock=run.form.clock,
        rate_hz=rate_hz,
        start=start,
        end=end,
        continues=run.continues or span.first_row > 0,
        channels=run.form.channels,
        filled_channels=run.filled_channels,
        units=run.form.units,
        label_names=label_names,
        store=store,
        lone_fixes=fixes,
    )


def _why_no_rate(run: SortedRun, table: Table) -> str:
    steps = np.diff(run.store[:_ROWS_TO_JUDGE_BY].times())
    if not len(steps):
        return "it has only one sample, so it has no rate; give --rate"
    step = float(np.median(steps))
    if step == 0 and not steps.any():
        return "its times never advance, so they do not tell its rate; mend the time column, or give --rate"
    if step == 0:
        return "many samples share each time, and no burst is long enough to tell the rate; give --rate"
    role = table.plan.time_role
    header = table.plan.used[role] if role else ""
    if step < 1 / MAX_RATE_HZ:
        return (
            f"its rows are {step:.3g} s apart, which no logger's are; if {header!r} is not in seconds, "
            "convert it, or leave it out with --columns time=- and give --rate"
        )
    problem = f"its rows are {step:.4g} s apart, so they are activity summaries; export the raw samples"
    for other_role, unit in _UNIT_NAMES.items():
        rate_hz = TICKS_PER_SECOND[other_role] / (step * table.ticks_per_second) if table.ticks_per_second else 0
        if _USUAL_RATES_HZ[0] <= rate_hz < _USUAL_RATES_HZ[1]:
            return (
                f"its times look like {unit}, at {rate_hz:.4g} Hz; if so, give --columns '{other_role}={header}', "
                f"or {other_role} in place of time. Otherwise {problem}"
            )
    return problem


def _require_use_of(stated_hz: float, all_series: list[Series]) -> None:
    """Among several files the rate may be meant for only some, but it is never ignored."""
    if not any(abs(series.rate_hz / stated_hz - 1) <= SAME_RATE_IF_STEADY for series in all_series):
        series = all_series[0]
        raise UserError(
            f"{series.path} is at {series.rate_hz:g} Hz by its own times, and --rate says {stated_hz:g}; leave --rate "
            "out, or if the times are wrong, leave them out with --columns time=-"
        )
