"""The daemon as a process, between a pty and Mosquitto."""

import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import numpy as np
import polars as pl
import pytest
from faults import fault_run
from kit import ROOT, cli, cli_json, needs_broker, refusal
from rig import EPOCH, Daemon, Listener, example_samples, frames, wait_for

import ethoedge
from ethoedge.edge.events import json_schemas
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.firmware_bridge.outlet import Pty
from ethoedge.firmware_bridge.witmotion import encode_witmotion


def windows(rig, count, tag=None):
    """The windows that have been heard, once there are this many."""
    wait_for(lambda: len(rig.heard.windows(tag)) >= count, 60)
    return rig.heard.windows(tag)


@pytest.mark.parametrize(
    ("encoder", "protocol"), [("tcn", "csv"), ("tcn", "framed"), ("gru-attention", "csv"), ("gru-attention", "framed")]
)
def test_real_gulls_over_serial_get_the_labels_of_classify(rig, gulls, gull_bundle, encoder, protocol):
    ethoedge.classify(gull_bundle(encoder), gulls[1], rig.folder / "file.csv")
    expected = pl.read_csv(rig.folder / "file.csv", try_parse_dates=True)
    options = ["--port", rig.folder / "replayed", "--protocol", protocol]
    rig.daemon = Daemon(
        rig.folder, ["run", gull_bundle(encoder), *options, "--broker", rig.broker.url, "--state", rig.folder / "s"]
    )
    assert cli("replay", gulls[1], *options, "--speed", 0).returncode == 0
    found = pl.DataFrame(windows(rig, len(expected)))
    assert len(found) == len(expected) > 1500
    differing = found["behaviour"] != expected["behaviour"]
    assert differing.sum() <= (3 if protocol == "framed" else 0)  # 16-bit samples can tip a near tie.
    assert (expected["confidence"].filter(differing) < 0.52).all()
    if protocol == "framed":
        np.testing.assert_allclose(found["start"], expected["start"].dt.epoch("ms") / 1e3, atol=2e-3, rtol=0)


def test_a_candidate_from_first_sight_to_being_taught(rig, bundle, bundle_path, unseen_csv):
    running = rig.folder / "running.eeb"
    running.write_bytes(bundle_path.read_bytes())
    config = rig.config(running, top="summary_seconds = 0.5", broker="home_assistant = true")

    def play(animal):
        options = ["--animal", animal, "--port", rig.folder / "link", "--protocol", "framed", "--speed", 0]
        assert cli("replay", unseen_csv, *options).returncode == 0

    config.write_text(config.read_text() + f'[[ports]]\nurl = "{rig.folder}/link"\nprotocol = "framed"\n')
    rig.start(config)
    play("sim4")

    def is_shaking(candidate):
        return np.median(np.std([example["values"] for example in candidate["examples"]], axis=2).max(1)) > 0.4

    first = wait_for(lambda: list(filter(is_shaking, rig.heard.events("/candidate/"))))[0]
    assert first["containment"] < 0.3
    topic = f"/candidate/{first['id']}"
    rig.daemon.kill()
    wait_for(lambda: rig.heard.last("/status")["online"] is False)
    rig.start(config)
    play("sim5")
    wait_for(lambda: rig.heard.last(topic)["tags"] in (["sim4", "sim5"], ["sim5", "sim4"]))
    assert rig.heard.last("sim4/state")["behaviour"] is None

    for source in (rig.folder / "state", rig.broker.url):
        taught = cli_json("teach", bundle_path, first["id"], "--from", source, "--name", "shaking", "--out", running)
        assert taught["behaviours"][-1] == "shaking"
    rig.daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: rig.heard.last(topic) == {})
    play("sim5")
    wait_for(lambda: sum(window["behaviour"] == "shaking" for window in rig.heard.windows()) > 30)

    for kind, schema in json_schemas().items():
        events = [event for event in rig.heard.events(f"/{kind}") if "id" in event]
        assert events
        for event in events[:20]:
            jsonschema.validate(event, schema)
    summary = rig.heard.events("/summary")[0]
    assert summary["observed_seconds"] == sum(summary[f"seconds_{name}"] for name in bundle.names)
    entity = rig.heard.last("homeassistant/sensor/ethoedge_test/sim5_behaviour/config")
    assert entity["state_topic"] == "ethoedge/test/tag/sim5/state"
    assert entity["value_template"] == "{{ value_json.behaviour }}"


def test_the_documented_schemas_are_those_of_the_payload_types():
    documented = {path.stem: json.loads(path.read_text()) for path in (ROOT / "docs/schemas").glob("*.json")}
    assert documented == json_schemas()


def test_systemd_readiness_light_imports_and_a_clean_stop(rig, bundle_path, send_windows):
    config = rig.config(bundle_path)
    name = f"ethoedge-{rig.broker.port}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(30)
        rig.start(config, NOTIFY_SOCKET=f"@{name}")
        assert [manager.recv(64), manager.recv(64)] == [b"READY=1", b"WATCHDOG=1"]
    send_windows(20)
    windows(rig, 20)
    loaded = Path(f"/proc/{rig.daemon.process.pid}/maps").read_text()
    assert not [library for library in ("/torch/", "/scipy/", "/sklearn/", "polars") if library in loaded]
    assert rig.daemon.resident_mib() < 100
    assert "another gateway" in refusal("run", "--config", config)
    assert cli_json("watch", "--broker", rig.broker.url, "--seconds", 1)["tags"][0]["tag"] == "cow"
    rig.daemon.close()
    assert rig.daemon.process.returncode == 0
    wait_for(lambda: rig.heard.last("/status")["online"] is False)
    assert rig.heard.last("/health")["available"] is False


def test_a_reload_loses_no_sample_and_a_bad_bundle_is_not_taken(rig, bundle, bundle_path):
    running = rig.folder / "running.eeb"
    whole = bundle_path.read_bytes()
    running.write_bytes(whole)
    rig.start(rig.config(running))

    def reload(content, logged):
        running.write_bytes(content)
        rig.daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: logged in rig.daemon.log.read_text())

    sent = list(frames(bundle, "cow", example_samples(bundle, 30), 10))  # five frames a window
    rig.pty.write(b"".join(sent[:53]))
    reload(whole, logged="now running")
    rig.pty.write(b"".join(sent[53:103]))
    reload(whole[:999], logged="kept the running")
    rig.pty.write(b"".join(sent[103:]))
    assert [window["start"] - EPOCH for window in windows(rig, 30)] == list(range(0, 60, 2))
    assert "damaged" in wait_for(lambda: rig.heard.last("/status").get("problems"))[0]


def test_a_pulled_cable_and_a_dead_port_stall_nothing(rig, bundle, bundle_path):
    rig.start(rig.config(bundle_path, f'[[ports]]\nurl = "{rig.folder}/absent"'))
    samples = example_samples(bundle, 3)
    rig.pty.write(encode_lines(samples[:80])[:-9])
    windows(rig, 1)
    rig.replug(0.5)
    rig.pty.wait_for_reader(30)
    rig.pty.write(encode_lines(samples[:49]))
    time.sleep(0.4)
    assert len(rig.heard.windows()) == 1
    rig.pty.write(encode_lines(samples[49:50]))
    first, second = windows(rig, 2)
    assert first["confidence"] == second["confidence"]
    assert "plugged in" in rig.heard.last("/status")["ports"][f"{rig.folder}/absent"]["problem"]


@pytest.mark.parametrize("factor", [9.80665, 2048])
def test_wrong_units_are_named_and_give_no_labels(rig, bundle, bundle_path, factor):
    rig.start(rig.config(bundle_path, ""))
    rig.pty.write(encode_lines(example_samples(bundle, 120) * factor))
    wait_for(lambda: rig.heard.last("/health").get("faults") == ["units"])
    assert ("m/s²" if factor < 10 else "raw counts") in rig.heard.last("/health")["problem"]
    assert rig.heard.windows() == rig.heard.events("/candidate/") == []


def test_ports_each_with_their_own_protocol_units_axes_and_rate(rig, bundle, bundle_path):
    samples = example_samples(bundle, 12)
    witmotion = Pty(rig.folder / "wit")
    base_station = Pty(rig.folder / "base")
    with socket.create_server(("127.0.0.1", 0)) as server:
        _, tcp_port = server.getsockname()
        ports = f"""tag = "plain"
            [[ports]]\nurl = "{witmotion.link}"\nprotocol = "witmotion"\naxes = "y,-x,z"
            [[ports]]\nurl = "{base_station.link}"\ncolumns = ["tag", "millis", "ax", "ay", "az", "battery"]
            [[ports]]\nurl = "socket://127.0.0.1:{tcp_port}"\ntag = "net"\nunits = "m/s2"\nrate = 50
            [tags."a/+#"]\nunits = "mg"
        """
        rig.start(rig.config(bundle_path, ports))
        witmotion.wait_for_reader(30)
        base_station.wait_for_reader(30)
        rig.pty.write(encode_lines(samples))
        turned = samples[:, [1, 0, 2]] * [-1, 1, 1]
        witmotion.write(encode_witmotion(np.hstack([turned, np.zeros_like(turned)])))
        for number, (ax, ay, az) in enumerate(samples):
            in_mg = f"a/+#,{number * 40},{ax * 1e3},{ay * 1e3},{az * 1e3},3.7\n"
            in_g = f"b,{number * 40 + 7},{ax},{ay},{az},3.2\n"
            base_station.write((in_mg + in_g).encode())
        link, _ = server.accept()
        with link:
            link.sendall(encode_lines(samples.repeat(2, axis=0) * 9.80665) + b"\n")
            found = {
                tag: [window["behaviour"] for window in windows(rig, 12, tag)]
                for tag in ("plain", "wit", "a/+#", "b", "net")
            }
    assert all(labels == found["plain"] for labels in found.values())
    assert rig.heard.last("ethoedge/test/tag/a%2F%2B%23/health")["battery"] == 3.7


def test_the_wrong_protocol_shows_in_the_status(rig, bundle, bundle_path):
    rig.start(rig.config(bundle_path))
    rig.pty.write(encode_witmotion(np.ones((100, 6))))
    problem = wait_for(lambda: rig.heard.last("/status").get("ports", {}).get(str(rig.pty.link), {}).get("problem"))
    assert problem.startswith("bytes arrive, none valid") and "witmotion" in problem and "115200" in problem


def test_a_silent_tag_turns_unavailable_and_is_then_retired(rig, bundle_path, send_windows):
    rig.start(rig.config(bundle_path, top="unavailable_seconds = 1\nretire_days = 0.00004"))
    send_windows(10)
    wait_for(lambda: rig.heard.last("/state").get("behaviour"))
    wait_for(lambda: rig.heard.last("/health").get("available") is False)
    assert rig.heard.last("/state")["behaviour"] is None
    wait_for(lambda: rig.heard.last("/health") == {})
    with Listener(rig.broker.port) as late:
        wait_for(lambda: late.messages)
        assert {message.topic for message in late.messages} == {"ethoedge/test/status"}


def test_a_collar_moves_to_another_animal_while_being_recorded(rig, bundle_path, send_windows):
    (rig.folder / "worn.csv").write_text(f"tag,animal,from,to\ncow,daisy,,{EPOCH + 10}\ncow,=bella,{EPOCH + 10},\n")
    rig.start(rig.config(bundle_path, top='deployments = "worn.csv"\nrecord = { folder = "raw" }'))
    send_windows(12)
    windows(rig, 12)
    rig.daemon.close()
    worn = [event["animal"] for event in rig.heard.events("/behaviour") for _ in event["windows"]]
    assert worn == ["daisy"] * 5 + ["=bella"] * 7
    recorded = ethoedge.inspect(rig.folder / "raw")
    assert recorded.rate_hz == 25
    assert {name: animal.samples for name, animal in recorded.by_animal.items()} == {"daisy": 250, "'=bella": 350}


def test_recording_with_no_bundle_rotates_under_its_cap(rig, bundle):
    out = rig.folder / "raw"
    out.mkdir()
    (out / "notes.md").write_text("mine")
    rig.daemon = Daemon(rig.folder, ["record", "--port", rig.pty.link, "--rate", 25, "--out", out, "--max-mb", 0.2])
    rig.pty.wait_for_reader(30)
    samples = example_samples(bundle, 200)
    rig.pty.write(encode_lines(samples))
    time.sleep(0.5)
    rig.daemon.close()
    files = sorted(out.glob("samples-*.csv"))
    assert files[0].name != "samples-000001.csv" and (out / "notes.md").exists()
    assert 0.1e6 < sum(file.stat().st_size for file in files) <= 0.2e6
    kept = pl.concat(map(pl.read_csv, files))["ax", "ay", "az"].to_numpy()
    np.testing.assert_allclose(kept, samples[-len(kept) :], atol=1e-5)


def test_the_clock_stepping_changes_no_count_and_repeats_no_id(rig, bundle, bundle_path):
    step = rig.folder / "step"
    step.write_text("0")
    stepped = f"import time; real = time.time; time.time = lambda: real() + float(open({str(step)!r}).read() or 0)"
    rig.start(
        rig.config(bundle_path, "silence_seconds = 30"),
        [sys.executable, "-c", f"{stepped}; import ethoedge.cli.__main__"],
    )
    samples = example_samples(bundle, 5)
    for part, seconds, count in (
        (samples[:75], 0, 1),
        (samples[75:175], 3 * 86400, 3),
        (samples[175:], 3 * 86400 - 3600, 5),
    ):
        step.write_text(str(seconds))
        rig.pty.write(encode_lines(part))
        assert windows(rig, count)[-1]["start"] == pytest.approx(time.time() + seconds, abs=30)
    assert sum(len(event["windows"]) for event in rig.heard.events("/behaviour")) == len(rig.heard.windows()) == 5


def test_the_c_encoder_feeds_the_daemon(rig, bundle, bundle_path, send_windows):
    (rig.folder / "tag.c").write_text("""
        #include <stdio.h>
        #include "ethoedge_frame.h"
        int main(void) {
            ee_tag tag = {"c-tag", EE_ACCELERATION, 25, 1.0f / 2048, 0, EE_NO_SPEED, 3700, -71, 65530};
            int16_t samples[30] = {0};
            uint8_t out[EE_FRAME_BYTES(10, 3)];
            if (ee_encode(&tag, 0, samples, 10, 0, out, 104)) return 1;
            for (uint64_t time = 5000000; fread(samples, 2, 30, stdin) == 30; time += 400000)
                fwrite(out, 1, ee_encode(&tag, time, samples, 10, 0, out, sizeof out), stdout);
        }""")
    sources = ROOT / "firmware_bridge/c"
    build = ["gcc", "-std=c99", "-Wall", "-Werror", "-I", sources, "tag.c", sources / "ethoedge_frame.c", "-o", "tag"]
    subprocess.run(build, cwd=rig.folder, check=True)
    rig.start(rig.config(bundle_path))
    counts = np.rint(example_samples(bundle, 8) * 2048).astype("<i2", order="C")
    rig.pty.write(subprocess.check_output(rig.folder / "tag", input=counts.tobytes()))
    send_windows(8)
    from_c = [window["confidence"] for window in windows(rig, 8, "c-tag")]
    from_python = [window["confidence"] for window in windows(rig, 8, "cow")]
    assert from_c == from_python
    assert rig.heard.windows("c-tag")[0]["start"] == pytest.approx(time.time(), abs=60)
    assert [rig.heard.last("c-tag/health")[key] for key in ("battery", "rssi", "loss")] == [3.7, -71, 0]


@needs_broker
def test_a_short_fault_run(bundle_path, tmp_path):
    counts = fault_run(bundle_path, tmp_path, count=12, seed=0)
    faults = (
        "unacknowledged",
        "never arrived",
        "repeats that differ",
        "windows under two ids",
        "windows on a damaged frame",
    )
    assert {name: counts[name] for name in faults} == dict.fromkeys(faults, 0)
    assert counts["windows received"] > counts["windows sent"] / 2
