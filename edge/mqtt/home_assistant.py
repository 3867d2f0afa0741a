"""Home Assistant's MQTT discovery: a device for each tag."""

import re
from collections.abc import Iterator
from typing import Any

_SENSORS: dict[str, tuple[str, str, dict[str, str]]] = {
    "behaviour": ("state", "behaviour", {}),
    "activity": ("summary", "odba", {"unit_of_measurement": "g", "state_class": "measurement"}),
    "battery": ("health", "battery", {"entity_category": "diagnostic"}),
}


def _identifier(name: str) -> str:
    """Only [A-Za-z0-9_-] is allowed; other characters become their codes, so two names never collide."""
    return re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match[0]):x}_", name)


def entities(gateway: str, root: str, tag_topic: str, tag: str) -> Iterator[tuple[str, dict[str, Any]]]:
    node = f"ethoedge_{_identifier(gateway)}"
    device = f"{node}_{_identifier(tag)}"
    availability = [
        {"topic": topic, "value_template": f"{{{{ 'online' if value_json.{key} else 'offline' }}}}"}
        for topic, key in ((f"{root}/status", "online"), (f"{tag_topic}/health", "available"))
    ]
    for name, (leaf, key, extra) in _SENSORS.items():
        yield (
            f"homeassistant/sensor/{node}/{_identifier(tag)}_{name}/config",
            {
                "name": name.capitalize(),
                "unique_id": f"{device}_{name}",
                "state_topic": f"{tag_topic}/{leaf}",
                "value_template": f"{{{{ value_json.{key} }}}}",
                "availability": availability,
                "availability_mode": "all",
                "device": {"identifiers": [device], "name": tag, "manufacturer": "ethoedge"},
                **extra,
            },
        )
