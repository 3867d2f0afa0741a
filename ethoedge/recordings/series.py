"""One animal's samples from one recording, parked in a temporary file so that memory stays bounded."""

import math
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.times import Clock
from ethoedge.recordings.timing import regular_rate, retime, time_order
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windower, Windows

_IN_MEMORY_BYTES = 32 << 20
_CHUNK_ROWS = 1 << 18
_RATE_ROWS = 200_000


class Samples(NamedTuple):
    times: np.ndarray
    values: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Samples":
        return Samples(self.times[rows], self.values[rows], self.labels[rows])

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        return parts[0] if len(parts) == 1 else Samples(*map(np.concatenate, zip(*parts)))


class Spool:
    """Values are stored a channel at a time, as tables give them and as windows want them."""

    def __init__(self, channels: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - lives as long as its series
        weakref.finalize(self, self._file.close)
        self._channels, self._size, self._lock = channels, 0, threading.Lock()

    def write(self, samples: Samples) -> tuple[int, int]:
        with self._lock:
            extent = self._file.seek(self._size), len(samples.times)
            for array, kind in zip(samples, (np.float64, np.float32, np.int32)):
                self._size += self._file.write(np.ascontiguousarray(array.T, kind).data)
        return extent

    def read(self, extent: tuple[int, int]) -> Samples:
        offset, rows = extent
        samples = Samples(np.empty(rows), np.empty((self._channels, rows), np.float32).T, np.empty(rows, np.int32))
        with self._lock:
            self._file.seek(offset)
            for array in samples:
                self._file.readinto(array.T.data)
        return samples


@dataclass
class Series:
    path: Path
    animal: str
    recording: str
    channels: tuple[str, ...]
    label_names: list[str]  # by code, shared by a file's series; 0 is ""
    spool: Spool
    tag: str = ""
    clock: Clock = "relative"
    rate_hz: float = math.nan
    rows: int = 0
    start: float = math.inf
    end: float = -math.inf
    increasing: bool = True
    magnitudes: list[float] = field(default_factory=list)  # typical acceleration, by extent
    filled: set[str] = field(default_factory=set)  # the channels that have a value somewhere
    extents: list[tuple[int, int]] = field(default_factory=list)
    fixes: list[Samples] = field(default_factory=list)  # rows that hold a speed and nothing else
    span: tuple[float, float] | None = None
    annotated: tuple[np.ndarray, np.ndarray] | None = None  # boundaries, and the label code before each and after all

    def append(self, samples: Samples) -> None:
        times = samples.times
        self.increasing &= bool(times[0] > self.end and (times[1:] > times[:-1]).all())
        self.start, self.end = min(self.start, float(times.min())), max(self.end, float(times.max()))
        self.rows += len(times)
        if len(self.filled) < len(self.channels):
            glimpse = np.isfinite(samples.values[:16]).any(0)
            self.filled.update(
                compress(self.channels, glimpse if glimpse.all() else np.isfinite(samples.values).any(0))
            )
        for at in range(0, len(times), _CHUNK_ROWS):
            self.extents.append(self.spool.write(samples.take(slice(at, at + _CHUNK_ROWS))))
        axes = samples.values[:: len(times) // 200 + 1, : sum(name[0] == "a" for name in self.channels)]
        lengths = np.sort(np.sqrt((axes * axes).sum(1)))
        if alive := len(lengths := lengths[lengths > 0]):
            self.magnitudes.append(float(lengths[alive // 2]))

    def settle(self) -> int:
        """Find the rate, putting the rows in order first if they need it. Returns how many were exact repeats."""
        if self.increasing and (rate := regular_rate(next(self._stored(_RATE_ROWS)).times[:_RATE_ROWS])):
            self.rate_hz = rate
            return 0
        samples = Samples.join([self.spool.read(extent) for extent in self.extents])
        samples = samples.take(time_order(samples.times, samples.values, self.clock == "relative"))
        times, rate = retime(samples.times)
        repeats = self.rows - len(times)
        self.rate_hz, self.rows, self.extents, self.start, self.end = rate or math.nan, 0, [], math.inf, -math.inf
        self.append(samples._replace(times=times))
        return repeats

    def _stored(self, least: int) -> Iterator[Samples]:
        parts, rows = [], 0
        for extent in self.extents:
            parts.append(self.spool.read(extent))
            if (rows := rows + extent[1]) >= least:
                yield Samples.join(parts)
                parts, rows = [], 0
        if parts:
            yield Samples.join(parts)

    def chunks(self) -> Iterator[Samples]:
        fixes = Samples.join(self.fixes) if self.fixes else None
        for samples in self._stored(_CHUNK_ROWS // 4):
            if fixes is not None:
                due = fixes.times <= samples.times[-1]
                places = np.searchsorted(samples.times, fixes.times[due])
                samples = Samples(*(np.insert(a, places, b, axis=0) for a, b in zip(samples, fixes.take(due))))
                fixes = fixes.take(~due)
            if self.span:
                samples = samples.take((samples.times >= self.span[0]) & (samples.times < self.span[1]))
            if self.annotated:
                codes = self.annotated[1][np.searchsorted(self.annotated[0], samples.times + 1e-5, side="right")]
                samples = samples._replace(labels=np.where(codes > 0, codes, samples.labels).astype(np.int32))
            if len(samples.times):
                yield samples

    def windows(self, spec: SignalSpec, hop: int | None = None, labelled: bool = True) -> Iterator[Windows]:
        if missing := [name for name in spec.channels if name not in self.channels]:
            raise UserError(
                f"{self.path} has no {', '.join(missing)} column, and the channels are {', '.join(spec.channels)}; "
                f"add it, or train with --channels {','.join(c for c in spec.channels if c not in missing)}"
            )
        columns = slice(None) if spec.channels == self.channels else [self.channels.index(c) for c in spec.channels]
        windower = Windower(spec, self.rate_hz, hop)
        for times, values, labels in self.chunks():
            if windows := windower.push(times, values[:, columns], labels if labelled else None):
                yield windows
        if windows := windower.end():
            yield windows
