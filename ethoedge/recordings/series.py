"""One animal's samples from one recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import LABEL_JOINER
from ethoedge.core.times import Clock
from ethoedge.recordings.deployments import Deployment
from ethoedge.recordings.samples import Samples, SampleStore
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


@dataclass
class ReadingSummary:
    """What was noticed of a series' values as they were read, so that checks need not read them again."""

    filled_channels: set[str] = field(default_factory=set)  # those that have a value somewhere
    magnitudes: list[float] = field(default_factory=list)  # the typical length of the acceleration in each block


@dataclass(eq=False)
class Series:
    """One animal's samples from one recording of one file, in time order. `chunks` and `windows` read them."""

    # Whose they are
    path: Path
    animal: str
    recording: str  # "" where the file names none
    tag: str  # what the file calls the animal; deployments change `animal` and leave this

    # When they were taken
    clock: Clock
    rate_hz: float
    rows: int  # not counting lone fixes
    start: float  # the first sample's time
    end: float  # the last sample's time; a deployment does not shorten it

    # What they hold
    channels: tuple[str, ...]
    label_names: list[str]  # by code; shared by a file's series
    store: SampleStore
    summary: ReadingSummary

    # What side tables lay over them as they are read
    deployment: Deployment | None = None  # Only the samples within it belong to this series.
    annotated: AnnotatedLabels | None = None

    def chunks(self) -> Iterator[Samples]:
        """The samples in bounded parts, none of them empty."""
        for samples in self.store.chunks():
            if self.deployment:
                samples = samples.take((samples.times >= self.deployment.start) & (samples.times < self.deployment.end))
            if self.annotated:
                samples = self.annotated.applied_to(samples)
            if len(samples.times):
                yield samples

    def during(self, deployment: Deployment) -> "Series":
        """The part of a tag's series that `deployment` gives to its animal. It may have no rows."""
        part = replace(self, animal=deployment.animal, deployment=deployment, start=max(deployment.start, self.start))
        part.rows = sum(len(chunk.times) for chunk in part.chunks())
        return part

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
        continuous = layout_of(self.channels).continuous
        stretch_starts = [np.zeros(1)]  # counted in whole samples
        counted = 0
        time_before = np.empty(0)  # the last one of the chunks so far, to show a gap between chunks
        for chunk in self.chunks():
            whole_times = chunk.times[np.isfinite(chunk.values[:, continuous]).all(axis=1)]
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
