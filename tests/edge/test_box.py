"""Settings, checks, clocks and stored state."""

import json
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from kit import ROOT, XYZ, cli, cli_json
from rig import example_samples, frames, free_port

from ethoedge import UserError
from ethoedge.discovery.records import as_records
from ethoedge.edge.config import PortSettings, Sources, load_config
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.intake.timeline import Timeline
from ethoedge.edge.mqtt.announcer import Announcer
from ethoedge.edge.store.state import StateStore, stored_candidates
from ethoedge.edge.tags.discovering import GatewayDiscovery
from ethoedge.edge.tags.tag import Tag
from ethoedge.firmware_bridge.framed import BURST_END, encode_frame
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.spec import SignalSpec

MINIMAL = 'bundle = "b"\n[broker]\nurl = "mqtt://127.0.0.1"\n[[ports]]\nurl = "tty"\n'


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (MINIMAL + "bauds = 9600", "bauds"),
        (MINIMAL + 'baud = "fast"', r"ports\[0\].baud"),
        (MINIMAL + 'protocol = "morse"', r"ports\[0\].protocol"),
        (MINIMAL + 'axes = "x,x,z"', r"axes.*ports\[0\]"),
        (MINIMAL + 'columns = ["ax", "pitch"]', "pitch"),
        (MINIMAL + '[tags.a]\nunits = "furlongs"', "furlongs.*tags"),
        ('gateway = "a/b"\n' + MINIMAL, "gateway"),
        (MINIMAL.replace("mqtt:", "http:"), "mqtt://"),
        (MINIMAL[13:], "bundle"),
        ("= nonsense", "line 1"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, key):
    (tmp_path / "g.toml").write_text(text)
    with pytest.raises(UserError, match=key):
        load_config(tmp_path / "g.toml")


def test_the_documented_config_loads(tmp_path):
    (tmp_path / "g.toml").write_text(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/gateway.md").read_text(), re.DOTALL)[1]
    )
    assert len(load_config(tmp_path / "g.toml").ports) >= 2


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_systemd_unit_verifies(tmp_path):
    unit = (ROOT / "edge/ethoedge.service").read_text().replace("/opt/ethoedge", sys.prefix)
    (tmp_path / "ethoedge.service").write_text(unit)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "ethoedge.service"], capture_output=True, text=True)
    assert (done.returncode, "ethoedge" in done.stderr) == (0, False), done.stderr


def checked(rig, config, data, *options):
    stop = threading.Event()

    def talk():
        rig.pty.wait_for_reader(60)
        for part in data:
            if not stop.wait(0.2):
                rig.pty.write(part)

    (talker := threading.Thread(target=talk)).start()
    done = cli("check", "--config", config, "--seconds", 2.5, "--json", *options)
    stop.set()
    talker.join()
    failures = {
        check["name"].split()[0]: check["detail"] for check in json.loads(done.stdout)["checks"] if not check["ok"]
    }
    assert done.returncode == 2 * bool(failures)
    return failures


def test_check_passes_a_good_gateway_and_names_each_fault_of_a_bad_one(rig, bundle, bundle_path):
    assert cli_json("check", bundle_path)["tags"] > 0
    samples = example_samples(bundle, 12)
    assert checked(rig, rig.config(bundle_path, top="outbox_mb = 1"), frames(bundle, "cow", samples, 5)) == {}
    assert "300 tags" in checked(rig, rig.config(bundle_path), frames(bundle, "cow", samples, 5), "--herd", 300)["link"]
    bad = rig.config(bundle_path, "", "outbox_mb = 1e9", f'url = "mqtt://127.0.0.1:{free_port()}"')
    failures = checked(rig, bad, map(encode_lines, np.split(samples * 9.81, 30)))
    assert set(failures) == {"units", "rate", "broker", "disk"}
    assert "m/s2" in failures["units"] and "set rate" in failures["rate"]


def through_intake(port, chunks, rate=20, **settings):
    intake, tags, found = Intake(Sources([port], **settings), XYZ, rate), {}, []
    for moment, data in chunks:
        intake.deliver(Chunk(0, data, moment, moment))
        for piece in intake.pieces():
            tag = tags.setdefault(piece.source.name, Tag(piece.source.name, SignalSpec(XYZ, 20, 20)))
            found += [(tag.name, window[0]) for windows in tag.cut(piece) for window in windows.values]
    return intake, found


def test_bursts_from_three_birds_stay_apart():
    def burst(bird, minute, length):
        return encode_frame(bird, minute, minute * 60, 20, np.full((length, 3), minute), XYZ, (1, 0), BURST_END)

    chunks = [(minute * 60, burst(bird, minute, 30 if bird != "c" else 10)) for minute in range(4) for bird in "abc"]
    _, found = through_intake(PortSettings(url="p", protocol="framed"), chunks)
    assert [(tag, set(window)) for tag, window in found] == [(bird, {minute}) for minute in range(4) for bird in "ab"]
    intake, _ = through_intake(PortSettings(url="p", protocol="framed"), chunks, max_tags=2)
    assert (list(intake.sources), intake.ports[0].health().problem) == (["a", "b"], "over 2 tags; raise max_tags")


def test_silence_or_a_lost_timed_line_ends_a_stretch():
    line = b"0.1,0.1,1\n"
    assert len(through_intake(PortSettings(url="p"), [(0, line * 15), (0.5, line * 15)])[1]) == 1
    assert through_intake(PortSettings(url="p"), [(0, line * 15), (3, line * 15)])[1] == []
    timed = [(n / 20, b"%d,%d,0,1\n" % (n * 50, n)) for n in range(70) if n != 30]
    found = through_intake(PortSettings(url="p", columns=["millis", *XYZ]), timed, rate=50)[1]
    assert [(window[0], window[-1]) for _, window in found] == [(0, 19), (31, 50)]


def test_a_sensors_real_rate_is_measured_and_used():
    chunks = [(n / 10, b"0.1,0.1,1\n") for n in range(400)]
    assert through_intake(PortSettings(url="p"), chunks)[0].sources["p"].rate_hz == 10
    source = through_intake(PortSettings(url="p", rate=20), chunks)[0].sources["p"]
    assert (source.rate_hz, source.timeline.measured_hz) == (20, pytest.approx(10))


@pytest.mark.parametrize("drift", [0.99, 1.008])
@pytest.mark.parametrize("timed", [False, True])
def test_a_drifting_clock_is_followed_with_no_gap(drift, timed):
    timeline = Timeline()
    times = [timeline.stamp(10, 10, 500 + (n + 1) * drift, n if timed else None, False, n == 0) for n in range(3600)]
    assert times[-1][0] == pytest.approx(500 + 3599 * drift, abs=0.5)
    assert np.abs(np.diff(np.concatenate(times)) / 0.1 - 1).max() < 0.04


def test_a_tag_lying_still_for_hours_is_a_fault_and_no_behaviour():
    tag = Tag("cow", SignalSpec(XYZ, 20, 200))
    for _ in range(7 * 36):
        tag.note_signal([0] * 10, [0.004] * 10, np.tile([0.0, 0.0, 1.0], (10, 1)))
    assert (tag.faults, tag.trusted) == (["motionless"], False)
    tag.note_signal([0], [0.2], np.array([[0.0, 0.0, 1.0]]))
    assert tag.trusted


def test_state_outlives_a_restart_and_a_change_of_signal_archives_it(bundle, tmp_path):
    (tmp_path / "g.toml").write_text(MINIMAL)

    def scout(chosen):
        state, announcer = StateStore(tmp_path), Announcer(load_config(tmp_path / "g.toml"), chosen)
        return GatewayDiscovery(chosen, None, state, announcer), state, announcer

    first, state, _ = scout(bundle)
    strange = np.random.default_rng(0).normal(0, 1, (130, 3, 50)).astype(np.float32)
    first.offer("cow", None, as_records(bundle.signal, bundle.reference, strange))
    first.work(None)
    first.save_tag("cow", None, 0)
    state.close()
    ids, memory = list(first.discovery.candidates), first.discovery.memories["cow"]
    assert ids

    other = replace(bundle, manifest=msgspec.structs.replace(bundle.manifest, signal=SignalSpec(XYZ, 50, 50)))
    second, state, announcer = scout(other)
    assert (second.discovery.candidates, {m.payload for m in announcer.drain()}) == ({}, {b""})
    assert (stored_candidates(tmp_path), [c.id for c in stored_candidates(tmp_path, archived=True)]) == ([], ids)
    state.close()

    third, state, _ = scout(bundle)
    assert list(third.discovery.candidates) == ids
    restored = state.memory("cow", bundle.signal)
    assert (restored.seen, restored.recent.tobytes(), restored.opening.tobytes()) == (
        130,
        memory.recent.tobytes(),
        memory.opening.tobytes(),
    )
