"""What the broker, discovery and the state folder are told at each turn in a tag's story."""

import time

from ethoedge.edge.events import TIME_DECIMALS
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.tags.classified import ClassifiedWindows
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.edge.tags.tag import Tag


class TagReporter:
    """Moves a tag on, and passes the news to those who need it. The herd decides when."""

    def __init__(self, announcer: Announcer, discovery: GatewayDiscovery) -> None:
        self._announcer = announcer
        self._discovery = discovery

    def take_windows(self, tag: Tag, animal: str | None, classified: ClassifiedWindows, searched: bool) -> None:
        """Pass on a tag's next windows.

        Args:
            tag: The tag.
            animal: Who wore it throughout them; None where the deployments do not say.
            classified: The windows: at least one, and no more than one message holds.
            searched: Whether discovery should see them.
        """
        tag.sensor.note_windows(classified.faults, classified.activity, classified.descriptors, tag.window_seconds)
        moved = tag.presence.published and animal != tag.animal
        if moved:
            self._announcer.summary(tag)  # the last of the animal that wore it before
            self._discovery.forget(tag.name)
            tag.current.forget(classified.windows[0].start)
        elif tag.budget.is_far_from(classified.windows[0].start):
            self._announcer.summary(tag)
        tag.put_on(animal)

        if tag.sensor.trusted:
            self._pass_on_sound_windows(tag, classified, searched)
        else:
            for window in classified.windows:
                window.behaviour = ""
        behaviour_changed = tag.follow(classified.windows, classified.activity)
        if behaviour_changed or moved:
            self._announcer.state(tag)
        if moved or not tag.presence.available:
            self._find(tag)

    def _pass_on_sound_windows(self, tag: Tag, classified: ClassifiedWindows, searched: bool) -> None:
        sound = [window for window in classified.windows if window.behaviour]
        if not sound:
            return
        self._announcer.windows(tag, sound)
        if searched:
            records = classified.records
            if len(sound) < len(records):
                records = records[[bool(window.behaviour) for window in classified.windows]]
            self._discovery.offer(tag.name, tag.animal, records)

    def _find(self, tag: Tag) -> None:
        tag.presence.find()
        self._announcer.introduce(tag)
        self._tell_health(tag, time.monotonic())
        self._discovery.note_tag(tag.name, tag.animal, tag.presence.last_seen)

    def lose(self, tag: Tag) -> None:
        """Say that `tag` is unavailable, and that its behaviour is unknown."""
        tag.presence.lose()
        tag.current.forget(round(time.time(), TIME_DECIMALS))
        self._announcer.summary(tag)
        self._announcer.state(tag)
        self._tell_health(tag, time.monotonic())

    def keep_up_to_date(self, tag: Tag, now: float, summary_seconds: float) -> None:
        """Send a tag's summary and health, and save it, each if it is due.

        Args:
            tag: A published tag.
            now: By `time.monotonic()`.
            summary_seconds: The time between summaries.
        """
        if tag.timers.summary_is_due(now, summary_seconds):
            tag.timers.note_summary(now)
            self._announcer.summary(tag)
        if tag.timers.health_is_due(now, tag.health_gist, tag.presence.available):
            self._tell_health(tag, now)
        if tag.timers.save_is_due(now):
            self.save(tag)

    def _tell_health(self, tag: Tag, now: float) -> None:
        if tag.source:
            tag.presence.note_last_seen(time.time() - (now - tag.source.heard))
        tag.timers.note_health(now, tag.health_gist)
        self._announcer.health(tag)

    def save(self, tag: Tag) -> None:
        """Store `tag` and what discovery has learnt of it."""
        now = time.monotonic()
        succeeded = self._discovery.save_tag(tag.name, tag.animal, tag.presence.last_seen)
        tag.timers.note_save(now, succeeded)

    def retire(self, tag: Tag) -> None:
        """Remove `tag` from the broker, from discovery and from the state folder."""
        if tag.presence.published:
            self._announcer.retire(tag)
        self._discovery.forget(tag.name)
