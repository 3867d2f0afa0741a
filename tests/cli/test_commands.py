"""The commands as users run them, each in a process of its own."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from kit import ROOT, cli, cli_json, needs_broker, refusal, shared
from rig import free_port, wait_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory, herd, bundle_path):
    folder = tmp_path_factory.mktemp("bad")
    table = herd.filter(pl.col("time") < 120)
    tables = {
        "good": table,
        "no_az": table.drop("az"),
        "unlabelled": table.drop("label"),
        "one_animal": table.filter(animal="sim1"),
        "bursts": table.filter(pl.col("time") % 30 < 0.78),
        "metric": table.with_columns(pl.col("ax", "ay", "az") * 9.81),
    }
    for name, rows in tables.items():
        rows.write_csv(folder / f"{name}.csv")
    (folder / "b.eeb").write_bytes(bundle_path.read_bytes())
    (folder / "cut.eeb").write_bytes(bundle_path.read_bytes()[:5000])
    return folder


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train no_az.csv --out m", "no az column"),
        ("train unlabelled.csv --out m", "no labels"),
        ("train one_animal.csv --out m", "only one animal"),
        ("train bursts.csv --out m --window 2", "longer than any burst"),
        ("train good.csv --out .", "holds other things"),
        ("classify b.eeb bursts.csv --out o.csv", "longer than any burst"),
        ("classify b.eeb no_az.csv --out o.csv", "no az column"),
        ("classify b.eeb good.csv metric.csv --out o.csv", "metric.csv.*m/s²"),
        ("classify b.eeb good.csv --out good.csv", "one of the inputs"),
        ("classify b.eeb good.csv --out o.csv --movebank m.csv", "needs dates"),
        ("classify cut.eeb good.csv --out o.csv", "damaged"),
        ("classify b.eeb good.csv", "--out"),
        ("discover b.eeb metric.csv", "m/s²"),
        ("discover b.eeb good.csv --method magic", "unknown method"),
        ("inspect absent.csv", "does not exist"),
        ("check absent.eeb", "No such file"),
        ("check b.eeb --config g.toml", "either BUNDLE or --config"),
        ("run b.eeb --port p --broker 127.0.0.1", "mqtt://"),
        ("run b.eeb --port p", "give BUNDLE, --port and --broker"),
        ("run --config g.toml --baud 9600", "--config holds all the settings"),
        ("adapt m good.csv", "give --out MODEL"),
        ("replay good.csv --port good.csv", "not a serial port"),
        ("teach b.eeb c1 --from good.csv --name x --out t.eeb", "not the output"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(folder, command, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert re.search(cause, refusal(*command.split(), cwd=folder))
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_public_json_names(folder):
    inspected = cli_json("inspect", folder / "bursts.csv")
    assert inspected["rate_hz"] == 25
    assert inspected["samples"] == 400
    assert inspected["animals"][0] == "sim1"
    assert inspected["gaps"] == 15
    assert sum(inspected["labels"].values()) == 400


def test_check_says_whether_the_box_carries_a_herd(bundle_path):
    assert cli("check", bundle_path, "--herd", 2).returncode == 0
    too_many = cli("check", bundle_path, "--herd", 10**8)
    assert too_many.returncode == 2
    assert re.search("^FAIL  .*add a gateway", too_many.stdout, re.MULTILINE)


def test_discover_json(bundle_path, unseen_csv):
    found = cli_json("discover", bundle_path, unseen_csv)
    assert found["windows"] > 900
    assert {"id", "containment", "nearest", "members"} <= set(found["candidates"][0])
    assert set(found["candidates"][0]["members"][0]) == {"animal", "recording", "start"}


def test_the_demo_finds_the_withheld_behaviour_in_real_gulls(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    outcome = cli_json("demo", "--data", shared("data/gulls.csv.gz"))
    best = outcome["candidates"][0]
    assert best["withheld_share"] > 0.8 and set(best["tags"]) <= set(outcome["unseen_animals"])
    assert outcome["found"]
    assert outcome["windows"] > 5000
    assert not list(tmp_path.glob("ethoedge*"))


def test_the_demo_says_that_it_is_simulated_and_cleans_up_on_ctrl_c(tmp_path):
    (tmp_path / "serial.py").write_text("raise SystemExit('the daemon imported a file in the working folder')")
    demo = subprocess.Popen(
        [sys.executable, "-P", "-m", "ethoedge.cli", "demo"],  # as the installed command starts
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    wait_for(lambda: list(tmp_path.glob("*/state/outbox.db")) or demo.poll(), 180)
    assert demo.poll() is None, demo.stderr.read()
    (daemon,) = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
    demo.send_signal(signal.SIGINT)
    out, err = demo.communicate(timeout=60)
    assert demo.returncode == 130
    assert "simulated" in out and "Traceback" not in err
    assert not list(tmp_path.glob("ethoedge*")) and not Path(f"/proc/{daemon}").exists()


@needs_broker
def test_the_tutorial_runs_to_the_letter(tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    script = script.replace("18830", str(free_port()))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "-ec", f"trap 'kill $(jobs -p) || true' EXIT\n{script}"]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    assert "shaking" in done.stdout.partition("Gateways")[2]
    assert all((tmp_path / "tutorial" / name).stat().st_size for name in ("labels.png", "review.html", "budget.csv"))


def python_in(page):
    return re.search(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_python_guide_runs(known_csv, unseen_csv, tmp_path):
    (tmp_path / "labelled.csv").symlink_to(known_csv)
    (tmp_path / "season.csv").symlink_to(unseen_csv)
    quick = python_in("python.md").replace('"model", read', '"model", steps=150, folds=0, read')
    assert float(subprocess.check_output([sys.executable, "-c", quick], cwd=tmp_path).split()[-1]) > 0.9


def test_the_example_subscriber_runs(rig):
    state = '{"animal": null, "tag": "cow", "behaviour": "grazing"}'
    rig.heard.client.publish("ethoedge/g/tag/cow/state", state, qos=1, retain=True)
    with subprocess.Popen(
        [sys.executable, "-c", python_in("mqtt.md"), str(rig.broker.port)], stdout=subprocess.PIPE
    ) as example:
        line = example.stdout.readline()
        example.kill()
    assert line == b"cow is grazing\n"
