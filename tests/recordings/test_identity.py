"""Whose samples they are, and what becomes of the same or of differing samples in several files."""

import numpy as np
import polars as pl
import pytest
from kit import XYZ, samples_of, wobble

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.recordings import store
from ethoedge.recordings.study import read_study

DATE = 1_715_680_800


def frame(rows=500, zero=0, seed=0, rate=25, **constants):
    own = pl.DataFrame(wobble(rows, seed), XYZ).with_columns(time=zero + np.arange(rows) / rate)
    return own.with_columns(**{name: pl.lit(value) for name, value in constants.items()})


@pytest.fixture
def read(tmp_path):
    def save_and_read(files, **options):
        for name, own in files.items():
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            own.write_csv(tmp_path / "data" / name)
        return read_study(tmp_path / "data", ReadOptions(**options))

    return save_and_read


def whose(study):
    return [(series.animal, series.recording, series.rows) for series in study.series]


@pytest.mark.parametrize("names", [("ann/day.csv", "bob/day.csv"), ("ann/30-08-15.csv", "bob/31-08-15.csv")])
def test_files_that_a_folder_may_tell_apart_are_asked_about(read, names):
    files = {name: frame(seed=seed) for seed, name in enumerate(names)}
    with pytest.raises(UserError, match="--pattern"):
        read(files)
    assert whose(read(files, pattern="{animal}/{recording}.csv")) == [(name[:3], name[4:-4], 500) for name in names]


def test_names_that_differ_after_a_point_are_two_animals(read):
    assert read({"cow.1.csv": frame(), "cow.2.csv": frame(seed=1)}).animals == ["cow.1", "cow.2"]


def test_one_animal_in_two_letter_cases_is_one_and_deployments_of_dated_data_need_dates(read, tmp_path):
    whole = frame(zero=DATE, animal="Ann")
    files = {"a.csv": pl.concat([whole[:200], whole[200:].with_columns(animal=pl.lit("ANN"))])}
    assert whose(read(files)) == [("Ann", "", 500)]
    (tmp_path / "worn.csv").write_text("tag,animal,from\nann,cow,45425\n")
    with pytest.raises(UserError, match="as dates too"):
        read(files, deployments=tmp_path / "worn.csv")


def test_a_pattern_gives_the_label_and_must_fit_every_file(read):
    files = {"1_Grazing_ann_20240513_1444.csv": frame(), "2_lying_ann_20240514_0900.csv": frame(300, seed=1)}
    study = read(files, pattern="*_{label}_{animal}_*.csv")
    assert [{series.label_names[code] for code in samples_of(series).labels} for series in study.series] == [
        {"Grazing"},
        {"lying"},
    ]
    assert whose(study) == [("ann", name[:-4], len(own)) for name, own in files.items()]
    with pytest.raises(UserError, match=r"other\.csv: its path does not fit"):
        read({"other.csv": frame()}, pattern="*_{label}_{animal}_*.csv")
    with pytest.raises(UserError, match="--pattern takes"):
        read({}, pattern="{cow}.csv")


def test_a_column_that_may_name_animals_is_not_passed_over(read):
    files = {"herd.csv": pl.concat([frame(zero=DATE, cow_id=1), frame(zero=DATE + 100, seed=1, cow_id=2)])}
    with pytest.raises(UserError, match=r"'cow_id' has '1' and '2'.*animal=cow_id"):
        read(files)
    assert read(files, columns="animal=cow_id").animals == ["1", "2"]
    assert read(files, columns="animal=-").animals == ["herd"]
    assert read({"herd.csv": frame().with_row_index("id")}).animals == ["herd"]


def test_two_tags_that_take_turns_are_not_one_at_twice_the_rate(read):
    on_its_side = frame(zero=DATE, seed=1).rename({"ax": "az", "az": "ax"}).select(*XYZ, "time")
    with pytest.raises(UserError, match=r"differing samples.*animal=NAME"):
        read({"herd.csv": pl.concat([frame(zero=DATE), on_its_side]).sort("time")})


@pytest.mark.parametrize("zero", [0, DATE])
def test_a_second_download_counts_once_and_parts_are_one_stretch(read, zero, bundle, tmp_path):
    whole = frame(1000, zero, animal="ann")
    study = read({"b.csv": whole[:333], "a.csv": whole[333:], "again.csv": whole[:500]})
    assert (whose(study), study.stretch_seconds().tolist()) == ([("ann", "", 1000)], [40])
    np.testing.assert_array_equal(samples_of(study.series[0]).values, wobble(1000))
    assert "500 rows repeat" in study.notes[0]
    assert ethoedge.classify(bundle, tmp_path / "data", tmp_path / "out.csv").windows == 20


def test_a_download_under_another_recordings_name_counts_once_and_fills_a_hole(read):
    whole = frame(1000, DATE)
    files = {"ann/first.csv": pl.concat([whole[:200], whole[260:600]]), "ann/second.csv": whole[100:]}
    study = read(files, pattern="{animal}/{recording}.csv")
    assert (whose(study), study.stretch_seconds().tolist()) == ([("ann", "first", 1000)], [40])


def test_the_labels_of_both_copies_are_kept(read):
    files = {"a.csv": frame(zero=DATE, animal="ann"), "b.csv": frame(zero=DATE, animal="ann", label="walk")[:100]}
    (series,) = read(files).series
    assert [series.label_names[code] for code in samples_of(series).labels] == ["walk"] * 100 + [""] * 400


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": frame(zero=DATE, animal="ann"), "b.csv": frame(zero=DATE + 10, seed=1, animal="ann")},
        {"a.csv": frame(zero=DATE, animal="ann"), "b.csv": frame(zero=DATE + 10.013, seed=1, animal="ann")},
        {
            "a.csv": frame(zero=DATE, animal="ann", recording="x"),
            "b.csv": frame(zero=DATE, seed=1, animal="ann", recording="y"),
        },
        {"a.csv": frame(animal="ann", recording="x"), "b.csv": frame(seed=1, animal="ann", recording="x")},
        {
            "a.csv": frame(animal="ann"),
            "b.csv": pl.concat([frame(animal="ann")[:400], frame(seed=1, animal="ann")[400:]]),
        },
        {"a.csv": pl.concat([frame(zero=DATE), frame(zero=DATE + 5, seed=1)])},
        {"a.csv": pl.concat([frame(zero=DATE), frame(1, zero=DATE + 4, seed=1)])},
        {"a.csv": pl.concat([frame(zero=DATE), frame(1, zero=DATE + 4, seed=1)]).sort("time")},
    ],
    ids=[
        "same stamps",
        "other stamps",
        "two recordings",
        "undated",
        "edited copy",
        "one file",
        "one row",
        "one sorted row",
    ],
)
def test_differing_samples_for_one_animal_and_time_are_refused(read, files):
    with pytest.raises(UserError, match="differing samples for the same time"):
        read(files)


def test_a_clock_that_is_set_back_a_little_only_ends_a_stretch(read):
    study = read({"ann.csv": pl.concat([frame(zero=DATE), frame(zero=DATE + 19, seed=1)])})
    assert study.stretch_seconds().tolist() == [20, 20]


def test_undated_files_that_differ_are_recordings_in_file_order(read):
    study = read({"day2.csv": frame(300, animal="ann"), "day10.csv": frame(seed=1, animal="ann")})
    assert whose(study) == [("ann", "day2", 300), ("ann", "day10", 500)]


def test_the_untimed_parts_of_a_recording_follow_one_another(read):
    whole = frame(animal="ann", recording="r").drop("time")
    study = read({"part_1.csv": whole[:130], "part_2.csv": whole[130:]}, rate=25)
    assert study.stretch_seconds().tolist() == [20]


def test_each_rate_is_cut_at_its_own(read, bundle, tmp_path):
    read({"ann.csv": pl.concat([frame(1500, DATE), frame(1000, DATE + 60, rate=50), frame(200, DATE + 80, rate=10)])})
    assert ethoedge.classify(bundle, tmp_path / "data", tmp_path / "out.csv").windows == 50
    found = ethoedge.inspect(tmp_path / "data")
    assert (found.rates_hz, found.by_animal["ann"].seconds, found.by_animal["ann"].recordings) == ([10, 25, 50], 100, 1)


@pytest.mark.parametrize("place", [1001, 150_000])
def test_one_repeated_row_does_not_bring_the_whole_recording_into_memory(read, monkeypatch, place):
    monkeypatch.setattr(store, "_MOST_EXTENT_ROWS", 10_000)
    monkeypatch.setattr(store, "_LEAST_CHUNK_ROWS", 10_000)
    largest = [0]
    whole_read = store.SampleStore.read
    monkeypatch.setattr(store.SampleStore, "read", lambda own: largest.append(own.rows) or whole_read(own))
    whole = frame(200_000, DATE)
    study = read({"ann.csv": pl.concat([whole[:place], whole[1000:1001], whole[place:]])})
    assert study.series[0].rows == 200_000
    assert max(largest) < 140_000


BURSTS = "timestamp,acceleration-axes,acceleration-sampling-frequency-per-axis,accelerations-raw,"
BURSTS += "tag-local-identifier,individual-local-identifier\n"


def bursts(*rows):
    lines = [
        f"2024-05-14 10:0{n}:00,XYZ,10,{' '.join([counts] * 20)},{tag},{animal}"
        for n, (tag, animal, counts) in enumerate(rows)
    ]
    return BURSTS + "\n".join(lines)


def test_each_tag_has_its_own_calibration_and_each_animal_its_axes(tmp_path):
    data, table = tmp_path / "bursts.csv", tmp_path / "tags.csv"
    data.write_text(bursts((1, "", "0 0 0"), (1, "ann", "2048 2048 2560"), (2, "bob", "2000 2250 1900")))
    table.write_text("tag;animal;units;axes;az\n1;;512/g@2048\n2;;250/g@2000;;200/g@1900\n;Bob;;x -z y\n")
    study = read_study(data, ReadOptions(calibration=table))
    assert [(series.tag, samples_of(series).values[0].tolist()) for series in study.series] == [
        ("1", [0, 0, 1]),
        ("2", [0, 0, 1]),
    ]
    assert study.notes == ["bursts.csv: 20 samples name no animal and are left out"]
    turned = read_study(data, ReadOptions(units="512/g@2048", axes="z,y,-x"))
    assert samples_of(turned.series[0]).values[0].tolist() == [1, 0, 0]

    table.write_text("tag,units\n1,512/g@2048\n")
    with pytest.raises(UserError, match="tag 2 has raw counts with no scale"):
        read_study(data, ReadOptions(calibration=table))
    table.write_text("tag,axes\n9,y x z\n")
    with pytest.raises(UserError, match="names no tag or animal"):
        read_study(data, ReadOptions(calibration=table, units="512/g@2048"))


def test_movebank_results_name_the_tag_and_deployments_are_in_utc(tmp_path, bundle):
    stamps = (
        pl.from_epoch((pl.col("time") * 1000).round().cast(pl.Int64), "ms").dt.strftime("%F %T%.3f").alias("timestamp")
    )
    rows = frame(zero=DATE).select(stamps, *(pl.col(f"a{x}").alias(f"tilt-{x}") for x in "xyz"))
    rows.with_columns(
        pl.lit(600).alias("tag-local-identifier"), pl.lit("gull").alias("individual-local-identifier")
    ).write_csv(tmp_path / "in.csv")
    ethoedge.classify(bundle, tmp_path / "in.csv", tmp_path / "out.csv", movebank=tmp_path / "movebank.csv")
    written = pl.read_csv(tmp_path / "movebank.csv")
    assert written.columns == [
        "tag-id",
        "animal-id",
        "timestamp",
        "behavioural-classification",
        "behavior-according-to",
    ]
    assert written.row(0)[:3] == (600, "gull", "2024-05-14T10:00:00.000Z")

    (tmp_path / "worn.csv").write_text(
        "tag-id,animal-id,deploy-on-date,deploy-off-date\n600,ann,14/05/2024 10:00:10,\n"
    )
    options = ReadOptions(deployments=tmp_path / "worn.csv", timezone="Asia/Tokyo")
    assert whose(read_study(tmp_path / "in.csv", options)) == [("ann", "", 250)]
