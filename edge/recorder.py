"""`record`: the tags' samples to files, with no bundle."""

import math
import time

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.edge.config import PortSettings, Sources
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.loading import deployments_of
from ethoedge.edge.service import ProcessSignals
from ethoedge.edge.store.recording import Recorder
from ethoedge.signals.sensors import ACCELERATION

_POLL_S = 0.02


def record(config: Sources, seconds: float | None, signals: ProcessSignals) -> Recorder:
    """Record until stopped, and return the closed recorder for its counts.

    Args:
        config: The ports, and in `record` where to write.
        seconds: How long to go on; None for as long as no signal says to stop.
        signals: The process's signals.
    """
    assert config.record
    for port in config.ports:
        if not _tells_rate(port):
            raise UserError(f"{port.protocol} samples carry no time; give their rate with --rate")
    intake = Intake(config, channels=ACCELERATION.channels, rate_hz=None)
    recorder = Recorder(config.record, deployments_of(config))
    intake.start()
    deadline = time.monotonic() + (seconds or math.inf)
    stopping = False
    with task("Recording") as progress:
        while not stopping or intake.arrivals.has_backlog:
            stopping = signals.stop or time.monotonic() > deadline
            if stopping:
                intake.stop()
            time.sleep(_POLL_S)
            for samples in intake.samples():
                recorder.add(samples)
            recorder.flush_if_due()
            progress.rename(f"Recorded {recorder.samples:,} samples of {len(intake.sources):,} tags")
    for samples in intake.finish():
        recorder.add(samples)
    recorder.close()
    return recorder


def _tells_rate(port: PortSettings) -> bool:
    return port.carries_times or port.rate is not None
