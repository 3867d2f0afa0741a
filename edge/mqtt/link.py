"""The messages that are in flight on one connection, and the broker's answers to them."""

import time
from collections import deque
from typing import Any, NamedTuple

from paho.mqtt.reasoncodes import ReasonCode

from ethoedge.edge.mqtt.connection import Connection
from ethoedge.edge.mqtt.cursors import OutboxCursor
from ethoedge.edge.mqtt.limits import AT_MOST_ONCE, packet_size
from ethoedge.edge.mqtt.waiting import request_barrier, serve

_ANSWER_TIMEOUT_S = 60.0


class Outgoing(NamedTuple):
    """A message for the broker: an event, a part of one, or the status."""

    topic: str
    payload: bytes
    retain: bool
    cursor: OutboxCursor | None = None  # that found the event; None for the status, which is never stored
    seq: int = 0  # in that cursor's outbox
    is_last_part: bool = True
    is_probe: bool = False  # of something that the broker has refused before

    @property
    def size(self) -> int:
        """Of its packet, in bytes."""
        return packet_size(self.topic, self.payload)


class PublishAnswer(NamedTuple):
    """What the broker made of a message."""

    message: Outgoing
    refusal: str  # the broker's reason; empty if it accepted


class BrokerLink:
    """Publishes on a `connection` within the broker's limits on QoS and retain.

    QoS 0 has no answers. There a barrier follows the messages, and its answer shows that the broker has read them.

    Attributes:
        in_flight: By message id, oldest first.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.in_flight: dict[int, Outgoing] = {}
        self._answers: list[PublishAnswer] = []
        self._barriers: deque[list[int]] = deque()  # the message ids that each one vouches for
        self._unvouched: list[int] = []
        self._awaited_since = 0.0  # the broker's last answer, or the first message after it
        if connection.limits.qos == AT_MOST_ONCE:
            connection.client.on_unsubscribe = self._on_barrier
        else:
            connection.client.on_publish = self._on_publish

    @property
    def is_stalled(self) -> bool:
        """Whether the broker has owed an answer for too long."""
        return bool(self.in_flight) and time.monotonic() - self._awaited_since > _ANSWER_TIMEOUT_S

    def send(self, message: Outgoing) -> None:
        """Publish `message`. Call `flush` after the last of a batch."""
        limits = self.connection.limits
        if not self.in_flight:
            self._awaited_since = time.monotonic()
        retain = message.retain and limits.retains
        receipt = self.connection.client.publish(message.topic, message.payload, qos=limits.qos, retain=retain)
        self.in_flight[receipt.mid] = message
        if limits.qos == AT_MOST_ONCE:
            self._unvouched.append(receipt.mid)

    def flush(self) -> None:
        """See that all that was sent gets an answer."""
        if self._unvouched:
            self._barriers.append(self._unvouched)
            self._unvouched = []
            request_barrier(self.connection.client)

    def serve(self, seconds: float = 0) -> bool:
        """Read and write once, waiting up to this many `seconds`. False if the broker has hung up."""
        try:
            return serve(self.connection.client, seconds)
        except Exception:  # A broken broker can make paho's parser raise anything.
            return False

    def take_answers(self) -> list[PublishAnswer]:
        """Those that have come since the last call."""
        answers = self._answers
        self._answers = []
        return answers

    def _on_publish(self, client: Any, userdata: Any, message_id: int, reason: ReasonCode, properties: Any) -> None:
        self._answer(message_id, refusal=str(reason) if reason.is_failure else "")

    def _on_barrier(self, *_: Any) -> None:
        for message_id in self._barriers.popleft():
            self._answer(message_id, refusal="")

    def _answer(self, message_id: int, refusal: str) -> None:
        self._awaited_since = time.monotonic()
        if message_id in self.in_flight:
            self._answers.append(PublishAnswer(self.in_flight.pop(message_id), refusal))
