"""Making messages small enough for a broker with a low limit on packets."""

import msgspec

from ethoedge.edge.events import Behaviour
from ethoedge.edge.mqtt.limits import packet_size

# The least needed first.
_STATUS_EXTRAS = ("ports", "candidate_ids", "uptime_seconds", "windows", "tags", "time", "outbox", "candidates")


def split_windows(topic: str, payload: bytes, packet_bytes: int) -> list[bytes]:
    """A behaviour event as several that each fit. Empty if even one window is too large.

    Args:
        topic: Its topic.
        payload: The whole event.
        packet_bytes: The most that a packet may take.
    """
    try:
        event = msgspec.json.decode(payload, type=Behaviour)
    except msgspec.MsgspecError:
        return []

    def halved(start: int, stop: int) -> list[bytes]:
        # The id says which windows these are, so that a repeat has the same one.
        part = msgspec.structs.replace(event, id=f"{event.id}-{start}-{stop}", windows=event.windows[start:stop])
        encoded = msgspec.json.encode(part)
        if stop - start <= 1 or packet_size(topic, encoded) <= packet_bytes:
            return [encoded]
        middle = (start + stop) // 2
        return halved(start, middle) + halved(middle, stop)

    parts = halved(0, len(event.windows))
    return parts if all(packet_size(topic, part) <= packet_bytes for part in parts) else []


def shorten_status(topic: str, payload: bytes, packet_bytes: int) -> bytes:
    """A status with its counters, and then its last problems, left out until it fits or no more can go.

    Args:
        topic: Its topic.
        payload: The whole status.
        packet_bytes: The most that a packet may take.
    """
    if packet_size(topic, payload) <= packet_bytes:
        return payload
    status = msgspec.json.decode(payload)
    extras = [key for key in _STATUS_EXTRAS if key in status]
    while packet_size(topic, payload) > packet_bytes and (extras or status.get("problems")):
        if extras:
            del status[extras.pop(0)]
        else:
            status["problems"].pop()
        payload = msgspec.json.encode(status)
    return payload
