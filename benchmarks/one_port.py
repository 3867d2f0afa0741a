"""Latency and throughput on one clean port, beside another release, in turns.

`python benchmarks/one_port.py BUNDLE RELEASE`, where RELEASE is a folder that `pip install --no-deps --target` has put
that release in. The bundle must be one that both can read.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import show
from gateway import WindowCounter
from latency import end_to_end, framed_windows
from rig import EPOCH, Rig, example_samples, frames

from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.inference.bundle import Bundle, load_bundle

_ROUNDS = 3
_LATENCY_WINDOWS = 300
_BULK_WINDOWS = 20_000
_HERD_TAGS = 200
_HERD_WINDOWS = 50
_HERD_WRITES = 20  # for each frame of the whole herd, so that a tag's frames come one at a time, as in real use
_SOUND_SHARE = 0.99


def _cpu_seconds(path: Path, port_settings: str, writes: list[bytes], windows: int, pause: float = 0.0) -> float:
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        daemon = rig.start(rig.config(path, port_settings))
        counter = WindowCounter(rig.heard)
        before = daemon.cpu_seconds()
        for data in writes:
            rig.pty.write(data)
            time.sleep(pause)
        counter.wait_for(_SOUND_SHARE * windows, 120)
        return daemon.cpu_seconds() - before


def _timed_lines(bundle: Bundle, samples: np.ndarray) -> bytes:
    times = EPOCH + np.arange(len(samples)) / bundle.signal.rate_hz
    lines = encode_lines(samples).splitlines(keepends=True)
    return b"".join(b"%.3f,%s" % pair for pair in zip(times.tolist(), lines))


def measure(path: Path) -> dict[str, float]:
    """One round of figures for whichever release the daemon now starts as, with the bundle at `path`."""
    bundle = load_bundle(path)
    frame_size = bundle.signal.window // 2
    with tempfile.TemporaryDirectory() as scratch:
        latency = end_to_end(path, framed_windows(bundle, _LATENCY_WINDOWS), Path(scratch))
    figures = {name: latency[name] for name in ("p50 ms", "p99 ms")}

    samples = example_samples(bundle, _BULK_WINDOWS)
    streams = {
        "text": ("", encode_lines(samples)),
        "timed text": (f"columns = {['time', *bundle.signal.channels]}", _timed_lines(bundle, samples)),
        "framed": ('protocol = "framed"', b"".join(frames(bundle, "cow", samples, frame_size))),
    }
    for name, (settings, sent) in streams.items():
        figures[f"{name}, samples a CPU second"] = len(samples) / _cpu_seconds(path, settings, [sent], _BULK_WINDOWS)

    own = samples[: _HERD_WINDOWS * bundle.signal.window]
    by_tag = [list(frames(bundle, f"t{tag}", own, frame_size)) for tag in range(_HERD_TAGS)]
    writes = [b"".join(moment[part::_HERD_WRITES]) for moment in zip(*by_tag) for part in range(_HERD_WRITES)]
    seconds = _cpu_seconds(path, 'protocol = "framed"', writes, _HERD_TAGS * _HERD_WINDOWS, pause=0.002)
    figures[f"{_HERD_TAGS} tags, samples a CPU second"] = _HERD_TAGS * len(own) / seconds
    return figures


def main() -> None:
    """Print the medians of a few rounds."""
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundle", type=Path)
    arguments.add_argument("release", type=Path)
    options = arguments.parse_args()
    environments = {"this": {}, "release": {"PYTHONPATH": str(options.release.resolve()), "PYTHONSAFEPATH": "1"}}
    rounds: dict[str, list[dict[str, float]]] = {name: [] for name in environments}
    for _ in range(_ROUNDS):
        for name, environment in environments.items():
            with patch.dict(os.environ, environment):
                rounds[name].append(measure(options.bundle.resolve()))
    show(
        [
            {"version": name} | {figure: statistics.median(row[figure] for row in rows) for figure in rows[0]}
            for name, rows in rounds.items()
        ]
    )


if __name__ == "__main__":
    main()
