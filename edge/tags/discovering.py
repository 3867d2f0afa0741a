"""Discovery on the gateway: done between batches, stored as it goes, and announced as candidates grow."""

import time
from collections import deque

import numpy as np

from ethoedge.discovery.herd import CandidateGrowth
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.store.state import StateStore
from ethoedge.inference.bundle import Bundle

_MAX_WAITING_BYTES = 2 << 20
_SAVE_INTERVAL_S = 60.0


class GatewayDiscovery:
    def __init__(self, bundle: Bundle, budget: float | None, state: StateStore, announcer: Announcer) -> None:
        self._budget, self._state, self._announcer = budget, state, announcer
        self._waiting: deque[tuple[str, np.ndarray | None]] = deque()
        self._waiting_bytes = 0
        self._queued: dict[str, int] = {}
        self._unsaved: set[str] = set()
        self._saved = 0.0
        self.discovery = bundle.discovery(budget)
        self._take_over(bundle, state.candidates())

    def use(self, bundle: Bundle) -> None:
        self.work(None)
        old, self.discovery = self.discovery, bundle.discovery(self._budget)
        if old.spec == bundle.signal:
            self.discovery.memories, self.discovery.animals = old.memories, old.animals
        self._take_over(bundle, self._state.candidates() | {c.id: (c, True) for c in old.candidates.values()})

    def _take_over(self, bundle: Bundle, stored: dict) -> None:
        """Judge stored candidates against this bundle. Those that it cannot or need not track are archived."""
        taught = {lesson.candidate for lesson in bundle.lessons}
        for candidate, was_open in stored.values():
            fits = candidate.signal == bundle.signal and candidate.id not in taught
            if fits and not self.discovery.is_settled(candidate.exemplars["descriptors"]):
                self.discovery.adopt(candidate)
                self._announcer.candidate(candidate)
                self._unsaved.add(candidate.id)
            else:
                self._announcer.withdraw(candidate.id)
                if was_open:
                    self._state.save_candidate(
                        candidate, "settled" if candidate.signal == bundle.signal else "other signal"
                    )
        self._saved = -_SAVE_INTERVAL_S

    def known_tags(self) -> dict[str, tuple[str | None, float]]:
        return self._state.tags()

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def offer(self, tag: str, animal: str | None, records: np.ndarray) -> None:
        discovery = self.discovery
        if tag not in discovery.memories and (stored := self._state.memory(tag, discovery.spec)):
            discovery.memories[tag] = stored
        discovery.animals[tag] = animal
        memory = discovery.memories.get(tag)
        if tag not in self._queued and (memory is None or len(records) < memory.room):
            self._announce(discovery.observe(tag, records))
        else:
            self._wait(tag, records.copy())

    def finish(self, tag: str) -> None:
        self._wait(tag, None)

    def _wait(self, tag: str, records: np.ndarray | None) -> None:
        self._waiting.append((tag, records))
        self._queued[tag] = self._queued.get(tag, 0) + 1
        self._waiting_bytes += 0 if records is None else records.nbytes

    def work(self, seconds: float | None) -> None:
        """Search for about this long, or until done. Tags that started together all fall due together."""
        deadline = time.monotonic() + (seconds or 0)
        while self._waiting and (
            seconds is None or time.monotonic() < deadline or self._waiting_bytes > _MAX_WAITING_BYTES
        ):
            tag, records = self._waiting.popleft()
            self._waiting_bytes -= 0 if records is None else records.nbytes
            if left := self._queued.pop(tag) - 1:
                self._queued[tag] = left
            self._announce(self.discovery.finish(tag) if records is None else self.discovery.observe(tag, records))
        if self._unsaved and (seconds is None or time.monotonic() - self._saved > _SAVE_INTERVAL_S):
            self._saved = time.monotonic()
            for name in list(self._unsaved):
                self._save(name)

    def _save(self, candidate_id: str) -> None:
        candidate = self.discovery.candidates.get(candidate_id)
        if candidate is None or self._state.save_candidate(candidate):
            self._unsaved.discard(candidate_id)

    def _announce(self, grown: list[CandidateGrowth]) -> None:
        for candidate in {growth.candidate.id: growth.candidate for growth in grown}.values():
            self._unsaved.add(candidate.id)
            if candidate.announce():
                self._save(candidate.id)  # Before anyone hears of it, so that its id outlives a kill.
                self._announcer.candidate(candidate)
        while self.discovery.displaced:
            displaced = self.discovery.displaced.pop()
            self._state.save_candidate(displaced, "displaced")
            self._announcer.withdraw(displaced.id)

    def note_tag(self, tag: str, animal: str | None, last_seen: float) -> None:
        self._state.note_tag(tag, animal, last_seen)

    def save_tag(self, tag: str, animal: str | None, last_seen: float) -> bool:
        memory = self.discovery.memories.get(tag)
        noted = self._state.note_tag(tag, animal, last_seen)
        return noted and (memory is None or self._state.save_memory(tag, self.discovery.spec, memory))

    def forget(self, tag: str) -> None:
        if tag in self._queued:
            self.work(None)
        self._announce(self.discovery.release(tag))
        self._state.forget_tag(tag)
