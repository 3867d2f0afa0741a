"""Run a bundle over files. Results wait in scratch files, so an archive may be larger than memory."""

import secrets
import tempfile
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.core.times import Clock
from ethoedge.core.workers import cores, map_ahead, run_jobs
from ethoedge.discovery.records import as_records, record_type
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Data, find_files, in_time_order, read_study
from ethoedge.signals.faults import FAULTS, defused, find_faults, require_units
from ethoedge.signals.windows import Windows

ROW = np.dtype([("start", "f8"), ("behaviour", "i4"), ("confidence", "f4"), ("novelty", "f4"), ("first", "?")])
_BATCH_VALUES, _NETWORK_SAMPLES = 1 << 21, 45_000
_READ_BYTES = 4 << 20
_NUMBERING = threading.Lock()


@dataclass
class ScoredSeries:
    """One series' results: ROW for each window, or discovery's records for each sound one."""

    animal: str
    recording: str
    tag: str
    clock: Clock
    start: float
    file: Path
    kind: np.dtype
    behaviours: dict[str, int]  # in the order of their codes; 0 is a sensor fault
    extents: list[tuple[int, int]] = field(default_factory=list)

    def read(self) -> Iterator[np.ndarray]:
        step = max(1, _READ_BYTES // self.kind.itemsize)
        for offset, count in self.extents:
            for at in range(0, count, step):
                yield np.fromfile(self.file, self.kind, min(step, count - at), offset=offset + at * self.kind.itemsize)


@dataclass
class Scored:
    tracks: list[ScoredSeries]
    windows: int
    faults: Counter[str]
    notes: list[str]
    problem: UserError | None = None  # why a file gave no windows


def _batches(all_series: Iterable[Series], bundle: Bundle) -> Iterator[list[tuple[int, Windows]]]:
    """Windows with their series' numbers. Short series share a batch."""
    batch, size = [], 0
    for number, series in enumerate(all_series):
        for windows in series.windows(bundle.signal, labelled=False):
            batch.append((number, windows))
            if (size := size + windows.values.size) >= _BATCH_VALUES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _as_rows(classifier: Classifier, behaviours: dict[str, int], windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    scores = classifier(windows.values)
    with _NUMBERING:
        codes = [behaviours.setdefault(name, len(behaviours)) for name in scores.behaviour]
    return np.rec.fromarrays(
        [windows.start, codes, scores.confidence, scores.novelty, windows.first], ROW
    ), scores.fault


def _as_records(bundle: Bundle, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Discovery needs no network."""
    faults = find_faults(bundle.signal, windows.values)
    records = as_records(bundle.signal, bundle.reference, defused(windows.values, faults))
    records["start"] = windows.start
    return records, faults


def _score_files(
    files: list[Path], bundle: Bundle, options: ReadOptions, scratch: Path, records: bool, threads: int
) -> Scored:
    study = read_study(files, options, allow_empty=True)
    study.require_units()
    file, kind, behaviours = scratch / secrets.token_hex(8), record_type(bundle.signal) if records else ROW, {"": 0}
    tracks = [
        ScoredSeries(s.animal, s.recording, s.tag, s.clock, s.start, file, kind, behaviours) for s in study.series
    ]
    score = (
        partial(_as_records, bundle)
        if records
        else partial(_as_rows, Classifier(bundle, None, _NETWORK_SAMPLES), behaviours)
    )
    counts = np.zeros(len(FAULTS), int)

    def score_batch(batch: list[tuple[int, Windows]]) -> tuple[list[tuple[int, int]], np.ndarray, np.ndarray]:
        return [(number, len(part)) for number, part in batch], *score(Windows.join([part for _, part in batch]))

    with file.open("wb") as out, task("Scoring", len(tracks)) as progress:
        for parts, rows, faults in map_ahead(score_batch, _batches(study.series, bundle), threads):
            counts += np.bincount(faults, minlength=len(FAULTS))
            at = 0
            for number, count in parts:
                own = rows[at : at + count][faults[at : at + count] == 0 if records else slice(None)]
                tracks[number].extents.append((out.tell(), len(own)))
                out.write(own.tobytes())
                at += count
            progress.reach(number)
    found = Counter({name: int(count) for name, count in zip(FAULTS[1:], counts[1:]) if count})
    require_units(int(counts.sum()), found["units"])
    problem = study.no_windows(bundle.signal) if study.series and not counts.any() else None
    return Scored(tracks, int(counts.sum()), found, study.notes, problem)


@contextmanager
def score_archive(
    bundle: Bundle, data: Data, options: ReadOptions, records: bool, cluster: str | None = None
) -> Iterator[Scored]:
    """Tracks come an animal after another, each in time order. A cluster's workers must share the working folder."""
    files = [path.resolve() if cluster else path for path in find_files(data, options)]
    with tempfile.TemporaryDirectory(prefix=".ethoedge-", dir=Path.cwd() if cluster else None) as scratch:
        threads = cores() if len(files) == 1 else 1
        work = partial(
            _score_files, bundle=bundle, options=options, scratch=Path(scratch), records=records, threads=threads
        )
        parts = list(run_jobs("Classifying", work, [[path] for path in files], cluster))
        if not (windows := sum(part.windows for part in parts)):
            outside = UserError(f"no sample falls in a deployment of {options.deployments}; check its tags and dates")
            raise next((part.problem for part in parts if part.problem), outside)
        notes = [note for part in parts for note in part.notes]
        notes += [f"{path.name}: {part.problem}" for path, part in zip(files, parts) if part.problem]
        tracks = in_time_order([track for part in parts for track in part.tracks if track.extents])
        yield Scored(tracks, windows, sum((part.faults for part in parts), Counter()), notes)
