"""One animal's samples from one recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import LABEL_JOINER
from ethoedge.core.times import Clock
from ethoedge.recordings.deployments import Deployment
from ethoedge.recordings.samples import Samples
from ethoedge.recordings.store import SampleStore
from ethoedge.signals.mounting import turn_samples
from ethoedge.signals.sensors import layout_of
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windower, Windows, find_gaps

UNLABELLED = 0  # the code of the label ""
EDGE_SECONDS = 1e-5  # A sample this close before an annotation's edge is on it, since Unix times round.


def label_code(label_names: list[str], labels: Iterable[str]) -> int:
    """The code for having all of some labels at once.

    Args:
        label_names: The names by code. A new combination is added to it.
        labels: In any order. Each may be empty, or be several already joined.
    """
    distinct = {single.strip() for label in labels for single in label.split(LABEL_JOINER)}
    name = LABEL_JOINER.join(sorted(distinct - {""}))
    if name not in label_names:
        label_names.append(name)
    return label_names.index(name)


class AnnotatedLabels(NamedTuple):
    """The labels that annotations give to a series, as steps in time."""

    changes: np.ndarray  # (changes,): the times at which the label changes, in order
    codes: np.ndarray  # (changes + 1,): the label's code before each change, and after the last

    def applied_to(self, samples: Samples) -> Samples:
        """`samples` with these labels. Where no annotation is, they keep their own."""
        codes = self.codes[np.searchsorted(self.changes, samples.times + EDGE_SECONDS, side="right")]
        return samples._replace(labels=np.where(codes != UNLABELLED, codes, samples.labels).astype(np.int32))


class Correction(NamedTuple):
    """What a tag's own calibration and mounting do to its stored values."""

    gain: np.ndarray  # (channels,)
    offset: np.ndarray  # (channels,), added after the gain
    axes: np.ndarray | None  # (3, 3)

    def applied_to(self, samples: Samples, channels: tuple[str, ...]) -> Samples:
        """`samples` of these `channels`, corrected."""
        values = samples.values * self.gain + self.offset
        if self.axes is not None:
            turn_samples(channels, values, self.axes)
        return samples._replace(values=values)


@dataclass(eq=False)
class Series:
    """One animal's samples from one recording, at one rate, in time order. `chunks` and `windows` read them."""

    # Whose they are
    animal: str
    recording: str  # "" where nothing names it
    tag: str  # the file's tag, or else what it calls the animal; deployments change `animal` and leave this

    # When they were taken
    clock: Clock
    rate_hz: float
    start: float  # the first sample's time
    end: float  # the last sample's time
    continues: bool  # whether it goes on from the series before it, at another rate or after a step of the clock

    # What they hold
    channels: tuple[str, ...]
    filled_channels: frozenset[str]  # those that have a value somewhere
    units: str  # that the stored values were converted from
    label_names: list[str]  # by code; shared by a study's series
    store: SampleStore
    lone_fixes: Samples | None = None  # in time order; see `Piece`

    # What side tables lay over them as they are read
    correction: Correction | None = None
    annotated: AnnotatedLabels | None = None

    @property
    def path(self) -> Path:
        """The file in which it starts."""
        return self.store.path

    @property
    def rows(self) -> int:
        """How many samples it has, not counting lone fixes."""
        return self.store.rows

    def chunks(self) -> Iterator[Samples]:
        """The samples in bounded parts, none of them empty. A fix after the last sample is left out."""
        waiting = self.lone_fixes
        for part in self.store.parts():
            samples = part.read()
            if waiting is not None:
                due = waiting.times <= samples.times[-1]
                samples = samples.merged_with(waiting.take(due))
                waiting = waiting.take(~due)
            samples = self.corrected(samples)
            yield self.annotated.applied_to(samples) if self.annotated else samples

    def corrected(self, stored: Samples) -> Samples:
        """Some of its `stored` samples, with its calibration and axes."""
        return self.correction.applied_to(stored, self.channels) if self.correction else stored

    def during(self, deployment: Deployment) -> "Series | None":
        """The part of a tag's series that `deployment` gives to its animal, if there is any."""
        store = self.store[self.store.row_at(deployment.start) : self.store.row_at(deployment.end)]
        if not store.rows:
            return None
        fixes = self.lone_fixes
        return replace(
            self,
            animal=deployment.animal,
            store=store,
            start=store.start,
            end=store.end,
            continues=self.continues and deployment.start < self.start,
            lone_fixes=None if fixes is None else fixes.take(fixes.times >= deployment.start),
        )

    def windows(self, spec: SignalSpec, hop: int | None = None, labelled: bool = True) -> Iterator[Windows]:
        """The series' windows, in bounded batches.

        Args:
            spec: Their channels, rate and length.
            hop: The samples from one window's start to the next one's. None tiles each stretch.
            labelled: Whether to work out each window's label.
        """
        columns = self._columns_of(spec.channels)
        windower = Windower(spec, self.rate_hz, hop)
        for chunk in self.chunks():
            windows = windower.push(chunk.times, chunk.values[:, columns], chunk.labels if labelled else None)
            if windows:
                yield windows
        windows = windower.end()
        if windows:
            yield windows

    def stretch_seconds(self) -> np.ndarray:
        """The length of each unbroken stretch. A gap in time or a missing continuous reading ends one."""
        layout = layout_of(self.channels)
        needed = [self.channels.index(name) for name in layout.continuous_channels if name in self.filled_channels]
        stretch_starts = [np.zeros(1)]  # counted in whole samples
        counted = 0
        time_before = np.empty(0)  # the last one of the chunks so far, to show a gap between chunks
        for part in self.store.parts():
            whole_times, values, _ = part.read()
            if not np.isfinite(values[:, layout.continuous].sum()):
                whole_times = whole_times[np.isfinite(values[:, needed]).all(axis=1)]
            times = np.concatenate([time_before, whole_times])
            stretch_starts.append(find_gaps(times, self.rate_hz) + counted - len(time_before))
            counted += len(whole_times)
            time_before = times[-1:]
        return np.diff(np.concatenate([*stretch_starts, [counted]])) / self.rate_hz

    def _columns_of(self, channels: tuple[str, ...]) -> slice | list[int]:
        missing = [name for name in channels if name not in self.channels]
        if missing:
            present = [name for name in channels if name in self.channels]
            raise UserError(
                f"{self.path} has no {', '.join(missing)} column, and the channels are {', '.join(channels)}; "
                f"add it, or train with --channels {','.join(present)}"
            )
        if channels == self.channels:
            return slice(None)  # A slice copies nothing.
        return [self.channels.index(name) for name in channels]
