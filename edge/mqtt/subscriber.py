"""Listening to gateways, for `watch` and the demo."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.reasoncodes import ReasonCode

from ethoedge.edge.config import BrokerSettings
from ethoedge.edge.events import PAYLOADS, Event
from ethoedge.edge.mqtt.connection import Connector, Unreachable
from ethoedge.edge.mqtt.limits import AT_LEAST_ONCE
from ethoedge.edge.mqtt.waiting import serve, serve_until

_SUBSCRIBE_TIMEOUT_S = 10.0
_CLEAR_TIMEOUT_S = 2.0
_REDIAL_S = 1.0


class ReceivedEvent(NamedTuple):
    """A gateway's message, decoded."""

    topic: str
    gateway: str
    kind: str  # a key of PAYLOADS
    event: Event | None  # None where a retained topic was cleared


class Subscriber:
    """A subscription that outlasts a lost broker."""

    def __init__(self, broker: BrokerSettings, topic: str = "ethoedge/#") -> None:
        """Subscribe to `topic`, which may have wildcards, on `broker`. Raises `Unreachable` if that fails."""
        self._connector = Connector(broker, f"ethoedge-reader-{secrets.token_hex(4)}")
        self._topic = topic
        self._inbox: list[paho.MQTTMessage] = []
        self._client: paho.Client | None = self._subscribe()

    def _subscribe(self) -> paho.Client:
        answers: list[ReasonCode] = []

        def on_subscribe(client: Any, userdata: Any, message_id: int, reasons: list, properties: Any) -> None:
            answers.extend(reasons)

        connection = self._connector.connect()
        self._limits = connection.limits
        client = connection.client
        client.on_message = self._on_message
        client.on_subscribe = on_subscribe
        client.subscribe(self._topic, qos=AT_LEAST_ONCE)
        serve_until(client, lambda: answers, _SUBSCRIBE_TIMEOUT_S)
        if not answers or answers[0].is_failure:
            raise Unreachable(f"{self._connector.settings.url} does not let us subscribe to {self._topic}")
        return client

    def _on_message(self, client: Any, userdata: Any, message: paho.MQTTMessage) -> None:
        self._inbox.append(message)

    def listen(self, seconds: float) -> Iterator[ReceivedEvent]:
        """What arrives in this many `seconds`. Messages that are not ours are passed over."""
        deadline = time.monotonic() + seconds
        while True:
            arrived = self._inbox
            self._inbox = []
            for message in arrived:
                received = decoded(message)
                if received:
                    yield received
            seconds_left = deadline - time.monotonic()
            if seconds_left <= 0:
                return
            if self._client is None or not serve(self._client, seconds_left):
                self._client = None
                time.sleep(min(seconds_left, _REDIAL_S))
                with suppress(Unreachable):
                    self._client = self._subscribe()

    def clear(self, topics: Iterable[str]) -> None:
        """Remove the retained messages on these `topics` from the broker."""
        if self._client is None or not self._limits.retains:
            return
        receipts = [self._client.publish(topic, b"", qos=self._limits.qos, retain=True) for topic in topics]

        def all_settled() -> bool:
            return all(receipt.rc != paho.MQTT_ERR_SUCCESS or receipt.is_published() for receipt in receipts)

        serve_until(self._client, all_settled, _CLEAR_TIMEOUT_S)

    def close(self) -> None:
        """Say goodbye to the broker."""
        if self._client:
            self._client.disconnect()


def decoded(message: paho.MQTTMessage) -> ReceivedEvent | None:
    """None for a `message` that no gateway sent."""
    _, _, under_root = message.topic.partition("/")
    gateway, _, under_gateway = under_root.partition("/")
    levels = under_gateway.split("/")  # status, candidate/<id>, or tag/<tag>/<kind>
    kind = levels[-1] if len(levels) > 2 else levels[0]
    try:
        event = msgspec.json.decode(message.payload, type=PAYLOADS[kind]) if message.payload else None
    except (msgspec.MsgspecError, KeyError):
        return None
    return ReceivedEvent(topic=message.topic, gateway=gateway, kind=kind, event=event)
