"""Candidates from a `discover` file, a gateway's state folder or a broker's retained topics."""

from pathlib import Path

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.settings import settings
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.findings import Findings, SourcedCandidate, load_findings
from ethoedge.discovery.records import make_records
from ethoedge.edge.events import CandidateEvent
from ethoedge.edge.store.state import stored_candidates
from ethoedge.inference.bundle import Bundle
from ethoedge.signals.features import describe

_RETAINED_WAIT_S = 0.5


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


def _from_findings(findings: Findings, source: str) -> list[SourcedCandidate]:
    return [SourcedCandidate(found.evidence, source, "", findings.recordings) for found in findings.candidates]


def gather(
    source: Findings | Path | str, bundle: Bundle, broker: dict | None = None, archived: bool = False
) -> list[SourcedCandidate]:
    if isinstance(source, Findings):
        return _from_findings(source, "FILE")
    if "://" in (source := str(source)):
        return _from_broker(source, bundle, broker)
    if Path(source).is_dir():
        return [SourcedCandidate(candidate, source) for candidate in stored_candidates(Path(source), archived)]
    return _from_findings(load_findings(Path(source)), source)


def _from_broker(source: str, bundle: Bundle, broker: dict | None) -> list[SourcedCandidate]:
    from ethoedge.edge.config import BrokerSettings
    from ethoedge.edge.mqtt.subscriber import (
        ReceivedEvent,
        Subscriber,  # File commands start quicker without MQTT.
    )

    subscriber = Subscriber(settings({"url": source, **(broker or {})}, BrokerSettings), "ethoedge/+/candidate/+")
    latest: dict[str, ReceivedEvent] = {}
    for _ in range(120):
        if not (arrived := {heard.topic: heard for heard in subscriber.listen(_RETAINED_WAIT_S)}):
            break
        latest |= arrived
    subscriber.close()
    return [
        SourcedCandidate(_from_event(h.event, bundle), source, h.gateway)
        for h in latest.values()
        if isinstance(h.event, CandidateEvent)
    ]
