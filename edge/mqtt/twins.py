"""Noticing another gateway that has this one's name, as a copied SD card has."""

import math
import time
from collections import deque
from contextlib import suppress
from typing import Any

import msgspec
from paho.mqtt import client as paho
from paho.mqtt.subscribeoptions import SubscribeOptions

from ethoedge.edge.events import Status
from ethoedge.edge.mqtt.connection import Connection

_REMEMBERED_S = 60.0  # A running gateway sends its status several times in this long.
_MOST_ECHOES = 100  # of our own statuses, that may be on their way back


class TwinWatch:
    """Listens on the gateway's own `status_topic` for a status that it did not send."""

    def __init__(self, status_topic: str) -> None:
        self._topic = status_topic
        self._ours: deque[bytes] = deque(maxlen=_MOST_ECHOES)
        self._heard = -math.inf
        self._unanswered = False

    @property
    def problem(self) -> str:
        """Empty unless another was heard lately."""
        if time.monotonic() - self._heard > _REMEMBERED_S:
            return ""
        return f"another gateway also publishes {self._topic}; give each its own `gateway` name"

    def listen(self, connection: Connection) -> None:
        """Subscribe on a new `connection`, unless the broker met the last subscription by hanging up."""
        if self._unanswered:
            return
        self._unanswered = True
        connection.client.on_subscribe = self._on_subscribe
        connection.client.on_message = self._on_message
        options = SubscribeOptions(noLocal=True) if connection.version == "5" else None
        connection.client.subscribe(self._topic, options=options)

    def note_sent(self, payload: bytes) -> None:
        """This status `payload` is ours."""
        self._ours.append(payload)

    def _on_subscribe(self, *_: Any) -> None:
        self._unanswered = False

    def _on_message(self, client: Any, userdata: Any, message: paho.MQTTMessage) -> None:
        if message.retain or message.payload in self._ours:  # A retained one may be from our last run.
            return
        with suppress(msgspec.MsgspecError):
            if msgspec.json.decode(message.payload, type=Status).online:
                self._heard = time.monotonic()
