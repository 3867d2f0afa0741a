"""The daemon under load: throughput beside two scripts, 1,000 tags in real time, and 30 tag-days sped up."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import SIX_AXES, bundle_for, load, parser, show
from rig import EPOCH, Daemon, Listener, Rig, frames, wait_for

from ethoedge import Bundle, load_bundle
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.recordings.study import read_study

# throughput: the windows sent to each reader. Two are in scripts.py, and two are the daemon's protocols.
WINDOWS_BY_READER = {"usual": 200, "careful": 20_000, "csv": 20_000, "framed": 20_000}
SCRIPTS = ("usual", "careful")
DOG_FRAME_SAMPLES = 32
SOUND_SHARE = 0.99  # A few real windows show a sensor fault, and give no event.

# The sea lions' tags send a frame a second.
FRAME_SAMPLES = 25
FRAMES_A_WINDOW = 2
SAMPLES_BETWEEN_TAGS = 7919 * 50  # a prime number of windows, so that no two tags start at the same place
NOISE_G = 0.003

HERD_TAGS = 1000
WARM_UP_FRAMES = 1200
WARM_UP_BATCH = 200  # frames
LIVE_SECONDS = 120

SOAK_TAGS = 10
SOAK_HOURS = 72
SOAK_HOURS_A_ROW = 12
FRAMES_AN_HOUR = 3600


class WindowCounter:
    """Counts the windows that a listener receives, and lets its messages go."""

    def __init__(self, listener: Listener) -> None:
        self._messages = listener.messages
        self._total = 0

    def total(self) -> int:
        """The windows so far."""
        for _ in range(len(self._messages)):
            message = self._messages.pop()
            if message.topic.endswith("/behaviour"):
                self._total += message.payload.count(b'"behaviour":')
        return self._total

    def wait_for(self, windows: float, seconds: float) -> None:
        """Wait until this many `windows` have come, for at most `seconds`."""
        wait_for(lambda: self.total() >= windows, seconds)


class SeaLionTags:
    """Tags that each play real sea lions from their own starting point, with fresh noise."""

    def __init__(self, data: Path, bundle: Bundle) -> None:
        self._bundle = bundle
        self._rng = np.random.default_rng(0)
        windows = load(data, "sea_lions", overlap=1).values
        self._samples = windows.transpose(0, 2, 1).reshape(-1, len(bundle.signal.channels))

    def frames(self, tag: int, first: int, count: int) -> list[bytes]:
        """Some of one tag's frames.

        Args:
            tag: The tag's number.
            first: How many frames it has sent before these.
            count: How many to give.
        """
        rows = tag * SAMPLES_BETWEEN_TAGS + first * FRAME_SAMPLES + np.arange(count * FRAME_SAMPLES)
        samples = self._samples[rows % len(self._samples)]
        noisy = samples + self._rng.normal(0, NOISE_G, samples.shape)
        return list(frames(self._bundle, f"t{tag}", noisy, FRAME_SAMPLES, first))


def throughput(data: Path, folder: Path) -> None:
    """The samples that each reader takes in a CPU second, from the dogs in `data`. `folder` is for scratch."""
    bundle_path = bundle_for(data, "dogs", "paper-tcn")
    bundle = load_bundle(bundle_path)
    assert bundle.signal.channels == SIX_AXES
    float_network = folder / "float.onnx"
    float_network.write_bytes(load_bundle(bundle_for(data, "dogs", "paper-tcn", "float32")).networks["onnx"])
    dogs = read_study(data / "dogs.csv.gz")
    samples = np.concatenate([chunk.values for series in dogs.series for chunk in series.chunks()])

    speeds = {}
    for reader, windows in WINDOWS_BY_READER.items():
        stream = np.resize(samples, (windows * bundle.signal.window, len(SIX_AXES)))
        if reader == "framed":
            sent = b"".join(frames(bundle, "dog", stream, DOG_FRAME_SAMPLES))
        else:
            sent = encode_lines(stream)
        (folder / reader).mkdir()
        with Rig(folder / reader) as rig:
            if reader in SCRIPTS:
                _start_script(rig, reader, float_network)
            else:
                rig.start(rig.config(bundle_path, f'protocol = "{reader}"'))
            speeds[reader] = len(stream) / _cpu_seconds_to_read(rig, sent, windows)
    show(
        [
            {"reader": reader, "samples a CPU second": speed, "against the careful script": speed / speeds["careful"]}
            for reader, speed in speeds.items()
        ]
    )


def _start_script(rig: Rig, name: str, network: Path) -> None:
    command = [sys.executable, str(Path(__file__).with_name("scripts.py"))]
    rig.daemon = Daemon(rig.folder, [name, network, rig.pty.link, rig.broker.port], command)
    rig.pty.wait_for_reader(30)


def _cpu_seconds_to_read(rig: Rig, sent: bytes, windows: int) -> float:
    """With all the reader's threads on one core."""
    core = max(os.sched_getaffinity(0))
    for thread in Path(f"/proc/{rig.daemon.process.pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})
    time.sleep(1)
    before = rig.daemon.cpu_seconds()
    rig.pty.write(sent)
    WindowCounter(rig.heard).wait_for(SOUND_SHARE * windows, seconds=300)
    time.sleep(0.5)
    return rig.daemon.cpu_seconds() - before


def thousand_tags(data: Path, folder: Path) -> None:
    """The load and the delay with a large herd of the sea lions in `data`. `folder` is for scratch."""
    bundle_path = bundle_for(data, "sea_lions")
    tags = SeaLionTags(data, load_bundle(bundle_path))
    with Rig(folder) as rig:
        rig.start(rig.config(bundle_path, top="unavailable_seconds = 600"))
        # Each tag's memory is filled first, at speed, so that the real-time part shows the steady state.
        counter = WindowCounter(rig.heard)
        for first in range(0, WARM_UP_FRAMES, WARM_UP_BATCH):
            for tag in range(HERD_TAGS):
                rig.pty.write(b"".join(tags.frames(tag, first, WARM_UP_BATCH)))
            counter.total()
        live_frames = [tags.frames(tag, WARM_UP_FRAMES, LIVE_SECONDS) for tag in range(HERD_TAGS)]
        counter.wait_for(HERD_TAGS * WARM_UP_FRAMES // FRAMES_A_WINDOW, seconds=120)
        time.sleep(3)

        cpu_before = rig.daemon.cpu_seconds()
        began = time.perf_counter()
        sent_at = _play_in_real_time(rig, live_frames)
        cores = (rig.daemon.cpu_seconds() - cpu_before) / (time.perf_counter() - began)
        time.sleep(1)
        delays_ms = _delays_ms(rig.heard, sent_at)
        row = {
            "tags": HERD_TAGS,
            "windows": len(delays_ms),
            "cores": cores,
            "peak MiB": rig.daemon.resident_mib(),
            "p50 ms": float(np.percentile(delays_ms, 50)),
            "p99 ms": float(np.percentile(delays_ms, 99)),
        }
        show([row])


def _play_in_real_time(rig: Rig, frames_by_tag: list[list[bytes]]) -> dict[tuple[str, float], float]:
    """Spread the tags over each second. Gives when each frame was sent, by its tag and the time at which it ends."""
    sent_at = {}
    began = time.perf_counter()
    for second, tag in np.ndindex(LIVE_SECONDS, HERD_TAGS):
        time.sleep(max(0, began + second + tag / HERD_TAGS - time.perf_counter()))
        sent_at[f"t{tag}", EPOCH + WARM_UP_FRAMES + second + 1] = time.perf_counter()
        rig.pty.write(frames_by_tag[tag][second])
    return sent_at


def _delays_ms(listener: Listener, sent_at: dict[tuple[str, float], float]) -> list[float]:
    delays = []
    for message in listener.messages:
        if message.topic.endswith("/behaviour"):
            event = json.loads(message.payload)
            delays += [(message.at - sent_at[event["tag"], window["end"]]) * 1e3 for window in event["windows"]]
    return delays


def thirty_tag_days(data: Path, folder: Path) -> None:
    """How memory and the state folder grow, on the sea lions in `data`. `folder` is for scratch."""
    bundle_path = bundle_for(data, "sea_lions")
    tags = SeaLionTags(data, load_bundle(bundle_path))
    rows = []
    with Rig(folder) as rig:
        rig.start(rig.config(bundle_path))
        counter = WindowCounter(rig.heard)
        for hour in range(SOAK_HOURS):
            for tag in range(SOAK_TAGS):
                rig.pty.write(b"".join(tags.frames(tag, hour * FRAMES_AN_HOUR, FRAMES_AN_HOUR)))
            hours_done = hour + 1
            counter.wait_for(hours_done * SOAK_TAGS * FRAMES_AN_HOUR // FRAMES_A_WINDOW, seconds=120)
            if hours_done % SOAK_HOURS_A_ROW == 0:
                rows.append(
                    {
                        "tag-days": hours_done * SOAK_TAGS // 24,
                        "resident MiB": rig.daemon.resident_mib("VmRSS"),
                        "state MB": sum(file.stat().st_size for file in (folder / "state").iterdir()) / 1e6,
                    }
                )
    show(rows)


def main() -> None:
    """Print the table of each chosen part."""
    parts = {"throughput": throughput, "herd": thousand_tags, "soak": thirty_tag_days}
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=parts, action="append")
    options = arguments.parse_args()
    for part in options.part or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](options.data, Path(scratch))


if __name__ == "__main__":
    main()
