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

from ethoedge.firmware_bridge.framed import encode_frame
from ethoedge.firmware_bridge.frames import UTC_TIME
from ethoedge.firmware_bridge.outlet import Pty
from ethoedge.inference.bundle import Bundle
from ethoedge.signals.sensors import ACCELERATION, ROTATION, SENSOR_OF, SPEED

ETHOEDGE = [sys.executable, "-m", "ethoedge.cli"]
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
EPOCH = 1_700_000_000.0  # when a made-up tag sends its first frame, in UTC seconds

_UNIT_PER_COUNT = {ACCELERATION: 1 / 2048, ROTATION: 1 / 16}  # the sensors whose samples a frame carries
_NO_FIX = -1.0
_WINDOWS_IN_BOUT = 5
_NOISE = 0.004
# Among the fields that follow the command's name in /proc/PID/stat.
_USER_TICKS_FIELD = 11
_SYSTEM_TICKS_FIELD = 12


def wait_for(condition: Callable[[], Any], seconds: float = 30) -> Any:
    """The first true result of `condition`. Raises TimeoutError after this many `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.01)


def free_port() -> int:
    """A TCP port on loopback that nothing is listening on."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        _, port = probe.getsockname()
        return int(port)


class Closing:
    """A part of the rig that `with` closes."""

    def close(self) -> None:
        """Stop it, and wait until it has stopped."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Mosquitto(Closing):
    """A broker on a free port. It can be closed and started again."""

    def __init__(self, folder: Path, extra: str = "") -> None:
        """Start a broker whose files are in `folder`, with any `extra` lines in its settings."""
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        lines = [
            f"user {getpass.getuser()}",
            "set_tcp_nodelay true",
            "max_queued_messages 999999",
            f"persistence_location {folder}/",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            extra,
        ]
        self._config.write_text("\n".join(lines) + "\n")
        self.start()

    def start(self) -> None:
        """Start it, and wait until it listens."""
        if not MOSQUITTO:
            raise FileNotFoundError("this needs Mosquitto: apt install mosquitto")
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._config], stderr=subprocess.DEVNULL)
        wait_for(self._is_listening)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self) -> None:
        """Stop it cleanly, so that it saves what it persists."""
        self.process.terminate()
        self.process.wait()


class Received(NamedTuple):
    """A message as the listener got it."""

    topic: str
    payload: bytes
    at: float  # by `time.perf_counter()`


class Listener(Closing):
    """An independent subscriber to every topic, on paho alone."""

    def __init__(self, port: int, persistent: bool = False) -> None:
        """Subscribe to the broker on `port`, which keeps messages for a `persistent` listener while it is away."""
        self.messages: list[Received] = []
        subscribed = threading.Event()
        client_id = "listener" if persistent else ""
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id, clean_session=not persistent)
        self.client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = self._on_message
        self.client.reconnect_delay_set(min_delay=1, max_delay=1)
        self.client.connect("127.0.0.1", port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.loop_start()
        wait_for(subscribed.is_set)

    def _on_message(self, client: Any, userdata: Any, message: paho.MQTTMessage) -> None:
        self.messages.append(Received(message.topic, message.payload, at=time.perf_counter()))

    def events(self, part: str) -> list[dict]:
        """The payloads so far on the topics that have `part` in them."""
        so_far = list(self.messages)
        return [json.loads(message.payload) for message in so_far if part in message.topic and message.payload]

    def last(self, part: str) -> dict:
        """The latest payload on a topic that has `part` in it; empty if there is none, or it cleared the topic."""
        for message in reversed(self.messages):
            if part in message.topic:
                return json.loads(message.payload) if message.payload else {}
        return {}

    def windows(self, tag: str | None = None) -> list[dict]:
        """The windows so far of `tag`, or of all tags. An event that came twice counts once."""
        events = {event["id"]: event for event in self.events("/behaviour") if tag in (None, event["tag"])}
        return [window for event in events.values() for window in event["windows"]]

    def close(self) -> None:
        """Disconnect."""
        self.client.disconnect()
        self.client.loop_stop()


class Daemon(Closing):
    """A process whose output goes to the file `log`."""

    def __init__(
        self, folder: Path, arguments: Sequence[object], command: Sequence[str] = ETHOEDGE, **env: str
    ) -> None:
        """Start it.

        Args:
            folder: Where its log goes.
            arguments: What follows the command.
            command: The program.
            **env: Variables to add to its environment.
        """
        self.log = folder / "daemon.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], stdout=log, stderr=log, env=os.environ | env
            )

    def cpu_seconds(self) -> float:
        """The processor time that it has used."""
        _, _, after_name = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")
        fields = after_name.split()
        return (int(fields[_USER_TICKS_FIELD]) + int(fields[_SYSTEM_TICKS_FIELD])) / os.sysconf("SC_CLK_TCK")

    def resident_mib(self, field: str = "VmHWM") -> float:
        """Its peak memory, or with the `field` VmRSS its present memory."""
        return resident_mib(self.process.pid, field)

    def close(self) -> None:
        """Stop it as systemd would."""
        self.process.terminate()
        self.process.wait(60)

    def kill(self) -> None:
        """Stop it with no chance to tidy up."""
        self.process.kill()
        self.process.wait()


class Rig(Closing):
    """A broker, a subscriber and a pty, with a daemon between them once it is started."""

    def __init__(self, folder: Path, broker_settings: str = "", persistent: bool = False) -> None:
        """Start all but the daemon.

        Args:
            folder: Where every file goes.
            broker_settings: More lines for Mosquitto's settings.
            persistent: Whether the broker keeps messages for the subscriber while it is away.
        """
        self.folder = folder
        self.broker = Mosquitto(folder, broker_settings)
        self.heard = Listener(self.broker.port, persistent)
        self.pty = Pty(folder / "tty")
        self.daemon: Daemon = None  # type: ignore[assignment]

    def config(self, bundle: Path, port: str = 'protocol = "framed"', top: str = "", broker: str = "") -> Path:
        """Write the settings of a gateway named "test", and give their path.

        Args:
            bundle: The bundle to run.
            port: TOML that follows the pty's url.
            top: TOML before any section.
            broker: TOML for the broker's section. If it starts with a url, that replaces the rig's own broker.
        """
        if not broker.startswith("url"):
            broker = f'url = "{self.broker.url}"\n{broker}'
        sections = [
            f'bundle = "{bundle}"\ngateway = "test"\nstate = "state"\n{top}',
            f"[broker]\n{broker}",
            f'[[ports]]\nurl = "{self.pty.link}"\n{port}',
        ]
        path = self.folder / "gateway.toml"
        path.write_text("\n".join(sections) + "\n")
        return path

    def start(self, config: Path, command: Sequence[str] = ETHOEDGE, wait: bool = True, **env: str) -> Daemon:
        """Start the daemon.

        Args:
            config: Its settings.
            command: The program.
            wait: Whether to wait until it reads the pty.
            **env: Variables to add to its environment.
        """
        self.daemon = Daemon(self.folder, ["run", "--config", config], command, **env)
        if wait:
            wait_for(lambda: self.pty.has_reader() or self.daemon.process.poll() is not None, 120)
            assert self.daemon.process.poll() is None, self.daemon.log.read_text()
            self.pty.wait_for_reader()
        return self.daemon

    def replug(self, seconds: float = 0.0) -> None:
        """Pull the cable, and put it back after this many `seconds`."""
        self.pty.close()
        time.sleep(seconds)
        self.pty = Pty(self.pty.link)

    def close(self) -> None:
        """Stop every part, the daemon first."""
        for part in (self.daemon, self.heard, self.pty, self.broker):
            if part:
                part.close()


def example_samples(bundle: Bundle, windows: int, seed: int = 0) -> np.ndarray:
    """(samples, channels) of a bundle's own examples in bouts, with some noise. For load, not for accuracy.

    Args:
        bundle: Has the examples.
        windows: How many windows the samples fill.
        seed: Draws the examples and the noise.
    """
    rng = np.random.default_rng(seed)
    example_of_bout = rng.integers(len(bundle.examples), size=windows // _WINDOWS_IN_BOUT + 1)
    chosen = bundle.examples[example_of_bout.repeat(_WINDOWS_IN_BOUT)[:windows]]  # (windows, channels, samples)
    samples = chosen.astype(np.float32).transpose(0, 2, 1).reshape(-1, len(bundle.signal.channels))
    return (np.nan_to_num(samples) + rng.normal(0, _NOISE, samples.shape)).round(4).astype(np.float32)


def frames(
    bundle: Bundle, tag: str, samples: np.ndarray, size: int, first: int = 0, origin: float = EPOCH
) -> Iterator[bytes]:
    """Samples as a tag with a UTC clock would frame them.

    Args:
        bundle: Has their channels and rate.
        tag: The tag's name.
        samples: (samples, channels).
        size: The samples in a frame.
        first: The number of frames that the tag has sent before these, since `origin`.
        origin: When it sent the frame numbered 0, in UTC seconds.
    """
    signal = bundle.signal
    axes = tuple(name for name in signal.channels if SENSOR_OF[name] in _UNIT_PER_COUNT)
    readings = samples[:, [signal.channels.index(name) for name in axes]]
    scales = np.array([_UNIT_PER_COUNT[SENSOR_OF[name]] for name in axes])
    limits = np.iinfo(np.int16)
    counts = np.clip(np.rint(readings / scales), limits.min, limits.max).astype(np.int16)
    speeds = np.full(len(samples), _NO_FIX)
    if signal.layout.has(SPEED):
        speeds = samples[:, signal.layout.positions(SPEED)].ravel()
    for number, row in enumerate(range(0, len(samples), size), first):
        yield encode_frame(
            tag=tag,
            sequence=number,
            time=origin + number * size / signal.rate_hz,
            rate_hz=signal.rate_hz,
            counts=counts[row : row + size],
            channels=axes,
            scales=(_UNIT_PER_COUNT[ACCELERATION], _UNIT_PER_COUNT[ROTATION]),
            flags=UTC_TIME,
            speed=float(speeds[row]),
        )
