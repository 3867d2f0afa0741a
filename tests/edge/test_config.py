"""The gateway's settings, and its systemd unit."""

import re
import shutil
import subprocess
import sys

import pytest
from kit import ROOT

from ethoedge import UserError
from ethoedge.edge.config import BrokerSettings, PortSettings, load_config

BUNDLE = 'bundle = "b"\n'
BROKER_AND_PORT = '[broker]\nurl = "mqtt://127.0.0.1"\n[[ports]]\nurl = "tty"\n'
MINIMAL = BUNDLE + BROKER_AND_PORT


def loaded(folder, text):
    (folder / "gateway.toml").write_text(text)
    return load_config(folder / "gateway.toml")


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (MINIMAL + "bauds = 9600", "bauds"),
        (MINIMAL + 'baud = "fast"', r"ports\[0\].baud"),
        (MINIMAL + 'protocol = "morse"', r"ports\[0\].protocol"),
        (MINIMAL + 'axes = "x,x,z"', r"axes.*ports\[0\]"),
        (MINIMAL + 'columns = ["ax", "pitch"]', "pitch"),
        (MINIMAL + '[tags.a]\nunits = "furlongs"', "furlongs.*tags"),
        (MINIMAL + '[[ports]]\nurl = "tty"', "listed twice"),
        (MINIMAL + '[[ports]]\nurl = "other/tty"', "same name"),
        ('gateway = "a/b"\n' + MINIMAL, "gateway"),
        (f'gateway = "{"a" * 65}"\n' + MINIMAL, "gateway"),
        (MINIMAL.replace("mqtt:", "http:"), "mqtt://"),
        (MINIMAL.replace("127.0.0.1", "127.0.0.1:port"), "mqtt://"),
        (BROKER_AND_PORT, "bundle"),
        ("= nonsense", "line 1"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, key):
    with pytest.raises(UserError, match=key):
        loaded(tmp_path, text)


def test_the_documented_config_loads_with_its_paths_counted_from_its_folder(tmp_path):
    documented = re.search(r"```toml\n(.*?)```", (ROOT / "docs/gateway.md").read_text(), re.DOTALL).group(1)
    config = loaded(tmp_path, documented)
    assert len(config.ports) >= 2
    broker = config.broker
    paths = [config.bundle, config.deployments, broker.password_file, broker.ca_file, broker.cert_file, broker.key_file]
    assert all(path.startswith(f"{tmp_path}/") for path in paths)
    assert config.record.folder == "/var/lib/ethoedge/raw"


def test_what_is_left_out_is_worked_out(tmp_path, monkeypatch):
    assert PortSettings(url="/dev/serial/by-path/usb-1/").tag == "usb-1"
    assert BrokerSettings("mqtt://127.0.0.1").port == 1883
    assert BrokerSettings("mqtts://127.0.0.1").port == 8883
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    assert loaded(tmp_path, 'gateway = "north"\n' + MINIMAL).state == str(tmp_path / "home/ethoedge/north")
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "systemd"))
    assert loaded(tmp_path, MINIMAL).state == str(tmp_path / "systemd")
    assert loaded(tmp_path, MINIMAL).deployments == ""


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_the_systemd_unit_verifies(tmp_path):
    unit = (ROOT / "edge/ethoedge.service").read_text().replace("/opt/ethoedge", sys.prefix)
    (tmp_path / "ethoedge.service").write_text(unit)
    done = subprocess.run(["systemd-analyze", "verify", tmp_path / "ethoedge.service"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ethoedge" not in done.stderr
