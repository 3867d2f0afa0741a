"""Store, then send: moves events from the outbox to the broker at QoS 1, and never blocks the caller."""

import logging
import queue
import sqlite3
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from paho.mqtt import client as paho

from ethoedge.edge.events import Kind, Message
from ethoedge.edge.mqtt.connection import Connection, Connector, Unreachable, hang_up
from ethoedge.edge.store.outbox import Outbox, Stored

log = logging.getLogger("ethoedge")
_IN_FLIGHT = 100
_ACK_TIMEOUT_S = 60.0
_RETRY_REFUSED_S = 120.0
_LONGEST_WAIT_S = _CLOSING_S = 2.0
_PACKET_OVERHEAD, _SURELY_SMALL = 16, 1024


class _Sent(NamedTuple):
    outbox: Outbox | None  # None for the status
    seq: int
    topic: str
    size: int


class Publisher:
    def __init__(self, connector: Connector, folder: Path, max_bytes: float, will: tuple[str, bytes]) -> None:
        self._connector, self._will = connector, will
        self.counts = Counter(dict.fromkeys(("stored", "accepted", "refused", "oversized", "folded", "dropped"), 0))
        self._disk, self._improvised = Outbox.on_disk(folder, max_bytes, self.counts)
        self._spill = Outbox.in_memory(self.counts)  # takes over while the disk cannot be written
        self.disk_problem, self.broker_problem = self._improvised, ""
        self.connection: Connection | None = None
        self.connections = 0
        self._connected: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._in_flight: dict[int, _Sent] = {}  # by message id
        self._cursors: dict[tuple[Outbox, bool], int] = {}
        self._answers: list[tuple[int, bool]] = []
        self._unsent = True
        self._answered = self._rewound = 0.0
        self._largest_accepted, self._size_limit = _SURELY_SMALL, float("inf")
        self._suspects: list[_Sent] = []
        self._send_singly = 0
        self._barred_topics: set[str] = set()

    def start(self) -> None:
        threading.Thread(target=self._dial, daemon=True).start()

    def _dial(self, wait: float = 0.0) -> None:
        """On its own thread, because name lookups and TLS handshakes block."""
        while not self._closing.wait(wait):
            try:
                self._connected.put(self._connector.connect(self._will))
                return
            except Unreachable as error:
                if str(error) != self.broker_problem:
                    log.warning("%s", error)
                self.broker_problem, wait = str(error), min(max(2 * wait, 0.1), _LONGEST_WAIT_S)

    @property
    def pending(self) -> int:
        return sum(outbox.pending - len(outbox.accepted) for outbox in (self._disk, self._spill))

    @property
    def idle(self) -> bool:
        return not (self._in_flight or self._unsent)

    def store(self, messages: list[Message]) -> None:
        self.counts["stored"] += len(messages)
        self._unsent |= bool(messages)
        flying = [sent[:2] for sent in self._in_flight.values()]
        try:
            self._disk.write(messages, {seq for outbox, seq in flying if outbox is self._disk})
            if messages:
                self.disk_problem = self._improvised
                self._spill.supersede(messages)
            self._spill.write([])
        except sqlite3.Error as error:
            if not self.disk_problem:
                log.error("cannot write the outbox, so events wait in memory: %s", error)
            self.disk_problem = f"cannot write the outbox: {error}"
            self._disk.supersede(messages)
            self._spill.write(messages, {seq for outbox, seq in flying if outbox is self._spill})

    def announce(self, topic: str, payload: bytes) -> None:
        """Send a retained message now or not at all: one that is only true of this moment."""
        if self.connection and len(self._in_flight) < self.connection.max_in_flight:
            self._send(None, Stored(0, Kind.RETAINED, topic, payload))

    def pump(self) -> None:
        """Take the broker's answers, and send what there is room for."""
        now = time.monotonic()
        if self.connection is None:
            if not self._connected.empty():
                self._adopt(self._connected.get(), now)
            return
        try:
            alive = self.connection.client.loop(0) == paho.MQTT_ERR_SUCCESS
        except Exception:  # A broken broker can make paho's parser raise anything.
            alive = False
        for mid, refused in self._answers:
            self._settle(mid, refused, now)
        self._answers.clear()
        if not alive or (self._in_flight and now - self._answered > _ACK_TIMEOUT_S):
            self._lose(hung_up=not alive)
            return
        if now - self._rewound > _RETRY_REFUSED_S and not self._in_flight:
            self._size_limit, self._barred_topics = float("inf"), set()
            self._rewind(now)
        if self._unsent:
            window = min(_IN_FLIGHT, self.connection.max_in_flight - 1)  # One place is kept for the status.
            self._fill(1 if self._send_singly else max(1, window))

    def _adopt(self, connection: Connection, now: float) -> None:
        def answered(client: Any, data: Any, mid: int, reason: Any, properties: Any) -> None:
            self._answers.append((mid, reason.is_failure))

        log.info("connected to %s with MQTT %s", self._connector.settings.url, connection.version)
        connection.client.on_publish = answered
        self.connection, self.broker_problem = connection, ""
        self.connections += 1
        self._rewind(now)

    def _rewind(self, now: float) -> None:
        self._cursors, self._unsent, self._rewound = {}, True, now

    def _settle(self, mid: int, refused: bool, now: float) -> None:
        outbox, seq, topic, size = self._in_flight.pop(mid, _Sent(None, 0, "", 0))
        self._send_singly = max(0, self._send_singly - bool(outbox))
        self._answered = now
        if refused:
            if not self.counts["refused"]:
                log.warning("the broker refuses some events, which stay in the outbox; check its access rules")
            self.counts["refused"] += 1
            self._barred_topics.add(topic)
            self._suspects = []
            return
        self._largest_accepted = max(self._largest_accepted, size)
        if outbox:
            outbox.accepted.add(seq)
            self._suspects = []
            self.counts["accepted"] += 1

    def _lose(self, hung_up: bool) -> None:
        assert self.connection
        log.warning("lost the broker")
        hang_up(self.connection.client)
        # Some brokers refuse by hanging up. What was in flight is sent again singly, to find the culprit.
        flying = [sent for sent in self._in_flight.values() if sent.outbox] if hung_up else []
        if flying and flying == self._suspects and len(flying) == 1:
            if flying[0].size > self._largest_accepted:
                self._size_limit = flying[0].size - 1
            else:
                self._barred_topics.add(flying[0].topic)
        self._suspects, self._send_singly = flying, max(self._send_singly, len(flying))
        self.connection, self._in_flight = None, {}
        threading.Thread(target=self._dial, args=(0.1,), daemon=True).start()

    def _fill(self, window: int) -> None:
        assert self.connection
        for retained in (True, False):  # What is true now goes ahead of the backlog.
            for outbox in (self._disk, self._spill):
                if not outbox.pending:
                    continue
                if (room := window - len(self._in_flight)) <= 0:
                    return
                rows = outbox.after(self._cursors.get((outbox, retained), 0), retained, room)
                for row in rows:
                    self._cursors[outbox, retained] = row.seq
                    if row.seq not in outbox.accepted:
                        self._send(outbox, row)
                if len(rows) == room:
                    return
        self._unsent = False

    def _send(self, outbox: Outbox | None, row: Stored) -> None:
        assert self.connection
        size = len(row.payload) + len(row.topic) + _PACKET_OVERHEAD
        if size > min(self.connection.max_packet, self._size_limit):
            self.counts["oversized"] += 1
            return
        if row.topic in self._barred_topics:
            self.counts["refused"] += 1
            return
        if not self._in_flight:
            self._answered = time.monotonic()
        sent = self.connection.client.publish(row.topic, row.payload, qos=1, retain=row.kind >= Kind.RETAINED)
        self._in_flight[sent.mid] = _Sent(outbox, row.seq, row.topic, size)

    def close(self, farewell: bytes) -> None:
        """Send what can be sent in a short time, and say goodbye."""
        deadline = time.monotonic() + _CLOSING_S
        for last_words in (None, farewell):
            if last_words:
                self._unsent, deadline = False, deadline + 1
                self.announce(self._will[0], last_words)
            while self.connection and not self.idle and time.monotonic() < deadline:
                self.pump()
                time.sleep(0.001)
        self._closing.set()
        if self.connection:
            self.connection.client.disconnect() if self.idle else hang_up(self.connection.client)
        self.store([])
        self._disk.close()
