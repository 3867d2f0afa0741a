import gzip
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import samples_of, wobble

from ethoedge import ReadOptions, UserError
from ethoedge.recordings import blocks
from ethoedge.recordings.study import read_study

START = datetime(2024, 5, 13, 14, 44, tzinfo=UTC)
HEADER = ["animal", "time", "ax", "ay", "az", "label"]
OFFSETS = np.r_[np.arange(60), 2400 + np.arange(60)] / 20
VALUES = {"ann": wobble(120, 1), "bob": wobble(120, 2)}


def iso(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rows(stamp=iso):
    """Two animals, each with two bursts of 3 s at 20 Hz, and walking for its first second."""
    body = []
    for animal, values in VALUES.items():
        for offset, sample in zip(OFFSETS, values):
            time = stamp(START + timedelta(seconds=offset))
            label = "walk" if offset < 1 else ""
            body.append([animal, time, *(f"{value:.3f}" for value in sample), label])
    return body


def text(body, header=HEADER, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [header, *body])


def with_readings(rewrite):
    """The rows, with `rewrite` applied to the text of each reading."""
    return [[animal, time, *map(rewrite, readings), label] for animal, time, *readings, label in rows()]


def decimal_commas():
    return with_readings(lambda cell: cell.replace(".", ","))


def scaled(factor):
    return with_readings(lambda cell: f"{float(cell) * factor:.4f}")


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_study(tmp_path / name, ReadOptions(**options))


def assert_clean(study):
    assert sorted(study.animals) == ["ann", "bob"]
    for series in study.series:
        times, values, labels = samples_of(series)
        assert series.rate_hz == 20
        np.testing.assert_allclose(times - START.timestamp(), OFFSETS, atol=1e-4)
        np.testing.assert_allclose(values, VALUES[series.animal], atol=2e-4)
        assert [series.label_names[code] for code in labels] == ["walk"] * 20 + [""] * 100


def written(pattern, hours=0):
    return rows(lambda moment: (moment + timedelta(hours=hours)).strftime(pattern))


SAVED = {
    "clean": text(rows()),
    "gzip": gzip.compress(text(rows()).encode()),
    "Windows": "\ufeff" + text(rows(), end="\r\n"),
    "UTF-16": text(rows(), separator="\t", end="\r\n").encode("utf-16"),
    "Windows-1252": text([[*row, "20°"] for row in rows()], [*HEADER, "Température"]).encode("cp1252"),
    "comments": text(rows()[:9]) + "# battery low, 3 V\n; 5 logging stopped\n" + text(rows()[9:-1], rows()[-1]),
    "R's row names": text([[str(n), *row[:-1], row[-1] or "NA"] for n, row in enumerate(rows(), 1)]),
    "each row twice": text([row for row in rows() for _ in range(2)]),
    "old Mac": text(rows(), end="\r"),
    "tabs": text(rows(), separator="\t"),
    "semicolons and decimal commas": text(decimal_commas(), separator=";"),
    "quoted decimal commas": text([[f'"{cell}"' for cell in row] for row in decimal_commas()]),
    "from R": text([[f'"{n}"', *(cell or "NA" for cell in row)] for n, row in enumerate(rows())], ['""', *HEADER]),
    "upper case and spaces": text(rows(), [name.upper() for name in HEADER], ", "),
    "title": "Trial 4, collars\n\n,,,,,\n" + text(rows()),
    "empty rows": text(rows(), end="\n\n,,,,,\n"),
    "two files joined": text(rows()[:50]) + text(rows()[50:]),
    "interleaved": text(sorted(rows(), key=lambda row: row[1])),
    "shuffled": text(np.random.default_rng(0).permutation(rows()).tolist()),
    "newest first": text(rows()[::-1]),
    "repeated rows": text(rows() + rows()[10:40]),
    "whole seconds": text(written("%Y-%m-%d %H:%M:%S")),
    "tenths of a second": text(rows(lambda moment: iso(moment)[:-3])),
    "offset": text(rows(lambda moment: moment.astimezone(timezone(timedelta(hours=-3.5))).isoformat())),
    "day first": text(written("%d/%m/%Y %H:%M:%S.%f")),
    "month first": text(written("%m/%d/%Y %I:%M:%S.%f %p")),
    "month name": text(written("%d-%b-%Y %H:%M:%S.%f")),
    "unix": text(rows(lambda moment: f"{moment.timestamp():.2f}")),
    "unix ms": text(rows(lambda moment: f"{moment.timestamp() * 1000:.0f}")),
    "units in the header": text(
        scaled(9.80665),
        ["animal", "time", "ax (m/s²)", "ay (m/s^2)", "az [m/s2]", "label"],
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    assert_clean(read(tmp_path, SAVED[form]))


@given(size=st.integers(200, 3000), form=st.sampled_from(sorted(SAVED)))
def test_block_boundaries_do_not_matter(tmp_path_factory, size, form):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", size)
        assert_clean(read(tmp_path_factory.mktemp("t"), SAVED[form]))


def test_parquet_and_options(tmp_path):
    pl.read_csv(text(rows()).encode(), try_parse_dates=True).write_parquet(tmp_path / "table.parquet")
    assert_clean(read_study(tmp_path / "table.parquet"))
    assert_clean(read(tmp_path, text(written("%Y-%m-%d %H:%M:%S.%f", hours=2)), timezone="Europe/Amsterdam"))
    odd = text(rows(), ["Who", "When", "U", "V", "W", "What"])
    assert_clean(read(tmp_path, odd, columns="animal=Who,time=When,ax=U,ay=V,az=W,label=What"))
    assert_clean(read(tmp_path, odd, columns="animal,time,ax,ay,az,label"))


def test_day_and_month_are_never_guessed(tmp_path):
    content = "vendor text\n" * 10 + text(written("11/12/2024 %H:%M:%S.%f"))
    with pytest.raises(UserError, match=r"line 12.*11/12/2024.*--date-order"):
        read(tmp_path, content)
    days = [read(tmp_path, content, date_order=order).series[0].start for order in ("dmy", "mdy")]
    assert [datetime.fromtimestamp(day, UTC).month for day in days] == [12, 11]


def spoiled(column, value):
    body = rows()
    body[30][column] = value
    return text(body)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (text([]), "no samples"),
        (text(rows(), ["animal", "time", "u", "v", "w", "label"]), "--columns"),
        (text(rows(), ["animal", "when", "ax", "ay", "az", "label"]), "no time column"),
        (text(rows(), ["animal", "time", "ax", "ax", "az", "label"]), "two columns"),
        (spoiled(3, "oops"), "line 32: ay is 'oops'"),
        (spoiled(3, "oops").replace("\n", "\n\n,,,,,\n", 5), "line 42: ay is 'oops'"),
        (spoiled(1, "soon"), "line 32: time is 'soon'"),
        (spoiled(1, ""), "line 32.*needs a time"),
        (spoiled(0, ""), "line 32: animal"),
        (text(decimal_commas()), "more cells than the header"),
        (b"PK\x03\x04" + bytes(100), "save the sheet as CSV"),
        (bytes(range(256)) * 9, "not text"),
        ("ax\n1\noops\n", "no time column"),
        (gzip.compress(text(rows()).encode())[:-200], "cut short"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_what_cannot_be_read_names_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(("factor", "cause"), [(9.81, "m/s²"), (2048, "raw counts")])
def test_wrong_units_are_named(tmp_path, factor, cause):
    study = read(tmp_path, text(scaled(factor)))
    with pytest.raises(UserError, match=cause):
        study.require_units()


@pytest.mark.parametrize(("rate", "decimals"), [(16.4, 2), (90, 2), (25, 1), (30, 3), (12.5, 0)])
def test_rounded_times_give_the_rate_and_keep_real_gaps(tmp_path, rate, decimals):
    times = np.round(np.r_[np.arange(2000), 9000 + np.arange(2000)] / rate, decimals)
    body = [["ann", str(time), *map(str, sample), ""] for time, sample in zip(times, wobble(4000))]
    study = read(tmp_path, text(body))
    assert study.rate_hz == pytest.approx(rate, rel=0.004)
    assert (study.stretch_seconds() * study.rate_hz).round().tolist() == [2000, 2000]


def test_recordings_that_restart_their_clock_stay_in_file_order(tmp_path):
    body = [["ann", f"{step % 100 / 20}", *map(str, sample), ""] for step, sample in enumerate(wobble(200))]
    study = read(tmp_path, text(body))
    np.testing.assert_array_equal(np.vstack([samples_of(series).values for series in study.series]), wobble(200))
    assert study.stretch_seconds().tolist() == [5, 5]


def test_deployments_turn_tags_into_animals(tmp_path):
    worn = tmp_path / "worn.csv"
    worn.write_text("Tag;Animal;From;To\nann;cow1;;2024-05-13T14:45:00Z\nann;cow2;2024-05-13 14:45;\n")
    study = read(tmp_path, SAVED["clean"], deployments=worn)
    assert [(series.tag, series.animal, len(samples_of(series).times)) for series in study.series] == [
        ("ann", "cow1", 60),
        ("ann", "cow2", 60),
    ]
    assert "120 samples fall outside" in study.notes[0]


def test_joined_label_columns_follow_the_first(tmp_path):
    content = "time,ax,gait,mouth\n0,1,walk,chew\n1,1,walk,\n2,1,,chew\n"
    (series,) = read(tmp_path, content, columns="label=gait+mouth").series
    assert [series.label_names[code] for code in samples_of(series).labels] == ["chew|walk", "walk", ""]


def test_a_quoted_cell_may_hold_line_ends_at_a_blocks_edge(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    assert_clean(read(tmp_path, text([[*row, '"one\ntwo\nthree"'] for row in rows()], [*HEADER, "remark"])))


def test_a_table_with_no_times_counts_on_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50)
    study = read(tmp_path, "ax,ay,az\n" + "0,0,1\n" * 30, name="bella.day1.csv", rate=4)
    assert samples_of(study.series[0]).times.tolist() == [row / 4 for row in range(30)]
    assert study.animals == ["bella.day1"]
