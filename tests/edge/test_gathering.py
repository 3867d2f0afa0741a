"""Gathering candidates from a broker: all of them, or a word on what is missing."""

import socket
import time

import msgspec
import pytest
from kit import cli_json
from mqtt_relay import PUBLISH, SUBSCRIBE, relay
from rig import Listener, wait_for

from ethoedge.cli.embedded_broker import embedded_broker
from ethoedge.edge.candidate_sources import gather
from ethoedge.edge.config import BrokerSettings, load_config
from ethoedge.edge.daemon import Gateway
from ethoedge.edge.events import CandidateEvent, Example, Status
from ethoedge.edge.mqtt.retained import fetch_candidates


def retain(rig, bundle, sent, listed=None, count=None, examples=1):
    """Leave on the broker the candidates that are `sent`, and a status that has those `listed`."""
    example = Example(start=0, values=bundle.examples[0].astype(float).tolist())
    payloads = {"status": Status(id="s", bundle="b", online=True, candidates=count or len(listed or sent))}
    payloads["status"].candidate_ids = listed
    for name in sent:
        payloads[f"candidate/{name}"] = CandidateEvent(
            id=name,
            bundle="b",
            revision=1,
            size=9,
            tags=["cow"],
            animals=[],
            first_seen=0,
            last_seen=1,
            containment=0,
            nearest="resting",
            signal=bundle.signal,
            sightings=[],
            examples=[example] * examples,
        )
    for topic, payload in payloads.items():
        encoded = msgspec.json.encode(payload)
        rig.heard.client.publish(f"ethoedge/test/{topic}", encoded, qos=1, retain=True).wait_for_publish(30)
    return len(encoded)


def at_256_kbit(link, packet):
    for first in range(0, len(packet), 1600):
        part = packet[first : first + 1600]
        time.sleep(len(part) / 32_000)
        link.sendall(part)


def without_wildcards(link, packet):
    """As on AWS IoT, a subscription with a wildcard is granted and brings nothing that is retained."""
    link.sendall(packet.replace(b"/+", b"/_") if packet[0] >> 4 == SUBSCRIBE else packet)


def fetched(url):
    found = fetch_candidates(BrokerSettings(url))
    return sorted(heard.event.id for heard in found.received), found.doubts


@pytest.mark.parametrize("listed", [["a", "b"], None], ids=["with ids", "as 0.2.0"])
def test_every_candidate_comes_over_a_slow_link(rig, bundle, caplog, listed):
    size = retain(rig, bundle, ["a", "b"], listed)
    retain(rig, bundle, ["a", "b"], listed, examples=40_000 // size + 4)
    with relay(rig.broker, to_client=at_256_kbit) as url:
        assert sorted(sourced.candidate.id for sourced in gather(url, bundle)) == ["a", "b"]
    assert not caplog.records


def test_a_pause_in_the_link_is_not_taken_for_the_end(rig, bundle):
    def with_pauses(link, packet):
        time.sleep(1 if b"/candidate/" in packet else 0)
        link.sendall(packet)

    retain(rig, bundle, ["a"])
    with relay(rig.broker, to_client=with_pauses) as url:
        assert fetched(url) == (["a"], [])


def test_where_wildcards_bring_nothing_the_url_names_the_gateway(rig, bundle):
    names = list("abcdefghijk")
    retain(rig, bundle, names, listed=names)
    with relay(rig.broker, to_broker=without_wildcards) as url:
        found, (doubt,) = fetched(url)
        assert found == [] and f"{url}/GATEWAY" in doubt
        assert fetched(f"{url}/test") == (names, [])
        assert "nothing came from gateway other" in fetched(f"{url}/other")[1][0]


def test_what_is_missing_is_said(rig, bundle, bundle_path):
    retain(rig, bundle, ["a"], count=3)
    assert fetched(rig.broker.url) == (["a"], ["2 of gateway test's 3 candidates did not come"])
    retain(rig, bundle, ["a"], listed=["a", "b"])
    reviewed = cli_json("review", bundle_path, "--from", rig.broker.url, "--out", rig.folder / "review.html")
    assert reviewed["candidates"] == 1
    assert reviewed["notes"][0].endswith("1 of gateway test's 2 candidates did not come (b)")


def test_a_link_that_fails_midway_is_said(rig, bundle):
    def cut_at_a_candidate(link, packet):
        if packet[0] >> 4 == PUBLISH and b"/candidate/" in packet:
            link.shutdown(socket.SHUT_RDWR)
        link.sendall(packet)

    retain(rig, bundle, ["a"])
    with relay(rig.broker, to_client=cut_at_a_candidate) as url:
        assert "the link to the broker failed before all had come" in fetched(url)[1]


def test_the_status_and_the_farewell_list_the_candidates(rig, bundle_path, monkeypatch):
    gateway = Gateway(load_config(rig.config(bundle_path)))
    monkeypatch.setattr(type(gateway.discovery), "candidates", {"b": None, "a": None})
    gateway.publisher.start()
    wait_for(lambda: gateway.publisher.pump() or gateway.publisher.connection)
    assert gateway.status().candidate_ids == ["a", "b"]
    gateway.stop()
    farewell = wait_for(lambda: rig.heard.last("/status"))
    assert (farewell["online"], farewell["candidate_ids"]) == (False, ["a", "b"])


def test_a_broker_with_only_mqtt_3_1_1_answers_the_barrier():
    with embedded_broker() as url, Listener(BrokerSettings(url).port) as heard:
        status = Status(id="s", bundle="b", online=True, candidates=1, candidate_ids=["a"])
        heard.client.publish("ethoedge/test/status", msgspec.json.encode(status), 1, retain=True).wait_for_publish(30)
        assert fetched(url) == ([], ["1 of gateway test's 1 candidates did not come (a)"])
