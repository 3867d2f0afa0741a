"""`check`: try a bundle or a whole gateway, and name the likely cause of each failure."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.timing import seconds_per_call
from ethoedge.discovery.memory import OPENING
from ethoedge.edge.config import Config
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.receiving import Intake, TagSamples
from ethoedge.edge.loading import deployments_of, load_classifier
from ethoedge.edge.mqtt.connection import Connector
from ethoedge.edge.tags.tag import Tag
from ethoedge.inference.bundle import load_bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.signals.faults import FAULTS, find_faults
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.units import likely_units

_SPARE = 0.5  # of a core, for the network and for bursts
_HANDLING = 2.5  # Decoding, storing and publishing a window cost about this many times its search and inference.
_LINK_FULL = 0.8
_BITS_PER_BYTE = 10


@dataclass
class Check:
    name: str
    ok: bool
    detail: str


@dataclass
class CheckReport:
    ok: bool
    checks: list[Check]
    tags: int | None = None
    latency_ms: float | None = None


def _capacity(classifier: Classifier) -> tuple[int, float]:
    bundle = classifier.bundle
    windows = np.resize(bundle.examples.astype(np.float32), (OPENING, *bundle.examples.shape[1:]))
    records = classifier(windows).records(bundle, windows, np.arange(OPENING))
    searching = seconds_per_call(lambda: bundle.discovery().observe("", records)) / OPENING
    per_window = _HANDLING * (seconds_per_call(classifier, windows[:16]) / 16 + searching)
    return int(_SPARE * bundle.signal.seconds / per_window), seconds_per_call(classifier, windows[:1]) * 1e3


def _working(classifier: Classifier, herd: int) -> CheckReport:
    tags, latency = _capacity(classifier)
    vectors = f"its test vectors agree on {classifier.runtime} ({classifier.test_error:.2%} off)"
    speed = f"{latency:.2f} ms for one window; about {tags:,} continuous tags would take half a core"
    checks = [Check("bundle", True, vectors), Check("speed", tags > 0, speed)]
    if herd > tags:
        checks.append(Check("herd", False, f"{herd:,} tags are more than this box can carry; add a gateway"))
    return CheckReport(all(check.ok for check in checks), checks, tags, round(latency, 3))


def check_bundle(path: Path, runtime: str | None, herd: int | None) -> CheckReport:
    return _working(Classifier(load_bundle(path), runtime), herd or 0)


def _check_tag(name: str, pieces: list[tuple[float, TagSamples]], spec: SignalSpec) -> Iterator[Check]:
    source, tag = pieces[0][1].source, Tag(name, spec)
    windows = [found.values for _, piece in pieces for found in tag.cut(piece)]
    if tag.problem:
        yield Check(f"channels of {name}", False, f"{tag.problem}; set the columns, or train on fewer channels")
        return
    filled = [(arrival, piece) for arrival, piece in pieces if len(piece.times)]
    axes = np.concatenate([piece.values[:, [channel[0] == "a" for channel in piece.channels]] for _, piece in filled])
    magnitude = float(np.median(np.linalg.norm(axes, axis=1)))
    problem = likely_units(magnitude) if axes.shape[1] == 3 or magnitude > 1 else None
    faults = find_faults(spec, np.concatenate(windows)) if windows else np.zeros(1, int)
    if not problem and np.count_nonzero(faults) > len(faults) / 2:
        problem = f"most windows show a sensor fault: {FAULTS[np.bincount(faults)[1:].argmax() + 1]}"
    yield Check(f"units of {name}", not problem, problem or f"acceleration is typically {magnitude:.2f} g")

    steps = [(now - before, len(piece.times)) for (before, _), (now, piece) in pairwise(filled) if not piece.fresh]
    if (seconds := sum(step for step, _ in steps)) >= 1 and source.rate_hz:
        measured = sum(count for _, count in steps) / seconds
        right = abs(measured / source.rate_hz - 1) < 0.1
        mend = "" if right else f"; set rate = {measured:.3g}, or raise the baud if the sensor is slowing itself"
        yield Check(f"rate of {name}", right, f"{measured:.3g} Hz arrives and {source.rate_hz:g} Hz is expected{mend}")


def _check_port(port: Port, heard: int, expected: int, seconds: float) -> Iterator[Check]:
    url, decoder = port.settings.url, port.decoder
    if not port.connected or not port.bytes:
        silent = (
            "it opens and is silent; check the wiring and the tag's power, or wait longer for a burst with --seconds"
        )
        yield Check(f"port {url}", False, port.problem or silent)
        return
    noisy = bool(port.notice) or decoder.invalid > 2 + 0.1 * decoder.valid or not decoder.valid
    counts = f"{decoder.valid:,} valid and {decoder.invalid:,} invalid {port.settings.protocol} lines or frames"
    mend = "; check the protocol, columns, baud and cable" * noisy
    yield Check(f"port {url}", not noisy, port.problem or port.notice or counts + mend)
    if heard and "://" not in url:
        herd = max(heard, expected)
        load = port.bytes / seconds * _BITS_PER_BYTE / port.settings.baud * herd / heard
        mend = "; raise the baud, send larger frames or add a port" * (load >= _LINK_FULL)
        yield Check(f"link {url}", load < _LINK_FULL, f"{herd} tags fill {load:.0%} of {port.settings.baud} baud{mend}")


def _check_ports(config: Config, spec: SignalSpec, seconds: float, herd: int) -> Iterator[Check]:
    intake, by_tag = Intake(config, spec.channels, spec.rate_hz), dict[str, list[tuple[float, TagSamples]]]()
    intake.start()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.01)
        for piece in intake.pieces():
            if len(piece.times) or piece.source.name in by_tag:
                by_tag.setdefault(piece.source.name, []).append((piece.source.heard, piece))
    intake.stop()
    for port in intake.ports:
        heard = sum(source.port is port for source in intake.sources.values())
        shared = port.settings.protocol == "framed" or "tag" in port.settings.columns
        yield from _check_port(port, heard, round(herd * heard / max(len(intake.sources), 1)) * shared, seconds)
    by_tags = [check for name, pieces in by_tag.items() for check in _check_tag(name, pieces, spec)]
    yield from by_tags if len(by_tag) <= 4 else (check for check in by_tags if not check.ok)


def _check_broker(config: Config) -> Check:
    try:
        connection = Connector(config.broker, f"ethoedge-check-{os.getpid()}").connect()
    except (UserError, OSError) as error:
        return Check("broker", False, str(error))
    answers: list = []
    connection.client.on_publish = lambda client, data, mid, reason, properties: answers.append(reason)
    connection.client.publish(f"ethoedge/{config.gateway}/check", b"", qos=1)
    deadline = time.monotonic() + 5
    while not answers and time.monotonic() < deadline and not connection.client.loop(0.1):
        pass
    connection.client.disconnect()
    if not answers or answers[0].is_failure:
        said = f"refuses to take events ({answers[0]})" if answers else "never acknowledges"
        return Check("broker", False, f"it connects and {said}; allow writing to ethoedge/{config.gateway}/#")
    return Check("broker", True, f"{config.broker.url} takes events over MQTT {connection.version}")


def _check_disk(folder: Path, needed_mb: float) -> Check:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        return Check(f"disk {folder}", False, f"cannot write there ({error.strerror}); check its owner and mount")
    free = (shutil.disk_usage(existing).free + sum(file.stat().st_size for file in folder.glob("*"))) / 1e6
    mend = "; free space, or lower the cap" * (free < needed_mb)
    return Check(
        f"disk {folder}", free >= needed_mb, f"{free:,.0f} MB is available and the cap is {needed_mb:,.0f} MB{mend}"
    )


def check_gateway(config: Config, seconds: float, herd: int | None) -> CheckReport:
    """`herd` is the number of tags to allow for; the deployments and tag settings say it otherwise."""
    checked = CheckReport(False, [])
    try:
        classifier = load_classifier(config)
        herd = herd or len({*config.tags, *deployments_of(config)})
        checked = _working(classifier, herd)
        checked.checks += _check_ports(config, classifier.bundle.signal, seconds, herd)
    except (UserError, OSError) as error:
        checked.checks.append(Check("files", False, str(error)))
    checked.checks += [_check_broker(config), _check_disk(Path(config.state), config.outbox_mb)]
    if config.record:
        checked.checks.append(_check_disk(Path(config.record.folder), config.record.max_mb))
    checked.ok = all(check.ok for check in checked.checks)
    return checked
