"""From the last serial byte that a window needs to the subscriber, and the time in each stage.

Runs on a gateway install with Mosquitto: `python benchmarks/latency.py BUNDLE`.
"""

import argparse
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from common import show
from rig import Rig, example_samples, frames, wait_for

from ethoedge.edge.config import load_config
from ethoedge.edge.daemon import Gateway
from ethoedge.firmware_bridge.frames import MAX_SAMPLES
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.inference.bundle import Bundle, load_bundle
from ethoedge.inference.inputs import Inputs
from ethoedge.inference.runtimes import RUNTIMES, open_runtime
from ethoedge.signals.features import Motion

_SETTLING_S = 0.03  # for the daemon to take all but a window's last byte
_BETWEEN_WINDOWS_S = 0.01


def percentiles(seconds: list[float]) -> dict[str, float]:
    """The median and the 99th percentile of these `seconds`, in milliseconds."""
    return {f"p{rank} ms": float(np.percentile(seconds, rank)) * 1e3 for rank in (50, 99)}


def framed_windows(bundle: Bundle, count: int) -> list[bytes]:
    """The bytes of each of `count` windows of `bundle`, in as few equal frames as hold one."""
    window = bundle.signal.window
    frame_size = max(size for size in range(1, MAX_SAMPLES + 1) if window % size == 0)
    frames_in_window = window // frame_size
    sent = list(frames(bundle, "tag", example_samples(bundle, count), frame_size))
    return [b"".join(sent[first : first + frames_in_window]) for first in range(0, len(sent), frames_in_window)]


def end_to_end(path: Path, windows: list[bytes], folder: Path) -> dict[str, Any]:
    """Time the daemon as a process, from the pty to the subscriber.

    Args:
        path: The bundle.
        windows: The bytes of each window.
        folder: An empty one, for the rig.
    """
    with Rig(folder) as rig, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        began = time.perf_counter()
        daemon = rig.start(rig.config(path), wait=False, NOTIFY_SOCKET=str(folder / "notify"))
        systemd.recv(64)
        ready_seconds = time.perf_counter() - began
        wait_for(lambda: rig.heard.last("/status"))

        completed = []
        for data in windows:
            rig.pty.write(data[:-1])
            time.sleep(_SETTLING_S)
            completed.append(time.perf_counter())
            rig.pty.write(data[-1:])
            time.sleep(_BETWEEN_WINDOWS_S)
        wait_for(lambda: len(rig.heard.windows()) == len(windows))
        arrivals = [message.at for message in rig.heard.messages if message.topic.endswith("/behaviour")]
        delays = [arrival - moment for arrival, moment in zip(arrivals, completed, strict=True)]
        return percentiles(delays) | {
            "windows": len(windows),
            "ready s": ready_seconds,
            "peak MiB": daemon.resident_mib(),
        }


def stages(path: Path, windows: list[bytes], folder: Path) -> list[dict[str, Any]]:
    """Time the daemon's own parts, stepped by hand.

    Args:
        path: The bundle.
        windows: The bytes of each window.
        folder: An empty one, for the rig.
    """
    times: defaultdict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        times[stage].append(time.perf_counter() - began)

    with Rig(folder) as rig:
        gateway = _connected_gateway(rig.config(path))
        bundle = gateway.herd.classifier.bundle
        runtime = gateway.herd.classifier.runtime
        network = open_runtime(runtime, bundle.networks[RUNTIMES[runtime].format])
        make_inputs = Inputs(bundle.manifest.inputs)
        for data in windows:
            gateway.intake.arrivals.put(Chunk(port=0, data=data, arrival=time.monotonic(), listened=0))
            with timed("decode"):
                arrived = list(gateway.intake.samples())
            with timed("windows"):
                completed = gateway.herd.cut(arrived)
            with timed("classify and encode events"):
                gateway.herd.classify(completed)
            values = np.concatenate([part.values for parts in completed.values() for part in parts])
            with timed("of which features"):
                inputs = make_inputs(Motion(bundle.signal, values))
            with timed("of which network"):
                network(inputs)
            with timed("outbox"):
                gateway.publisher.store(gateway.announcer.drain())
            with timed("publish, to the broker's answer"):
                while not gateway.publisher.idle:
                    gateway.publisher.pump()
            with timed("discovery, after publishing"):
                gateway.discovery.work(seconds=1.0)
        gateway.stop()
    return [{"stage": stage} | percentiles(seconds) for stage, seconds in times.items()]


def _connected_gateway(config: Path) -> Gateway:
    gateway = Gateway(load_config(config))

    def is_connected() -> bool:
        gateway.publisher.pump()
        return gateway.publisher.connection is not None

    gateway.publisher.start()
    wait_for(is_connected)
    return gateway


def main() -> None:
    """Print both tables."""
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundle", type=Path)
    arguments.add_argument("--windows", type=int, default=400)
    options = arguments.parse_args()
    path = options.bundle.resolve()
    windows = framed_windows(load_bundle(path), options.windows)
    with tempfile.TemporaryDirectory() as scratch:
        show([end_to_end(path, windows, Path(scratch))])
    with tempfile.TemporaryDirectory() as scratch:
        show(stages(path, windows, Path(scratch)))


if __name__ == "__main__":
    main()
