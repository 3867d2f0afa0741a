"""`discover`: read each animal in time order, as the gateway would, and list the candidates."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from ethoedge.analysis.archive import ScoredSeries, score_archive
from ethoedge.analysis.scorers import RecordScorer
from ethoedge.core.progress import ProgressBar, task
from ethoedge.core.times import in_own_form
from ethoedge.discovery.batch import FoundCandidate, Recordings, discover_all, discover_tag_by_tag
from ethoedge.discovery.drift import Drift
from ethoedge.discovery.findings import Findings, ListedCandidate, Member
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.tag_searches import DiscoveryMethod
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.finding import Data
from ethoedge.recordings.options import ReadOptions
from ethoedge.signals.runs import find_runs, follows_gap

_NO_HERD = (
    "one animal's own way of moving cannot be told from a new behaviour, so only clear ones are listed; "
    "give several animals at once to find more"
)


def discover_in_files(
    bundle: Bundle,
    data: Data,
    options: ReadOptions,
    method: HerdDiscovery | DiscoveryMethod,
    name: str,
    cluster: str | None,
) -> Findings:
    """Search files for behaviours that a bundle does not know. The likeliest candidate comes first.

    Args:
        bundle: Says what is known.
        data: Files, folders or patterns.
        options: How to read them.
        method: The search, which has seen nothing yet.
        name: What the findings call that method.
        cluster: The address of a Dask scheduler that reads the files, or None for this machine.
    """
    drift = Drift()
    with score_archive(bundle, data, options, RecordScorer, cluster) as archive:
        sound_windows = sum(series.rows for series in archive.series)
        with task("Searching", 2 * sound_windows) as progress:  # A herd is read twice.
            recordings = _recordings(archive.series, progress)
            if isinstance(method, HerdDiscovery):
                found = discover_all(method, recordings)
                drift = method.drift
            else:
                found = discover_tag_by_tag(method, recordings)

    notes = list(archive.notes)
    drift_in_words = drift.in_plain_words()
    if drift_in_words:
        notes.insert(0, drift_in_words)
    too_little_data = not found and sound_windows < SETTINGS.least_survey_windows
    if isinstance(method, HerdDiscovery) and len(recordings) == 1 and not too_little_data:
        notes.insert(0, _NO_HERD)
    return Findings(
        windows=archive.windows,
        candidates=[_listed(one, archive.series, bundle.signal.seconds) for one in found],
        method=name,
        bundle=bundle.id,
        faults=dict(archive.faults),
        recordings=[(series.recording, series.clock) for series in archive.series],
        notes=notes,
        too_little_data=too_little_data,
        drift=drift if drift_in_words else None,
    )


def _recordings(all_series: list[ScoredSeries], progress: ProgressBar) -> Recordings:
    """Each animal stands for a tag."""
    numbers_by_animal: dict[str, list[int]] = defaultdict(list)
    for number, series in enumerate(all_series):
        numbers_by_animal[series.animal].append(number)

    def read(numbers: list[int]) -> Iterator[np.ndarray]:
        for number in numbers:
            for records in all_series[number].read():
                records["recording"] = number
                yield records
                progress.advance(len(records))

    return {animal: partial(read, numbers) for animal, numbers in numbers_by_animal.items()}


def _listed(found: FoundCandidate, all_series: list[ScoredSeries], window_seconds: float) -> ListedCandidate:
    places = np.sort(np.concatenate(list(found.members.values())), order=["recording", "start"])
    members = []
    for number, start in zip(places["recording"].tolist(), places["start"].tolist()):
        series = all_series[number]
        members.append(Member(animal=series.animal, recording=series.recording, start=in_own_form(start, series.clock)))
    after_gap = follows_gap(places["start"], places["start"] + window_seconds, tolerance=window_seconds / 2)

    candidate = found.candidate
    return ListedCandidate(
        id=candidate.id,
        size=candidate.size,
        containment=candidate.containment,
        nearest=candidate.nearest,
        animals=list(candidate.tags),
        members=members,
        evidence=candidate,
        bouts=len(find_runs(places["recording"], after_gap).first),
        time_share=candidate.time_share,
        strength=candidate.strength,
        contrast=candidate.contrast,
    )
