"""The MQTT topics and payloads. The JSON Schemas in docs/schemas are generated from these types."""

from enum import IntEnum
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np

from ethoedge.discovery.candidates import Candidate, Sighting
from ethoedge.signals.spec import SignalSpec

SCHEMA = 1
_EXAMPLES, _EXAMPLE_VALUES, _TAGS_LISTED = 16, 12_000, 200


class Kind(IntEnum):
    """In the order in which a full outbox gives them up. From RETAINED on, a newer one replaces an older."""

    WINDOWS = 0
    BOUTS = 1
    SUMMARY = 2
    RETAINED = 3
    CANDIDATE = 4


class Message(NamedTuple):
    kind: Kind
    topic: str
    payload: bytes  # empty to clear a retained topic


class Event(msgspec.Struct, kw_only=True):
    schema: int = SCHEMA
    id: str
    bundle: str


class TagEvent(Event):
    tag: str
    animal: str | None


class Window(msgspec.Struct, omit_defaults=True, gc=False):
    """Times are UTC seconds. `count` is above 1 where a full outbox has folded windows into a bout."""

    start: float
    end: float
    behaviour: str
    confidence: float
    novelty: float
    count: int = 1


class Behaviour(TagEvent):
    windows: list[Window]


class State(TagEvent):
    """`behaviour` is null while the tag is silent or its sensor is at fault."""

    behaviour: str | None
    since: float


class Summary(TagEvent):
    """On the wire it also has a number `seconds_<behaviour>` for each behaviour."""

    start: float
    end: float
    observed_seconds: float
    odba: float


class Health(TagEvent):
    available: bool
    last_seen: float
    loss: float
    faults: list[str]
    problem: str | None
    rate_hz: float | None
    measured_hz: float | None
    battery: float | None
    rssi: float | None


class Example(msgspec.Struct):
    start: float
    values: list[list[float | None]]  # a list for each channel


class CandidateEvent(Event):
    """`id` stays the same as the candidate grows; `revision` counts up."""

    revision: int
    size: int
    tags: list[str]
    animals: list[str]
    first_seen: float
    last_seen: float
    containment: float
    nearest: str
    signal: SignalSpec
    sightings: list[Sighting]
    examples: list[Example]


class PortHealth(msgspec.Struct):
    connected: bool
    bytes: int
    valid: int
    invalid: int
    repeated: int
    reconnects: int
    problem: str | None


class Status(Event):
    """The last will has only `online: false` and the fields of every event."""

    online: bool
    time: float = 0.0
    uptime_seconds: float = 0.0
    tags: int = 0
    windows: int = 0
    candidates: int = 0
    outbox: dict[str, int] = {}
    ports: dict[str, PortHealth] = {}
    problems: list[str] = []


PAYLOADS: dict[str, type[Event]] = {
    "status": Status,
    "behaviour": Behaviour,
    "state": State,
    "summary": Summary,
    "health": Health,
    "candidate": CandidateEvent,
}


def json_schemas() -> dict[str, dict[str, Any]]:
    return {name: msgspec.json.schema(payload) for name, payload in PAYLOADS.items()}


def topic_level(name: str) -> str:
    """Percent-encoded, so that a name can hold no wildcard, slash or control character."""
    return quote(name, safe=":")


def candidate_event(candidate: Candidate, bundle: str) -> CandidateEvent:
    exemplars, signal = candidate.exemplars, candidate.signal
    count = max(1, min(_EXAMPLES, _EXAMPLE_VALUES // (signal.window * len(signal.channels))))
    shown = exemplars[np.unique(np.linspace(0, len(exemplars) - 1, count).round().astype(int))]
    return CandidateEvent(
        id=candidate.id,
        bundle=bundle,
        revision=candidate.revision,
        size=candidate.size,
        tags=sorted(candidate.tags, key=lambda tag: -candidate.tags[tag])[:_TAGS_LISTED],
        animals=sorted({sighting.animal for sighting in candidate.sightings if sighting.animal}),
        first_seen=candidate.first_seen,
        last_seen=candidate.last_seen,
        containment=candidate.containment,
        nearest=candidate.nearest,
        signal=signal,
        sightings=candidate.sightings,
        examples=[Example(float(row["start"]), row["window"].astype(float).round(4).tolist()) for row in shown],
    )
