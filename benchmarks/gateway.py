"""The daemon under load: throughput beside two scripts, 1,000 tags in real time, and 30 tag-days sped up."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import SIX_AXES, bundle_for, load, parser, show
from rig import EPOCH, Daemon, Rig, frames, wait_for

from ethoedge import Bundle, load_bundle
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.recordings.study import read_study

TAGS, FRAME = 1000, 25


def counted(rig: Rig) -> Callable[[], int]:
    """Windows received so far. Messages are let go once counted."""
    total = 0

    def count() -> int:
        nonlocal total
        arrived = [rig.heard.messages.pop() for _ in range(len(rig.heard.messages))]
        total += sum(
            message.payload.count(b'"behaviour":') for message in arrived if message.topic.endswith("/behaviour")
        )
        return total

    return count


def throughput(data: Path, folder: Path) -> None:
    bundle = load_bundle(path := bundle_for(data, "dogs", "paper-tcn"))
    (folder / "float.onnx").write_bytes(load_bundle(bundle_for(data, "dogs", "paper-tcn", "float32")).networks["onnx"])
    samples = np.concatenate(
        [chunk.values for series in read_study(data / "dogs.csv.gz").series for chunk in series.chunks()]
    )
    assert bundle.signal.channels == SIX_AXES
    rows = []
    for name, windows in (("usual", 200), ("careful", 20_000), ("csv", 20_000), ("framed", 20_000)):
        stream = np.resize(samples, (windows * 128, 6))
        sent = b"".join(frames(bundle, "dog", stream, 32)) if name == "framed" else encode_lines(stream)
        (own := folder / name).mkdir()
        with Rig(own) as rig:
            if name in ("usual", "careful"):
                script = [sys.executable, str(Path(__file__).with_name("scripts.py"))]
                rig.daemon = Daemon(own, [name, folder / "float.onnx", rig.pty.link, rig.broker.port], script)
                rig.pty.wait_for_reader(30)
            else:
                rig.start(rig.config(path, f'protocol = "{name}"'))
            for thread in Path(f"/proc/{rig.daemon.process.pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {max(os.sched_getaffinity(0))})
            time.sleep(1)
            before, count = rig.daemon.cpu_seconds(), counted(rig)
            rig.pty.write(sent)
            wait_for(lambda: count() >= 0.99 * windows, 300)  # noqa: B023 - A few real windows show a sensor fault.
            time.sleep(0.5)
            rows.append({"reader": name, "samples a CPU second": len(stream) / (rig.daemon.cpu_seconds() - before)})
    show(
        [
            row | {"against the careful script": row["samples a CPU second"] / rows[1]["samples a CPU second"]}
            for row in rows
        ]
    )


class Herd:
    """Tags that each play real sea lions from their own starting point, with fresh noise."""

    def __init__(self, data: Path, bundle: Bundle) -> None:
        self._bundle, self._rng = bundle, np.random.default_rng(0)
        self._samples = load(data, "sea_lions", overlap=1).values.transpose(0, 2, 1).reshape(-1, 3)

    def frames(self, tag: int, first: int, count: int) -> list[bytes]:
        rows = (tag * 7919 * 50 + first * FRAME + np.arange(count * FRAME)) % len(self._samples)
        return list(
            frames(
                self._bundle, f"t{tag}", self._samples[rows] + self._rng.normal(0, 0.003, (len(rows), 3)), FRAME, first
            )
        )


def thousand_tags(data: Path, folder: Path) -> None:
    """Each tag's memory is filled first, at speed, so that the real-time part shows the steady state."""
    herd, warm, seconds = Herd(data, load_bundle(path := bundle_for(data, "sea_lions"))), 1200, 120
    with Rig(folder) as rig:
        rig.start(rig.config(path, top="unavailable_seconds = 600"))
        count = counted(rig)
        for first in range(0, warm, 200):
            for tag in range(TAGS):
                rig.pty.write(b"".join(herd.frames(tag, first, 200)))
            count()
        live = [herd.frames(tag, warm, seconds) for tag in range(TAGS)]
        wait_for(lambda: count() == TAGS * warm // 2, 120)
        time.sleep(3)
        sent, before, began = {}, rig.daemon.cpu_seconds(), time.perf_counter()
        for second, tag in np.ndindex(seconds, TAGS):
            time.sleep(max(0, began + second + tag / TAGS - time.perf_counter()))
            sent[f"t{tag}", EPOCH + warm + second + 1] = time.perf_counter()
            rig.pty.write(live[tag][second])
        load_share = (rig.daemon.cpu_seconds() - before) / (time.perf_counter() - began)
        time.sleep(1)
        events = [(json.loads(m.payload), m.at) for m in rig.heard.messages if m.topic.endswith("/behaviour")]
        delays = [(at - sent[event["tag"], window["end"]]) * 1e3 for event, at in events for window in event["windows"]]
        p50, p99 = np.percentile(delays, [50, 99]).tolist()
        show(
            [
                {
                    "tags": TAGS,
                    "windows": len(delays),
                    "cores": load_share,
                    "peak MiB": rig.daemon.resident_mib(),
                    "p50 ms": p50,
                    "p99 ms": p99,
                }
            ]
        )


def thirty_tag_days(data: Path, folder: Path) -> None:
    herd, rows = Herd(data, load_bundle(path := bundle_for(data, "sea_lions"))), []
    with Rig(folder) as rig:
        rig.start(rig.config(path))
        count = counted(rig)
        for hour in range(72):
            for tag in range(10):
                rig.pty.write(b"".join(herd.frames(tag, hour * 3600, 3600)))
            wait_for(lambda: count() == (hour + 1) * 18_000, 120)  # noqa: B023
            if hour % 12 == 11:
                state = sum(file.stat().st_size for file in (folder / "state").iterdir()) / 1e6
                rows.append(
                    {
                        "tag-days": (hour + 1) * 10 // 24,
                        "resident MiB": rig.daemon.resident_mib("VmRSS"),
                        "state MB": state,
                    }
                )
    show(rows)


if __name__ == "__main__":
    parts = {"throughput": throughput, "herd": thousand_tags, "soak": thirty_tag_days}
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=parts, action="append")
    options = arguments.parse_args()
    for part in options.part or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](options.data, Path(scratch))
