"""Store, then send: moves events from the outbox to the broker at QoS 1, and never blocks the caller."""

import logging
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from paho.mqtt.reasoncodes import ReasonCode

from ethoedge.edge.events import Message, MessageKind
from ethoedge.edge.mqtt.connection import AT_LEAST_ONCE, Connection, Connector, LastWill, hang_up
from ethoedge.edge.mqtt.dialling import Dialler
from ethoedge.edge.mqtt.refusals import BrokerRefusals, SentMessage
from ethoedge.edge.mqtt.waiting import serve, take_turns_until
from ethoedge.edge.store.backlog import EventBacklog
from ethoedge.edge.store.outbox import Outbox, OutboxRow

log = logging.getLogger("ethoedge")

_COUNTED = ("stored", "accepted", "refused", "oversized", "folded", "dropped")
_MOST_IN_FLIGHT = 100
_PACKET_OVERHEAD_BYTES = 16
_ANSWER_TIMEOUT_S = 60.0
_RETRY_REFUSED_S = 120.0
_CLOSING_S = 2.0  # to send what waits
_FAREWELL_S = 1.0  # more, for the last status
_CLOSING_POLL_S = 0.001
_NEVER_SENT = SentMessage(outbox=None, seq=0, topic="", size=0)


class _PublishAnswer(NamedTuple):
    message_id: int
    refused: bool


class Publisher:
    """Keeps every event until the broker has accepted it.

    Attributes:
        counts: Events by what became of them, as the status tells it.
        connection: None while the broker is away.
        connections: How many there have been.
    """

    def __init__(self, connector: Connector, folder: Path, max_bytes: float, will: LastWill) -> None:
        """Open the outbox, without dialling.

        Args:
            connector: Makes the connections.
            folder: The gateway's state folder.
            max_bytes: The cap on the outbox there.
            will: The status that the broker sends if the gateway vanishes. Every status goes to its topic.
        """
        self.counts = Counter(dict.fromkeys(_COUNTED, 0))
        self.connection: Connection | None = None
        self.connections = 0
        self._status_topic = will.topic
        self._backlog = EventBacklog(folder, max_bytes, self.counts)
        self._dialler = Dialler(connector, will)
        self._refusals = BrokerRefusals()
        self._in_flight: dict[int, SentMessage] = {}  # by message id
        self._answers: list[_PublishAnswer] = []
        self._sent_up_to: dict[tuple[Outbox, bool], int] = {}  # a seq, for each outbox's retained events and others
        self._has_unsent = True
        self._awaited_since = 0.0  # the broker's last answer, or the first message after it
        self._rewound = 0.0

    def start(self) -> None:
        """Start to dial the broker."""
        self._dialler.dial()

    @property
    def pending(self) -> int:
        """How many events the broker has yet to accept."""
        return self._backlog.unaccepted

    @property
    def disk_problem(self) -> str:
        """Why events are not reaching the disk; empty while they are."""
        return self._backlog.problem

    @property
    def idle(self) -> bool:
        """Whether all that can be sent has been sent and answered."""
        return not (self._in_flight or self._has_unsent)

    def store(self, messages: list[Message]) -> None:
        """Keep `messages` for `pump` to send, and delete the ones that have been accepted."""
        if messages:
            self.counts["stored"] += len(messages)
            self._has_unsent = True
        self._backlog.store(messages, self._seqs_in_flight)

    def _seqs_in_flight(self, outbox: Outbox) -> set[int]:
        return {sent.seq for sent in self._in_flight.values() if sent.outbox is outbox}

    def send_status(self, payload: bytes) -> None:
        """Send the status `payload` now or not at all, since it is only true of this moment."""
        if self.connection and len(self._in_flight) < self.connection.max_in_flight:
            row = OutboxRow(seq=0, kind=MessageKind.RETAINED, topic=self._status_topic, payload=payload)
            self._send(row, outbox=None)

    def pump(self) -> None:
        """Take the broker's answers, and send what there is room for."""
        now = time.monotonic()
        if self.connection is None:
            self._adopt_new_connection(now)
            return
        try:
            alive = serve(self.connection.client, 0)
        except Exception:  # A broken broker can make paho's parser raise anything.
            alive = False
        for answer in self._answers:
            self._settle(answer, now)
        self._answers.clear()
        if not alive or (self._in_flight and now - self._awaited_since > _ANSWER_TIMEOUT_S):
            self._lose_connection(hung_up=not alive)
            return
        if now - self._rewound > _RETRY_REFUSED_S and not self._in_flight:
            self._refusals.forget()
            self._rewind(now)
        if self._has_unsent:
            self._send_stored()

    def _adopt_new_connection(self, now: float) -> None:
        self.connection = self._dialler.take_connection()
        if self.connection:
            self.connection.client.on_publish = self._on_publish
            self.connections += 1
            self._rewind(now)

    def _on_publish(self, client: Any, userdata: Any, message_id: int, reason: ReasonCode, properties: Any) -> None:
        self._answers.append(_PublishAnswer(message_id, reason.is_failure))

    def _rewind(self, now: float) -> None:
        """Go through the outboxes from their start again."""
        self._sent_up_to = {}
        self._has_unsent = True
        self._rewound = now

    def _settle(self, answer: _PublishAnswer, now: float) -> None:
        sent = self._in_flight.pop(answer.message_id, _NEVER_SENT)
        self._awaited_since = now
        self._refusals.note_answer(sent, answer.refused)
        if answer.refused:
            if not self.counts["refused"]:
                log.warning("the broker refuses some events, which stay in the outbox; check its access rules")
            self.counts["refused"] += 1
        elif sent.outbox:
            sent.outbox.accept(sent.seq)
            self.counts["accepted"] += 1

    def _lose_connection(self, hung_up: bool) -> None:
        assert self.connection
        log.warning("lost the broker")
        hang_up(self.connection.client)
        events_in_flight = [sent for sent in self._in_flight.values() if sent.outbox]
        self._refusals.note_lost_link(suspects=events_in_flight if hung_up else [])
        self.connection = None
        self._in_flight = {}
        self._dialler.redial()

    def _most_in_flight(self) -> int:
        assert self.connection
        if self._refusals.sending_singly:
            return 1
        places = self.connection.max_in_flight - 1  # One is kept for the status.
        return max(1, min(_MOST_IN_FLIGHT, places))

    def _send_stored(self) -> None:
        most_in_flight = self._most_in_flight()
        for retained in (True, False):  # What is true now goes ahead of the backlog.
            for outbox in self._backlog.outboxes:
                if not outbox.pending:
                    continue
                reached_end = self._send_from(outbox, retained, room=most_in_flight - len(self._in_flight))
                if not reached_end:
                    return
        self._has_unsent = False

    def _send_from(self, outbox: Outbox, retained: bool, room: int) -> bool:
        """Send an outbox's next retained events, or its next others, and say whether they were the last."""
        if room <= 0:
            return False
        rows = outbox.after(self._sent_up_to.get((outbox, retained), 0), retained, room)
        for row in rows:
            self._sent_up_to[outbox, retained] = row.seq
            if not outbox.is_accepted(row.seq):
                self._send(row, outbox)
        return len(rows) < room

    def _send(self, row: OutboxRow, outbox: Outbox | None) -> None:
        assert self.connection
        size = len(row.payload) + len(row.topic) + _PACKET_OVERHEAD_BYTES
        if size > self.connection.max_packet_bytes or self._refusals.is_too_large(size):
            self.counts["oversized"] += 1
            return
        if self._refusals.is_barred(row.topic):
            self.counts["refused"] += 1
            return
        if not self._in_flight:
            self._awaited_since = time.monotonic()
        retain = row.kind >= MessageKind.RETAINED
        receipt = self.connection.client.publish(row.topic, row.payload, qos=AT_LEAST_ONCE, retain=retain)
        self._in_flight[receipt.mid] = SentMessage(outbox=outbox, seq=row.seq, topic=row.topic, size=size)

    def close(self, farewell: bytes) -> None:
        """Send what can be sent in a short time, and then `farewell` as the last status."""
        deadline = time.monotonic() + _CLOSING_S
        self._pump_until_idle(deadline)
        self._has_unsent = False  # The rest waits for the next run.
        self.send_status(farewell)
        self._pump_until_idle(deadline + _FAREWELL_S)
        self._dialler.stop()
        if self.connection and self.idle:
            self.connection.client.disconnect()
        elif self.connection:
            hang_up(self.connection.client)  # The farewell may not have arrived, so the will must.
        self.store([])
        self._backlog.close()

    def _pump_until_idle(self, deadline: float) -> None:
        def turn() -> bool:
            self.pump()
            time.sleep(_CLOSING_POLL_S)
            return self.connection is not None

        if self.connection:
            take_turns_until(lambda: self.idle, deadline, turn)
