"""What a broker allows, and how to name what it lacks."""

import math
from dataclasses import dataclass

AT_MOST_ONCE = 0
AT_LEAST_ONCE = 1  # the QoS of everything that is sent, where the broker has it
CANDIDATE_PACKET_BYTES = 120_000  # A candidate's examples make the largest packets.
# MQTT's own limits, which hold where a broker states none.
MAX_IN_FLIGHT = 65535
MAX_PACKET_BYTES = 268_435_455
_LENGTH_BITS_PER_BYTE = 7


@dataclass(frozen=True)
class BrokerLimits:
    """As the broker states them, or as it has shown them by refusing a will."""

    qos: int = AT_LEAST_ONCE
    retains: bool = True
    takes_will: bool = True
    in_flight: int = MAX_IN_FLIGHT  # unanswered messages
    packet_bytes: int = MAX_PACKET_BYTES

    def problems(self) -> list[str]:
        """Each limit that costs the gateway something. They are brief, since they may have to fit a small packet."""
        found = []
        if self.packet_bytes < CANDIDATE_PACKET_BYTES:
            found.append(size_problem(self.packet_bytes))
        if not self.retains:
            found.append("the broker has no retain, so a new subscriber gets no status, state or candidate")
        if self.qos == AT_MOST_ONCE:
            found.append("the broker has no QoS 1, so subscribers may miss events, and refusals cannot be seen")
        if not self.takes_will:
            found.append("the broker refuses the last will, so status stays online if the gateway vanishes")
        return found


def size_problem(packet_bytes: int) -> str:
    """Names a limit of `packet_bytes`."""
    return f"the broker takes packets of at most {packet_bytes} bytes, so larger events wait in the outbox"


def packet_size(topic: str, payload: bytes) -> int:
    """The bytes that it takes to publish `payload` on `topic` with MQTT 5 at QoS 1, which is the longest way."""
    body = 2 + len(topic.encode()) + 2 + 1 + len(payload)  # topic with its length, packet id, no properties
    return 1 + math.ceil(body.bit_length() / _LENGTH_BITS_PER_BYTE) + body
