"""Candidates from a `discover` file, a gateway's state folder or a broker's retained topics."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.bundle import Bundle
from ..core.candidates import Candidate
from ..core.errors import UserError
from ..core.features import describe
from ..core.findings import Findings, load_findings
from ..core.records import make_records
from ..core.settings import settings
from ..core.times import Clock
from .events import CandidateEvent
from .state import stored_candidates

_RETAINED_WAIT_S = 0.5


class Gathered(NamedTuple):
    candidate: Candidate
    source: str  # the file, folder or URL
    gateway: str = ""
    recordings: Sequence[tuple[str, Clock]] = ()


def _from_event(event: CandidateEvent, bundle: Bundle) -> Candidate:
    candidate = Candidate(
        event.id, event.signal, event.size, dict.fromkeys(event.tags, 0), event.first_seen, event.last_seen
    )
    candidate.containment, candidate.nearest, candidate.sightings = event.containment, event.nearest, event.sightings
    if event.signal == bundle.signal:
        shape = (len(event.signal.channels), event.signal.window)
        if not event.examples or any((len(e.values), *set(map(len, e.values))) != shape for e in event.examples):
            raise UserError(f"candidate {event.id} on the broker has examples of the wrong size")
        windows = np.array([example.values for example in event.examples], np.float32)
        descriptors = bundle.reference.complete(describe(event.signal, windows))
        starts = np.array([example.start for example in event.examples])
        candidate.records = make_records(event.signal, windows, descriptors, np.ones(len(starts)), starts).tobytes()
    return candidate


def _from_findings(findings: Findings, source: str) -> list[Gathered]:
    return [Gathered(found.evidence, source, "", findings.recordings) for found in findings.candidates]


def gather(
    source: Findings | Path | str, bundle: Bundle, broker: dict | None = None, archived: bool = False
) -> list[Gathered]:
    if isinstance(source, Findings):
        return _from_findings(source, "FILE")
    if "://" in (source := str(source)):
        return _from_broker(source, bundle, broker)
    if Path(source).is_dir():
        return [Gathered(candidate, source) for candidate in stored_candidates(Path(source), archived)]
    return _from_findings(load_findings(Path(source)), source)


def _from_broker(source: str, bundle: Bundle, broker: dict | None) -> list[Gathered]:
    from .config import BrokerSettings
    from .subscriber import Heard, Subscriber  # File commands start quicker without MQTT.

    subscriber = Subscriber(settings({"url": source, **(broker or {})}, BrokerSettings), "ethoedge/+/candidate/+")
    latest: dict[str, Heard] = {}
    for _ in range(120):
        if not (arrived := {heard.topic: heard for heard in subscriber.listen(_RETAINED_WAIT_S)}):
            break
        latest |= arrived
    subscriber.close()
    return [
        Gathered(_from_event(h.event, bundle), source, h.gateway)
        for h in latest.values()
        if isinstance(h.event, CandidateEvent)
    ]
