"""Each tag is searched on its own, and what they find is merged into candidates."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.change_search import find_changes
from ethoedge.discovery.grouping import NovelGroup, Route
from ethoedge.discovery.matching import CandidateIndex, best_match
from ethoedge.discovery.memory import TagMemory
from ethoedge.discovery.neighbours import PointGroups
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.search import search_tag
from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.faults import lies_dead_still
from ethoedge.signals.spec import SignalSpec


class CandidateGrowth(NamedTuple):
    """Windows that have just been put in a candidate, new or old."""

    candidate: Candidate
    tag: str
    members: np.ndarray  # records


class DiscoveryMethod(Protocol):
    """A method that needs only one tag's stream at a time: our tags' searches, or the paper's method."""

    animals: dict[str, str | None]  # who wears each tag now

    def observe(self, tag: str, records: np.ndarray) -> list[CandidateGrowth]:
        """Take the next `records` of `tag`."""

    def release(self, tag: str) -> list[CandidateGrowth]:
        """Finish with `tag`."""


# Is shown a tag's new records before they are searched, and may claim some.
StrideHook = Callable[[str, np.ndarray], list[CandidateGrowth]]


def _claim_nothing(tag: str, fresh: np.ndarray) -> list[CandidateGrowth]:
    return []


class TagSearches:
    """Finds what is rare, or what only one animal does. In a herd, its candidates are leads for the survey to judge.

    Args:
        spec: The windows' signal.
        reference: The known behaviours, taught ones included.
        names: The behaviours' names, by class number.
        thresholds: The score that opens a candidate, by route.
        settled: The (windows, descriptors) of each group that a user has named or dismissed.
        untaught: The reference as it was before those lessons, if it differs.

    Attributes:
        memories: By tag.
        animals: Who wears each tag now.
        candidates: The open ones, by id.
        displaced: Those that were closed to make room, until the caller takes them away.
    """

    def __init__(
        self,
        spec: SignalSpec,
        reference: Reference,
        names: Sequence[str],
        thresholds: dict[Route, float],
        settled: Sequence[np.ndarray] = (),
        untaught: Reference | None = None,
    ) -> None:
        self.spec = spec
        self.reference = reference
        self.names = names
        self.thresholds = thresholds
        self.memories: dict[str, TagMemory] = {}
        self.animals: dict[str, str | None] = {}
        self.candidates: dict[str, Candidate] = {}
        self.displaced: list[Candidate] = []
        self._untaught = untaught or reference
        self._settled = PointGroups([reference.embed(descriptors) for descriptors in settled]) if settled else None
        self._index = CandidateIndex(reference)
        self._size_when_judged: dict[str, int] = {}
        self._with_opening: set[str] = set()  # tags

    def observe(
        self, tag: str, records: np.ndarray, before_search: StrideHook = _claim_nothing
    ) -> list[CandidateGrowth]:
        """Take a tag's next sound windows. Any chunking gives the same result.

        Args:
            tag: The tag's name.
            records: In time order.
            before_search: Is shown each stride first.
        """
        if tag not in self.memories:
            self.memories[tag] = TagMemory(records.dtype)
        memory = self.memories[tag]
        grown: list[CandidateGrowth] = []
        while len(records):
            room = memory.room
            memory.add(records[:room])
            records = records[room:]
            if memory.at_end_of_stride:
                grown += self._search(tag, memory, before_search, final=False)
        return grown

    def finish(self, tag: str, before_search: StrideHook = _claim_nothing) -> list[CandidateGrowth]:
        """Judge what `tag` has sent so far, without waiting for more. `before_search` is shown it first."""
        memory = self.memories.get(tag)
        if memory is None or not memory.has_waiting_windows:
            return []
        return self._search(tag, memory, before_search, final=True)

    def release(self, tag: str) -> list[CandidateGrowth]:
        """Finish with `tag`, and forget all that was learnt of it."""
        grown = self.finish(tag)
        self.forget(tag)
        return grown

    def forget(self, tag: str) -> None:
        """Drop all that was learnt of `tag`."""
        self.memories.pop(tag, None)
        self.animals.pop(tag, None)
        self._with_opening.discard(tag)

    def search_pool(self, tag: str, records: np.ndarray, history: np.ndarray) -> list[CandidateGrowth]:
        """Run the change search on a whole pool at once, where windows have no order to stream them in.

        Args:
            tag: The tag that sent them.
            records: The pool. A member's `serial` is its row here.
            history: (windows, descriptors) of the same tag, known to be ordinary.
        """
        memory = TagMemory(records.dtype)
        memory.opening = records.copy()
        memory.opening["serial"] = np.arange(len(records))
        grown: list[CandidateGrowth] = []
        for group in find_changes(self.reference, memory.opening, history, self._floor(tag, "change")):
            grown += self._file(tag, memory, group)
        return grown

    def judge(self, candidate: Candidate) -> None:
        """Set the containment of a `candidate`, and its nearest known behaviour."""
        containment = self.reference.containment(self.reference.embed(candidate.exemplars["descriptors"]))
        candidate.containment = round(containment.share, 3)
        candidate.nearest = self.names[containment.nearest]

    def adopt(self, candidate: Candidate) -> None:
        """Track a `candidate`, and judge it against this reference."""
        self.judge(candidate)
        self.candidates[candidate.id] = candidate
        self._size_when_judged[candidate.id] = candidate.size
        self._index.place(candidate.id, self.reference.embed(candidate.exemplars["descriptors"]))

    def remove(self, candidate_id: str) -> None:
        """Track the candidate `candidate_id` no longer, if it is here."""
        if self.candidates.pop(candidate_id, None):
            del self._size_when_judged[candidate_id]
            self._index.remove(candidate_id)

    def is_settled(self, descriptors: np.ndarray) -> bool:
        """Whether a user has already named or dismissed the group of windows with these `descriptors`."""
        if self._settled is None:
            return False
        points = self.reference.embed(descriptors)
        return best_match(self._untaught, points, self._settled, SETTINGS.settled_slack) is not None

    def _floor(self, tag: str, route: Route) -> float:
        """A change too weak to open a candidate may still confirm one that other tags have shown."""
        could_confirm = route == "change" and any(tag not in candidate.tags for candidate in self.candidates.values())
        return self.thresholds[route] - SETTINGS.confirming_margin if could_confirm else self.thresholds[route]

    def _search(self, tag: str, memory: TagMemory, before_search: StrideHook, final: bool) -> list[CandidateGrowth]:
        fresh = memory.take_unjudged()
        claimed_first = before_search(tag, fresh)
        grown = self._add_lone_windows(tag, memory, fresh)
        for group in search_tag(self.reference, memory, fresh, partial(self._floor, tag), final):
            grown += self._file(tag, memory, group)
        for growth in grown:
            candidate = growth.candidate
            still_open = candidate.id in self.candidates
            if still_open and candidate.size > SETTINGS.rejudge_growth * self._size_when_judged[candidate.id]:
                self.adopt(candidate)
        self._limit_memory(tag, memory)
        return claimed_first + grown

    def _limit_memory(self, tag: str, memory: TagMemory) -> None:
        if len(self.memories) > SETTINGS.large_herd:
            memory.unusual = memory.unusual[-SETTINGS.unusual_kept_in_large_herd :].copy()
        self._with_opening.discard(tag)
        if len(self._with_opening) >= SETTINGS.large_herd:
            memory.drop_opening()
        elif len(memory.opening):
            self._with_opening.add(tag)

    def _add_lone_windows(self, tag: str, memory: TagMemory, fresh: np.ndarray) -> list[CandidateGrowth]:
        """Give unusual windows to the candidates that they resemble. Usual ones never join singly."""
        unusual = fresh[(fresh["novelty"] >= SETTINGS.unusual_novelty) & ~fresh["claimed"]]
        if not len(unusual) or not self.candidates:
            return []
        matches = self._index.match_singly(self.reference.embed(unusual["descriptors"]))
        return [self._grow(self.candidates[name], tag, memory, unusual[rows]) for name, rows in matches.items()]

    def _file(self, tag: str, memory: TagMemory, group: NovelGroup) -> list[CandidateGrowth]:
        """Put a group in the candidate that it matches, in a new one, or nowhere."""
        members = memory.unclaimed(group.members)
        mostly_taken = len(members) <= len(group.members) // 2
        if mostly_taken or lies_dead_still(members["descriptors"]):
            return []
        if self.is_settled(members["descriptors"]):
            memory.claim(members)
            return []

        match_id = self._index.match_group(self.reference.embed(members["descriptors"]))
        match = self.candidates[match_id] if match_id else None
        confirms_other_tags = match is not None and tag not in match.tags
        if group.score <= self.thresholds[group.route] and not confirms_other_tags:
            return []

        if match is None and len(self.candidates) >= SETTINGS.open_candidates:
            self._displace_smallest()
        candidate = match or Candidate.open(self.spec, tag, members)
        if match is None:
            candidate.found_by = group.route
        growth = self._grow(candidate, tag, memory, members)
        self.adopt(candidate)
        return [growth]

    def _displace_smallest(self) -> None:
        smallest = min(self.candidates.values(), key=lambda candidate: (candidate.size, candidate.last_seen))
        self.remove(smallest.id)
        self.displaced.append(smallest)

    def _grow(self, candidate: Candidate, tag: str, memory: TagMemory, members: np.ndarray) -> CandidateGrowth:
        memory.claim(members)
        candidate.add(tag, self.animals.get(tag), members)
        return CandidateGrowth(candidate, tag, members)
