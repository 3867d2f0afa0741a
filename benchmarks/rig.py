"""A real broker, subscriber and daemon on loopback, for the benchmarks and the tests. A gateway install is enough."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from common import resident_mib
from paho.mqtt import client as paho

from ethoedge.firmware_bridge.framed import UTC_TIME, encode_frame
from ethoedge.firmware_bridge.outlet import Pty
from ethoedge.inference.bundle import Bundle

ETHOEDGE = [sys.executable, "-m", "ethoedge.cli"]
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
EPOCH = 1_700_000_000.0


def wait_for(condition: Callable[[], Any], seconds: float = 30) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.01)
    return result


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Closing:
    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Mosquitto(Closing):
    def __init__(self, folder: Path, extra: str = "", start: bool = True) -> None:
        self.port, self.process = free_port(), None
        self.url, self._config = f"mqtt://127.0.0.1:{self.port}", folder / f"mosquitto-{self.port}.conf"
        common = f"user {getpass.getuser()}\nset_tcp_nodelay true\nmax_queued_messages 999999\n"
        self._config.write_text(
            f"{common}persistence_location {folder}/\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n{extra}\n"
        )
        if start:
            self.start()

    def start(self) -> None:
        if not MOSQUITTO:
            raise FileNotFoundError("this needs Mosquitto: apt install mosquitto")
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._config], stderr=subprocess.DEVNULL)

        def listening() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_for(listening)

    def close(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()


class Received(NamedTuple):
    topic: str
    payload: bytes
    at: float


class Listener(Closing):
    """An independent subscriber, on paho alone."""

    def __init__(self, port: int, persistent: bool = False) -> None:
        self.messages: list[Received] = []
        subscribed = threading.Event()
        self.client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, "listener" * persistent, clean_session=not persistent
        )
        self.client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _, __, m: self.messages.append(
            Received(m.topic, m.payload, time.perf_counter())
        )
        self.client.reconnect_delay_set(1, 1)
        self.client.connect("127.0.0.1", port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.loop_start()
        wait_for(subscribed.is_set)

    def events(self, part: str) -> list[dict]:
        return [json.loads(m.payload) for m in list(self.messages) if part in m.topic and m.payload]

    def last(self, part: str) -> dict:
        latest = next((m for m in reversed(self.messages) if part in m.topic), None)
        return json.loads(latest.payload) if latest and latest.payload else {}

    def windows(self, tag: str | None = None) -> list[dict]:
        events = {event["id"]: event for event in self.events("/behaviour") if tag in (None, event["tag"])}
        return [window for event in events.values() for window in event["windows"]]

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()


class Daemon(Closing):
    def __init__(
        self, folder: Path, arguments: Sequence[object], command: Sequence[str] = ETHOEDGE, **env: str
    ) -> None:
        self.log = folder / "daemon.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], stdout=log, stderr=log, env=os.environ | env
            )

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self, field: str = "VmHWM") -> float:
        return resident_mib(self.process.pid, field)

    def close(self) -> None:
        self.process.terminate()
        self.process.wait(60)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Rig(Closing):
    """A broker, a subscriber and a pty, with a daemon between them once it is started."""

    def __init__(self, folder: Path, broker_settings: str = "", persistent: bool = False) -> None:
        self.folder, self.broker = folder, Mosquitto(folder, broker_settings)
        self.heard, self.pty = Listener(self.broker.port, persistent), Pty(folder / "tty")
        self.daemon: Daemon = None  # type: ignore[assignment]

    def config(self, bundle: Path, port: str = 'protocol = "framed"', top: str = "", broker: str = "") -> Path:
        broker = broker if broker.startswith("url") else f'url = "{self.broker.url}"\n{broker}'
        text = f'bundle = "{bundle}"\ngateway = "test"\nstate = "state"\n{top}\n[broker]\n{broker}\n'
        (path := self.folder / "gateway.toml").write_text(f'{text}[[ports]]\nurl = "{self.pty.link}"\n{port}\n')
        return path

    def start(self, config: Path, command: Sequence[str] = ETHOEDGE, wait: bool = True, **env: str) -> Daemon:
        self.daemon = Daemon(self.folder, ["run", "--config", config], command, **env)
        if not wait:
            return self.daemon
        wait_for(lambda: self.pty.has_reader() or self.daemon.process.poll() is not None, 120)
        assert self.daemon.process.poll() is None, self.daemon.log.read_text()
        self.pty.wait_for_reader()
        return self.daemon

    def replug(self, seconds: float = 0.0) -> None:
        self.pty.close()
        time.sleep(seconds)
        self.pty = Pty(self.pty.link)

    def close(self) -> None:
        for part in (self.daemon, self.heard, self.pty, self.broker):
            if part:
                part.close()


def example_samples(bundle: Bundle, windows: int, seed: int = 0) -> np.ndarray:
    """(samples, channels) of the bundle's own examples in bouts, with some noise. For load, not for accuracy."""
    rng = np.random.default_rng(seed)
    chosen = bundle.examples[rng.integers(len(bundle.examples), size=windows // 5 + 1).repeat(5)[:windows]]
    samples = chosen.astype(np.float32).transpose(0, 2, 1).reshape(-1, chosen.shape[1])
    return (np.nan_to_num(samples) + rng.normal(0, 0.004, samples.shape)).round(4).astype(np.float32)


def frames(
    bundle: Bundle, tag: str, samples: np.ndarray, size: int, first: int = 0, start: float = EPOCH
) -> Iterator[bytes]:
    """`first` is the number of frames that the tag has sent before these."""
    signal = bundle.signal
    axes = signal.channels[: signal.motion_channels]
    scales = np.array([1 / 2048 if name[0] == "a" else 1 / 16 for name in axes])
    counts = np.clip(np.rint(samples[:, : len(axes)] / scales), -32768, 32767).astype(np.int16)
    for number, at in enumerate(range(0, len(samples), size), first):
        speed = float(samples[at, -1]) if signal.has_speed else -1.0
        moment = start + number * size / signal.rate_hz
        yield encode_frame(
            tag, number, moment, signal.rate_hz, counts[at : at + size], axes, (1 / 2048, 1 / 16), UTC_TIME, speed
        )
