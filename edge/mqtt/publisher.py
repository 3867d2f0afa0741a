"""Store, then send: moves events from the outbox to the broker, and never blocks the caller."""

import logging
import time
from collections import Counter, deque
from pathlib import Path

from ethoedge.edge.events import Message, MessageKind
from ethoedge.edge.mqtt.backoff import Backoff
from ethoedge.edge.mqtt.connection import Connection, Connector, LastWill, hang_up
from ethoedge.edge.mqtt.dialling import Dialler
from ethoedge.edge.mqtt.fitting import shorten_status
from ethoedge.edge.mqtt.limits import BrokerLimits, size_problem
from ethoedge.edge.mqtt.link import BrokerLink, Outgoing, PublishAnswer
from ethoedge.edge.mqtt.refusals import BrokerRefusals
from ethoedge.edge.mqtt.selection import RETRY_WAITS_S, EventSelection
from ethoedge.edge.mqtt.twins import TwinWatch
from ethoedge.edge.mqtt.waiting import take_turns_until
from ethoedge.edge.store.backlog import EventBacklog
from ethoedge.edge.store.outbox import Outbox

log = logging.getLogger("ethoedge")

_COUNTED = ("stored", "accepted", "refused", "oversized", "folded", "dropped")
_MOST_IN_FLIGHT = 100
_CLOSING_S = 2.0  # to send what waits
_FAREWELL_S = 1.0  # more, for the last status
_CLOSING_POLL_S = 0.001


class Publisher:
    """Keeps every event until the broker has accepted it.

    Attributes:
        counts: Events by what became of them, as the status tells it.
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
        self.connections = 0
        self._status_topic = will.topic
        self._backlog = EventBacklog(folder, max_bytes, self.counts)
        self._dialler = Dialler(connector, will)
        self._refusals = BrokerRefusals()
        self._selection = EventSelection(self._backlog, self._refusals, self.counts, self._seqs_in_flight)
        self._twins = TwinWatch(will.topic)
        self._link: BrokerLink | None = None
        self._limits = BrokerLimits()  # of the last connection
        self._queued: deque[Outgoing] = deque()  # parts of split events, for which there was no room yet
        self._partly_refused: set[tuple[Outbox, int]] = set()  # split events, by seq
        self._status: bytes | None = None  # that waits for room
        self._status_retries = Backoff(*RETRY_WAITS_S)
        self._status_probe_at = 0.0
        self._sends_events = True

    def start(self) -> None:
        """Start to dial the broker."""
        self._dialler.dial()

    @property
    def connection(self) -> Connection | None:
        """None while the broker is away."""
        return self._link.connection if self._link else None

    @property
    def pending(self) -> int:
        """How many events the broker has yet to accept."""
        return self._backlog.unaccepted

    @property
    def disk_problem(self) -> str:
        """Why events are not reaching the disk; empty while they are."""
        return self._backlog.problem

    @property
    def broker_problems(self) -> list[str]:
        """The broker's limits and refusals, and any other gateway of this name."""
        problems = self._limits.problems()
        if self.counts["oversized"] and self._limits.packet_bytes < self._refusals.packet_bytes:
            problems.append(size_problem(self._limits.packet_bytes))
        problems += [*self._refusals.problems(), self._twins.problem]
        return list(dict.fromkeys(filter(None, problems)))

    @property
    def idle(self) -> bool:
        """Whether all that can be sent has been sent and answered."""
        return not (self._unanswered() or (self._sends_events and self._selection.has_more))

    @property
    def busy(self) -> bool:
        """Whether `pump` has work that waits for no answer from the broker."""
        if self._link is None or self._room() <= 0:
            return False
        return self._selection.has_more or (self._selection.is_probing and self._may_probe())

    def store(self, messages: list[Message]) -> None:
        """Keep `messages` for `pump` to send, and delete the ones that have been accepted."""
        if messages:
            self.counts["stored"] += len(messages)
            self._selection.note_stored(any(message.kind >= MessageKind.RETAINED for message in messages))
        self._backlog.store(messages, self._seqs_in_flight)

    def _unanswered(self) -> list[Outgoing]:
        return [*self._link.in_flight.values(), *self._queued] if self._link else []

    def _seqs_in_flight(self, outbox: Outbox) -> set[int]:
        return {sent.seq for sent in self._unanswered() if sent.cursor and sent.cursor.outbox is outbox}

    def send_status(self, payload: bytes) -> None:
        """Send the status `payload` on this connection or not at all, since it is only true of this moment."""
        if self._link:
            self._status = payload
            self._send_status(self._link)
            self._link.flush()

    def pump(self) -> None:
        """Take the broker's answers, and send what there is room for."""
        link = self._link
        if link is None:
            self._adopt_new_connection()
            return
        alive = link.serve()
        for answer in link.take_answers():
            self._settle(answer)
        if not alive or link.is_stalled:
            self._lose(link, hung_up=not alive)
            return
        self._send_status(link)
        if self._sends_events:
            self._send_events(link)
        link.flush()

    def _adopt_new_connection(self) -> None:
        connection = self._dialler.take_connection()
        if connection:
            self._link = BrokerLink(connection)
            self._limits = connection.limits
            self.connections += 1
            self._refusals.note_connection()
            self._selection.note_connection(connection.limits.packet_bytes)
            self._twins.listen(connection)

    def _settle(self, answer: PublishAnswer) -> None:
        message = answer.message
        if answer.refusal:
            self._refusals.note_refused(message, answer.refusal)
            self.counts["refused"] += 1
        elif self._refusals.note_accepted(message):
            self._selection.catch_up()
        if message.cursor is None:
            return
        event = (message.cursor.outbox, message.seq)
        if not message.is_last_part:
            if answer.refusal and not message.is_probe:
                self._partly_refused.add(event)
        elif event in self._partly_refused:
            self._partly_refused.remove(event)
        elif not answer.refusal:
            message.cursor.outbox.accept(message.seq)
            self.counts["accepted"] += 1

    def _lose(self, link: BrokerLink, hung_up: bool) -> None:
        log.warning("lost the broker")
        hang_up(link.connection.client)
        cause_is_known = hung_up and self._refusals.note_hang_up(list(link.in_flight.values()))
        self._selection.put_back(self._unanswered())
        self._link = None
        self._status = None
        self._queued.clear()
        self._partly_refused.clear()
        self._dialler.redial(cause_is_removed=cause_is_known)

    def _room(self, for_status: bool = False) -> int:
        """How many more messages may be in flight. Events leave one place for the status."""
        assert self._link
        places = min(_MOST_IN_FLIGHT + 1, self._limits.in_flight)
        if self._refusals.sending_singly:
            places = 1
        return (places if for_status else max(1, places - 1)) - len(self._link.in_flight)

    def _send_status(self, link: BrokerLink) -> None:
        if self._status is None or self._room(for_status=True) <= 0:
            return
        is_probe = self._refusals.hangs_up_on(self._status_topic)
        if is_probe:
            if time.monotonic() < self._status_probe_at:
                return
            self._status_probe_at = time.monotonic() + self._status_retries.next_wait()
        most_bytes = min(self._limits.packet_bytes, self._refusals.packet_bytes)
        payload = shorten_status(self._status_topic, self._status, most_bytes)
        self._status = None
        message = Outgoing(self._status_topic, payload, retain=True, is_probe=is_probe)
        if message.size <= most_bytes:
            self._twins.note_sent(payload)
            link.send(message)

    def _may_probe(self) -> bool:
        """Where a probe may cost the connection, only one is in flight."""
        return not (any(message.is_probe for message in self._unanswered()) and self._refusals.by_hanging_up)

    def _send_events(self, link: BrokerLink) -> None:
        if not self._queued and self._room() > 0 and self._may_probe():
            self._queued.extend(self._selection.next_probe())
        room = self._room() - len(self._queued)
        if room > 0:
            self._queued.extend(self._selection.next_events(room))
        for _ in range(min(len(self._queued), self._room())):
            link.send(self._queued.popleft())

    def close(self, farewell: bytes) -> None:
        """Send what can be sent in a short time, and then `farewell` as the last status."""
        deadline = time.monotonic() + _CLOSING_S
        self._pump_until_idle(deadline)
        self._sends_events = False  # The rest waits for the next run.
        self._queued.clear()
        self.send_status(farewell)
        self._pump_until_idle(deadline + _FAREWELL_S)
        self._dialler.stop()
        if self.connection and self.idle and self._status is None:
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
