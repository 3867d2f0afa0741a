"""`check`: try a bundle or a whole gateway, and name the likely cause of each failure."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.core.timing import seconds_per_call
from ethoedge.discovery.settings import SETTINGS
from ethoedge.edge.check_broker import check_broker
from ethoedge.edge.check_ports import check_ports
from ethoedge.edge.check_report import Check, CheckReport, check_with_mend
from ethoedge.edge.config import BYTES_PER_MB, Config
from ethoedge.edge.loading import deployments_of, load_classifier
from ethoedge.inference.bundle import load_bundle
from ethoedge.inference.classifier import Classifier

_USABLE_SHARE = 0.5  # of a core; the rest is for the network and for bursts
_HANDLING = 2.5  # Decoding, storing and publishing a window cost about this many times its search and inference.
_USUAL_BATCH = 16  # windows, on a busy gateway


class _BoxCapacity(NamedTuple):
    tags: int
    latency_ms: float


def check_bundle(path: Path, runtime: str | None, herd: int | None) -> CheckReport:
    """Try a bundle on this box.

    Args:
        path: The bundle.
        runtime: The runtime to try it on; None for the first that is installed.
        herd: The number of tags that the box must carry; None if it does not matter.
    """
    return _check_classifier(Classifier(load_bundle(path), runtime), herd or 0)


def check_gateway(config: Config, seconds: float, herd: int | None) -> CheckReport:
    """Try a gateway's bundle, ports, broker and disks. The gateway itself must not be running.

    Args:
        config: Its settings.
        seconds: How long to listen to the ports.
        herd: The number of tags to allow for; None for as many as the deployments and the settings name.
    """
    report = CheckReport(ok=False, checks=[])
    try:
        classifier = load_classifier(config)
        herd = herd or len({*config.tags, *deployments_of(config)})
        report = _check_classifier(classifier, herd)
        report.checks += check_ports(config, classifier.bundle.signal, seconds, herd)
    except (UserError, OSError) as error:
        report.checks.append(Check("files", ok=False, detail=str(error)))
    report.checks.append(check_broker(config))
    report.checks.append(_check_disk(Path(config.state), config.outbox_mb))
    if config.record:
        report.checks.append(_check_disk(Path(config.record.folder), config.record.max_mb))
    report.ok = all(check.ok for check in report.checks)
    return report


def _check_classifier(classifier: Classifier, herd: int) -> CheckReport:
    capacity = _measure_capacity(classifier)
    vectors = f"its test vectors agree on {classifier.runtime} ({classifier.test_error:.2%} off)"
    speed = (
        f"{capacity.latency_ms:.2f} ms for one window; about {capacity.tags:,} continuous tags would take half a core"
    )
    checks = [Check("bundle", ok=True, detail=vectors), Check("speed", ok=capacity.tags > 0, detail=speed)]
    if herd > capacity.tags:
        checks.append(Check("herd", ok=False, detail=f"{herd:,} tags are more than this box can carry; add a gateway"))
    return CheckReport(
        ok=all(check.ok for check in checks),
        checks=checks,
        tags=capacity.tags,
        latency_ms=round(capacity.latency_ms, 3),
    )


def _measure_capacity(classifier: Classifier) -> _BoxCapacity:
    """Time the network and discovery on the bundle's own examples, repeated to fill a new tag's opening."""
    bundle = classifier.bundle
    count = SETTINGS.opening
    windows = np.resize(bundle.examples.astype(np.float32), (count, *bundle.examples.shape[1:]))
    records = classifier(windows).records(bundle, windows, np.arange(count))
    searching = seconds_per_call(lambda: bundle.discovery().observe("", records)) / count
    classifying = seconds_per_call(classifier, windows[:_USUAL_BATCH]) / _USUAL_BATCH
    seconds_per_window = _HANDLING * (classifying + searching)
    return _BoxCapacity(
        tags=int(_USABLE_SHARE * bundle.signal.seconds / seconds_per_window),
        latency_ms=seconds_per_call(classifier, windows[:1]) * 1e3,
    )


def _check_disk(folder: Path, cap_mb: float) -> Check:
    name = f"disk {folder}"
    nearest_existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest_existing).close()
    except OSError as error:
        return Check(name, ok=False, detail=f"cannot write there ({error.strerror}); check its owner and mount")
    already_used = sum(file.stat().st_size for file in folder.glob("*"))
    available_mb = (shutil.disk_usage(nearest_existing).free + already_used) / BYTES_PER_MB
    return check_with_mend(
        name,
        ok=available_mb >= cap_mb,
        found=f"{available_mb:,.0f} MB is available and the cap is {cap_mb:,.0f} MB",
        mend="free space, or lower the cap",
    )
