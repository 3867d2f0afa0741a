import os
import re
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from kit import cli_json
from scipy.spatial.transform import Rotation

import ethoedge
from ethoedge import UserError
from ethoedge.discovery.records import as_records
from ethoedge.inference.classifier import Classifier
from ethoedge.inference.lessons import Lesson
from ethoedge.signals.mounting import turn_windows

EVENING = 1_715_637_300  # 2024-05-13T21:55:00Z, five minutes before midnight in Amsterdam
HOSTILE = '=cmd|"<script>document.title=1</script>$\\x$'


@pytest.fixture(scope="module")
def findings(bundle, unseen_csv):
    return ethoedge.discover(bundle, unseen_csv)


def test_classify_writes_the_documented_columns_in_the_inputs_own_times(bundle_path, unseen_csv, tmp_path):
    report = cli_json("classify", bundle_path, unseen_csv, "--out", tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[0] == "animal,recording,start,end,behaviour,confidence,novelty"
    assert lines[2].startswith("sim4,,2.0,4.0,") and len(lines) == report["windows"] + 1


def test_bouts_budget_and_movebank(bundle, herd, tmp_path):
    ten_minutes = herd.filter(pl.col("animal") == "sim4", pl.col("time") < 600, pl.col("time") % 20 < 10)
    time = ((pl.col("time") + EVENING) * 1000).round().cast(pl.Datetime("ms", "UTC"))
    ten_minutes.with_columns(time, animal=pl.lit(HOSTILE)).write_parquet(tmp_path / "bursts.parquet")
    files = {name: tmp_path / f"{name}.csv" for name in ("bouts", "budget", "movebank")}
    ethoedge.classify(
        bundle, tmp_path / "bursts.parquet", tmp_path / "windows.parquet", local_time="Europe/Amsterdam", **files
    )
    bouts, budget, movebank = (pl.read_csv(path, try_parse_dates=name == "bouts") for name, path in files.items())
    assert pl.read_parquet(tmp_path / "windows.parquet")["animal"].unique().to_list() == [HOSTILE]
    assert bouts["animal"][0] == budget["animal"][0] == movebank["animal-id"][0] == "'" + HOSTILE
    assert bouts["windows"].sum() == 150 and (bouts["end"] - bouts["start"]).dt.total_seconds().max() == 10
    days = budget.group_by("day").agg(pl.col("share", "seconds").sum().round(2), pl.col("coverage").first()).sort("day")
    assert days.rows() == [(day, 1, 150, round(150 / 86400, 6)) for day in ("2024-05-13", "2024-05-14")]
    assert movebank.row(0)[2::2] == ("2024-05-13T21:55:00.000Z", "machine")


def test_a_stuck_sensor_is_neither_behaviour_nor_candidate(bundle, herd, tmp_path):
    rows = herd.filter(pl.col("animal") == "sim4", pl.col("label") != "shaking")
    rows.with_columns(
        pl.when(pl.col("time") < 600).then(pl.col("ax", "ay", "az")).otherwise(0.7).name.keep()
    ).write_csv(tmp_path / "stuck.csv")
    assert ethoedge.classify(bundle, tmp_path / "stuck.csv", tmp_path / "out.csv").faults["stuck"] > 100
    assert pl.read_csv(tmp_path / "out.csv").filter(pl.col("start") >= 600)["behaviour"].is_null().all()
    assert not [
        m
        for found in ethoedge.discover(bundle, tmp_path / "stuck.csv").candidates
        for m in found.members
        if m.start >= 600
    ]


def test_teach_dismiss_undo_carry_and_write_rows(bundle, model_path, findings, unseen_csv, known_csv, tmp_path):
    shaking = findings.candidates[0]
    members = {(member.animal, member.start) for member in shaking.members}

    def raised_again(taught):
        again = ethoedge.discover(taught, unseen_csv).candidates
        return any(len(members & {(m.animal, m.start) for m in found.members}) > found.size / 2 for found in again)

    taught = ethoedge.teach(bundle, shaking.id, findings, "shaking", tmp_path / "taught.eeb")
    before, after = (ethoedge.evaluate(b, unseen_csv).classes for b in (bundle, tmp_path / "taught.eeb"))
    assert after["shaking"].f1 > 0.95 and all(after[name].f1 >= before[name].f1 - 0.01 for name in bundle.names)
    assert raised_again(bundle)
    assert not any(
        map(raised_again, [taught, *(ethoedge.teach(bundle, shaking.id, findings, name) for name in ("Walking", None))])
    )
    assert ethoedge.teach(bundle, shaking.id, findings, "Walking").names == bundle.names
    assert ethoedge.undo(taught, "shaking").id == bundle.id
    assert ethoedge.export_bundle(model_path, taught_from=taught).names[-1] == "shaking"
    cli_json("teach", tmp_path / "taught.eeb", "--rows", tmp_path / "rows.csv")
    assert "shaking" in ethoedge.train([known_csv, tmp_path / "rows.csv"], steps=5, folds=0).description.classes
    with pytest.raises(UserError, match=shaking.id):
        ethoedge.teach(bundle, "c0", findings, "x")


def test_a_posture_can_be_taught_and_leaves_other_postures_alone(bundle):
    resting = bundle.examples[bundle.example_labels == bundle.names.index("resting")].astype(np.float32)
    on_its_side, upside_down = (
        turn_windows(bundle.signal, resting, Rotation.from_euler("x", angle, degrees=True).as_matrix())
        for angle in (80, 180)
    )
    lesson = Lesson("c1", "lying", as_records(bundle.signal, bundle.reference, on_its_side[::2].repeat(5, 0)))
    classify = Classifier(bundle.with_lessons([lesson]))
    assert set(classify(on_its_side[1::2]).behaviour) == {"lying"}
    assert "lying" not in classify(np.concatenate([resting, upside_down])).behaviour


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_review_page_in_a_browser(bundle, herd, findings, tmp_path):
    sources = []
    for animal in ("sim4", "sim5"):
        herd.filter(animal=animal).with_columns(animal=pl.lit(HOSTILE + animal)).write_csv(tmp_path / "one.csv")
        sources.append(tmp_path / f"{animal}.json")
        ethoedge.discover(bundle, tmp_path / "one.csv", sources[-1])
    count = ethoedge.review(bundle, sources, tmp_path / "review.html")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path}/profile",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    page = subprocess.run(
        ["chromium", *flags, "--dump-dom", (tmp_path / "review.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    assert (
        "<title>Candidate behaviours</title>" in page
        and "<script" not in page
        and "http" not in re.sub(r'src="data:.*?"|http-equiv', "", page)
    )
    assert page.count("<img") == count
    first = page.split("<h2>")[1]
    assert "&lt;/script&gt;$\\x$sim4" in first and "sim5" in first  # one behaviour from two sources, shown once
    assert "1970" not in re.sub(r'src="data:.*?"', "", first)
