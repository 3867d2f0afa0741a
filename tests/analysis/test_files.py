"""`classify` and `discover`, from files to their results."""

import polars as pl
import pytest
from kit import XYZ, cli_json

import ethoedge
from ethoedge import UserError

EVENING = 1_715_637_300  # 2024-05-13T21:55:00Z, five minutes before midnight in Amsterdam
FORMULA = '=cmd|"<script>document.title=1</script>$\\x$'


def with_dates(rows):
    milliseconds = ((pl.col("time") + EVENING) * 1000).round()
    return rows.with_columns(milliseconds.cast(pl.Datetime("ms", "UTC")))


def stuck_from(rows, seconds):
    return rows.with_columns(pl.when(pl.col("time") < seconds).then(pl.col(XYZ)).otherwise(0.7).name.keep())


@pytest.fixture(scope="module")
def one_minute(herd):
    return herd.filter(pl.col("animal") == "sim4", pl.col("time") < 60)


def test_classify_writes_the_documented_columns_in_the_inputs_own_times(bundle_path, unseen_csv, tmp_path):
    report = cli_json("classify", bundle_path, unseen_csv, "--out", tmp_path / "out.csv")
    header, *rows = (tmp_path / "out.csv").read_text().splitlines()
    assert header == "animal,recording,start,end,behaviour,confidence,novelty"
    assert rows[1].startswith("sim4,,2.0,4.0,")
    assert len(rows) == report["windows"]
    assert report["behaviours"] == dict(pl.read_csv(tmp_path / "out.csv")["behaviour"].value_counts().rows())


def test_bouts_budget_and_movebank(bundle, herd, tmp_path):
    bursts = herd.filter(pl.col("animal") == "sim4", pl.col("time") < 600, pl.col("time") % 20 < 10)
    with_dates(bursts).with_columns(animal=pl.lit(FORMULA)).write_parquet(tmp_path / "bursts.parquet")
    files = {name: tmp_path / f"{name}.csv" for name in ("bouts", "budget", "movebank")}
    ethoedge.classify(
        bundle, tmp_path / "bursts.parquet", tmp_path / "windows.parquet", local_time="Europe/Amsterdam", **files
    )
    assert pl.read_parquet(tmp_path / "windows.parquet")["animal"].unique().to_list() == [FORMULA]

    bouts = pl.read_csv(files["bouts"], try_parse_dates=True)
    assert bouts["animal"][0] == "'" + FORMULA
    assert bouts["windows"].sum() == 150
    assert (bouts["end"] - bouts["start"]).dt.total_seconds().max() == 10

    budget = pl.read_csv(files["budget"])
    assert budget["animal"][0] == "'" + FORMULA
    days = budget.group_by("day").agg(pl.col("share", "seconds").sum().round(2), pl.col("coverage").first()).sort("day")
    assert days.rows() == [(day, 1, 150, round(150 / 86400, 6)) for day in ("2024-05-13", "2024-05-14")]

    annotation = pl.read_csv(files["movebank"]).row(0, named=True)
    assert annotation["animal-id"] == "'" + FORMULA
    assert annotation["timestamp"] == "2024-05-13T21:55:00.000Z"
    assert annotation["behavior-according-to"] == "machine"


def test_a_stuck_sensor_is_neither_behaviour_nor_candidate(bundle, herd, tmp_path):
    rows = herd.filter(pl.col("animal") == "sim4", pl.col("label") != "shaking")
    stuck_from(rows, 600).write_csv(tmp_path / "stuck.csv")
    summary = ethoedge.classify(bundle, tmp_path / "stuck.csv", tmp_path / "out.csv", budget=tmp_path / "budget.csv")
    assert summary.faults["stuck"] > 100
    assert pl.read_csv(tmp_path / "out.csv").filter(pl.col("start") >= 600)["behaviour"].is_null().all()
    sound_seconds = (summary.windows - summary.faults["stuck"]) * bundle.signal.seconds
    assert pl.read_csv(tmp_path / "budget.csv")["observed_seconds"][0] == sound_seconds

    candidates = ethoedge.discover(bundle, tmp_path / "stuck.csv").candidates
    assert [member for candidate in candidates for member in candidate.members if member.start >= 600] == []


def test_a_sensor_that_is_stuck_throughout_gives_tables_with_only_a_header(bundle, one_minute, tmp_path):
    stuck_from(one_minute, 0).write_csv(tmp_path / "stuck.csv")
    ethoedge.classify(bundle, tmp_path / "stuck.csv", tmp_path / "out.csv", bouts=tmp_path / "bouts.csv")
    assert (tmp_path / "bouts.csv").read_text() == "animal,recording,start,end,behaviour,windows,confidence\n"


def test_files_are_put_in_time_order_and_one_too_short_for_a_window_is_noted(bundle, one_minute, tmp_path):
    with_dates(one_minute.filter(pl.col("time") >= 30)).write_parquet(tmp_path / "late.parquet")
    with_dates(one_minute.filter(pl.col("time") < 30)).write_parquet(tmp_path / "early.parquet")
    with_dates(one_minute.head(10).with_columns(animal=pl.lit("other"))).write_parquet(tmp_path / "short.parquet")
    with_dates(one_minute).write_parquet(tmp_path / "whole.parquet")
    parts = [tmp_path / f"{name}.parquet" for name in ("late", "short", "early")]
    summary = ethoedge.classify(bundle, parts, tmp_path / "of_parts.csv")
    ethoedge.classify(bundle, tmp_path / "whole.parquet", tmp_path / "of_whole.csv")
    of_parts = pl.read_csv(tmp_path / "of_parts.csv").select("start", "behaviour")
    assert of_parts.equals(pl.read_csv(tmp_path / "of_whole.csv").select("start", "behaviour"))
    assert summary.notes[-1].startswith("short.parquet: the window of 2 s is longer")


def test_tables_that_cannot_be_made_are_refused_and_nothing_is_written(bundle, one_minute, tmp_path):
    relative = tmp_path / "relative.parquet"
    dated = tmp_path / "dated.parquet"
    one_minute.write_parquet(relative)
    with_dates(one_minute).write_parquet(dated)
    out = tmp_path / "out.csv"
    with pytest.raises(UserError, match="some files have dates"):
        ethoedge.classify(bundle, [relative, dated], out)
    with pytest.raises(UserError, match="Movebank needs dates"):
        ethoedge.classify(bundle, relative, out, movebank=tmp_path / "movebank.csv")
    with pytest.raises(UserError, match="two outputs have the same name"):
        ethoedge.classify(bundle, dated, out, bouts=out)
    with pytest.raises(UserError, match="one of the inputs"):
        ethoedge.classify(bundle, dated, out, bouts=dated)
    with pytest.raises(UserError, match="is a folder"):
        ethoedge.classify(bundle, dated, out, bouts=tmp_path)
    assert set(tmp_path.iterdir()) == {relative, dated}


def test_discover_says_in_which_animal_and_when_each_member_is(bundle, unseen_csv):
    shaking = ethoedge.discover(bundle, unseen_csv).candidates[0]
    places = [(member.animal, member.start) for member in shaking.members]
    assert len(places) == shaking.size
    assert places == sorted(set(places))
    assert shaking.animals == ["sim4", "sim5"]

    # The sample in the middle of each window, which starts on an even second.
    middles = pl.read_csv(unseen_csv).filter(pl.col("label") == "shaking", pl.col("time") % 2 == 1)
    shaking_places = {(animal, time - 1) for animal, time in middles.select("animal", "time").rows()}
    assert len(shaking_places.intersection(places)) > 0.9 * len(shaking_places)
