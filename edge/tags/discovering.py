"""Discovery on the gateway: done between batches, stored as it goes, and announced as candidates grow."""

import time
from collections.abc import Iterable, Mapping

import numpy as np

from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.tag_searches import CandidateGrowth
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.store.state import KnownCandidate, KnownTag, StateStore
from ethoedge.edge.tags.listing import CandidateListing
from ethoedge.edge.tags.search_queue import QueuedSearch, SearchQueue
from ethoedge.edge.tags.surveying import SurveyRunner
from ethoedge.inference.bundle import Bundle

_SAMPLE_SAVE_GROWTH = 1.2  # The sample is some MB, and an SD card wears.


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
        self._salvages = state.salvages
        self._queue = SearchQueue()
        self._listing = CandidateListing(state, announcer)
        self._start(bundle)
        self._take_over(bundle, state.candidates().values())

    def _start(self, bundle: Bundle) -> None:
        self._finder = bundle.discovery(self._false_candidates)
        self._finder.sample = self._state.sample(bundle.signal)
        self._sample_saved_at = self._finder.sample.seen
        self._surveys = SurveyRunner(self._finder)

    @property
    def candidates(self) -> Mapping[str, Candidate]:
        """The listed candidates, by id."""
        return self._listing.published

    @property
    def drift(self) -> str:
        """How the herd's tags differ from the labelled animals', in words; empty if they do not."""
        return self._finder.drift.in_plain_words() or ""

    @property
    def busy(self) -> bool:
        """Whether any search waits, or a survey is under way."""
        return len(self._queue) > 0 or self._surveys.is_running

    def use(self, bundle: Bundle) -> None:
        """Go on with another `bundle`. What was learnt of the tags and the herd stays if the signal is the same."""
        self._search_all()
        earlier = self._finder
        same_signal = earlier.spec == bundle.signal
        if not same_signal:
            self._save_sample()
        self._start(bundle)
        if same_signal:
            self._finder.searches.memories.update(earlier.searches.memories)
            self._finder.searches.animals.update(earlier.searches.animals)
            self._finder.sample = earlier.sample
        known = self._state.candidates()
        for candidate in [*earlier.searches.candidates.values(), *earlier.surveyed.values()]:
            known[candidate.id] = KnownCandidate(candidate, is_open=candidate.id in self._listing.published)
        self._take_over(bundle, known.values())

    def _take_over(self, bundle: Bundle, known: Iterable[KnownCandidate]) -> None:
        """Judge candidates against this bundle. Those that it cannot or need not track are archived."""
        taught = {lesson.candidate for lesson in bundle.lessons}
        for candidate, was_open in known:
            if candidate.signal != bundle.signal:
                self._listing.withdraw(candidate, "other signal" if was_open else None)
            elif candidate.id in taught or self._finder.searches.is_settled(candidate.exemplars["descriptors"]):
                self._listing.withdraw(candidate, "settled" if was_open else None)
            else:
                self._finder.adopt(candidate)
                if candidate.listed:
                    self._listing.publish_again(candidate)

    def offer(self, tag: str, animal: str | None, records: np.ndarray) -> None:
        """Take a tag's next sound windows. Those that would set off a search wait for `work`.

        Args:
            tag: The tag's name.
            animal: Who wears it.
            records: (windows,), in time order.
        """
        searches = self._finder.searches
        memory = searches.memories.get(tag)
        if memory is None:
            memory = self._state.memory(tag, searches.spec)
            if memory is not None:
                searches.memories[tag] = memory
        searches.animals[tag] = animal
        sets_off_search = memory is not None and len(records) >= memory.room
        if sets_off_search or tag in self._queue:
            self._queue.put(QueuedSearch(tag, records.copy()))  # A view would keep the whole batch in memory.
        else:
            self._announce(self._finder.observe(tag, records))

    def finish(self, tag: str) -> None:
        """Have what `tag` has sent judged, without waiting for more."""
        self._queue.put(QueuedSearch(tag, None))
        self._surveys.prompt()

    def work(self, seconds: float) -> None:
        """Search and survey for about this many `seconds`, or search for longer while too much waits."""
        deadline = time.monotonic() + seconds
        while self._queue and (time.monotonic() < deadline or self._queue.is_overfull):
            self._search_next()
        if not self._queue:
            self._surveys.start_if_due()
        while self._surveys.is_running and time.monotonic() < deadline:
            self._survey_step()
        self._state.retry()
        self._make_good_damage()
        self._listing.save_if_due()

    def catch_up(self) -> None:
        """Do every search that waits and any survey that is due, and save the candidates and the sample."""
        self._search_all()
        while self._surveys.is_running:
            self._survey_step()
        self._surveys.prompt()
        self._surveys.start_if_due(resting=False)
        while self._surveys.is_running:
            self._survey_step()
        self._state.retry(at_once=True)
        self._listing.save()
        self._save_sample()
        self._make_good_damage()

    def _make_good_damage(self) -> None:
        """After a salvage, store again what is still in memory."""
        if self._salvages == self._state.salvages:
            return
        self._listing.save_all()
        self._state.save_sample(self._finder.spec, self._finder.sample)
        for tag, memory in self._finder.searches.memories.items():
            self._state.save_memory(tag, self._finder.spec, memory)
        self._salvages = self._state.salvages

    def _search_all(self) -> None:
        while self._queue:
            self._search_next()

    def _survey_step(self) -> None:
        if not self._surveys.step():
            return
        # Before the list, or a kill could leave candidates that the stored sample knows nothing of.
        if self._finder.sample.seen >= _SAMPLE_SAVE_GROWTH * self._sample_saved_at:
            self._save_sample()
        listed = self._finder.candidates
        for candidate in listed:
            self._finder.note_time_share(candidate)
        self._listing.replace_all(listed)

    def _save_sample(self) -> None:
        sample = self._finder.sample
        if sample.seen != self._sample_saved_at and self._state.save_sample(self._finder.spec, sample):
            self._sample_saved_at = sample.seen

    def _search_next(self) -> None:
        search = self._queue.take()
        if search.records is None:
            self._announce(self._finder.finish(search.tag))
        else:
            self._announce(self._finder.observe(search.tag, search.records))

    def _announce(self, growths: list[CandidateGrowth]) -> None:
        grown = {growth.candidate.id: growth.candidate for growth in growths}
        for candidate in grown.values():
            if candidate.listed:
                self._finder.note_time_share(candidate)
                self._listing.update(candidate)
            elif candidate.strength is None:
                self._surveys.prompt()
        while self._finder.searches.displaced:
            displaced = self._finder.searches.displaced.pop()
            if displaced.revision:  # Nobody has heard of the others.
                self._listing.withdraw(displaced, "displaced")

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
        memory = self._finder.searches.memories.get(tag)
        return memory is None or self._state.save_memory(tag, self._finder.spec, memory)

    def forget(self, tag: str) -> None:
        """Judge what `tag` has sent, and then drop all that was learnt of it."""
        if tag in self._queue:
            self._search_all()
        self._announce(self._finder.release(tag))
        self._state.forget_tag(tag)
