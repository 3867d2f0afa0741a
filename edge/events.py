"""The MQTT topics and payloads. The JSON Schemas in docs/schemas are generated from these types.

A payload type's docstring becomes the description in its schema, so notes for programmers are comments here.
"""

from enum import IntEnum
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np

from ethoedge.discovery.candidates import Candidate, Sighting
from ethoedge.signals.spec import SignalSpec

SCHEMA = 1
WINDOW_DECIMALS = 4  # of a window's times and scores
TIME_DECIMALS = 3  # of other times and durations

# These keep a candidate's message small.
_MOST_EXAMPLES = 16
_MOST_EXAMPLE_VALUES = 12_000
_EXAMPLE_DECIMALS = 4
_MOST_TAGS_LISTED = 200


class MessageKind(IntEnum):
    """In the order in which a full outbox gives them up. From RETAINED on, a newer one replaces an older."""

    WINDOWS = 0
    BOUTS = 1
    SUMMARY = 2
    RETAINED = 3
    CANDIDATE = 4


class Message(NamedTuple):
    """An encoded event, on its way to the outbox."""

    kind: MessageKind
    topic: str
    payload: bytes  # empty to clear a retained topic


class Event(msgspec.Struct, kw_only=True):
    schema: int = SCHEMA
    id: str  # A repeat has the same one.
    bundle: str  # the id of the running bundle


class TagEvent(Event):
    tag: str
    animal: str | None  # None where the deployments do not say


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
    odba: float  # the mean activity, in g


class Health(TagEvent):
    available: bool
    last_seen: float
    loss: float  # the share of frames or lines that never came
    faults: list[str]
    problem: str | None  # a mistake in the settings or the tag, with its mend
    rate_hz: float | None  # that its samples are taken to have
    measured_hz: float | None  # at which they arrive
    battery: float | None  # in volts
    rssi: float | None


class Example(msgspec.Struct):
    start: float
    values: list[list[float | None]]  # a list for each channel


class CandidateEvent(Event):
    """`id` stays the same as the candidate grows; `revision` counts up."""

    revision: int
    size: int  # in windows
    tags: list[str]  # those that gave most windows first
    animals: list[str]
    first_seen: float
    last_seen: float
    containment: float
    nearest: str  # the known behaviour that it is most like
    signal: SignalSpec
    sightings: list[Sighting]
    examples: list[Example]
    # Events of release 0.2.0 may still be retained, and lack these.
    tag_count: int | None = None  # `tags` names only the first of them
    time_share: float | None = None
    contrast: float | None = None
    strength: float | None = None  # higher is likelier


class PortHealth(msgspec.Struct):
    connected: bool
    bytes: int
    valid: int  # lines or frames, as are `invalid` and `repeated`
    invalid: int
    repeated: int
    reconnects: int
    problem: str | None


class Status(Event):
    """The last will has only `online: false` and the fields of every event. A farewell also lists the candidates."""

    online: bool
    time: float = 0.0
    uptime_seconds: float = 0.0
    tags: int = 0  # that are available
    windows: int = 0  # classified in this run
    candidates: int = 0
    candidate_ids: list[str] | None = None  # None where the status does not say
    outbox: dict[str, int] = {}  # events, by what became of them
    ports: dict[str, PortHealth] = {}  # by url
    problems: list[str] = []


# By the level of the topic that names the event.
PAYLOADS: dict[str, type[Event]] = {
    "status": Status,
    "behaviour": Behaviour,
    "state": State,
    "summary": Summary,
    "health": Health,
    "candidate": CandidateEvent,
}


def json_schemas() -> dict[str, dict[str, Any]]:
    """The JSON Schema of each payload, as docs/schemas holds it."""
    return {name: msgspec.json.schema(payload) for name, payload in PAYLOADS.items()}


def topic_level(name: str) -> str:
    """`name` percent-encoded, so that it can hold no wildcard, slash or control character."""
    return quote(name, safe=":")


def candidate_event(candidate: Candidate, bundle: str) -> CandidateEvent:
    """The payload that tells `candidate`, as judged by the bundle whose id is `bundle`."""
    busiest_tags = sorted(candidate.tags, key=lambda tag: candidate.tags[tag], reverse=True)
    return CandidateEvent(
        id=candidate.id,
        bundle=bundle,
        revision=candidate.revision,
        size=candidate.size,
        tags=busiest_tags[:_MOST_TAGS_LISTED],
        animals=sorted({sighting.animal for sighting in candidate.sightings if sighting.animal}),
        first_seen=candidate.first_seen,
        last_seen=candidate.last_seen,
        containment=candidate.containment,
        nearest=candidate.nearest,
        signal=candidate.signal,
        sightings=candidate.sightings,
        examples=_examples_of(candidate),
        tag_count=len(candidate.tags),
        time_share=candidate.time_share,
        contrast=candidate.contrast,
        strength=candidate.strength,
    )


def _examples_of(candidate: Candidate) -> list[Example]:
    """A few of its windows, evenly spread. Larger windows give fewer."""
    exemplars = candidate.exemplars
    values_in_window = candidate.signal.window * len(candidate.signal.channels)
    count = max(1, min(_MOST_EXAMPLES, _MOST_EXAMPLE_VALUES // values_in_window))
    chosen = np.unique(np.linspace(0, len(exemplars) - 1, count).round().astype(int))
    return [
        Example(start=float(record["start"]), values=record["window"].astype(float).round(_EXAMPLE_DECIMALS).tolist())
        for record in exemplars[chosen]
    ]
