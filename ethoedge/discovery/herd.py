"""Discovery over a herd: each tag is searched on its own, and what they find is merged into candidates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.memory import UNUSUAL, TagMemory
from ethoedge.discovery.neighbours import Groups, among_themselves, reach, squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.search import NovelGroup, Route, find_changes, find_far
from ethoedge.signals.faults import lies_dead_still
from ethoedge.signals.spec import SignalSpec

MAX_CANDIDATES = 100
_SAME_SHIFT = 0.45  # Groups this close are one behaviour, whatever the reference says.
_DIFFERENT_SHIFT = 0.9  # Groups this far apart are two, though both lie farther still from the reference,
_FAR_SHARE = 0.55  # unless they are apart by less than this share of that distance.
_CONFIRMING_MARGIN = 0.5
_REJUDGE = 1.05  # A large candidate's examples change slowly.
_SETTLED_SLACK = 1.25  # What a user has answered should stay answered on the next animal.


class CandidateGrowth(NamedTuple):
    candidate: Candidate
    tag: str
    members: np.ndarray


class _Shape(NamedTuple):
    exemplars: np.ndarray
    radius: float
    size: int  # of the candidate when this was taken


class DiscoveryMethod(Protocol):
    """A discovery method: ours, or the paper's."""

    animals: dict[str, str | None]

    def observe(self, tag: str, records: np.ndarray) -> list[CandidateGrowth]: ...

    def release(self, tag: str) -> list[CandidateGrowth]: ...


def best_match(reference: Reference, points: np.ndarray, groups: Groups, slack: float = 1.0) -> int | None:
    """Which group explains the points best, if any does so better than the reference."""
    apart, unexplained = groups.shifts(points, 8), reference.shift(points)
    limit = max(_SAME_SHIFT, min(unexplained, _DIFFERENT_SHIFT), _FAR_SHARE * unexplained)
    return int(apart.argmin()) if apart.min() < slack * limit else None


class HerdDiscovery:
    def __init__(
        self,
        spec: SignalSpec,
        reference: Reference,
        names: Sequence[str],
        thresholds: dict[Route, float],
        settled: Sequence[np.ndarray] = (),
        untaught: Reference | None = None,
    ) -> None:
        """`settled` holds the descriptors of each group that a user has named or dismissed since `untaught`."""
        self.spec, self.reference, self.names, self.thresholds = spec, reference, names, thresholds
        self.memories: dict[str, TagMemory] = {}
        self.animals: dict[str, str | None] = {}  # who wears each tag now
        self.candidates: dict[str, Candidate] = {}
        self.displaced: list[Candidate] = []
        self._untaught = untaught or reference
        self._settled = Groups([reference.embed(descriptors) for descriptors in settled]) if settled else None
        self._shapes: dict[str, _Shape] = {}
        self._stacked: Groups | None = None

    @property
    def _exemplars(self) -> Groups:
        self._stacked = self._stacked or Groups([shape.exemplars for shape in self._shapes.values()])
        return self._stacked

    def adopt(self, candidate: Candidate) -> None:
        """TagSequence a candidate, and judge it against this reference."""
        self.candidates[candidate.id] = candidate
        points = self.reference.embed(candidate.exemplars["descriptors"])
        radius = 1.2 * float(np.quantile(reach(among_themselves(points), 3), 0.9))
        self._shapes[candidate.id], self._stacked = _Shape(points, radius, candidate.size), None
        containment, nearest = self.reference.containment(points)
        candidate.containment, candidate.nearest = round(containment, 3), self.names[nearest]

    def is_settled(self, descriptors: np.ndarray) -> bool:
        if not self._settled:
            return False
        points = self.reference.embed(descriptors)
        return best_match(self._untaught, points, self._settled, _SETTLED_SLACK) is not None

    def observe(self, tag: str, records: np.ndarray) -> list[CandidateGrowth]:
        """Take a tag's next sound windows, in time order. Any chunking gives the same result."""
        memory = self.memories.get(tag) or self.memories.setdefault(tag, TagMemory(records.dtype))
        grown: list[CandidateGrowth] = []
        while len(records):
            room = memory.room
            memory.add(records[:room])
            if len(records) >= room:
                grown += self._look(tag, memory, final=False)
            records = records[room:]
        return grown

    def finish(self, tag: str) -> list[CandidateGrowth]:
        """Judge what a tag has sent so far, without waiting for more."""
        memory = self.memories.get(tag)
        return self._look(tag, memory, final=True) if memory and (memory.unjudged or len(memory.opening)) else []

    def release(self, tag: str) -> list[CandidateGrowth]:
        """Finish with a tag, and forget all that was learnt of it."""
        grown = self.finish(tag)
        self.memories.pop(tag, None)
        self.animals.pop(tag, None)
        return grown

    def _floor(self, tag: str) -> float:
        """A group too weak to open a candidate may still confirm one that other tags have shown."""
        confirmable = any(tag not in candidate.tags for candidate in self.candidates.values())
        return self.thresholds["change"] - _CONFIRMING_MARGIN * confirmable

    def _look(self, tag: str, memory: TagMemory, final: bool) -> list[CandidateGrowth]:
        fresh = memory.take_unjudged()
        grown = list(self._extend(tag, memory, fresh))
        news = memory.keep_unusual(fresh)
        memory.settle(self.reference)
        for records, background in memory.comparisons(final):
            for finding in find_changes(self.reference, records, background, self._floor(tag)):
                grown += self._file(tag, memory, finding)
        if news:
            for finding in find_far(self.reference, memory.unusual, self.thresholds["far"]):
                grown += self._file(tag, memory, finding)
        for candidate in {growth.candidate.id: growth.candidate for growth in grown}.values():
            if candidate.id in self.candidates and candidate.size > _REJUDGE * self._shapes[candidate.id].size:
                self.adopt(candidate)
        return grown

    def _extend(self, tag: str, memory: TagMemory, fresh: np.ndarray) -> Iterator[CandidateGrowth]:
        """Give unusual windows to the candidates that they resemble. Usual ones never join singly."""
        unusual = fresh[fresh["novelty"] >= UNUSUAL]
        if not (len(unusual) and self.candidates):
            return
        points = self.reference.embed(unusual["descriptors"])
        known = 0.9 * reach(squared_distances(points, self.reference.points), 3)
        apart = reach(self._exemplars.distances(points), 3)
        fits = apart < np.minimum(known[:, None], [shape.radius for shape in self._shapes.values()])
        owner, ids = np.where(fits.any(1), np.where(fits, apart, np.inf).argmin(1), -1), list(self._shapes)
        for number in np.unique(owner[owner >= 0]):
            yield self._grow(self.candidates[ids[number]], tag, memory, unusual[owner == number])

    def _file(self, tag: str, memory: TagMemory, finding: NovelGroup) -> list[CandidateGrowth]:
        members = memory.unclaimed(finding.members)
        if len(members) <= len(finding.members) // 2 or lies_dead_still(members["descriptors"]):
            return []
        if self.is_settled(members["descriptors"]):
            memory.claim(members)
            return []
        points = self.reference.embed(members["descriptors"])
        at = best_match(self.reference, points, self._exemplars) if self.candidates else None
        match = None if at is None else self.candidates[list(self._shapes)[at]]
        if finding.score <= self.thresholds[finding.route] and (not match or tag in match.tags):
            return []
        if not match and len(self.candidates) >= MAX_CANDIDATES:
            weakest = min(self.candidates.values(), key=lambda candidate: (candidate.size, candidate.last_seen))
            self.displaced.append(self.remove(weakest.id))
        candidate = match or Candidate.open(self.spec, tag, members)
        growth = self._grow(candidate, tag, memory, members)
        self.adopt(candidate)
        return [growth]

    def remove(self, candidate_id: str) -> Candidate:
        del self._shapes[candidate_id]
        self._stacked = None
        return self.candidates.pop(candidate_id)

    def _grow(self, candidate: Candidate, tag: str, memory: TagMemory, members: np.ndarray) -> CandidateGrowth:
        memory.claim(members)
        candidate.add(tag, self.animals.get(tag), members)
        return CandidateGrowth(candidate, tag, members)
