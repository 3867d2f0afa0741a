"""Samples in a spool, which can be cut and joined without being read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.recordings.samples import Samples
from ethoedge.recordings.spool import Spool

_MOST_EXTENT_ROWS = 1 << 18
_LEAST_CHUNK_ROWS = 1 << 16  # Smaller extents are joined, since each chunk has a fixed cost.
_TIME_BYTES = 8
_VALUE_BYTES = 4  # and a label's


class Extent(NamedTuple):
    """Some rows of what was written at once: its times, then each channel, then its labels."""

    path: Path  # of the file that they came from
    spool: Spool
    offset: int  # bytes
    rows_written: int
    channel_count: int
    first_row: int
    rows: int
    label_codes: np.ndarray | None = None  # the study's code for each of the file's

    def part(self, start: int, end: int) -> "Extent":
        """Its rows from `start` up to `end`."""
        return self._replace(first_row=self.first_row + start, rows=end - start)

    @property
    def times_offset(self) -> int:
        """Where its first time is."""
        return self.offset + self.first_row * _TIME_BYTES

    def times(self) -> np.ndarray:
        """(rows,) seconds."""
        times = np.empty(self.rows, np.float64)
        self.spool.fill((self.times_offset, times))
        return times

    def read(self) -> Samples:
        """Its samples."""
        times = np.empty(self.rows, np.float64)
        by_channel = np.empty((self.channel_count, self.rows), np.float32)
        labels = np.empty(self.rows, np.int32)
        first = self.offset + self.rows_written * _TIME_BYTES + self.first_row * _VALUE_BYTES
        columns = [*by_channel, labels]
        stride = self.rows_written * _VALUE_BYTES
        self.spool.fill((self.times_offset, times), *zip(range(first, first + len(columns) * stride, stride), columns))
        return Samples(times, by_channel.T, labels if self.label_codes is None else self.label_codes[labels])


def write_extents(samples: Samples, path: Path, spool: Spool) -> list[Extent]:
    """Put `samples` of the file at `path` in a `spool`, a channel at a time, as tables give and windows want them."""
    extents = []
    for start in range(0, len(samples.times), _MOST_EXTENT_ROWS):
        part = samples.take(slice(start, start + _MOST_EXTENT_ROWS))
        offset = spool.append(
            np.ascontiguousarray(part.times, np.float64),
            np.ascontiguousarray(part.values.T, np.float32),
            np.ascontiguousarray(part.labels, np.int32),
        )
        rows, channel_count = part.values.shape
        extents.append(Extent(path, spool, offset, rows, channel_count, first_row=0, rows=rows))
    return extents


class SampleStore:
    """Extents end to end.

    Attributes:
        extents: None is empty.
        rows: How many they have in all.
    """

    def __init__(self, extents: Iterable[Extent] = ()) -> None:
        self.extents = [extent for extent in extents if extent.rows]
        self._starts = list(accumulate((extent.rows for extent in self.extents), initial=0))
        self.rows = self._starts[-1]

    def __add__(self, later: "SampleStore") -> "SampleStore":
        return SampleStore([*self.extents, *later.extents])

    def __getitem__(self, rows: slice) -> "SampleStore":
        start, end, _ = rows.indices(self.rows)
        if (start, end) == (0, self.rows):
            return self
        numbers = range(bisect_right(self._starts, start) - 1, bisect_left(self._starts, end)) if start < end else ()
        return SampleStore(
            self.extents[n].part(max(start - self._starts[n], 0), min(end, self._starts[n + 1]) - self._starts[n])
            for n in numbers
        )

    @property
    def path(self) -> Path:
        """The file of the first sample."""
        return self.extents[0].path

    @property
    def start(self) -> float:
        """The first sample's time."""
        return float(self.extents[0].part(0, 1).times()[0])

    @property
    def end(self) -> float:
        """The last sample's time."""
        return _last_time(self.extents[-1])

    def row_at(self, time: float) -> int:
        """The first row that is no earlier than `time`, where the samples are in time order."""
        number = bisect_left(self.extents, time, key=_last_time)
        if number == len(self.extents):
            return self.rows
        return self._starts[number] + int(np.searchsorted(self.extents[number].times(), time))

    def times(self) -> np.ndarray:
        """Every time, in memory."""
        parts = [extent.times() for extent in self.extents]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def replace_times(self, times: np.ndarray) -> None:
        """Give the samples these `times`, here and in every store that shares them."""
        for extent, start in zip(self.extents, self._starts):
            extent.spool.overwrite(extent.times_offset, times[start : start + extent.rows])

    def read(self) -> Samples:
        """Every sample, in memory."""
        return Samples.join([extent.read() for extent in self.extents])

    def rewritten(self, samples: Samples) -> "SampleStore":
        """Other `samples`, stored as if they came from the same file."""
        return SampleStore(write_extents(samples, self.path, self.extents[0].spool))

    def parts(self) -> Iterator["SampleStore"]:
        """Itself, in parts that are small enough to read."""
        start = 0
        for end in self._starts[1:]:
            if end - start >= _LEAST_CHUNK_ROWS or end == self.rows:
                yield self[start:end]
                start = end

    def by_file(self) -> Iterator["SampleStore"]:
        """Itself, in parts that each came from one file."""
        for _, extents in groupby(self.extents, lambda extent: extent.path):
            yield SampleStore(extents)


def _last_time(extent: Extent) -> float:
    return float(extent.part(extent.rows - 1, extent.rows).times()[0])
