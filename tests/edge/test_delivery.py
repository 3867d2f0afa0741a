"""From the outbox to the broker, when the disk or the broker misbehaves."""

import getpass
import json
import resource
import socket
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing

import msgspec
import pytest
from kit import cli, needs_broker
from rig import Listener, Mosquitto, Rig, example_samples, frames, free_port, wait_for

from ethoedge import UserError
from ethoedge.cli.embedded_broker import embedded_broker
from ethoedge.edge.config import BrokerSettings
from ethoedge.edge.events import Behaviour, Message, MessageKind, Window
from ethoedge.edge.mqtt.connection import Connector, LastWill
from ethoedge.edge.mqtt.publisher import Publisher
from ethoedge.edge.mqtt.subscriber import Subscriber
from ethoedge.edge.store.outbox import Outbox

MQTT_5_CONNACK = bytes([0x20, 3, 0, 0, 0])


def routine(number, topic="ethoedge/test/tag/cow/behaviour"):
    window = Window(start=number, end=number + 1, behaviour="grazing", confidence=1, novelty=0)
    event = Behaviour(id=f"e{number}", bundle="b", tag="cow", animal=None, windows=[window])
    return Message(MessageKind.WINDOWS, topic, msgspec.json.encode(event))


def waiting(folder):
    """The windows in a rig's outbox."""
    with closing(sqlite3.connect(folder / "state/outbox.db")) as connection:
        rows = connection.execute("SELECT payload FROM events WHERE kind = ?", (MessageKind.WINDOWS,)).fetchall()
    return sum(len(json.loads(payload)["windows"]) for (payload,) in rows)


def publish(url, folder, messages, until):
    """Store messages, and send them until something is true of the publisher."""
    connector = Connector(BrokerSettings(url), "publisher")
    publisher = Publisher(connector, folder, max_bytes=1e9, will=LastWill("status", b"vanished"))

    def pumped_enough():
        publisher.pump()
        if publisher.idle:
            publisher.send_status(b"online")
        return until(publisher)

    publisher.store(messages)
    publisher.start()
    wait_for(pumped_enough)
    publisher.close(farewell=b"goodbye")
    return publisher


def test_retained_messages_go_ahead_of_the_backlog_and_closing_sends_the_rest(rig):
    messages = [*(routine(number) for number in range(150)), Message(MessageKind.RETAINED, "state", b"resting")]
    publish(rig.broker.url, rig.folder, messages, until=lambda publisher: publisher.connection)
    wait_for(lambda: rig.heard.messages and rig.heard.messages[-1].topic == "status")
    payloads = [message.payload for message in rig.heard.messages]
    assert payloads == [b"resting", *(message.payload for message in messages[:150]), b"goodbye"]
    assert Outbox.on_disk(rig.folder, 1e9, Counter()).outbox.pending == 0


def test_a_subscriber_decodes_what_is_ours_and_clears_retained_topics(rig):
    ours = routine(0)
    foreign = {"ethoedge": b"{}", "ethoedge/test/weather": b"{}", "ethoedge/test/status": b"not JSON"}
    for topic, payload in (foreign | {ours.topic: ours.payload}).items():
        rig.heard.client.publish(topic, payload, qos=1, retain=True).wait_for_publish(30)
    subscriber = Subscriber(BrokerSettings(rig.broker.url))
    (received,) = wait_for(lambda: list(subscriber.listen(0.2)))
    assert (received.gateway, received.kind, received.event.id) == ("test", "behaviour", "e0")
    subscriber.clear([ours.topic])
    (cleared,) = wait_for(lambda: list(subscriber.listen(0.2)))
    assert (cleared.topic, cleared.event) == (ours.topic, None)
    subscriber.close()


def test_a_backlog_arrives_once_the_broker_starts_with_no_stale_state(rig, bundle_path, send_windows):
    with Mosquitto(rig.folder, "persistence true") as late:
        Listener(late.port, persistent=True).close()
        late.close()
        rig.start(rig.config(bundle_path, top="unavailable_seconds = 0.5", broker=f'url = "{late.url}"'))
        send_windows(60)
        wait_for(lambda: waiting(rig.folder) == 60)
        time.sleep(2)
        late.start()
        with Listener(late.port, persistent=True) as heard:
            wait_for(lambda: len(heard.windows()) == 60)
            assert {state["behaviour"] for state in heard.events("/state")} == {None}


def test_every_id_arrives_though_the_daemon_is_killed_while_draining(rig, bundle_path):
    (rig.folder / "state").mkdir()
    outbox = Outbox.on_disk(rig.folder / "state", 1e9, Counter()).outbox
    outbox.write([routine(number) for number in range(5000)])
    outbox.close()
    config = rig.config(bundle_path)
    daemon = rig.start(config, wait=False)
    wait_for(lambda: len(rig.heard.messages) > 500, 60)
    daemon.kill()
    assert waiting(rig.folder) > 0
    rig.start(config)
    wait_for(lambda: len(rig.heard.windows()) == 5000 and waiting(rig.folder) == 0, 60)


def test_a_broker_that_never_acknowledges_stops_nothing_and_loses_nothing(rig, bundle_path, send_windows):
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, port = server.getsockname()
        rig.start(rig.config(bundle_path, broker=f'url = "mqtt://127.0.0.1:{port}"'))

        def accept():
            link, _ = server.accept()
            link.recv(1000)
            link.sendall(MQTT_5_CONNACK)
            return link

        with accept(), accept() as link:  # The first only asks for the MQTT version.
            send_windows(300)
            wait_for(lambda: waiting(rig.folder) == 300)
            assert b"ethoedge/test/" in link.recv(1000)


# With no queue, Mosquitto 2.0.11 hangs up on a denied event, as some hosted brokers do.
@pytest.mark.parametrize("manner", ["", "max_queued_messages 0"])
@needs_broker
def test_refused_and_oversized_events_stay_and_block_nothing(tmp_path, manner):
    (tmp_path / "acl").write_text("topic readwrite allowed/#\ntopic readwrite status\n")
    huge = Message(MessageKind.CANDIDATE, "allowed/candidate", bytes(20_000))
    messages = [
        huge,
        routine(0, topic="denied"),
        *(routine(number, topic="allowed/behaviour") for number in range(1, 60)),
    ]
    with (
        Mosquitto(tmp_path, f"acl_file {tmp_path}/acl\nmax_packet_size 10000\n{manner}") as broker,
        Listener(broker.port),
    ):
        publisher = publish(broker.url, tmp_path, messages, lambda publisher: publisher.counts["accepted"] == 59)
    assert publisher.counts["refused"] >= 1 and publisher.counts["oversized"] >= 1
    assert Outbox.on_disk(tmp_path, 1e9, Counter()).outbox.pending == 2


def test_a_broker_with_only_mqtt_3_1_1(tmp_path):
    with embedded_broker() as url:
        assert Connector(BrokerSettings(url), "probe").connect().version == "3.1.1"
        publish(url, tmp_path, [routine(number) for number in range(30)], lambda publisher: not publisher.pending)


def test_a_full_disk_does_not_stop_classification(rig, bundle_path, send_windows):
    rig.start(rig.config(bundle_path))
    wait_for(lambda: rig.heard.last("/status"))
    resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    send_windows(40)
    wait_for(lambda: len(rig.heard.windows()) == 40)
    wait_for(lambda: any("outbox" in problem for problem in rig.heard.last("/status")["problems"]))
    resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    send_windows(40)
    wait_for(lambda: len(rig.heard.windows()) == 80)
    wait_for(lambda: not any("outbox" in problem for problem in rig.heard.last("/status")["problems"]))


@needs_broker
def test_tls_with_a_client_certificate_and_a_password(tmp_path, bundle, bundle_path):
    for name in ("broker", "client"):
        request = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name} -days 2"
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*request.split(), *files], cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "passwords", getpass.getuser(), "s3cret-word"], check=True
    )
    (tmp_path / "secret").write_text("s3cret-word\n")
    port = free_port()
    secure = f"password_file {tmp_path}/passwords\nlistener {port} 127.0.0.1\nrequire_certificate true\n"
    secure += f"cafile {tmp_path}/client.pem\ncertfile {tmp_path}/broker.pem\nkeyfile {tmp_path}/broker.key"
    url = f"mqtts://{getpass.getuser()}@127.0.0.1:{port}"
    mine = {"ca_file": "broker.pem", "cert_file": "client.pem", "key_file": "client.key", "password_file": "secret"}
    with Rig(tmp_path, secure) as rig:
        lines = [f'{key} = "{value}"' for key, value in ({"url": url} | mine).items()]
        rig.start(rig.config(bundle_path, broker="\n".join(lines)))
        rig.pty.write(b"".join(frames(bundle, "cow", example_samples(bundle, 5), 50)))
        wait_for(lambda: len(rig.heard.windows()) == 5)
        files = {key: str(tmp_path / value) for key, value in mine.items()}
        for change, cause in (
            ({"ca_file": ""}, "not trusted"),
            ({"password_file": str(tmp_path / "client.pem")}, "password"),
        ):
            with pytest.raises(UserError, match=cause):
                Connector(BrokerSettings(url, **files | change), "probe").connect()
    in_url = cli("run", bundle_path, "--port", rig.pty.link, "--broker", "mqtt://me:s3cret-word@127.0.0.1:1")
    assert in_url.returncode == 2
    assert "s3cret" not in rig.daemon.log.read_text() + in_url.stderr
