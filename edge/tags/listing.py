"""Keeping the broker and the state folder in step with discovery's list of candidates."""

import math
import time
from collections.abc import Iterable

from ethoedge.discovery.candidates import Candidate
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.store.mending import RETRY_S
from ethoedge.edge.store.state import ArchiveReason, StateStore

_SAVE_INTERVAL_S = 60.0  # for growth that is too slight to announce


class CandidateListing:
    """The candidates that the gateway has made public. Nobody hears of one until it is saved, so it outlives a kill.

    Args:
        state: Keeps them across runs.
        announcer: Takes their events.

    Attributes:
        published: By id.
    """

    def __init__(self, state: StateStore, announcer: Announcer) -> None:
        self._state = state
        self._announcer = announcer
        self.published: dict[str, Candidate] = {}
        self._unsaved: set[str] = set()
        self._untold: set[str] = set()  # those of the unsaved that have a message due
        self._saved = -math.inf  # by `time.monotonic()`

    def publish_again(self, candidate: Candidate) -> None:
        """Tell a `candidate` from an earlier run or bundle, as it is now judged."""
        self.published[candidate.id] = candidate
        self._unsaved.add(candidate.id)
        self._save_and_tell(candidate.id)

    def update(self, candidate: Candidate) -> None:
        """Take a listed `candidate` that is new or has changed, and tell it if that is worth a message."""
        if candidate.id not in self.published:
            candidate.announced_size = 0
        self.published[candidate.id] = candidate
        self._unsaved.add(candidate.id)
        if candidate.announce():
            self._save_and_tell(candidate.id)

    def replace_all(self, listed: Iterable[Candidate]) -> None:
        """Make the `listed` candidates the public ones."""
        by_id = {candidate.id: candidate for candidate in listed}
        for candidate in [earlier for earlier in self.published.values() if earlier.id not in by_id]:
            candidate.listed = False
            self.withdraw(candidate, "unlisted")
        for candidate in by_id.values():
            self.update(candidate)

    def withdraw(self, candidate: Candidate, reason: ArchiveReason | None) -> None:
        """Clear the topic of a `candidate`, and archive it for `reason`; None where it is archived already."""
        self.published.pop(candidate.id, None)
        self._unsaved.discard(candidate.id)
        self._untold.discard(candidate.id)
        if reason:
            self._state.save_candidate(candidate, archived=reason)
        self._announcer.withdraw(candidate.id)

    def save_if_due(self) -> None:
        """Now and then, store what has changed."""
        interval = RETRY_S if self._untold else _SAVE_INTERVAL_S
        if self._unsaved and time.monotonic() - self._saved > interval:
            self.save()

    def save(self) -> None:
        """Store what has changed."""
        self._saved = time.monotonic()
        for candidate_id in list(self._unsaved):
            self._save(candidate_id)

    def save_all(self) -> None:
        """Store every candidate again, changed or not."""
        self._unsaved.update(self.published)
        self.save()

    def _save_and_tell(self, candidate_id: str) -> None:
        self._untold.add(candidate_id)
        self._save(candidate_id)

    def _save(self, candidate_id: str) -> None:
        candidate = self.published[candidate_id]
        if not self._state.save_candidate(candidate):
            return
        self._unsaved.discard(candidate_id)
        if candidate_id in self._untold:
            self._untold.remove(candidate_id)
            self._announcer.candidate(candidate)
