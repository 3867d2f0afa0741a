"""Brokers that refuse topics, lack features or drop connections, and gateways that are copies of one another."""

import itertools
import json
import shutil
import signal
import socket
import time
from collections import Counter
from contextlib import closing, contextmanager

import msgspec
import pytest
from kit import needs_broker
from mqtt_relay import PUBLISH, SUBSCRIBE, relay
from paho.mqtt import client as paho
from rig import Listener, Mosquitto, Rig, example_samples, frames, wait_for

from ethoedge.edge.check_broker import check_broker
from ethoedge.edge.config import BrokerSettings, Config, PortSettings, load_config
from ethoedge.edge.daemon import Gateway
from ethoedge.edge.events import Behaviour, Message, MessageKind, Status, Window
from ethoedge.edge.mqtt import dialling, selection
from ethoedge.edge.mqtt.backoff import Backoff
from ethoedge.edge.mqtt.connection import Connector, LastWill, hang_up
from ethoedge.edge.mqtt.home_assistant import entity_configs
from ethoedge.edge.mqtt.identity import client_id
from ethoedge.edge.mqtt.limits import BrokerLimits
from ethoedge.edge.mqtt.publisher import Publisher
from ethoedge.edge.store.outbox import Outbox

pytestmark = needs_broker

STATUS = "ethoedge/test/status"
HANGS_UP = "max_queued_messages 0"  # With no queue, Mosquitto 2.0.11 hangs up on a denied event.


class OldConnector(Connector):
    """Meets a broker as if it had only MQTT 3.1.1."""

    def _attempt(self, will, assumed):
        return None if self._protocol == paho.MQTTv5 else super()._attempt(will, assumed)


def behaviour(number, tag="cow", windows=1):
    listed = [Window(start=at, end=at + 1, behaviour="grazing", confidence=1, novelty=0) for at in range(windows)]
    event = Behaviour(id=f"e{number}", bundle="b", tag=tag, animal=None, windows=listed)
    return Message(MessageKind.WINDOWS, f"ethoedge/test/tag/{tag}/behaviour", msgspec.json.encode(event))


def summary(number):
    return Message(MessageKind.SUMMARY, "ethoedge/test/tag/cow/summary", b'{"id": "s%d"}' % number)


def status(name="ours", **fields):
    return msgspec.json.encode(Status(id=name, bundle="b", online=True, **fields))


@contextmanager
def publishing(url, folder, connector=Connector, name="publisher"):
    folder.mkdir(exist_ok=True)
    publisher = Publisher(connector(BrokerSettings(url), name), folder, 1e9, LastWill(STATUS, b'{"online": false}'))
    publisher.start()
    try:
        yield publisher
    finally:
        publisher.close(farewell=b'{"online": false}')


def pump_until(publisher, condition, seconds=30):
    """Gives the number of pumps that it took."""
    deadline = time.monotonic() + seconds
    pumps = 0
    while not condition():
        assert time.monotonic() < deadline, publisher.broker_problems
        publisher.pump()
        pumps += 1
        if not publisher.busy:
            time.sleep(0.001)
    return pumps


def allow(folder, *topics):
    lines = ["topic read #", *(f"topic readwrite {topic}" for topic in topics)]
    (folder / "acl").write_text("\n".join(lines) + "\n")
    return f"acl_file {folder}/acl"


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(selection, "RETRY_WAITS_S", (0.3, 0.3))


@pytest.mark.parametrize("waiting", [5000, 600_000])
def test_a_refused_backlog_delays_no_summary(tmp_path, monkeypatch, quick_retries, waiting):
    refused = [Message(MessageKind.WINDOWS, f"ethoedge/test/tag/{tag}/behaviour", b"{}") for tag in "abcde"]
    with closing(Outbox.on_disk(tmp_path, 1e9, Counter()).outbox) as outbox:
        outbox.write([*refused * (waiting // 5), summary(0)])
    scanned = []
    after = Outbox.after

    def after_noting_the_span(outbox, seq, retained, limit, **bounds):
        rows = after(outbox, seq, retained, limit, **bounds)
        if not retained:
            scanned.append((rows[-1].seq if len(rows) == limit else bounds.get("up_to", seq)) - seq)
        return rows

    monkeypatch.setattr(Outbox, "after", after_noting_the_span)
    with (
        Mosquitto(tmp_path, allow(tmp_path, "ethoedge/+/tag/+/summary", STATUS)) as broker,
        Listener(broker.port) as heard,
        publishing(broker.url, tmp_path) as publisher,
    ):
        pump_until(publisher, lambda: heard.events("/summary"), seconds=10)
        assert publisher.counts["refused"] < 200
        assert max(scanned) < 6000
        (problem,) = publisher.broker_problems
        assert "ethoedge/test/tag/a/behaviour" in problem and "2 more (Not authorized)" in problem

        scanned.clear()
        refusals = publisher.counts["refused"]
        pump_until(publisher, lambda: publisher.counts["refused"] >= refusals + 5)  # a retry
        publisher.store([summary(1)])
        publisher.pump()
        wait_for(lambda: len(heard.events("/summary")) == 2)

        publisher.connection.client.socket().shutdown(socket.SHUT_RDWR)
        publisher.store([summary(2)])
        pump_until(publisher, lambda: heard.last("/summary")["id"] == "s2")
        assert publisher.connections == 2
        assert sum(scanned) < 1000
    assert publisher.pending == waiting


@pytest.mark.parametrize("manner", ["", HANGS_UP])
def test_refused_events_arrive_once_the_rule_is_mended(tmp_path, quick_retries, manner):
    with (
        Mosquitto(tmp_path, f"{allow(tmp_path, 'ethoedge/+/tag/+/summary')}\n{manner}") as broker,
        Listener(broker.port) as heard,
        publishing(broker.url, tmp_path) as publisher,
    ):
        publisher.store([*(behaviour(number, tag="ab"[number % 2]) for number in range(100)), summary(0)])
        pump_until(publisher, lambda: heard.events("/summary"))
        assert all(f"tag/{tag}/behaviour" in publisher.broker_problems[0] for tag in "ab")
        allow(tmp_path, "#")
        broker.process.send_signal(signal.SIGHUP)
        pump_until(publisher, lambda: len(heard.windows()) == 100 and not publisher.pending)
        assert publisher.broker_problems == []


def hanging_up_on(kind, part):
    def pass_on(link, packet):
        if packet[0] >> 4 == kind and part.encode() in packet:
            link.shutdown(socket.SHUT_RDWR)
        link.sendall(packet)

    return pass_on


@pytest.mark.parametrize(
    ("to_broker", "reason"),
    [
        (socket.socket.sendall, "Not authorized"),
        (hanging_up_on(PUBLISH, STATUS), "it hangs up"),
        (hanging_up_on(SUBSCRIBE, STATUS), "Not authorized"),
    ],
    ids=["after refusing", "with no answer", "on a subscription too"],
)
def test_a_status_that_makes_the_broker_hang_up_delays_no_event(tmp_path, to_broker, reason):
    with (
        Mosquitto(tmp_path, f"{allow(tmp_path, 'ethoedge/+/tag/#')}\n{HANGS_UP}") as broker,
        Listener(broker.port) as heard,
        relay(broker, to_broker=to_broker) as url,
        publishing(url, tmp_path) as publisher,
    ):
        greeted = set()

        def all_arrived():
            if publisher.connections not in greeted:
                greeted.add(publisher.connections)
                publisher.send_status(status())
            return len(heard.windows()) == 50

        publisher.store([behaviour(number) for number in range(50)])
        pump_until(publisher, all_arrived)
        assert publisher.broker_problems == [f"the broker refuses {STATUS} ({reason}); check its access rules"]


def test_an_outbox_that_is_replaced_is_sent_from_its_start(rig):
    with publishing(rig.broker.url, rig.folder) as publisher:
        publisher.store([behaviour(0), behaviour(1)])
        pump_until(publisher, lambda: not publisher.pending and publisher.idle)
        replacement = Outbox.in_memory(Counter())
        replacement.write([behaviour(2)])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(type(publisher._backlog), "outboxes", (replacement,), raising=False)
            patch.delitem(vars(publisher._backlog), "outboxes", raising=False)
            assert not publisher.idle
            pump_until(publisher, lambda: len(rig.heard.windows()) == 3)


LIMITS = {
    "retain_available false": "has no retain",
    "max_qos 0": "has no QoS 1",
    "max_packet_size 300": "at most 300 bytes",
}


@pytest.mark.parametrize("setting", LIMITS)
def test_the_daemon_works_within_a_limit_and_names_it(tmp_path, bundle, bundle_path, setting):
    with Rig(tmp_path, setting) as rig:
        rig.start(rig.config(bundle_path))
        rig.pty.write(b"".join(frames(bundle, "cow", example_samples(bundle, 40), 50)))
        wait_for(lambda: len(rig.heard.windows()) == 40)
        (problem,) = wait_for(lambda: rig.heard.last("/status").get("problems"))
        assert LIMITS[setting] in problem
        rig.daemon.kill()
        wait_for(lambda: rig.heard.last("/status")["online"] is False)
    log = rig.daemon.log.read_text()
    assert log.count(problem) == 1 and log.count("connected to") == 1


@pytest.mark.parametrize(
    ("setting", "connector"),
    [*itertools.product([*LIMITS, ""], [Connector, OldConnector]), ("message_size_limit 200", Connector)],
)
def test_check_names_each_limit(tmp_path, monkeypatch, setting, connector):
    monkeypatch.setattr("ethoedge.edge.check_broker.Connector", connector)
    with Mosquitto(tmp_path, setting) as broker:
        check = check_broker(Config(bundle="b", broker=BrokerSettings(broker.url), ports=[PortSettings(url="tty")]))
    expected = (LIMITS | {"message_size_limit 200": "a payload of 200 bytes", "": "takes events"})[setting]
    if connector is OldConnector and "packet" in setting:
        expected = "at most 30"  # Brokers differ by a byte or two in how they count a header.
    assert check.ok == (not setting)
    assert expected in check.detail


@pytest.mark.parametrize(
    ("setting", "limits"),
    [("", BrokerLimits()), ("max_qos 0", BrokerLimits(qos=0)), ("max_packet_size 100", BrokerLimits(takes_will=False))],
)
def test_limits_that_mqtt_3_1_1_does_not_state_are_found(tmp_path, setting, limits):
    with Mosquitto(tmp_path, setting) as broker:
        made = OldConnector(BrokerSettings(broker.url), "old").connect(LastWill(STATUS, bytes(90)))
        made.close()
    assert (made.version, made.limits) == ("3.1.1", limits)


@pytest.mark.parametrize("connector", [Connector, OldConnector])
def test_windows_are_split_to_fit_and_what_cannot_fit_waits_for_a_larger_limit(tmp_path, quick_retries, connector):
    large = Message(MessageKind.CANDIDATE, "ethoedge/test/candidate/c", json.dumps({"id": "c" * 20_000}).encode())
    with Mosquitto(tmp_path, "max_packet_size 300") as broker, publishing(broker.url, tmp_path, connector) as publisher:
        with Listener(broker.port) as heard:
            publisher.store([behaviour(0), behaviour(1, windows=50), large])
            pump_until(publisher, lambda: len(heard.windows()) == 51 and publisher.pending == 1)
            assert [window["start"] for window in heard.windows()] == [0, *range(50)]
            assert "bytes" in publisher.broker_problems[0]
        broker.close()
        (settings,) = tmp_path.glob("*.conf")
        settings.write_text(settings.read_text().replace("max_packet_size 300", ""))
        broker.start()
        pump_until(publisher, lambda: not publisher.pending)
        assert publisher.broker_problems == []


def test_at_qos_0_an_event_is_kept_until_the_broker_has_read_it(tmp_path):
    with Mosquitto(tmp_path, "max_qos 0") as broker, publishing(broker.url, tmp_path) as publisher:
        pump_until(publisher, lambda: publisher.connection)
        broker.process.send_signal(signal.SIGSTOP)
        publisher.store([behaviour(number) for number in range(5)])
        for _ in range(20):
            publisher.pump()
        kept = publisher.pending
        broker.process.send_signal(signal.SIGCONT)
        assert kept == 5
        pump_until(publisher, lambda: not publisher.pending)


def test_waits_double_up_to_the_longest_and_differ():
    backoff = Backoff(1, 8)
    waits = [backoff.next_wait() for _ in range(6)]
    assert all(0.66 * most < wait <= most for wait, most in zip(waits, (1, 2, 4, 8, 8, 8)))
    assert len(set(waits)) == 6


def test_reconnecting_backs_off_until_a_connection_lasts(rig, monkeypatch):
    waits = []
    start = dialling.Dialler._start
    monkeypatch.setattr(dialling.Dialler, "_start", lambda dialler, wait: (waits.append(wait), start(dialler, 0)))
    with publishing(rig.broker.url, rig.folder) as publisher:

        def evict():
            pump_until(publisher, lambda: publisher.connection)
            hang_up(Connector(BrokerSettings(rig.broker.url), "publisher").connect().client)
            pump_until(publisher, lambda: not publisher.connection)

        for _ in range(10):
            evict()
        assert waits[1] <= 0.1 and waits[-1] >= 20
        monkeypatch.setattr(dialling, "_LASTING_S", 0)
        evict()
        assert waits[-1] <= 0.1


def test_restarts_of_the_broker_are_recovered_from_quickly(tmp_path):
    with Mosquitto(tmp_path) as broker, publishing(broker.url, tmp_path) as publisher:
        for connections in range(1, 9):
            pump_until(publisher, lambda count=connections: publisher.connections == count, seconds=4)
            broker.close()
            back_at = time.monotonic() + 0.25
            pump_until(publisher, lambda at=back_at: time.monotonic() > at)
            broker.start()


def test_a_copied_card_gets_another_client_id(tmp_path):
    def board(name, files):
        for path, text in files.items():
            (tmp_path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / path).write_text(text)
        return client_id("copied", tmp_path, sysfs=tmp_path / name)

    def wired(address):
        return {
            "class/net/eth0/address": address,
            "class/net/eth0/addr_assign_type": "0\n",
            "class/net/eth0/device": "",
        }

    serial = "firmware/devicetree/base/serial-number"
    ids = [board("a", {serial: "1f\0"}), board("b", {serial: "2f\0"}), board("c", wired("1")), board("d", wired("2"))]
    assert len(set(ids)) == 4 and {len(made) for made in ids} == {23}
    assert board("a", wired("3")) == ids[0]
    assert board("c", {"class/net/docker0/address": "4"}) == ids[2]


def test_gateways_from_one_copy_stay_connected_and_say_that_they_share_a_name(rig, bundle_path):
    config = load_config(rig.config(bundle_path))
    Gateway(config).stop()
    shutil.copytree(config.state, rig.folder / "copy")
    gateways = [Gateway(config), Gateway(msgspec.structs.replace(config, state=str(rig.folder / "copy")))]

    def both_say_so():
        for gateway in gateways:
            gateway.step()
            gateway.publisher.send_status(msgspec.json.encode(gateway.status()))
        return all("another gateway" in "".join(gateway.status().problems) for gateway in gateways)

    for gateway in gateways:
        gateway.publisher.start()
    wait_for(both_say_so)
    assert [gateway.publisher.connections for gateway in gateways] == [1, 1]
    for gateway in gateways:
        gateway.stop()


@pytest.mark.parametrize("connector", [Connector, OldConnector])
def test_a_gateway_does_not_take_itself_or_its_last_run_for_another(rig, connector):
    rig.heard.client.publish(STATUS, status("last run"), qos=1, retain=True).wait_for_publish(30)
    with publishing(rig.broker.url, rig.folder, connector) as publisher:
        pump_until(publisher, lambda: publisher.connection)
        publisher.send_status(status())
        for number in range(3):
            publisher.store([summary(number)])
            pump_until(publisher, lambda: publisher.idle)
        assert publisher.broker_problems == []


def test_home_assistant_gets_the_battery_in_volts():
    configs = entity_configs(gateway="test", status_topic=STATUS, tag="cow", tag_topic="ethoedge/test/tag/cow")
    battery = configs["homeassistant/sensor/ethoedge_test/cow_battery/config"]
    assert (battery["device_class"], battery["unit_of_measurement"]) == ("voltage", "V")
