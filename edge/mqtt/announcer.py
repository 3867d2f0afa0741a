"""Turns what the gateway knows into MQTT messages."""

import itertools
import math
import secrets
from typing import Any

import msgspec

from ethoedge.discovery.candidates import Candidate
from ethoedge.edge.config import Config
from ethoedge.edge.events import Behaviour, Health, Kind, Message, State, Summary, Window, candidate_event, topic_level
from ethoedge.edge.mqtt import home_assistant
from ethoedge.edge.tags.tag import Tag
from ethoedge.inference.bundle import Bundle

_encode = msgspec.json.Encoder().encode


class Announcer:
    def __init__(self, config: Config, bundle: Bundle) -> None:
        self.config, self.bundle = config, bundle
        self.root = f"ethoedge/{config.gateway}"
        self.messages: list[Message] = []
        self._topics: dict[str, str] = {}
        self._run, self._counter = secrets.token_hex(6), itertools.count(1)  # Ids owe nothing to a clock that may step.

    def new_id(self) -> str:
        return f"{self._run}-{next(self._counter)}"

    def drain(self) -> list[Message]:
        messages, self.messages = self.messages, []
        return messages

    def _topic(self, tag: Tag) -> str:
        return self._topics.get(tag.name) or self._topics.setdefault(
            tag.name, f"{self.root}/tag/{topic_level(tag.name)}"
        )

    def _about(self, tag: Tag) -> dict[str, Any]:
        return {"id": self.new_id(), "bundle": self.bundle.id, "tag": tag.name, "animal": tag.animal}

    def _say(self, kind: Kind, topic: str, payload: object) -> None:
        self.messages.append(Message(kind, topic, b"" if payload is None else _encode(payload)))

    def windows(self, tag: Tag, windows: list[Window]) -> None:
        if self.config.broker.windows:
            self._say(Kind.WINDOWS, f"{self._topic(tag)}/behaviour", Behaviour(windows=windows, **self._about(tag)))

    def state(self, tag: Tag) -> None:
        state = State(behaviour=tag.behaviour, since=tag.since, **self._about(tag))
        self._say(Kind.RETAINED, f"{self._topic(tag)}/state", state)

    def summary(self, tag: Tag) -> None:
        if observed := sum(tag.seconds.values()):
            odba = round(tag.activity / observed, 4)
            summary = Summary(
                start=tag.span[0], end=tag.span[1], observed_seconds=round(observed, 3), odba=odba, **self._about(tag)
            )
            budget = {
                f"seconds_{name}": round(float(tag.seconds[name]), 3) for name in (*self.bundle.names, *tag.seconds)
            }
            self._say(Kind.SUMMARY, f"{self._topic(tag)}/summary", msgspec.structs.asdict(summary) | budget)
        tag.seconds.clear()
        tag.activity, tag.span = 0.0, [math.inf, -math.inf]

    def health(self, tag: Tag) -> None:
        source = tag.source
        measured = source and source.timeline.measured_hz
        health = Health(
            available=tag.available,
            last_seen=round(tag.last_seen, 3),
            loss=round(source.lost / max(source.lost + source.frames, 1), 4) if source else 0.0,
            faults=tag.faults,
            problem=tag.problem,
            rate_hz=source.rate_hz if source else None,
            measured_hz=round(measured, 2) if measured else None,
            battery=source.battery if source else None,
            rssi=source.rssi if source else None,
            **self._about(tag),
        )
        self._say(Kind.RETAINED, f"{self._topic(tag)}/health", health)

    def introduce(self, tag: Tag, retire: bool = False) -> None:
        if self.config.broker.home_assistant:
            for topic, entity in home_assistant.entities(self.config.gateway, self.root, self._topic(tag), tag.name):
                self._say(Kind.RETAINED, topic, None if retire else entity)

    def retire(self, tag: Tag) -> None:
        self.introduce(tag, retire=True)
        for leaf in ("state", "health"):
            self._say(Kind.RETAINED, f"{self._topic(tag)}/{leaf}", None)
        del self._topics[tag.name]

    def candidate(self, candidate: Candidate) -> None:
        self._say(Kind.CANDIDATE, f"{self.root}/candidate/{candidate.id}", candidate_event(candidate, self.bundle.id))

    def withdraw(self, candidate_id: str) -> None:
        self._say(Kind.CANDIDATE, f"{self.root}/candidate/{candidate_id}", None)
