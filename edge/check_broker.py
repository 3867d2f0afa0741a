"""`check`: whether the broker takes all that a gateway sends."""

import os
import time
from contextlib import closing

from ethoedge.core.errors import UserError
from ethoedge.edge.check_report import Check
from ethoedge.edge.config import Config
from ethoedge.edge.mqtt.connection import Connection, Connector, LastWill
from ethoedge.edge.mqtt.limits import CANDIDATE_PACKET_BYTES, packet_size, size_problem
from ethoedge.edge.mqtt.link import BrokerLink, Outgoing
from ethoedge.edge.mqtt.waiting import take_turns_until

_ANSWER_TIMEOUT_S = 5.0
_SLOWEST_BYTES_PER_S = 2000
_TURN_S = 0.1


def check_broker(config: Config) -> Check:
    """Connect as the gateway with this `config` would, and publish on a topic of its own that nobody need read."""
    topic = f"ethoedge/{config.gateway}/check"
    try:
        connector = Connector(config.broker, f"ethoedge-check-{os.getpid()}")
        connection = connector.connect(LastWill(topic, b""))  # An empty will leaves nothing retained.
        failure = _failure_to_publish(connection, topic, b"")
        if failure:
            mend = f"allow writing to ethoedge/{config.gateway}/#"
            return Check("broker", ok=False, detail=f"it connects and {failure}; {mend}")
        problems = connection.limits.problems()
        if connection.limits.packet_bytes >= CANDIDATE_PACKET_BYTES:
            problems += _unstated_size_limit(connector, topic)
    except (UserError, OSError) as error:
        return Check("broker", ok=False, detail=str(error))
    if problems:
        return Check("broker", ok=False, detail="; ".join([*problems, "change its settings, or use another broker"]))
    return Check("broker", ok=True, detail=f"{config.broker.url} takes events over MQTT {connection.version}")


def _failure_to_publish(connection: Connection, topic: str, payload: bytes) -> str:
    """Empty if the broker takes it. The connection is then closed."""
    link = BrokerLink(connection)
    with closing(connection):
        link.send(Outgoing(topic, payload, retain=not payload))
        link.flush()
        deadline = time.monotonic() + _ANSWER_TIMEOUT_S + len(payload) / _SLOWEST_BYTES_PER_S
        take_turns_until(lambda: not link.in_flight, deadline, lambda: link.serve(_TURN_S))
    for answer in link.take_answers():
        return f"refuses to take events ({answer.refusal})" if answer.refusal else ""
    return "never acknowledges" if time.monotonic() >= deadline else "hangs up on an event"


def _unstated_size_limit(connector: Connector, topic: str) -> list[str]:
    """MQTT 3.1.1 states no limit, nor does Mosquitto its message_size_limit, so it is found by halving."""

    def padding(length: int) -> bytes:
        return b"{}".ljust(length)

    def takes(length: int) -> bool:
        return not _failure_to_publish(connector.connect(), topic, padding(length))

    taken = 0
    refused = 2 * CANDIDATE_PACKET_BYTES - packet_size(topic, padding(CANDIDATE_PACKET_BYTES))
    if takes(refused):
        return []
    while refused - taken > 1:
        middle = (taken + refused) // 2
        if takes(middle):
            taken = middle
        else:
            refused = middle
    return [f"{size_problem(packet_size(topic, padding(taken)))} (found by trial: a payload of {taken} bytes)"]
