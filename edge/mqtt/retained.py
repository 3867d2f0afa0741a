"""Fetching the candidates that a broker retains, and knowing whether they are all there."""

import secrets
import select
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from paho.mqtt import client as paho

from ethoedge.edge.config import BrokerSettings
from ethoedge.edge.events import CandidateEvent, Status, topic_level
from ethoedge.edge.mqtt.connection import Connector
from ethoedge.edge.mqtt.limits import AT_MOST_ONCE
from ethoedge.edge.mqtt.subscriber import ReceivedEvent, decoded
from ethoedge.edge.mqtt.waiting import request_barrier, serve

_KEEPALIVE_S = 1200  # On a slow link, the answer to a ping waits behind every candidate.
_STALLED_S = 15.0  # with no byte from the broker
_LATE_S = 0.5  # Some brokers look retained messages up apart, and send them after the barrier.
_LATE_IF_EXPECTED_S = 2.0
_TURN_S = 0.05
_TOPICS_AT_ONCE = 8  # the most that AWS IoT takes in one request
_IDS_NAMED = 5


class BrokerCandidates(NamedTuple):
    """What came, and why it may not be all."""

    received: list[ReceivedEvent]  # each with a CandidateEvent
    doubts: list[str]  # empty if none is missing


def fetch_candidates(broker: BrokerSettings) -> BrokerCandidates:
    """The candidates on `broker`: of the gateway that its url's path names, or else of all. Raises `Unreachable`."""
    gateway = topic_level(broker.address.path.strip("/")) or "+"
    reader = _RetainedReader(broker)
    status_topic = f"ethoedge/{gateway}/status"
    reader.fetch([status_topic, f"ethoedge/{gateway}/candidate/+"], expected=[] if gateway == "+" else [status_topic])
    missing = [
        f"ethoedge/{name}/candidate/{topic_level(candidate_id)}"
        for name, status in reader.statuses().items()
        for candidate_id in _missing_ids(status, reader.ids_from(name))
    ]
    for first in range(0, len(missing), _TOPICS_AT_ONCE):  # AWS IoT sends retained messages only to exact topics.
        topics = missing[first : first + _TOPICS_AT_ONCE]
        reader.fetch(topics, expected=topics)
    reader.close()

    doubts = list(reader.troubles)
    for name, status in reader.statuses().items():
        doubts += _doubts_of_gateway(name, status, reader.ids_from(name))
    if not (doubts or reader.statuses() or reader.candidates()):
        doubts.append(_why_nothing_came(broker.url, gateway))
    return BrokerCandidates(reader.candidates(), doubts)


def _missing_ids(status: Status, came: set[str]) -> list[str]:
    return [candidate_id for candidate_id in status.candidate_ids or [] if candidate_id not in came]


def _doubts_of_gateway(name: str, status: Status, came: set[str]) -> list[str]:
    missing = _missing_ids(status, came)
    if missing:
        named = ", ".join(missing[:_IDS_NAMED]) + (", ..." if len(missing) > _IDS_NAMED else "")
        return [f"{len(missing)} of gateway {name}'s {status.candidates} candidates did not come ({named})"]
    if status.candidate_ids is not None:
        return []
    if len(came) < status.candidates:
        return [f"{status.candidates - len(came)} of gateway {name}'s {status.candidates} candidates did not come"]
    if not (status.online or came):
        return [f"gateway {name} is offline, and its last status does not say whether it has candidates"]
    return []


def _why_nothing_came(url: str, gateway: str) -> str:
    if gateway != "+":
        return f"nothing came from gateway {gateway}; check its name and the broker's access rules"
    return (
        "nothing came from any gateway; if the broker sends no retained message to a wildcard, as AWS IoT does not,"
        f" name the gateway: {url.rstrip('/')}/GATEWAY"
    )


class _RetainedReader:
    """One connection. It subscribes at QoS 0, where a broker holds nothing back for want of acknowledgements."""

    def __init__(self, broker: BrokerSettings) -> None:
        connection = Connector(broker, f"ethoedge-reader-{secrets.token_hex(3)}", _KEEPALIVE_S).connect()
        self.troubles = [] if connection.limits.retains else ["the broker has no retain, so it keeps no candidates"]
        self._latest: dict[str, ReceivedEvent] = {}  # by topic
        self._refused: list[bool] | None = None  # for each topic of the last subscription, once it is answered
        self._barriers: set[int] = set()  # the message ids of those that were answered
        self._retained_at = 0.0
        self._is_lost = False
        self._client = connection.client
        self._client.on_message = self._on_message
        self._client.on_subscribe = self._on_subscribe
        self._client.on_unsubscribe = self._on_unsubscribe

    def statuses(self) -> dict[str, Status]:
        """By gateway."""
        return {heard.gateway: heard.event for heard in self._latest.values() if isinstance(heard.event, Status)}

    def candidates(self) -> list[ReceivedEvent]:
        """Of every gateway."""
        return [heard for heard in self._latest.values() if isinstance(heard.event, CandidateEvent)]

    def ids_from(self, gateway: str) -> set[str]:
        """Of the candidates that came from this `gateway`."""
        return {heard.event.id for heard in self.candidates() if heard.event and heard.gateway == gateway}

    def fetch(self, topics: list[str], expected: list[str]) -> None:
        """Take what is retained under these `topics`. Those that are `expected` get longer to come."""
        if self._is_lost:
            return
        self._refused = None
        self._client.subscribe([(topic, AT_MOST_ONCE) for topic in topics])
        barrier = request_barrier(self._client)
        if not self._read_until(lambda: self._refused is not None and barrier in self._barriers, _STALLED_S):
            self._is_lost = True
        self._retained_at = time.monotonic()

        def nothing_is_to_come() -> bool:
            if time.monotonic() - self._retained_at > _STALLED_S:  # A busy broker never falls quiet.
                return True
            has_wildcard = any("+" in topic for topic in topics)
            return not has_wildcard and all(topic in self._latest for topic in expected)

        lacks_expected = any(topic not in self._latest for topic in expected)
        self._read_until(nothing_is_to_come, _LATE_IF_EXPECTED_S if lacks_expected else _LATE_S)
        self._client.unsubscribe(topics)
        verdicts: list[bool] = self._refused or []
        refused = [topic for topic, is_refused in zip(topics, verdicts) if is_refused]
        self.troubles += [f"the broker does not let us subscribe to {topic}" for topic in refused[:1]]
        if self._is_lost:
            self.troubles.append("the link to the broker failed before all had come")

    def _read_until(self, done: Callable[[], bool], quiet_seconds: float) -> bool:
        """False if the link is lost first, or carries no byte for `quiet_seconds`."""
        heard_at = time.monotonic()
        while not done():
            opened: Any = self._client.socket()
            if self._is_lost or opened is None:
                self._is_lost = True
                return False
            is_decrypted = hasattr(opened, "pending") and opened.pending()
            if is_decrypted or select.select([opened], [], [], _TURN_S)[0]:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > quiet_seconds:
                return False
            self._is_lost = not serve(self._client, 0)
        return True

    def _on_message(self, client: Any, userdata: Any, message: paho.MQTTMessage) -> None:
        if message.retain:
            self._retained_at = time.monotonic()
        received = decoded(message)
        if received:
            self._latest[received.topic] = received

    def _on_subscribe(self, client: Any, userdata: Any, message_id: int, reasons: list, properties: Any) -> None:
        self._refused = [reason.is_failure for reason in reasons]

    def _on_unsubscribe(self, client: Any, userdata: Any, message_id: int, reasons: list, properties: Any) -> None:
        self._barriers.add(message_id)

    def close(self) -> None:
        """Say goodbye to the broker."""
        self._client.disconnect()
