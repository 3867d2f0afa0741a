"""The part of `check` that listens to the ports, and judges each link and each tag."""

import math
import time
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ethoedge.edge.check_report import Check, check_with_mend
from ethoedge.edge.config import Config
from ethoedge.edge.intake.port import Port
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.intake.source import TagSamples
from ethoedge.edge.tags.tag import Tag
from ethoedge.signals.faults import FAULTS, find_faults
from ethoedge.signals.sensors import ACCELERATION, layout_of
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.units import likely_units
from ethoedge.signals.windows import Windows

_POLL_S = 0.01
_TAGS_SHOWN = 4  # Of more tags than this, only the failures are shown.
_INVALID_AT_OPENING = 2  # A port may open in the middle of a line or frame.
_INVALID_SHARE = 0.1
_LINK_FULL = 0.8
_BITS_PER_BYTE = 10  # with the start and stop bits
_LEAST_TIMED_S = 1.0
_RATE_TOLERANCE = 0.1
_SILENT = "it opens and is silent; check the wiring and the tag's power, or wait longer for a burst with --seconds"


class HeardSamples(NamedTuple):
    """Samples, and when they came."""

    arrival: float  # by `time.monotonic()`
    samples: TagSamples


def check_ports(config: Config, spec: SignalSpec, seconds: float, herd: int) -> list[Check]:
    """Listen to every port, and judge what comes.

    Args:
        config: The gateway's settings.
        spec: The bundle's signal.
        seconds: How long to listen.
        herd: The number of tags that the links must carry between them.
    """
    intake = Intake(config, spec.channels, spec.rate_hz)
    heard_by_tag = _listen(intake, seconds)
    checks = []
    for port in intake.ports:
        checks.append(_check_port(port))
        tags_heard = sum(1 for source in intake.sources.values() if source.port is port)
        is_serial = "://" not in port.settings.url
        if port.connected and tags_heard and is_serial:
            share_of_herd = round(herd * tags_heard / len(intake.sources)) if port.settings.carries_tag_names else 0
            checks.append(_check_link(port, seconds, tags_heard, tags_expected=max(tags_heard, share_of_herd)))
    for name, heard in heard_by_tag.items():
        for check in check_tag(name, heard, spec):
            if len(heard_by_tag) <= _TAGS_SHOWN or not check.ok:
                checks.append(check)
    return checks


def _listen(intake: Intake, seconds: float) -> dict[str, list[HeardSamples]]:
    """What came from each tag that sent any samples."""
    heard_by_tag: dict[str, list[HeardSamples]] = {}
    intake.start()
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(_POLL_S)
        # Nothing is held back, since it is the samples' own pace that is judged.
        for samples in chain(intake.samples(), intake.release(math.inf)):
            source = samples.source
            if len(samples.times) or source.name in heard_by_tag:
                heard_by_tag.setdefault(source.name, []).append(HeardSamples(source.heard, samples))
    intake.stop()
    return heard_by_tag


def _check_port(port: Port) -> Check:
    name = f"port {port.settings.url}"
    if not port.connected or not port.bytes:
        return Check(name, ok=False, detail=port.problem or _SILENT)
    valid = port.decoder.valid
    invalid = port.decoder.invalid
    ok = valid > 0 and invalid <= _INVALID_AT_OPENING + _INVALID_SHARE * valid and not port.notice
    if port.problem or port.notice:
        return Check(name, ok=ok, detail=port.problem or port.notice)
    counts = f"{valid:,} valid and {invalid:,} invalid {port.settings.protocol} lines or frames"
    return check_with_mend(name, ok=ok, found=counts, mend="check the protocol, columns, baud and cable")


def _check_link(port: Port, seconds: float, tags_heard: int, tags_expected: int) -> Check:
    baud = port.settings.baud
    load = port.bytes / seconds * _BITS_PER_BYTE / baud * tags_expected / tags_heard
    return check_with_mend(
        f"link {port.settings.url}",
        ok=load < _LINK_FULL,
        found=f"{tags_expected} tags fill {load:.0%} of {baud} baud",
        mend="raise the baud, send larger frames or add a port",
    )


def check_tag(name: str, heard: list[HeardSamples], spec: SignalSpec) -> list[Check]:
    """Judge one tag's channels, units and rate.

    Args:
        name: The tag's name.
        heard: All that came from it, with at least one sample.
        spec: The bundle's signal.
    """
    tag = Tag(name, spec, min_bout_seconds=0)
    windows = [completed for part in heard for completed in tag.cut(part.samples)]
    if tag.sensor.problem:
        detail = f"{tag.sensor.problem}; set the columns, or train on fewer channels"
        return [Check(f"channels of {name}", ok=False, detail=detail)]
    filled = [part for part in heard if len(part.samples.times)]
    units = _check_units(name, filled, windows, spec)
    rate = _check_rate(name, filled)
    return [units, rate] if rate else [units]


def _check_units(name: str, heard: list[HeardSamples], windows: list[Windows], spec: SignalSpec) -> Check:
    acceleration = np.concatenate([_acceleration_of(part.samples) for part in heard])
    magnitude = float(np.median(np.linalg.norm(acceleration, axis=1)))
    feels_all_of_gravity = acceleration.shape[1] == len(ACCELERATION.channels)
    problem = None
    if feels_all_of_gravity or magnitude > 1:  # With an axis missing, under 1 g proves nothing.
        problem = likely_units(magnitude)
    if not problem and windows:
        cut = Windows.join(windows)
        problem = _prevailing_fault(find_faults(spec, cut.values, cut.resolution))
    return Check(f"units of {name}", ok=not problem, detail=problem or f"acceleration is typically {magnitude:.2f} g")


def _acceleration_of(samples: TagSamples) -> np.ndarray:
    """(samples, axes)."""
    return samples.values[:, layout_of(samples.channels).positions(ACCELERATION)]


def _prevailing_fault(faults: np.ndarray) -> str | None:
    """`faults` is (windows,), each an index into FAULTS."""
    found = faults[faults > 0]
    if len(found) <= len(faults) / 2:
        return None
    return f"most windows show a sensor fault: {FAULTS[np.bincount(found).argmax()]}"


def _check_rate(name: str, heard: list[HeardSamples]) -> Check | None:
    """None if too little came without a break to tell."""
    seconds = 0.0
    count = 0
    for earlier, later in pairwise(heard):
        if not later.samples.fresh:
            seconds += later.arrival - earlier.arrival
            count += len(later.samples.times)
    expected_hz = heard[0].samples.source.rate.hz
    if seconds < _LEAST_TIMED_S or not expected_hz:
        return None
    measured_hz = count / seconds
    return check_with_mend(
        f"rate of {name}",
        ok=abs(measured_hz / expected_hz - 1) < _RATE_TOLERANCE,
        found=f"{measured_hz:.3g} Hz arrives and {expected_hz:g} Hz is expected",
        mend=f"set rate = {measured_hz:.3g}, or raise the baud if the sensor is slowing itself",
    )
