"""Candidates from a `discover` file, a gateway's state folder or a broker's retained topics."""

import logging
from pathlib import Path

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.settings import settings
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.findings import Findings, SourcedCandidate, load_findings
from ethoedge.discovery.records import make_records
from ethoedge.edge.events import CandidateEvent, Example
from ethoedge.edge.store.state import stored_candidates
from ethoedge.inference.bundle import Bundle
from ethoedge.signals.features import describe
from ethoedge.signals.spec import SignalSpec

log = logging.getLogger("ethoedge")


def gather(
    source: Findings | Path | str, bundle: Bundle, broker: dict | None = None, archived: bool = False
) -> list[SourcedCandidate]:
    """The candidates that one source holds. If some of a broker's may not have come, a warning is logged.

    Args:
        source: What `discover` returned, the file that it wrote, a gateway's state folder, or a broker's URL.
        bundle: Describes the example windows of a broker's candidates.
        broker: A broker's settings other than its URL, such as `ca_file`.
        archived: Whether a state folder's archived candidates count too.
    """
    if isinstance(source, Findings):
        return _from_findings(source, "FILE")
    source = str(source)
    if "://" in source:
        return _from_broker(source, bundle, broker or {})
    if Path(source).is_dir():
        return [SourcedCandidate(candidate, source) for candidate in stored_candidates(Path(source), archived)]
    return _from_findings(load_findings(Path(source)), source)


def _from_findings(findings: Findings, source: str) -> list[SourcedCandidate]:
    return [SourcedCandidate(listed.evidence, source, recordings=findings.recordings) for listed in findings.candidates]


def _from_broker(url: str, bundle: Bundle, other_settings: dict) -> list[SourcedCandidate]:
    # File commands start quicker without MQTT.
    from ethoedge.edge.config import BrokerSettings
    from ethoedge.edge.mqtt.retained import fetch_candidates

    fetched = fetch_candidates(settings({"url": url, **other_settings}, BrokerSettings))
    for doubt in fetched.doubts:
        log.warning("candidates on %s may be missing: %s", url, doubt)
    return [
        SourcedCandidate(_from_event(received.event, bundle), url, gateway=received.gateway)
        for received in fetched.received
        if isinstance(received.event, CandidateEvent)
    ]


def _from_event(event: CandidateEvent, bundle: Bundle) -> Candidate:
    """A candidate of another signal than the bundle's gets no example windows."""
    return Candidate(
        id=event.id,
        signal=event.signal,
        size=event.size,
        tags=dict.fromkeys(event.tags, 0),  # An event does not say how many windows each gave.
        first_seen=event.first_seen,
        last_seen=event.last_seen,
        containment=event.containment,
        nearest=event.nearest,
        sightings=event.sightings,
        contrast=event.contrast,
        strength=event.strength,
        time_share=event.time_share,
        records=_example_records(event, bundle).tobytes() if event.signal == bundle.signal else b"",
    )


def _example_records(event: CandidateEvent, bundle: Bundle) -> np.ndarray:
    signal = event.signal
    if not event.examples or not all(_is_a_window(example, signal) for example in event.examples):
        raise UserError(f"candidate {event.id} on the broker has examples of the wrong size")
    windows = np.array([example.values for example in event.examples], np.float32)  # (examples, channels, samples)
    descriptors = bundle.reference.complete(describe(signal, windows))
    starts = np.array([example.start for example in event.examples])
    novelty = np.ones(len(starts))
    return make_records(signal, windows, descriptors, novelty, starts)


def _is_a_window(example: Example, signal: SignalSpec) -> bool:
    has_every_channel = len(example.values) == len(signal.channels)
    return has_every_channel and all(len(channel) == signal.window for channel in example.values)
