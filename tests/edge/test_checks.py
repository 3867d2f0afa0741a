"""`check`, on a good gateway and on bad ones."""

import json
import threading

import numpy as np
from kit import XYZ, cli, cli_json, wobble
from rig import example_samples, frames, free_port

from ethoedge.edge.check_ports import HeardSamples, check_tag
from ethoedge.edge.config import PortSettings, Sources
from ethoedge.edge.intake.receiving import Intake
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.spec import SignalSpec


def failures_of_check(rig, config, parts, *options):
    """The detail of each failed check by its first word, while a tag writes five parts a second."""
    stop = threading.Event()

    def talk():
        rig.pty.wait_for_reader(60)
        for part in parts:
            if not stop.wait(0.2):
                rig.pty.write(part)

    talker = threading.Thread(target=talk)
    talker.start()
    done = cli("check", "--config", config, "--seconds", 2.5, "--json", *options)
    stop.set()
    talker.join()
    checks = json.loads(done.stdout)["checks"]
    failures = {check["name"].split()[0]: check["detail"] for check in checks if not check["ok"]}
    assert done.returncode == (2 if failures else 0)
    return failures


def test_check_passes_a_good_gateway_and_names_each_fault_of_a_bad_one(rig, bundle, bundle_path):
    assert cli_json("check", bundle_path)["tags"] > 0
    samples = example_samples(bundle, 12)
    framed = list(frames(bundle, "cow", samples, 5))
    assert failures_of_check(rig, rig.config(bundle_path, top="outbox_mb = 1"), framed) == {}
    assert "300 tags" in failures_of_check(rig, rig.config(bundle_path), framed, "--herd", 300)["link"]

    bad = rig.config(bundle_path, port="", top="outbox_mb = 1e9", broker=f'url = "mqtt://127.0.0.1:{free_port()}"')
    failures = failures_of_check(rig, bad, map(encode_lines, np.split(samples * 9.81, 30)))
    assert set(failures) == {"units", "rate", "broker", "disk"}
    assert "m/s2" in failures["units"]
    assert "set rate" in failures["rate"]


def details_for(samples, columns=XYZ):
    """What `check` says of a tag that sends these samples as text, ten every half second."""
    intake = Intake(Sources([PortSettings(url="cow", columns=list(columns))]), XYZ, 20)
    heard = []
    for number, part in enumerate(np.split(samples, len(samples) // 10)):
        intake.arrivals.put(Chunk(port=0, data=encode_lines(part), arrival=number / 2, listened=number / 2))
        heard += [HeardSamples(number / 2, taken) for taken in intake.samples()]
    return {check.name: check.detail for check in check_tag("cow", heard, SignalSpec(XYZ, 20, 20))}


def test_check_measures_a_tags_rate_and_names_a_stuck_sensor_or_a_missing_axis():
    assert details_for(wobble(100))["rate of cow"] == "20 Hz arrives and 20 Hz is expected"
    stuck = np.tile([0.6, 0.0, 0.8], (100, 1))
    assert details_for(stuck)["units of cow"] == "most windows show a sensor fault: stuck"
    assert details_for(wobble(100)[:, 1:], columns=("ay", "az"))["channels of cow"].startswith("it sends no ax")
