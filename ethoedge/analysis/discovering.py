"""`discover`: read each animal in time order, as the gateway would, and list the candidates."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ethoedge.analysis.archive import ScoredSeries, score_archive
from ethoedge.analysis.scorers import RecordScorer
from ethoedge.core.progress import task
from ethoedge.core.times import in_own_form
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.findings import Findings, ListedCandidate, Member
from ethoedge.discovery.herd import CandidateGrowth, DiscoveryMethod
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data


class _WindowPlace(NamedTuple):
    """These sort an animal after another, each in time order."""

    series: int  # its position in the archive
    start: float


def discover_in_files(
    bundle: Bundle, data: Data, options: ReadOptions, method: DiscoveryMethod, name: str, cluster: str | None
) -> Findings:
    """Search files for behaviours that a bundle does not know. The largest candidate comes first.

    Args:
        bundle: Says what is known.
        data: Files, folders or patterns.
        options: How to read them.
        method: The search, which has seen nothing yet.
        name: What the findings call that method.
        cluster: The address of a Dask scheduler that reads the files, or None for this machine.
    """
    candidates: dict[str, Candidate] = {}
    places: dict[str, list[_WindowPlace]] = defaultdict(list)
    with score_archive(bundle, data, options, RecordScorer, cluster) as archive:
        for growth in _search(method, archive.series):
            candidates[growth.candidate.id] = growth.candidate
            added = zip(growth.members["recording"].tolist(), growth.members["start"].tolist())
            places[growth.candidate.id] += [_WindowPlace(series, start) for series, start in added]

    largest_first = sorted(candidates.values(), key=lambda candidate: -candidate.size)
    return Findings(
        windows=archive.windows,
        candidates=[_listed(candidate, places[candidate.id], archive.series) for candidate in largest_first],
        method=name,
        bundle=bundle.id,
        faults=dict(archive.faults),
        recordings=[(series.recording, series.clock) for series in archive.series],
        notes=archive.notes,
    )


def _search(method: DiscoveryMethod, all_series: list[ScoredSeries]) -> Iterator[CandidateGrowth]:
    """Each animal stands for a tag, which is released after its last series so that memory stays bounded."""
    numbers_by_animal: dict[str, list[int]] = defaultdict(list)
    for number, series in enumerate(all_series):
        numbers_by_animal[series.animal].append(number)
    with task("Searching", sum(series.rows for series in all_series)) as progress:
        for animal, numbers in numbers_by_animal.items():
            method.animals[animal] = animal
            for number in numbers:
                for records in all_series[number].read():
                    records["recording"] = number
                    yield from method.observe(animal, records)
                    progress.advance(len(records))
            yield from method.release(animal)


def _listed(candidate: Candidate, places: list[_WindowPlace], all_series: list[ScoredSeries]) -> ListedCandidate:
    members = []
    for place in sorted(places):
        series = all_series[place.series]
        start = in_own_form(place.start, series.clock)
        members.append(Member(animal=series.animal, recording=series.recording, start=start))
    return ListedCandidate(
        id=candidate.id,
        size=candidate.size,
        containment=candidate.containment,
        nearest=candidate.nearest,
        animals=list(candidate.tags),
        members=members,
        evidence=candidate,
    )
