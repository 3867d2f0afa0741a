"""The real gateway on a virtual clock, with its links and its broker played from outside."""

import json
import logging
import resource
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from damage import damage_database
from rig import EPOCH, free_port
from season_tags import AXES, places_in_turn
from season_world import RECEIVERS, Delivery, Incident

from ethoedge.edge.config import BrokerSettings, Config, PortSettings
from ethoedge.edge.daemon import Gateway
from ethoedge.edge.events import Message, MessageKind
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.inference.classifier import Classification, Classifier

STEP_S = 1.0  # between the gateway's steps, while bytes come and for a while after
_LINGER_S = 15.0
_IDLE_STEP_S = 300.0
_HEARTBEAT_S = 0.2
_MOST_CHUNKS_A_STEP = 400  # A full queue would block.
_UPTIME_S = 1000.0  # when the season begins
_ALL = 1 << 30


class SeenWindow(NamedTuple):
    """A window as the classifier got it."""

    first: float  # the place in the turn of its first sample
    length: float  # from that to its last, in the tag's samples
    is_even: bool  # whether no sample is missing, repeated or out of order
    at: float  # true seconds since the season began
    clock_error: float  # of the system clock at that moment
    run: int


class StoredEvent(NamedTuple):
    """An event as the gateway handed it to its store."""

    at: float
    run: int
    payload: bytes


@dataclass
class GatewayRun:
    """What one run of the daemon said of itself."""

    started: float
    dropped: int = 0
    problems: set[str] = field(default_factory=set)
    health: dict[str, StoredEvent] = field(default_factory=dict)  # the last on each topic


@dataclass
class SeasonRecord:
    """All that was seen of the gateway. A published window's `confidence` is its place in `windows`."""

    windows: list[SeenWindow] = field(default_factory=list)
    stored: list[StoredEvent] = field(default_factory=list)  # behaviours and summaries
    delivered: set[bytes] = field(default_factory=set)  # the payloads of those that the broker took
    runs: list[GatewayRun] = field(default_factory=list)
    crashes: list[tuple[float, str]] = field(default_factory=list)


class SeasonGateway:
    """Puts a gateway through what happens. Use it inside `virtual_machine`."""

    def __init__(self, bundle: Path, folder: Path, protocol: str, seed: int) -> None:
        """Prepare it, without starting it.

        Args:
            bundle: The one to run.
            folder: An empty one, for its state.
            protocol: Of all three ports.
            seed: Draws the pages that are damaged.
        """
        self.record = SeasonRecord()
        self._bundle = bundle
        self._folder = folder
        self._protocol = protocol
        self._rng = np.random.default_rng(seed)
        self._gateway: Gateway | None = None
        self._now = 0.0
        self._clock_error = 0.0
        self._stepped = 0.0
        self._last_bytes = [0.0] * len(RECEIVERS)
        self._unread: dict[tuple[float, int], bytes] = {}  # by arrival and port
        self._ports_down: tuple[int, ...] = ()
        self._disk_is_full = False
        self._broker_is_away = False

    @contextmanager
    def virtual_machine(self) -> Iterator[None]:
        """Take over the clocks, number the windows, and keep discovery and the log out of the way."""
        classify = Classifier.__call__

        def classify_and_number(classifier: Classifier, windows: np.ndarray, *more: np.ndarray) -> Classification:
            return classify(classifier, windows, *more)._replace(confidence=self._number(windows))

        with ExitStack() as stack:
            stack.enter_context(patch.object(time, "monotonic", lambda: _UPTIME_S + self._now))
            stack.enter_context(patch.object(time, "time", lambda: EPOCH + self._now + self._clock_error))
            stack.enter_context(patch.object(Classifier, "__call__", classify_and_number))
            stack.enter_context(patch.object(GatewayDiscovery, "offer", lambda *_: None))
            stack.enter_context(patch.object(logging.getLogger("ethoedge"), "disabled", True))
            yield

    def _number(self, windows: np.ndarray) -> np.ndarray:
        seen = self.record.windows
        before = len(seen)
        places = places_in_turn(windows)
        are_even = (np.abs(np.diff(places) - 1) < 0.6).all(axis=1).tolist()
        run = len(self.record.runs) - 1
        for (first, last), is_even in zip(places[:, [0, -1]].tolist(), are_even):
            seen.append(SeenWindow(first, last - first, is_even, self._now, self._clock_error, run))
        return np.arange(before, len(seen), dtype=np.float64)

    def undergo(self, happening: Delivery | Incident) -> None:
        """Let time pass until the next `happening`, and then let it happen."""
        self.wait_until(happening.at)
        if isinstance(happening, Delivery):
            self._receive(happening)
            return
        self._step()
        match happening.kind:
            case "start":
                self._start()
            case "stop":
                self._attempt(self._stop)
            case "damage":
                name, manner = happening.detail
                damage_database(self._state_folder / name, manner, self._rng)
            case "clock error":
                (self._clock_error,) = happening.detail
            case "disk full" | "disk freed":
                self._disk_is_full = happening.kind == "disk full"
            case "broker away" | "broker back":
                self._broker_is_away = happening.kind == "broker away"
            case "receivers down" | "receivers up":
                self._ports_down = happening.detail if happening.kind == "receivers down" else ()

    def wait_until(self, moment: float) -> None:
        """Step the gateway up to this `moment`."""
        while True:
            is_busy = self._stepped < max(self._last_bytes) + _LINGER_S
            due = self._stepped + (STEP_S if is_busy else _IDLE_STEP_S)
            if due >= moment:
                break
            self._now = max(self._now, due)
            self._step()
        self._now = moment

    def _receive(self, delivery: Delivery) -> None:
        if not self._gateway or delivery.port in self._ports_down:
            return
        if len(self._unread) >= _MOST_CHUNKS_A_STEP or self._now - self._stepped > STEP_S:
            self._step()
        read = (delivery.at, delivery.port)
        self._unread[read] = self._unread.get(read, b"") + delivery.data
        self._last_bytes[delivery.port] = delivery.at
        if delivery.tag:
            delivery.tag.deliveries[delivery.frame].append((delivery.at, len(self.record.runs) - 1))

    @property
    def _state_folder(self) -> Path:
        """After a crash, it is as if somebody came and gave the gateway an empty one."""
        return self._folder / f"state-{len(self.record.crashes)}"

    def _start(self) -> None:
        if not self._gateway:
            self._attempt(self._open)

    def _open(self) -> None:
        columns = ["tag", "millis", *AXES] if self._protocol == "csv" else []
        ports = [
            PortSettings(url=str(self._folder / f"tty{port}"), protocol=self._protocol, columns=columns)  # type: ignore
            for port in range(len(RECEIVERS))
        ]
        broker = BrokerSettings(f"mqtt://127.0.0.1:{free_port()}")  # It is never dialled.
        self.record.runs.append(GatewayRun(self._now))
        gateway = Gateway(
            Config(ports=ports, bundle=str(self._bundle), broker=broker, gateway="test", state=str(self._state_folder))
        )
        store = gateway.publisher.store

        def note_and_store(messages: list[Message]) -> None:
            self._note(messages)
            store(messages)

        gateway.publisher.store = note_and_store  # type: ignore[method-assign]
        self._gateway = gateway
        self._read_status(gateway)

    def _note(self, messages: list[Message]) -> None:
        for message in messages:
            event = StoredEvent(self._now, len(self.record.runs) - 1, message.payload)
            if message.kind < MessageKind.RETAINED:
                self.record.stored.append(event)
            elif message.topic.endswith("/health") and message.payload:
                self.record.runs[-1].health[json.loads(message.payload)["tag"]] = event

    def _stop(self) -> None:
        gateway, self._gateway = self._gateway, None
        if gateway:
            gateway.stop()

    def _attempt(self, action: Callable[[], None]) -> None:
        """Note a crash and go on, so that one run shows every kind of failure."""
        try:
            action()
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            self.record.crashes.append((self._now, f"{error!r} at {Path(place.filename).name}:{place.lineno}"))
            self._gateway = None
            if action != self._stop:
                self._open()

    def _step(self) -> None:
        self._stepped = self._now
        chunks = self._take_chunks()
        gateway = self._gateway
        if gateway:
            self._attempt(lambda: self._work(gateway, chunks))

    def _take_chunks(self) -> list[Chunk]:
        chunks = [Chunk(port, data, _UPTIME_S + at, self._listened(at)) for (at, port), data in self._unread.items()]
        self._unread = {}
        for port, last_bytes in enumerate(self._last_bytes):
            error = "the receiver is unplugged" if port in self._ports_down else ""
            if error or self._now - last_bytes >= _HEARTBEAT_S:
                chunks.append(Chunk(port, b"", _UPTIME_S + self._now, self._listened(self._now), error))
        return chunks

    def _listened(self, moment: float) -> float:
        return moment - self.record.runs[-1].started

    def _work(self, gateway: Gateway, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            gateway.intake.arrivals.put(chunk)
        with _files_limited(self._disk_is_full):
            gateway.step()
            while gateway.intake.arrivals.has_backlog:
                gateway.step()
            if not self._broker_is_away:
                self._collect(gateway)
        self._read_status(gateway)

    def _collect(self, gateway: Gateway) -> None:
        """Take every event that waits, as a broker would."""
        for outbox in gateway.publisher._backlog.outboxes:
            for retained in (True, False) if outbox.unaccepted else ():
                for row in outbox.after(0, retained, _ALL):
                    outbox.accept(row.seq)
                    if not retained:
                        self.record.delivered.add(row.payload)

    def _read_status(self, gateway: Gateway) -> None:
        status = gateway.status()
        run = self.record.runs[-1]
        run.dropped = status.outbox["dropped"]
        run.problems.update(status.problems)


@contextmanager
def _files_limited(disk_is_full: bool) -> Iterator[None]:
    """While the disk is full, every write of this process to a file fails."""
    if not disk_is_full:
        yield
        return
    usual, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, most))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (usual, most))
