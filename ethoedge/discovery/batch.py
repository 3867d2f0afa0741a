"""Discovery in recordings that are all there: the gateway's method, with one survey at the end."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.steps import run_to_end
from ethoedge.discovery.tag_searches import CandidateGrowth, DiscoveryMethod

# By tag: a function that gives its records in time order, in parts of any size. It may be called twice.
Recordings = Mapping[str, Callable[[], Iterable[np.ndarray]]]
MEMBER = np.dtype([("serial", "<i8"), ("recording", "<i4"), ("start", "<f8")])  # as in a record


class FoundCandidate(NamedTuple):
    """A candidate with every one of its windows."""

    candidate: Candidate
    members: dict[str, np.ndarray]  # by tag: MEMBER rows in time order


class MemberLists:
    """Where each candidate's windows are, without the windows themselves."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))

    def add(self, grown: Iterable[CandidateGrowth]) -> None:
        """Note the members by which candidates have `grown`."""
        for growth in grown:
            places = np.empty(len(growth.members), MEMBER)
            for name in ("serial", "recording", "start"):
                places[name] = growth.members[name]
            self._parts[growth.candidate.id][growth.tag].append(places)

    def take(self, candidate: Candidate) -> FoundCandidate:
        """The `candidate` with the members noted for it, which are then forgotten."""
        by_tag = self._parts.pop(candidate.id, {})
        members = {tag: np.sort(np.concatenate(parts), order="serial") for tag, parts in by_tag.items()}
        return FoundCandidate(candidate, members)


def discover_all(discovery: HerdDiscovery, recordings: Recordings) -> list[FoundCandidate]:
    """The listed candidates, likeliest first. Memory grows only with the number of their windows.

    Args:
        discovery: One that has seen nothing yet.
        recordings: Each tag stands for the animal of the same name.
    """
    members = MemberLists()
    for tag, read in recordings.items():
        discovery.searches.animals[tag] = tag
        for records in read():
            members.add(discovery.observe(tag, records))
        members.add(discovery.release(tag))

    if discovery.can_survey:
        run_to_end(discovery.survey())
        _count_every_window(discovery, recordings, members)
    listed = [candidate for candidate in discovery.candidates if candidate.size]
    for candidate in listed:
        discovery.note_time_share(candidate)
    return [members.take(candidate) for candidate in listed]


def discover_tag_by_tag(method: DiscoveryMethod, recordings: Recordings) -> list[FoundCandidate]:
    """All the candidates that a `method` with no survey finds in the `recordings`, largest first."""
    members = MemberLists()
    candidates: dict[str, Candidate] = {}

    def note(grown: list[CandidateGrowth]) -> None:
        members.add(grown)
        candidates.update({growth.candidate.id: growth.candidate for growth in grown})

    for tag, read in recordings.items():
        method.animals[tag] = tag
        for records in read():
            note(method.observe(tag, records))
        note(method.release(tag))
    return [members.take(candidate) for candidate in sorted(candidates.values(), key=lambda found: -found.size)]


def _count_every_window(discovery: HerdDiscovery, recordings: Recordings, members: MemberLists) -> None:
    """The survey saw a sample. Read everything again, to give its candidates all their windows."""
    surveyed = [candidate for candidate in discovery.surveyed.values() if candidate.listed]
    if not surveyed:
        return
    for candidate in surveyed:
        members.take(candidate)  # A lead that it took over has noted some under the same id.
        candidate.forget_counts()
    for tag, read in recordings.items():
        serial = 0
        for part in read():
            records = part.copy()
            records["serial"] = np.arange(serial, serial + len(records))
            serial += len(records)
            for candidate, rows in discovery.sort_into_candidates(records):
                candidate.count(tag, tag, records[rows])
                members.add([CandidateGrowth(candidate, tag, records[rows])])
