"""Samples as arrays, and the temporary file in which they wait so that memory stays bounded."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_IN_MEMORY_BYTES = 32 << 20  # A larger spool moves to the disk.
_MOST_EXTENT_ROWS = 1 << 18
_LEAST_CHUNK_ROWS = 1 << 16  # Smaller extents are joined, since each chunk has a fixed cost.


class Samples(NamedTuple):
    """Some rows of one series."""

    times: np.ndarray  # (samples,) seconds
    values: np.ndarray  # (samples, channels) in each sensor's own unit; NaN where there is no reading
    labels: np.ndarray  # (samples,) codes into the series' `label_names`

    def take(self, rows: np.ndarray | slice) -> "Samples":
        """The samples at `rows`: a mask, positions or a slice."""
        return Samples(times=self.times[rows], values=self.values[rows], labels=self.labels[rows])

    def merged_with(self, others: "Samples") -> "Samples":
        """These samples, which are in time order, with each of `others` put before the first that is no earlier."""
        places = np.searchsorted(self.times, others.times)
        return Samples(
            times=np.insert(self.times, places, others.times),
            values=np.insert(self.values, places, others.values, axis=0),
            labels=np.insert(self.labels, places, others.labels),
        )

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        """The samples of `parts`, at least one, end to end."""
        if len(parts) == 1:
            return parts[0]
        return Samples(
            times=np.concatenate([part.times for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
        )


class Extent(NamedTuple):
    """Where some samples lie in a spool."""

    offset: int  # bytes
    rows: int


class Spool:
    """The temporary file that the series of one table share. Threads may read it at once.

    Values are stored a channel at a time, as tables give them and as windows want them.
    """

    def __init__(self, channel_count: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - lives as long as its series
        weakref.finalize(self, self._file.close)
        self._channel_count = channel_count
        self._size = 0
        self._lock = threading.Lock()

    def write(self, samples: Samples) -> Extent:
        """Add `samples` at the end, and say where they are."""
        with self._lock:
            extent = Extent(offset=self._size, rows=len(samples.times))
            self._file.seek(extent.offset)
            self._size += self._file.write(np.ascontiguousarray(samples.times, np.float64).data)
            self._size += self._file.write(np.ascontiguousarray(samples.values.T, np.float32).data)
            self._size += self._file.write(np.ascontiguousarray(samples.labels, np.int32).data)
        return extent

    def read(self, extent: Extent) -> Samples:
        """The samples that were written at `extent`."""
        times = np.empty(extent.rows, np.float64)
        by_channel = np.empty((self._channel_count, extent.rows), np.float32)
        labels = np.empty(extent.rows, np.int32)
        with self._lock:
            self._file.seek(extent.offset)
            for array in (times, by_channel, labels):
                self._file.readinto(array.data)
        return Samples(times=times, values=by_channel.T, labels=labels)


class SampleStore:
    """One series' samples in a spool, and its lone fixes.

    A lone fix is a row that holds only intermittent channels, such as a GPS row. It may share its time with a sample,
    so it is kept apart, where it does not count towards the rate, and rejoins the samples in `chunks`.
    """

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._extents: list[Extent] = []
        self._lone_fixes: list[Samples] = []

    def append(self, samples: Samples) -> None:
        """Store `samples` after those already here."""
        for start in range(0, len(samples.times), _MOST_EXTENT_ROWS):
            self._extents.append(self._spool.write(samples.take(slice(start, start + _MOST_EXTENT_ROWS))))

    def append_lone_fixes(self, fixes: Samples) -> None:
        """Keep `fixes`, which are few, in memory."""
        self._lone_fixes.append(fixes)

    def first_times(self, count: int) -> np.ndarray:
        """The times of the first `count` samples, or of all if there are fewer."""
        return next(self._parts(count)).times[:count]

    def take_all(self) -> Samples:
        """Move every sample out, into memory. The lone fixes stay."""
        samples = Samples.join([self._spool.read(extent) for extent in self._extents])
        self._extents = []
        return samples

    def chunks(self) -> Iterator[Samples]:
        """The samples in bounded parts, with the lone fixes among them. A fix after the last sample is left out."""
        waiting = Samples.join(self._lone_fixes) if self._lone_fixes else None
        for samples in self._parts(_LEAST_CHUNK_ROWS):
            if waiting is not None:
                due = waiting.times <= samples.times[-1]
                samples = samples.merged_with(waiting.take(due))
                waiting = waiting.take(~due)
            yield samples

    def _parts(self, least_rows: int) -> Iterator[Samples]:
        held: list[Samples] = []
        held_rows = 0
        for extent in self._extents:
            held.append(self._spool.read(extent))
            held_rows += extent.rows
            if held_rows >= least_rows:
                yield Samples.join(held)
                held = []
                held_rows = 0
        if held:
            yield Samples.join(held)
