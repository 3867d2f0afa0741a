"""The light install, and the built wheel as gateways install it. `.ci/gateways` makes those installs."""

import sys

import numpy as np
import polars as pl
import pytest
from kit import ROOT, cli, cli_json, refusal
from rig import Daemon, wait_for

import ethoedge

WORKSTATION_ONLY = ("torch", "scipy", "sklearn", "polars", "pandas", "matplotlib", "onnx")


def installed(name):
    if not (python := ROOT / ".cache/gateways" / name / "bin/python").exists():
        pytest.skip(f"needs the {name} install that .ci/gateways makes")
    # Without -P, Python would import the clone that the tests run in.
    return [str(python), "-P", "-m", "ethoedge.cli"]


def test_the_gateway_needs_nothing_heavy_and_other_commands_name_their_extra(bundle_path, known_csv, tmp_path):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({WORKSTATION_ONLY})); import ethoedge.cli.__main__"
    light = [sys.executable, "-c", blocked]
    assert cli_json("check", bundle_path, command=light)["ok"]
    assert cli("teach", bundle_path, command=light).returncode == 0
    assert "[files]" in refusal("inspect", known_csv, command=light)
    assert "[train]" in refusal("train", known_csv, "--out", tmp_path / "m", command=light)
    in_python = blocked.replace("ethoedge.cli.__main__", "ethoedge; ethoedge.train")
    assert "pip install 'ethoedge[train]'" in cli(command=[sys.executable, "-c", in_python]).stderr


def test_the_plain_install_is_light():
    probe = f"import importlib.util as u; print([name for name in {WORKSTATION_ONLY} if u.find_spec(name)])"
    assert cli(probe, command=[installed("plain")[0], "-c"]).stdout == "[]\n"


@pytest.mark.parametrize(
    ("install", "encoder", "runtime"),
    [
        ("plain", "tcn", "onnxruntime"),
        ("tflite-runtime", "tcn", "tflite-runtime"),
        ("tflite-runtime", "gru-attention", "tflite-runtime"),
        ("aarch64", "tcn", "onnxruntime"),
    ],
)
def test_each_install_gives_a_real_stream_the_same_labels(rig, gulls, gull_bundle, install, encoder, runtime):
    command, bundle = installed(install), ethoedge.load_bundle(gull_bundle(encoder))
    if runtime != "onnxruntime":
        del bundle.networks["onnx"]
    ethoedge.classify(bundle, gulls[1], rig.folder / "file.csv")
    expected, port = pl.read_csv(rig.folder / "file.csv"), rig.folder / "replayed"
    options = ["--port", port, "--broker", rig.broker.url, "--state", rig.folder / "state"]
    rig.daemon = Daemon(rig.folder, ["run", gull_bundle(encoder), *options], command)
    wait_for(lambda: f"on {runtime}" in rig.daemon.log.read_text() or rig.daemon.process.poll(), 120)
    assert rig.daemon.process.poll() is None, rig.daemon.log.read_text()
    assert cli("replay", gulls[1], "--port", port, "--speed", 0).returncode == 0
    wait_for(lambda: len(rig.heard.windows()) == len(expected), 120)
    found = pl.DataFrame(rig.heard.windows())
    # Integer kernels round differently in each TFLite runtime.
    assert (found["behaviour"] == expected["behaviour"]).mean() >= (1 if runtime == "onnxruntime" else 0.99)
    np.testing.assert_allclose(found["novelty"], expected["novelty"], atol=0.01)
