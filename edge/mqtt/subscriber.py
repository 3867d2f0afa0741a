"""Listening to gateways, for `watch`, `review`, `teach` and the demo."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from paho.mqtt import client as paho

from ethoedge.edge.config import BrokerSettings
from ethoedge.edge.events import PAYLOADS, Event
from ethoedge.edge.mqtt.connection import Connector, Unreachable


class ReceivedEvent(NamedTuple):
    topic: str
    gateway: str
    kind: str
    event: Event | None  # None where a retained topic was cleared


class Subscriber:
    def __init__(self, broker: BrokerSettings, topic: str = "ethoedge/#") -> None:
        self._connector, self._topic = Connector(broker, f"ethoedge-reader-{secrets.token_hex(4)}"), topic
        self._inbox: list[paho.MQTTMessage] = []
        self._client: paho.Client | None = self._subscribe()

    def _subscribe(self) -> paho.Client:
        client = self._connector.connect().client
        granted: list = []
        client.on_message = lambda client, data, message: self._inbox.append(message)
        client.on_subscribe = lambda client, data, mid, reasons, properties: granted.extend(reasons)
        client.subscribe(self._topic, qos=1)
        deadline = time.monotonic() + 10
        while not granted and time.monotonic() < deadline and client.loop(0.1) == paho.MQTT_ERR_SUCCESS:
            pass
        if not granted or granted[0].is_failure:
            raise Unreachable(f"{self._connector.settings.url} does not let us subscribe to {self._topic}")
        return client

    def listen(self, seconds: float) -> Iterator[ReceivedEvent]:
        """What arrives in this time. Messages that are not ours are passed over; a lost broker is dialled again."""
        deadline = time.monotonic() + seconds
        while True:
            arrived, self._inbox = self._inbox, []
            for message in arrived:
                levels = message.topic.split("/")
                kind = levels[2] if len(levels) in (3, 4) else levels[-1]
                with suppress(msgspec.MsgspecError, KeyError):
                    event = msgspec.json.decode(message.payload, type=PAYLOADS[kind]) if message.payload else None
                    yield ReceivedEvent(message.topic, levels[1], kind, event)
            if (left := deadline - time.monotonic()) <= 0:
                return
            if self._client is None or self._client.loop(left) != paho.MQTT_ERR_SUCCESS:
                self._client = None
                time.sleep(min(left, 1))
                with suppress(Unreachable):
                    self._client = self._subscribe()

    def clear(self, topics: Iterable[str]) -> None:
        """Remove retained messages from the broker."""
        if client := self._client:
            sent = [client.publish(topic, b"", qos=1, retain=True) for topic in topics]
            deadline = time.monotonic() + 2
            while time.monotonic() < deadline and not all(m.rc or m.is_published() for m in sent):
                client.loop(0.05)

    def close(self) -> None:
        if self._client:
            self._client.disconnect()
