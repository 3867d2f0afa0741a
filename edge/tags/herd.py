"""Every tag's pipeline: samples to windows, one batch through the network, then events and discovery."""

import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from ethoedge.edge.config import Config
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.intake.source import TagSamples
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.tags.classified import ClassifiedWindows, classify_windows
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.edge.tags.reporting import TagReporter
from ethoedge.edge.tags.tag import Tag
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.deployments import Deployments, wearers
from ethoedge.signals.windows import Windows

_WINDOWS_PER_MESSAGE = 500
_ROUNDS_PER_SECOND = 2
_VISITS_AT_ONCE = 100


class VisitingRound:
    """Goes round the herd a few tags at a time, so that a big herd's chores never come all at once."""

    def __init__(self, now: float) -> None:
        self._waiting: deque[Tag] = deque()
        self._visited = now

    def due(self, tags: Collection[Tag], now: float) -> Iterator[Tag]:
        """The next tags to visit.

        Args:
            tags: A live view of the herd. A tag may leave it only during its own visit.
            now: By `time.monotonic()`.
        """
        owed = int((now - self._visited) * _ROUNDS_PER_SECOND * len(tags))
        for _ in range(min(owed, len(tags), _VISITS_AT_ONCE)):
            self._visited = now
            if not self._waiting:
                self._waiting.extend(tags)
            yield self._waiting.popleft()


class Herd:
    """All the tags that the gateway knows.

    Attributes:
        tags: By name.
        windows: How many have been classified in this run.
    """

    def __init__(
        self,
        *,
        config: Config,
        classifier: Classifier,
        deployments: Deployments,
        intake: Intake,
        announcer: Announcer,
        discovery: GatewayDiscovery,
    ) -> None:
        """Start with the tags of earlier runs, each unavailable until it is heard.

        Args:
            config: The gateway's settings.
            classifier: The running bundle.
            deployments: Which animal wears which tag.
            intake: Where the samples come from.
            announcer: Takes the events.
            discovery: Takes the sound windows, and stores the tags.
        """
        self.classifier = classifier
        self.tags: dict[str, Tag] = {}
        self.windows = 0
        self._config = config
        self._deployments = deployments
        self._intake = intake
        self._announcer = announcer
        self._discovery = discovery
        self._reporter = TagReporter(announcer, discovery)
        self._started = time.monotonic()
        self._round = VisitingRound(self._started)
        for name, known in discovery.known_tags().items():
            tag = self._new_tag(name)
            tag.put_on(known.animal)
            tag.presence.restore(known.last_seen, now=time.time(), retire_days=config.retire_days)
            self._reporter.lose(tag)

    def _new_tag(self, name: str) -> Tag:
        tag = Tag(name, self.classifier.bundle.signal, self._config.min_bout_seconds)
        self.tags[name] = tag
        return tag

    def use(self, classifier: Classifier, deployments: Deployments) -> None:
        """Go on with another `classifier` and other `deployments`. Open windows carry on if the signal is the same."""
        if classifier.bundle.signal != self.classifier.bundle.signal:
            for tag in self.tags.values():
                tag.use(classifier.bundle.signal)
        self.classifier = classifier
        self._deployments = deployments

    def cut(self, arrived: Iterable[TagSamples]) -> dict[Tag, list[Windows]]:
        """The windows that the `arrived` samples complete, for each tag that has any."""
        completed: dict[Tag, list[Windows]] = {}
        for samples in arrived:
            name = samples.source.name
            tag = self.tags.get(name) or self._new_tag(name)
            windows = tag.cut(samples)
            if windows:
                completed.setdefault(tag, []).extend(windows)
        return completed

    def classify(self, completed: dict[Tag, list[Windows]]) -> None:
        """Classify the windows that `cut` has `completed` as one batch, and report each tag's."""
        if not completed:
            return
        for parts in completed.values():
            parts.sort(key=lambda part: part.start[0])  # Late samples may have filled a gap.
        every_part = [part for parts in completed.values() for part in parts]
        values = [part.values for part in every_part]
        starts = [part.start for part in every_part]
        resolutions = [part.resolution for part in every_part]
        batch = classify_windows(
            self.classifier, np.concatenate(values), np.concatenate(starts), np.concatenate(resolutions)
        )
        self.windows += len(batch.windows)

        first = 0
        for tag, parts in completed.items():
            stop = first + sum(map(len, parts))
            self._report(tag, batch, first, stop)
            first = stop

    def _report(self, tag: Tag, batch: ClassifiedWindows, first: int, stop: int) -> None:
        """Report the rows of a batch that are one tag's, apart for each wearer, and a message's worth at a time."""
        starts = [window.start for window in batch.windows[first:stop]]
        for animal, worn in wearers(self._deployments, tag.name, starts):
            on_a_shelf = not animal and tag.name in self._deployments
            worn_until = first + worn.stop
            for begin in range(first + worn.start, worn_until, _WINDOWS_PER_MESSAGE):
                end = min(begin + _WINDOWS_PER_MESSAGE, worn_until)
                self._reporter.take_windows(tag, animal, batch[begin:end], searched=not on_a_shelf)

    def look_after(self) -> None:
        """Do what the passing of time asks for, for a few tags a call."""
        now = time.monotonic()
        for tag in self._round.due(self.tags.values(), now):
            self._visit(tag, now)

    def _visit(self, tag: Tag, now: float) -> None:
        source = tag.source
        heard = max(source.heard, self._started) if source else self._started
        silence = now - heard
        if tag.presence.is_gone(silence, self._config.retire_days):
            self._reporter.retire(tag)
            self._intake.forget(tag.name)
            del self.tags[tag.name]
            return
        if source:
            tag.explain_silence(source)
        if not tag.presence.published:
            return
        if source:
            if tag.presence.has_just_gone_quiet(silence):
                self._discovery.finish(tag.name)
            if tag.presence.is_overdue(now, self._config.unavailable_seconds, source.sends_bursts and source.timed):
                self.classify(self.cut(source.end_stretch()))
                self._reporter.lose(tag)
        self._reporter.keep_up_to_date(tag, now, self._config.summary_seconds)

    def reintroduce(self) -> None:
        """Introduce every tag to Home Assistant again, for a broker that may have forgotten them."""
        for tag in self.tags.values():
            if tag.presence.published:
                self._announcer.introduce(tag)

    def stop(self) -> None:
        """Finish the searches, say that every tag is unavailable, and save them."""
        self._discovery.catch_up()
        for tag in self.tags.values():
            if tag.presence.available:
                self._reporter.lose(tag)
            if tag.timers.has_unsaved:
                self._reporter.save(tag)
