"""From the last serial byte that a window needs to the subscriber, and the time in each stage.

Runs on a gateway install with Mosquitto: `python benchmarks/latency.py BUNDLE`.
"""

import argparse
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import show
from rig import Rig, example_samples, frames, wait_for

from ethoedge.edge.config import load_config
from ethoedge.edge.daemon import Gateway
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.inference.bundle import load_bundle
from ethoedge.inference.inputs import Inputs
from ethoedge.inference.runtimes import RUNTIMES, open_runtime
from ethoedge.signals.features import Motion


def percentiles(seconds: list[float]) -> dict[str, float]:
    return dict(zip(("p50 ms", "p99 ms"), (np.percentile(seconds, [50, 99]) * 1e3).tolist()))


def end_to_end(path: Path, windows: list[bytes], folder: Path) -> dict[str, Any]:
    with Rig(folder) as rig, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(folder / "notify"))
        began = time.perf_counter()
        daemon = rig.start(rig.config(path), wait=False, NOTIFY_SOCKET=str(folder / "notify"))
        manager.recv(64)
        ready, sent = time.perf_counter() - began, []
        wait_for(lambda: rig.heard.last("/status"))
        for data in windows:
            rig.pty.write(data[:-1])
            time.sleep(0.03)
            sent.append(time.perf_counter())
            rig.pty.write(data[-1:])
            time.sleep(0.01)
        wait_for(lambda: len(rig.heard.windows()) == len(sent))
        arrivals = [message.at for message in rig.heard.messages if message.topic.endswith("/behaviour")]
        delays = [arrival - moment for arrival, moment in zip(arrivals, sent, strict=True)]
        return percentiles(delays) | {"windows": len(sent), "ready s": ready, "peak MiB": daemon.resident_mib()}


def stages(path: Path, windows: list[bytes], folder: Path) -> list[dict[str, Any]]:
    """The daemon's own parts, stepped by hand."""
    times: defaultdict[str, list[float]] = defaultdict(list)

    def timed(stage: str, work: Callable[..., Any], *arguments: Any) -> Any:
        began = time.perf_counter()
        result = work(*arguments)
        times[stage].append(time.perf_counter() - began)
        return result

    def acknowledged() -> None:
        while not gateway.publisher.idle:
            gateway.publisher.pump()

    with Rig(folder) as rig:
        gateway = Gateway(load_config(rig.config(path)))
        gateway.publisher.start()
        wait_for(lambda: gateway.publisher.pump() or gateway.publisher.connection)
        bundle, runtime = gateway.herd.classifier.bundle, gateway.herd.classifier.runtime
        network, inputs = open_runtime(runtime, bundle.networks[RUNTIMES[runtime][0]]), Inputs(bundle.manifest.inputs)
        for data in windows:
            gateway.intake.deliver(Chunk(0, data, time.monotonic(), 0))
            due = timed("windows", gateway.herd.cut, timed("decode", list, gateway.intake.pieces()))
            timed("classify and encode events", gateway.herd.classify, due)
            values = next(iter(due.values()))[0].values
            timed(
                "of which network",
                network,
                timed("of which features", lambda v: inputs(Motion(bundle.signal, v)), values),
            )
            timed("outbox", gateway.publisher.store, gateway.announcer.drain())
            timed("publish, to the broker's answer", acknowledged)
            timed("discovery, after publishing", gateway.scout.work, 1.0)
        gateway.stop()
    return [{"stage": stage} | percentiles(seconds) for stage, seconds in times.items()]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundle", type=Path)
    arguments.add_argument("--windows", type=int, default=400)
    options = arguments.parse_args()
    bundle = load_bundle(path := options.bundle.resolve())
    parts = next(
        parts for parts in range(1, 4097) if bundle.signal.window % parts == 0 and bundle.signal.window / parts < 256
    )
    sent = list(frames(bundle, "tag", example_samples(bundle, options.windows), bundle.signal.window // parts))
    windows = [b"".join(sent[at : at + parts]) for at in range(0, len(sent), parts)]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        show([end_to_end(path, windows, Path(first))])
        show(stages(path, windows, Path(second)))


if __name__ == "__main__":
    main()
