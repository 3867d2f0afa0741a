"""Every tag's pipeline: samples to windows, one batch through the network, then events and discovery."""

import time
from collections import deque
from collections.abc import Iterable

import numpy as np

from ethoedge.edge.config import Config
from ethoedge.edge.events import Window
from ethoedge.edge.intake.receiving import Intake, TagSamples
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.edge.tags.tag import Tag
from ethoedge.inference.classifier import Classifier
from ethoedge.recordings.deployments import Deployments, wearers
from ethoedge.signals.windows import Windows

_WINDOWS_PER_MESSAGE = 500
_HEALTH_INTERVAL_S = 300.0
_SAVE_INTERVAL_S = 1800.0  # A tag's memory is about 100 kB, and an SD card wears.
_PHANTOM_S = 600.0
_QUIET_S = 2.0
_ROUNDS_PER_SECOND = 2


class Herd:
    def __init__(
        self,
        config: Config,
        classifier: Classifier,
        intake: Intake,
        announcer: Announcer,
        scout: GatewayDiscovery,
        worn: Deployments,
    ) -> None:
        self.config, self.classifier, self.deployments = config, classifier, worn
        self._intake, self._announcer, self._scout = intake, announcer, scout
        self.tags: dict[str, Tag] = {}
        self.windows = 0
        self._round: deque[Tag] = deque()
        self._started = self._visited = time.monotonic()
        for name, (animal, last_seen) in scout.known_tags().items():
            tag = self._tag(name)
            tag.animal, tag.last_seen, tag.published = animal, last_seen, True
            tag.silent_days = min(max(0, time.time() - last_seen) / 86400, config.retire_days - 1)
            self._lose(tag)

    def _tag(self, name: str) -> Tag:
        if name not in self.tags:
            tag = self.tags[name] = Tag(name, self.classifier.bundle.signal)
            tag.summarised = tag.saved = time.monotonic()
        return self.tags[name]

    def use(self, classifier: Classifier) -> None:
        if classifier.bundle.signal != self.classifier.bundle.signal:
            for tag in self.tags.values():
                tag.use(classifier.bundle.signal)
        self.classifier = classifier

    def cut(self, pieces: Iterable[TagSamples]) -> dict[Tag, list[Windows]]:
        due: dict[Tag, list[Windows]] = {}
        for piece in pieces:
            tag = self._tag(piece.source.name)
            if windows := tag.cut(piece):
                due.setdefault(tag, []).extend(windows)
        return due

    def classify(self, due: dict[Tag, list[Windows]]) -> None:
        if not due:
            return
        bundle, step = self.classifier.bundle, self._intake.clock_step()
        parts = [(tag, windows) for tag, found in due.items() for windows in found]
        values = np.concatenate([windows.values for _, windows in parts])
        starts = np.concatenate([w.start if tag.source and tag.source.utc else w.start + step for tag, w in parts])
        scores = self.classifier(values)
        records = scores.records(bundle, values, starts)
        rounded = (
            np.array([starts, starts + bundle.signal.seconds, scores.confidence, scores.novelty]).round(4).tolist()
        )
        rows = list(map(Window, *rounded[:2], scores.behaviour.tolist(), *rounded[2:]))
        faults, activity = scores.fault.tolist(), scores.activity.tolist()
        self.windows += len(rows)
        at = 0
        for tag, found in due.items():
            count = sum(map(len, found))
            for animal, run in wearers(self.deployments, tag.name, rounded[0][at : at + count]):
                for begin in range(at + run.start, at + run.stop, _WINDOWS_PER_MESSAGE):
                    span = slice(begin, min(begin + _WINDOWS_PER_MESSAGE, at + run.stop))
                    tag.note_signal(faults[span], activity[span], scores.descriptors[span])
                    self._report(tag, animal, rows[span], activity[span], records[span])
            at += count

    def _report(
        self, tag: Tag, animal: str | None, rows: list[Window], activity: list[float], records: np.ndarray
    ) -> None:
        moved = tag.published and animal != tag.animal
        if moved:
            self._announcer.summary(tag)
            self._scout.forget(tag.name)
            tag.forget_behaviour(rows[0].start)
        tag.animal, tag.dirty = animal, True
        if not tag.trusted:
            for row in rows:
                row.behaviour = ""
        sound = [row for row in rows if row.behaviour]
        if sound:
            self._announcer.windows(tag, sound)
            if animal or tag.name not in self.deployments:  # A collar on a shelf is no animal.
                own = records if len(sound) == len(rows) else records[[bool(row.behaviour) for row in rows]]
                self._scout.offer(tag.name, animal, own)
        if tag.follow(rows, activity, self.config.min_bout_seconds) or moved:
            self._announcer.state(tag)
        if not tag.available or moved:
            self._find(tag)

    def _find(self, tag: Tag) -> None:
        tag.available = tag.published = True
        tag.silent_days = 0.0
        self._announcer.introduce(tag)
        self._tell_health(tag, time.monotonic())
        self._scout.note_tag(tag.name, tag.animal, tag.last_seen)

    def _lose(self, tag: Tag) -> None:
        tag.available = False
        tag.forget_behaviour(round(time.time(), 3))
        self._announcer.summary(tag)
        self._announcer.state(tag)
        self._tell_health(tag, time.monotonic())

    def _tell_health(self, tag: Tag, now: float) -> None:
        if tag.source:
            tag.last_seen = time.time() - (now - tag.source.heard)
        tag.reported, tag.reported_health = now, (tag.faults, bool(tag.problem))
        self._announcer.health(tag)

    def look_after(self) -> None:
        """Visit a few tags a call, so that a big herd's chores never come all at once."""
        now = time.monotonic()
        if not (visits := min(int((now - self._visited) * _ROUNDS_PER_SECOND * len(self.tags)), len(self.tags), 100)):
            return
        self._visited = now
        for _ in range(visits):
            if not self._round:
                self._round.extend(self.tags.values())
            if self._round and (tag := self._round.popleft()).name in self.tags:
                self._visit(tag, now)

    def _visit(self, tag: Tag, now: float) -> None:
        silence = now - max(tag.source.heard if tag.source else 0, self._started)
        if tag.silent_days + silence / 86400 > self.config.retire_days or (not tag.published and silence > _PHANTOM_S):
            self._retire(tag)
            return
        if not tag.published:
            return
        if silence > max(_QUIET_S, 3 * tag.usual_pause()) and tag.source and not tag.judged:
            tag.judged = True
            self._scout.finish(tag.name)
        if tag.available and now - tag.heard > tag.patience(self.config.unavailable_seconds):
            if tag.source:
                self.classify(self.cut([self._intake.close(tag.source)]))
            self._lose(tag)
        if now - tag.summarised >= self.config.summary_seconds:
            tag.summarised = now
            self._announcer.summary(tag)
        changed = (tag.faults, bool(tag.problem)) != tag.reported_health
        if changed or (tag.available and now - tag.reported >= _HEALTH_INTERVAL_S):
            self._tell_health(tag, now)
        if tag.dirty and now - tag.saved >= _SAVE_INTERVAL_S:
            self._save(tag)

    def _save(self, tag: Tag) -> None:
        tag.saved, tag.dirty = time.monotonic(), not self._scout.save_tag(tag.name, tag.animal, tag.last_seen)

    def _retire(self, tag: Tag) -> None:
        if tag.published:
            self._announcer.retire(tag)
        self._scout.forget(tag.name)
        self._intake.sources.pop(tag.name, None)
        del self.tags[tag.name]

    def reintroduce(self) -> None:
        for tag in self.tags.values():
            if tag.published:
                self._announcer.introduce(tag)

    def stop(self) -> None:
        self.classify(self.cut([self._intake.close(source) for source in self._intake.sources.values()]))
        self._scout.work(None)
        for tag in self.tags.values():
            if tag.available:
                self._lose(tag)
            if tag.dirty:
                self._save(tag)
