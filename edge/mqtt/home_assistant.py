"""Home Assistant's MQTT discovery: a device for each tag."""

import re
from typing import Any, NamedTuple


class _Entity(NamedTuple):
    """One value that Home Assistant shows for a tag."""

    name: str
    event: str  # the last level of the tag's topic that has it
    key: str  # in that payload
    options: dict[str, str | int]


_ENTITIES = (
    _Entity(name="behaviour", event="state", key="behaviour", options={}),
    _Entity(
        name="activity", event="summary", key="odba", options={"unit_of_measurement": "g", "state_class": "measurement"}
    ),
    _Entity(
        name="battery",
        event="health",
        key="battery",
        options={
            "device_class": "voltage",  # The class "battery" is for a percentage.
            "unit_of_measurement": "V",
            "state_class": "measurement",
            "suggested_display_precision": 2,
            "entity_category": "diagnostic",
        },
    ),
)


def entity_configs(*, gateway: str, status_topic: str, tag: str, tag_topic: str) -> dict[str, dict[str, Any]]:
    """The retained payloads that introduce one tag, by topic.

    Args:
        gateway: The gateway's name.
        status_topic: Where its status is.
        tag: The tag's name.
        tag_topic: The topic under which the tag's events are.
    """
    node = f"ethoedge_{_identifier(gateway)}"
    device = f"{node}_{_identifier(tag)}"
    availability = [_online_while(status_topic, "online"), _online_while(f"{tag_topic}/health", "available")]
    configs = {}
    for entity in _ENTITIES:
        configs[f"homeassistant/sensor/{node}/{_identifier(tag)}_{entity.name}/config"] = {
            "name": entity.name.capitalize(),
            "unique_id": f"{device}_{entity.name}",
            "state_topic": f"{tag_topic}/{entity.event}",
            "value_template": _template(f"value_json.{entity.key}"),
            "availability": availability,
            "availability_mode": "all",
            "device": {"identifiers": [device], "name": tag, "manufacturer": "ethoedge"},
            **entity.options,
        }
    return configs


def _online_while(topic: str, key: str) -> dict[str, str]:
    return {"topic": topic, "value_template": _template(f"'online' if value_json.{key} else 'offline'")}


def _template(expression: str) -> str:
    return "{{ " + expression + " }}"


def _identifier(name: str) -> str:
    """Only [A-Za-z0-9_-] is allowed; other characters become their codes, so two names never collide."""
    return re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match.group()):x}_", name)
