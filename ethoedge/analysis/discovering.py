"""`discover`: read each animal in time order, as the gateway would, and list the candidates."""

from collections.abc import Iterator
from itertools import groupby

from ethoedge.analysis.archive import ScoredSeries, score_archive
from ethoedge.core.progress import task
from ethoedge.core.times import in_own_form
from ethoedge.discovery.findings import Findings, ListedCandidate, Member
from ethoedge.discovery.herd import CandidateGrowth, DiscoveryMethod
from ethoedge.inference.bundle import Bundle
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data


def _growth(method: DiscoveryMethod, tracks: list[ScoredSeries]) -> Iterator[CandidateGrowth]:
    with task("Searching", sum(count for track in tracks for _, count in track.extents)) as progress:
        for animal, own in groupby(enumerate(tracks), lambda entry: entry[1].animal):
            method.animals[animal] = animal
            for number, track in own:
                for records in track.read():
                    records["recording"] = number
                    yield from method.observe(animal, records)
                    progress.advance(len(records))
            yield from method.release(animal)


def discover_in_files(
    bundle: Bundle, data: Data, options: ReadOptions, method: DiscoveryMethod, name: str, cluster: str | None
) -> Findings:
    with score_archive(bundle, data, options, True, cluster) as scored:
        tracks = scored.tracks
        candidates, members = {}, dict[str, list[tuple[int, float]]]()
        for candidate, _, added in _growth(method, tracks):
            candidates[candidate.id] = candidate
            members.setdefault(candidate.id, []).extend(zip(added["recording"].tolist(), added["start"].tolist()))
    found = []
    for candidate in sorted(candidates.values(), key=lambda candidate: -candidate.size):
        listed = [
            Member(tracks[at].animal, tracks[at].recording, in_own_form(start, tracks[at].clock))
            for at, start in sorted(members[candidate.id])
        ]
        summary = candidate.id, candidate.size, candidate.containment, candidate.nearest, list(candidate.tags)
        found.append(ListedCandidate(*summary, listed, candidate))
    recordings = [(track.recording, track.clock) for track in tracks]
    return Findings(scored.windows, found, name, bundle.id, dict(scored.faults), recordings, scored.notes)
