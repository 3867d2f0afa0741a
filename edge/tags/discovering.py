"""Discovery on the gateway: done between batches, stored as it goes, and announced as candidates grow."""

import math
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.herd import CandidateGrowth
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.store.state import KnownCandidate, KnownTag, StateStore
from ethoedge.inference.bundle import Bundle

_MAX_WAITING_BYTES = 2 << 20  # Past this, searching comes before the next batch.
_SAVE_INTERVAL_S = 60.0  # for growth that is too slight to announce


class QueuedSearch(NamedTuple):
    """Work on one tag that is put off until there is time."""

    tag: str
    records: np.ndarray | None  # (windows,); None to judge what the tag has sent, without waiting for more


class SearchQueue:
    """Searches in the order in which they fell due. Tags that started together all fall due together."""

    def __init__(self) -> None:
        self._searches: deque[QueuedSearch] = deque()
        self._counts: dict[str, int] = {}  # by tag; never zero
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._searches)

    def __contains__(self, tag: str) -> bool:
        return tag in self._counts

    @property
    def is_overfull(self) -> bool:
        """Whether the waiting records take too much memory."""
        return self._bytes > _MAX_WAITING_BYTES

    def put(self, search: QueuedSearch) -> None:
        """Add `search` at the back."""
        self._searches.append(search)
        self._counts[search.tag] = self._counts.get(search.tag, 0) + 1
        if search.records is not None:
            self._bytes += search.records.nbytes

    def take(self) -> QueuedSearch:
        """Remove the oldest search, and return it."""
        search = self._searches.popleft()
        self._counts[search.tag] -= 1
        if not self._counts[search.tag]:
            del self._counts[search.tag]
        if search.records is not None:
            self._bytes -= search.records.nbytes
        return search


class GatewayDiscovery:
    """Runs the bundle's discovery on live tags, and keeps the state folder and the broker in step with it."""

    def __init__(self, bundle: Bundle, false_candidates: float | None, state: StateStore, announcer: Announcer) -> None:
        """Carry on with the stored candidates.

        Args:
            bundle: The running bundle.
            false_candidates: Allowed per 10,000 windows of a new tag; None for the bundle's own setting.
            state: Keeps candidates and tags across runs.
            announcer: Takes the candidates' events.
        """
        self._false_candidates = false_candidates
        self._state = state
        self._announcer = announcer
        self._queue = SearchQueue()
        self._unsaved: set[str] = set()  # candidates' ids
        self._saved = -math.inf  # by `time.monotonic()`
        self._finder = bundle.discovery(false_candidates)
        self._take_over(bundle, state.candidates().values())

    @property
    def candidates(self) -> Mapping[str, Candidate]:
        """The open candidates, by id."""
        return self._finder.candidates

    @property
    def busy(self) -> bool:
        """Whether any search waits."""
        return len(self._queue) > 0

    def use(self, bundle: Bundle) -> None:
        """Go on with another `bundle`. What was learnt of each tag stays if the signal is the same."""
        self.catch_up()
        earlier = self._finder
        self._finder = bundle.discovery(self._false_candidates)
        if earlier.spec == bundle.signal:
            self._finder.memories.update(earlier.memories)
            self._finder.animals.update(earlier.animals)
        known = self._state.candidates()
        for candidate in earlier.candidates.values():
            known[candidate.id] = KnownCandidate(candidate, is_open=True)
        self._take_over(bundle, known.values())

    def _take_over(self, bundle: Bundle, known: Iterable[KnownCandidate]) -> None:
        """Judge candidates against this bundle. Those that it cannot or need not track are archived."""
        taught = {lesson.candidate for lesson in bundle.lessons}
        for candidate, was_open in known:
            if candidate.signal != bundle.signal:
                self._announcer.withdraw(candidate.id)
                if was_open:
                    self._state.save_candidate(candidate, archived="other signal")
            elif candidate.id in taught or self._finder.is_settled(candidate.exemplars["descriptors"]):
                self._announcer.withdraw(candidate.id)
                if was_open:
                    self._state.save_candidate(candidate, archived="settled")
            else:
                self._finder.adopt(candidate)
                self._announcer.candidate(candidate)
                self._unsaved.add(candidate.id)
        self._saved = -math.inf

    def offer(self, tag: str, animal: str | None, records: np.ndarray) -> None:
        """Take a tag's next sound windows. Those that would set off a search wait for `work`.

        Args:
            tag: The tag's name.
            animal: Who wears it.
            records: (windows,), in time order.
        """
        finder = self._finder
        memory = finder.memories.get(tag)
        if memory is None:
            memory = self._state.memory(tag, finder.spec)
            if memory is not None:
                finder.memories[tag] = memory
        finder.animals[tag] = animal
        sets_off_search = memory is not None and len(records) >= memory.room
        if sets_off_search or tag in self._queue:
            self._queue.put(QueuedSearch(tag, records.copy()))  # A view would keep the whole batch in memory.
        else:
            self._announce(finder.observe(tag, records))

    def finish(self, tag: str) -> None:
        """Have what `tag` has sent judged, without waiting for more."""
        self._queue.put(QueuedSearch(tag, None))

    def work(self, seconds: float) -> None:
        """Search for about this many `seconds`, or for longer while too much waits."""
        deadline = time.monotonic() + seconds
        while self.busy and (time.monotonic() < deadline or self._queue.is_overfull):
            self._search_next()
        if self._unsaved and time.monotonic() - self._saved > _SAVE_INTERVAL_S:
            self._save_all()

    def catch_up(self) -> None:
        """Do every search that waits, and save every candidate."""
        while self.busy:
            self._search_next()
        if self._unsaved:
            self._save_all()

    def _search_next(self) -> None:
        search = self._queue.take()
        if search.records is None:
            self._announce(self._finder.finish(search.tag))
        else:
            self._announce(self._finder.observe(search.tag, search.records))

    def _save_all(self) -> None:
        self._saved = time.monotonic()
        for candidate_id in list(self._unsaved):
            self._save(candidate_id)

    def _save(self, candidate_id: str) -> None:
        candidate = self._finder.candidates.get(candidate_id)
        if candidate is None or self._state.save_candidate(candidate):
            self._unsaved.discard(candidate_id)

    def _announce(self, growths: list[CandidateGrowth]) -> None:
        grown = {growth.candidate.id: growth.candidate for growth in growths}
        for candidate in grown.values():
            self._unsaved.add(candidate.id)
            if candidate.announce():
                self._save(candidate.id)  # Before anyone hears of it, so that its id outlives a kill.
                self._announcer.candidate(candidate)
        while self._finder.displaced:
            displaced = self._finder.displaced.pop()
            self._state.save_candidate(displaced, archived="displaced")
            self._announcer.withdraw(displaced.id)

    def known_tags(self) -> dict[str, KnownTag]:
        """The tags that are stored, by name."""
        return self._state.tags()

    def note_tag(self, tag: str, animal: str | None, last_seen: float) -> None:
        """Store that a tag exists.

        Args:
            tag: The tag's name.
            animal: Who wears it.
            last_seen: In UTC seconds.
        """
        self._state.note_tag(tag, animal, last_seen)

    def save_tag(self, tag: str, animal: str | None, last_seen: float) -> bool:
        """Store a tag with what has been learnt of it, and say whether that succeeded.

        Args:
            tag: The tag's name.
            animal: Who wears it.
            last_seen: In UTC seconds.
        """
        if not self._state.note_tag(tag, animal, last_seen):
            return False
        memory = self._finder.memories.get(tag)
        return memory is None or self._state.save_memory(tag, self._finder.spec, memory)

    def forget(self, tag: str) -> None:
        """Judge what `tag` has sent, and then drop all that was learnt of it."""
        if tag in self._queue:
            self.catch_up()
        self._announce(self._finder.release(tag))
        self._state.forget_tag(tag)
