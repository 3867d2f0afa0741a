"""An archive's classified windows and their bouts, read a part at a time so that memory stays bounded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from ethoedge.analysis.archive import ScoredSeries
from ethoedge.core.times import SECONDS_DECIMALS
from ethoedge.inference.bouts import Bouts, merge_bouts

PART_WINDOWS = 250_000  # A part ends once it has this many.
_SCORE_DECIMALS = 4


class _TimelinePart(NamedTuple):
    """Consecutive windows or bouts, of any number of series."""

    spans: Bouts  # Their behaviours are positions in the timeline's names.
    series: np.ndarray  # (rows,) positions in the timeline's series
    after_gap: np.ndarray  # (rows,): whether each opens a stretch, as the first of every series does

    def take(self, rows: slice) -> "_TimelinePart":
        """The same part with only these `rows`."""
        spans = Bouts._make(column[rows] for column in self.spans)
        return _TimelinePart(spans=spans, series=self.series[rows], after_gap=self.after_gap[rows])

    def followed_by(self, later: "_TimelinePart") -> "_TimelinePart":
        """This part's rows, and then those of a `later` one."""
        return _TimelinePart(
            spans=Bouts._make(np.concatenate(columns) for columns in zip(self.spans, later.spans)),
            series=np.concatenate([self.series, later.series]),
            after_gap=np.concatenate([self.after_gap, later.after_gap]),
        )


class BehaviourTimeline:
    """What each animal did, an animal after another, each in time order. Times are seconds."""

    def __init__(self, series: list[ScoredSeries], window_seconds: float) -> None:
        """Take the `series` that a BehaviourScorer scored, in windows that are `window_seconds` long."""
        self.series = series
        self.window_seconds = window_seconds
        # Each job numbered its behaviours as it met them. Here they get one numbering.
        self._names = list(dict.fromkeys(name for one in series for name in one.behaviour_codes))
        self._names_or_null = pl.Series([name or None for name in self._names], dtype=pl.String)
        self._identities = pl.DataFrame(
            {
                "animal": [one.animal for one in series],
                "recording": [one.recording for one in series],
                "tag": [one.tag for one in series],
            }
        )

    def window_frames(self) -> Iterator[pl.DataFrame]:
        """A row a window: animal, recording, tag, start, end, behaviour (null at a fault), confidence, novelty."""
        for part in self._window_parts():
            yield self._frame(part).with_columns(confidence=part.spans.confidence, novelty=part.spans.novelty)

    def bout_frames(self) -> Iterator[pl.DataFrame]:
        """A row a bout: animal, recording, start, end, behaviour, windows, confidence. A fault ends a bout."""
        for part in _merged(self._window_parts()):
            bouts = self._frame(part).with_columns(
                windows=pl.Series(part.spans.windows, dtype=pl.UInt32),
                confidence=pl.Series(part.spans.confidence).round(_SCORE_DECIMALS),
            )
            yield bouts.drop("tag").drop_nulls("behaviour")

    def _frame(self, part: _TimelinePart) -> pl.DataFrame:
        return self._identities[part.series].with_columns(
            start=part.spans.start,
            end=part.spans.end,
            behaviour=self._names_or_null.gather(part.spans.behaviour),
        )

    def _window_parts(self) -> Iterator[_TimelinePart]:
        rows_by_read: list[np.ndarray] = []
        series_by_read: list[int] = []
        held = 0
        for number, series in enumerate(self.series):
            shared_codes = np.array([self._names.index(name) for name in series.behaviour_codes])
            for rows in series.read():
                rows["behaviour"] = shared_codes[rows["behaviour"]]
                rows_by_read.append(rows)
                series_by_read.append(number)
                held += len(rows)
                if held >= PART_WINDOWS:
                    yield self._as_part(rows_by_read, series_by_read)
                    rows_by_read = []
                    series_by_read = []
                    held = 0
        if rows_by_read:
            yield self._as_part(rows_by_read, series_by_read)

    def _as_part(self, rows_by_read: list[np.ndarray], series_by_read: list[int]) -> _TimelinePart:
        """Values are rounded here, so that a bout's confidence is the mean of those in the table of windows."""
        rows = np.concatenate(rows_by_read)
        windows = Bouts(
            start=rows["start"].round(SECONDS_DECIMALS),
            end=(rows["start"] + self.window_seconds).round(SECONDS_DECIMALS),
            behaviour=rows["behaviour"],
            confidence=rows["confidence"].astype(float).round(_SCORE_DECIMALS),
            novelty=rows["novelty"].astype(float).round(_SCORE_DECIMALS),
            windows=np.ones(len(rows), int),
        )
        series = np.repeat(series_by_read, [len(read) for read in rows_by_read])
        return _TimelinePart(spans=windows, series=series, after_gap=rows["first"])


def _merged(parts: Iterable[_TimelinePart]) -> Iterator[_TimelinePart]:
    """The bouts of parts of windows. A part's last bout may go on in the next, so it is held back and merged again."""
    open_bout: _TimelinePart | None = None
    for part in parts:
        if open_bout is not None:
            part = open_bout.followed_by(part)
        bouts, first_rows = merge_bouts(part.spans, part.after_gap)
        merged = _TimelinePart(spans=bouts, series=part.series[first_rows], after_gap=part.after_gap[first_rows])
        yield merged.take(slice(0, -1))
        open_bout = merged.take(slice(-1, None))
    if open_bout is not None:
        yield open_bout
