"""Read the clock of a run, a part at a time, and store even times in place of its stamps."""

from dataclasses import dataclass

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.times import in_own_form
from ethoedge.recordings.runs import SortedRun
from ethoedge.recordings.store import SampleStore
from ethoedge.signals.cadence import Cadence, tidy_rate
from ethoedge.signals.clocks import is_same_rate, read_clock

CHUNK_ROWS = 1 << 18
CONTEXT_ROWS = 1 << 13  # on each side of a chunk
LOWEST_RATE_HZ = 0.95  # 1 Hz, on a clock that runs slow

_BLENDED_ROWS = 64
_ROWS_TO_COMPARE = 5000
_LONGEST_TICK_IN_TURNS = 0.25  # seconds; over a longer one, a stride may come round again
_TURNS_RATIO = 0.5


@dataclass
class RowsAtRate:
    """Consecutive rows of a run."""

    first_row: int
    rows: int
    cadence: Cadence | None  # None where their stamps cannot tell it

    @property
    def rate_hz(self) -> float | None:
        """Tidied."""
        return tidy_rate(1 / self.cadence.period) if self.cadence else None


def retime(run: SortedRun, stated_hz: float | None) -> list[RowsAtRate]:
    """Make the times of a `run` even, and say where it has which rate. `stated_hz` is as for `read_clock`."""
    store = run.store
    spans: list[RowsAtRate] = []
    stamps_before = np.empty(0)  # as they were written
    foreseen = np.empty(0)  # the times that the chunk before gave to the first rows of this one
    for start in range(0, store.rows, CHUNK_ROWS):
        rows = min(CHUNK_ROWS, store.rows - start)
        stamps = store[start : start + rows + CONTEXT_ROWS].times()
        own = slice(len(stamps_before), len(stamps_before) + rows)
        if start:
            stamps = np.concatenate([stamps_before, stamps])
        reading = read_clock(stamps, stated_hz)
        if reading.clash is not None:
            raise _clash_error(run, stamps[reading.clash])

        ends = [*(span.first_row for span in reading.spans[1:]), len(stamps)]
        for span, end in zip(reading.spans, ends):
            _extend(spans, min(end, own.stop) - max(span.first_row, own.start), span.cadence)
        first_cadence = reading.spans[0].cadence
        if not start and first_cadence and first_cadence.style == "coarse":
            _refuse_taking_turns(run, store[: min(ends[0], _ROWS_TO_COMPARE)])

        stamps_before = stamps[own][-CONTEXT_ROWS:]
        if reading.times is not None:
            times = reading.times
            _blend(times[own], foreseen, first_cadence)
            store[start : start + rows].replace_times(times[own])
        foreseen = (stamps if reading.times is None else reading.times)[own.stop : own.stop + _BLENDED_ROWS]
    return spans


def _blend(times: np.ndarray, foreseen: np.ndarray, cadence: Cadence | None) -> None:
    """Two chunks smooth the same stamps a little differently, and the step between them must not look like a gap."""
    difference = foreseen - times[: len(foreseen)]
    if cadence and len(foreseen) and np.abs(difference).max() < 4 * cadence.period:
        times[: len(foreseen)] += difference[0] * np.linspace(1, 0, _BLENDED_ROWS)[: len(foreseen)]


def _extend(spans: list[RowsAtRate], rows: int, cadence: Cadence | None) -> None:
    """Rows too slow or too few to have a rate go with their neighbours, where they are lone samples."""
    if rows <= 0:
        return
    if cadence and cadence.period > 1 / LOWEST_RATE_HZ:
        cadence = None
    latest = spans[-1] if spans else None
    if latest is None or (cadence and latest.cadence and not is_same_rate(cadence, latest.cadence)):
        spans.append(RowsAtRate(latest.first_row + latest.rows if latest else 0, rows, cadence))
        return
    if cadence and latest.cadence:
        period = (latest.cadence.period * latest.rows + cadence.period * rows) / (latest.rows + rows)
        latest.cadence = latest.cadence._replace(period=period)
    latest.cadence = latest.cadence or cadence
    latest.rows += rows


def _refuse_taking_turns(run: SortedRun, first_rows: SampleStore) -> None:
    """Rows that share each stamp may be two tags. Each is then more like the next stamp's row than the next row."""
    samples = first_rows.read()
    stamps, counts = np.unique(samples.times, return_counts=True)
    count = int(np.median(counts))
    if count < 2 or len(stamps) < 10 or np.median(np.diff(stamps)) > _LONGEST_TICK_IN_TURNS:
        return
    acceleration = np.nan_to_num(samples.values[:, :3])
    to_next_row = np.abs(np.diff(acceleration, axis=0)).mean()
    to_next_stamp = np.abs(acceleration[count:] - acceleration[:-count]).mean()
    if to_next_stamp < _TURNS_RATIO * to_next_row:
        raise _clash_error(run, stamps[0])


def _clash_error(run: SortedRun, time: float) -> UserError:
    return UserError(
        f"{run.store.path}: {run.key.animal} has differing samples for the same time, "
        f"{in_own_form(time, run.form.clock)}; take the wrong rows out, or if it holds several animals or sensors, "
        "name their column with --columns animal=NAME"
    )
