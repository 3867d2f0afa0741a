"""Turns what the gateway knows into MQTT messages."""

import itertools
import secrets
from typing import Any

import msgspec

from ethoedge.discovery.candidates import Candidate
from ethoedge.edge.config import Config
from ethoedge.edge.events import (
    SCHEMA,
    TIME_DECIMALS,
    Behaviour,
    Health,
    Message,
    MessageKind,
    State,
    Summary,
    Window,
    candidate_event,
    topic_level,
)
from ethoedge.edge.mqtt.home_assistant import entity_configs
from ethoedge.edge.tags.tag import Tag
from ethoedge.inference.bundle import Bundle

_ODBA_DECIMALS = 4
_LOSS_DECIMALS = 4
_RATE_DECIMALS = 2
_encode = msgspec.json.Encoder().encode


class Announcer:
    """Makes the messages, and holds them until they are drained.

    Attributes:
        bundle: The running bundle, which every event names.
    """

    def __init__(self, config: Config, bundle: Bundle) -> None:
        self.bundle = bundle
        self._config = config
        self._root = f"ethoedge/{config.gateway}"
        self.status_topic = f"{self._root}/status"
        self._messages: list[Message] = []
        self._tag_topics: dict[str, str] = {}  # by name, since encoding a name is slow
        # Ids owe nothing to a clock that may step.
        self._run_id = secrets.token_hex(6)
        self._serials = itertools.count(1)

    def use(self, bundle: Bundle) -> None:
        """Name another `bundle` in events from now on."""
        self.bundle = bundle

    def new_id(self) -> str:
        """An id that no other event has, in this run or another."""
        return f"{self._run_id}-{next(self._serials)}"

    def drain(self) -> list[Message]:
        """The messages made since the last call."""
        messages = self._messages
        self._messages = []
        return messages

    def offline_status(self, candidate_ids: list[str] | None = None) -> bytes:
        """The payload of the last will, or with the `candidate_ids` that stay listed, of the farewell."""
        status = {"schema": SCHEMA, "id": self.new_id(), "bundle": self.bundle.id, "online": False}
        if candidate_ids is not None:
            status |= {"candidates": len(candidate_ids), "candidate_ids": candidate_ids}
        return _encode(status)

    def windows(self, tag: Tag, windows: list[Window]) -> None:
        """Tell these `windows` of `tag`, unless the settings keep windows off the link."""
        if self._config.broker.windows:
            event = Behaviour(windows=windows, **self._about(tag))
            self._say(MessageKind.WINDOWS, f"{self._topic(tag)}/behaviour", event)

    def state(self, tag: Tag) -> None:
        """Tell the current behaviour of `tag`."""
        event = State(behaviour=tag.current.behaviour, since=tag.current.since, **self._about(tag))
        self._say(MessageKind.RETAINED, f"{self._topic(tag)}/state", event)

    def summary(self, tag: Tag) -> None:
        """Take the time budget of `tag`, which then starts again, and tell it if anything was observed."""
        totals = tag.budget.take_totals()
        if totals is None:
            return
        event = Summary(
            start=totals.start,
            end=totals.end,
            observed_seconds=round(totals.observed_seconds, TIME_DECIMALS),
            odba=round(totals.odba, _ODBA_DECIMALS),
            **self._about(tag),
        )
        payload = msgspec.structs.asdict(event)
        for name in (*self.bundle.names, *totals.seconds):  # An earlier bundle may have had other behaviours.
            payload[f"seconds_{name}"] = round(totals.seconds.get(name, 0.0), TIME_DECIMALS)
        self._say(MessageKind.SUMMARY, f"{self._topic(tag)}/summary", payload)

    def health(self, tag: Tag) -> None:
        """Tell the health of `tag`."""
        source = tag.source
        measured_hz = source.rate.measured_hz if source else None
        event = Health(
            available=tag.presence.available,
            last_seen=round(tag.presence.last_seen, TIME_DECIMALS),
            loss=round(source.reception.loss, _LOSS_DECIMALS) if source else 0.0,
            faults=tag.sensor.faults,
            problem=tag.sensor.problem,
            rate_hz=source.rate.hz if source else None,
            measured_hz=round(measured_hz, _RATE_DECIMALS) if measured_hz else None,
            battery=source.reception.battery if source else None,
            rssi=source.reception.rssi if source else None,
            **self._about(tag),
        )
        self._say(MessageKind.RETAINED, f"{self._topic(tag)}/health", event)

    def introduce(self, tag: Tag) -> None:
        """Tell Home Assistant of `tag`, if the settings ask for that."""
        for topic, entity in self._entities(tag).items():
            self._say(MessageKind.RETAINED, topic, entity)

    def retire(self, tag: Tag) -> None:
        """Clear every retained topic of `tag`."""
        tag_topic = self._topic(tag)
        for topic in (*self._entities(tag), f"{tag_topic}/state", f"{tag_topic}/health"):
            self._clear(MessageKind.RETAINED, topic)
        del self._tag_topics[tag.name]

    def candidate(self, candidate: Candidate) -> None:
        """Tell `candidate` as it now is."""
        event = candidate_event(candidate, self.bundle.id)
        self._say(MessageKind.CANDIDATE, self._candidate_topic(candidate.id), event)

    def withdraw(self, candidate_id: str) -> None:
        """Clear the topic of the candidate with this `candidate_id`."""
        self._clear(MessageKind.CANDIDATE, self._candidate_topic(candidate_id))

    def _candidate_topic(self, candidate_id: str) -> str:
        return f"{self._root}/candidate/{candidate_id}"

    def _topic(self, tag: Tag) -> str:
        if tag.name not in self._tag_topics:
            self._tag_topics[tag.name] = f"{self._root}/tag/{topic_level(tag.name)}"
        return self._tag_topics[tag.name]

    def _entities(self, tag: Tag) -> dict[str, dict[str, Any]]:
        if not self._config.broker.home_assistant:
            return {}
        return entity_configs(
            gateway=self._config.gateway, status_topic=self.status_topic, tag=tag.name, tag_topic=self._topic(tag)
        )

    def _about(self, tag: Tag) -> dict[str, Any]:
        """The fields that every event of a tag has."""
        return {"id": self.new_id(), "bundle": self.bundle.id, "tag": tag.name, "animal": tag.animal}

    def _say(self, kind: MessageKind, topic: str, payload: object) -> None:
        self._messages.append(Message(kind, topic, _encode(payload)))

    def _clear(self, kind: MessageKind, topic: str) -> None:
        self._messages.append(Message(kind, topic, b""))
