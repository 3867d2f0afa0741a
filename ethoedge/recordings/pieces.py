"""One animal's samples from one file, gathered in the file's order."""

from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.times import Clock
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.spool import Spool
from ethoedge.recordings.store import Extent, write_extents
from ethoedge.signals.sensors import layout_of

_ROWS_FOR_GLIMPSE = 16  # These nearly always show that every channel has values.
_SECONDS_IN_A_DAY = 86400


class SeriesKey(NamedTuple):
    """Whose some samples are."""

    animal: str  # "" where a tag was on none
    tag: str  # the same as `animal`, unless the file has a column for each
    recording: str


class PieceForm(NamedTuple):
    """What the pieces of one file have in common."""

    path: Path
    clock: Clock
    channels: tuple[str, ...]
    units: str  # that the values were converted from
    untimed_hz: float | None  # the rate of a table with no times


@dataclass(eq=False)
class Piece:
    """The samples of one animal and recording in one file.

    A lone fix is a row that holds only intermittent channels, such as a GPS row. It may share its time with a sample,
    so it is kept apart, where it does not count towards the rate.
    """

    key: SeriesKey
    form: PieceForm
    extents: list[Extent] = field(default_factory=list)
    rows: int = 0
    steps_back: list[np.ndarray] = field(default_factory=list)  # the rows that are earlier than the one before
    has_ties: bool = False  # whether two rows in a row share a time
    filled_channels: set[str] = field(default_factory=set)  # those that have a value somewhere
    lone_fixes: list[Samples] = field(default_factory=list)
    rows_before_fixes: list[np.ndarray] = field(default_factory=list)
    empty_rows: int = 0  # that were left out for holding no reading at all
    _last_time: float = -np.inf
    _days_passed: int = 0

    def add_timed(self, samples: Samples, spool: Spool) -> None:
        """Put `samples` that have times of their own in a `spool`. Rows with no continuous reading are not samples."""
        if np.isnan(samples.values[:, 0]).any():  # Most blocks pass this quick check.
            is_blank = np.isnan(samples.values[:, layout_of(self.form.channels).continuous]).all(axis=1)
            self._set_aside(samples.take(is_blank), rows_before=self.rows + np.cumsum(~is_blank)[is_blank])
            samples = samples.take(~is_blank)
        self._append(samples, spool)

    def add_untimed(self, samples: Samples, spool: Spool, origin: float) -> None:
        """Put `samples` in a `spool`, each row one period after the row before, and the first of all at `origin`."""
        assert self.form.untimed_hz
        row_numbers = self.rows + np.arange(len(samples.times))
        self._append(samples._replace(times=origin + row_numbers / self.form.untimed_hz), spool)

    def over_midnight(self, times_of_day: np.ndarray) -> np.ndarray:
        """The next `times_of_day` as seconds from the first day's start."""
        last = self._last_time % _SECONDS_IN_A_DAY if self.rows else times_of_day[0]
        steps = np.diff(times_of_day, prepend=last) / _SECONDS_IN_A_DAY
        late_from_yesterday = steps > 23 / 24
        days = self._days_passed + np.cumsum((steps < -1 / 2).astype(int) - late_from_yesterday)
        self._days_passed = int(days[-1])
        return times_of_day + days * _SECONDS_IN_A_DAY

    def _set_aside(self, blanks: Samples, rows_before: np.ndarray) -> None:
        """Of rows with no continuous reading, keep the lone fixes and count the rest."""
        layout = layout_of(self.form.channels)
        has_reading = np.isfinite(blanks.values[:, layout.intermittent])  # (rows, intermittent channels)
        is_fix = has_reading.any(axis=1)
        self.empty_rows += int(np.count_nonzero(~is_fix))
        if is_fix.any():
            fixes = blanks.take(is_fix)
            self.lone_fixes.append(fixes._replace(labels=np.zeros_like(fixes.labels)))
            self.rows_before_fixes.append(rows_before[is_fix])
            self.filled_channels.update(compress(layout.intermittent_channels, has_reading.any(axis=0)))

    def _append(self, samples: Samples, spool: Spool) -> None:
        times = samples.times
        if not len(times):
            return
        if not (times[0] > self._last_time and (times[1:] > times[:-1]).all()):
            steps = np.diff(times, prepend=self._last_time)
            self.steps_back.append(self.rows + np.flatnonzero(steps < 0))
            self.has_ties |= not steps.all()
        self._last_time = float(times[-1])
        self.rows += len(times)
        self.extents += write_extents(samples, self.form.path, spool)
        self._note_filled_channels(samples.values)

    def _note_filled_channels(self, values: np.ndarray) -> None:
        if len(self.filled_channels) == len(self.form.channels):
            return
        is_filled = np.isfinite(values[:_ROWS_FOR_GLIMPSE]).any(axis=0)
        if not is_filled.all():
            is_filled = np.isfinite(values).any(axis=0)
        self.filled_channels.update(compress(self.form.channels, is_filled))
