"""What the commands do to the user's files, and what they need of the system."""

import os
import shutil
import sys

import numpy as np
import polars as pl
import pytest
from kit import XYZ, cli, cli_json, refusal, wobble

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.training.model import load_model

RECORDINGS = {
    "plain.csv": b"animal,time,ax,ay,az\nann,0,0,0,1\n",
    "odd headers.csv": b"When;U;V;W\n0,0;0,1;0,2;0,9\n0,1;0,1;0,2;0,9\n",
    "no header.txt": b"1 2 3\n4 5 6\n",
    "two sensors.csv": b"t,accx1,accy1,accz1,accx2,accy2,accz2\n",
    "wide.csv": "time\tax\tay\taz\n".encode("utf-16"),
    "logger.cwa": b"MD\xfc\x03" + bytes(100),
    "sheet.xlsx": b"PK\x03\x04" + bytes(100),
}


@pytest.mark.parametrize("name", RECORDINGS)
def test_no_function_replaces_a_recording(tmp_path, bundle, model_path, unseen_csv, name):
    path = tmp_path / name
    path.write_bytes(RECORDINGS[name])
    for write in [
        lambda: ethoedge.classify(bundle, unseen_csv, path),
        lambda: ethoedge.classify(bundle, unseen_csv, tmp_path / "out.csv", bouts=path),
        lambda: ethoedge.discover(bundle, unseen_csv, path),
        lambda: ethoedge.evaluate(bundle, unseen_csv, report=path),
        lambda: ethoedge.review(bundle, [], path),
        lambda: ethoedge.export_bundle(model_path, path),
        lambda: ethoedge.undo(bundle, "any", path),
    ]:
        with pytest.raises(UserError, match="is a recording"):
            write()
    assert path.read_bytes() == RECORDINGS[name]


def test_no_command_replaces_an_input(tmp_path, bundle_path, model_path, unseen_csv):
    worn = tmp_path / "worn.csv"
    worn.write_text("tag,animal\nsim4,ann\n")
    model = shutil.copytree(model_path, tmp_path / "model")
    assert "one of the inputs" in refusal("discover", bundle_path, unseen_csv, "--deployments", worn, "--out", worn)
    for write in [
        lambda: ethoedge.classify(bundle_path, unseen_csv, worn, read=ReadOptions(calibration=worn)),
        lambda: ethoedge.export_bundle(model, model / "model.json"),
        lambda: ethoedge.adapt(model, unseen_csv, model),
    ]:
        with pytest.raises(UserError, match="one of the inputs"):
            write()
    assert "is a recording" in refusal("teach", bundle_path, "--rows", unseen_csv)


@pytest.mark.parametrize("ending", [".csv", ".csv.gz", ".parquet"])
def test_earlier_results_are_replaced(tmp_path, bundle, ending):
    pl.DataFrame(wobble(500), XYZ).with_columns(time=1.7e9 + np.arange(500) / 25).write_csv(tmp_path / "7.csv")
    outputs = {name: tmp_path / f"{name}{ending}" for name in ("out", "bouts", "budget", "movebank")}
    for _ in range(2):
        assert ethoedge.classify(bundle, tmp_path / "7.csv", **outputs).windows == 10


def test_the_files_rate_and_the_models_are_apart(tmp_path):
    frame = pl.DataFrame(wobble(4000), XYZ).with_columns(label=pl.Series(np.repeat(["a", "b"], 2000)))
    frame.with_columns(animal=pl.Series(np.tile(np.repeat(["ann", "bob"], 1000), 2))).write_csv(tmp_path / "ann.csv")
    quickly = ["--out", tmp_path / "model", "--steps", 2, "--folds", 0, "--window", 2]
    assert (
        cli_json("train", tmp_path / "ann.csv", "--file-rate", 100, "--rate", 25, *quickly)["signal"]["rate_hz"] == 25
    )
    assert len(load_model(tmp_path / "model").sample) == 20  # 40 s
    assert "--file-rate" in cli_json("train", tmp_path / "ann.csv", "--rate", 50, *quickly)["notes"][0]
    assert len(load_model(tmp_path / "model").sample) == 40


AS_ON_WINDOWS = """
import os, signal, sys
for name in ("termios", "tty", "pty"):
    sys.modules[name] = None
del signal.SIGHUP, os.openpty, os.sched_getaffinity
from ethoedge.cli.app import main
main()
"""


def test_file_commands_need_nothing_that_windows_lacks(tmp_path, monkeypatch, known_csv, unseen_csv):
    monkeypatch.setitem(os.environ, "PYTHONTZPATH", "")
    bare = {"command": [sys.executable, "-c", AS_ON_WINDOWS], "cwd": tmp_path}
    for arguments in [
        ["inspect", known_csv, "--timezone", "Europe/Amsterdam"],
        ["train", known_csv, "--out", "model", "--steps", 20, "--folds", 0],
        ["export", "model", "--out", "herd.eeb", "--precision", "float32"],
        ["classify", "herd.eeb", unseen_csv, "--out", "out.csv", "--local-time", "Europe/Amsterdam"],
        ["discover", "herd.eeb", unseen_csv, "--out", "found.json"],
        ["review", "herd.eeb", "--from", "found.json", "--out", "page.html"],
        ["check", "herd.eeb"],
    ]:
        done = cli(*arguments, **bare)
        assert done.returncode == 0, done.stderr
    for arguments in [
        ["demo"],
        ["replay", unseen_csv, "--port", "new"],
        ["run", "herd.eeb"],
        ["record", "--out", "raw"],
    ]:
        assert "pty" in refusal(*arguments, **bare)
