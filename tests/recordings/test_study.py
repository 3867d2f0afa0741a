import numpy as np
import polars as pl
import pytest
from kit import XYZ, samples_of, wobble

from ethoedge import ReadOptions, UserError
from ethoedge.recordings import blocks
from ethoedge.recordings.finding import find_files
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec


def table(count, rate_hz=10, start=0, **constants):
    frame = pl.DataFrame(wobble(count), XYZ).with_columns(time=start + np.arange(count) / rate_hz)
    return frame.with_columns(**{name: pl.lit(value) for name, value in constants.items()})


def read(folder, *frames, **options):
    pl.concat(frames, how="diagonal_relaxed").write_csv(folder / "data.csv")
    return read_study(folder / "data.csv", ReadOptions(**options))


def test_lone_fixes_reach_the_windows_and_do_not_count_as_samples(tmp_path):
    # Two rows with a speed and one with nothing, each at the time of a sample.
    gps_rows = pl.DataFrame({"animal": "ann", "time": [1.5, 3.0, 3.5], "speed": [2.5, 7.0, None]})
    study = read(tmp_path, gps_rows, table(40, animal="ann"))
    (series,) = study.series
    assert (series.rows, series.rate_hz) == (40, 10)
    assert study.channels == (*XYZ, "speed")
    assert study.notes == ["data.csv: 1 rows hold no acceleration"]
    assert study.stretch_seconds().tolist() == [4]

    batches = series.windows(SignalSpec(channels=study.channels, rate_hz=10, window=10))
    speeds = np.concatenate([windows.values[:, study.channels.index("speed"), 0] for windows in batches])
    np.testing.assert_array_equal(speeds, [np.nan, 2.5, 2.5, 7])


def test_fixes_and_gaps_keep_their_places_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 19)
    gps_rows = pl.DataFrame({"time": [100.0, 9000.0], "speed": [1.0, 2.0]})
    study = read(tmp_path, gps_rows, table(90_000), table(30_000, start=9000))
    (series,) = study.series
    assert len(list(series.chunks())) > 1

    samples = samples_of(series)
    has_fix = np.isfinite(samples.values[:, series.channels.index("speed")])
    assert np.flatnonzero(has_fix).tolist() == [1000, 90_001]
    assert study.stretch_seconds().tolist() == [12_000]


def test_a_missing_reading_ends_a_stretch(tmp_path):
    frame = table(50)
    frame[20, "ay"] = None
    assert read(tmp_path, frame).stretch_seconds().tolist() == [2, 2.9]


def test_the_rate_of_a_study_is_that_of_most_samples(tmp_path):
    study = read(
        tmp_path,
        table(20, rate_hz=10, animal="ann"),
        table(20, rate_hz=10, animal="bob"),
        table(100, rate_hz=25, animal="cat"),
        table(1, animal="stray"),
    )
    assert [series.rate_hz for series in study.series] == [10, 10, 25, 25]
    assert study.rate_hz == 25


def test_a_study_has_the_channels_that_every_file_fills(tmp_path):
    table(30, gx=1.0, gy=1.0).write_csv(tmp_path / "ann.csv")
    table(30, gx=1.0, gy=None).write_csv(tmp_path / "bob.csv")
    assert read_study(tmp_path).channels == (*XYZ, "gx")


def test_windows_take_the_channels_asked_for_and_name_those_missing(tmp_path):
    (series,) = read(tmp_path, table(10)).series
    (windows,) = series.windows(SignalSpec(channels=("ax", "az"), rate_hz=10, window=10))
    np.testing.assert_array_equal(windows.values[0], wobble(10)[:, [0, 2]].T)
    with pytest.raises(UserError, match=r"no gx column.*--channels ax$"):
        list(series.windows(SignalSpec(channels=("ax", "gx"), rate_hz=10, window=10)))


def test_dated_recordings_are_put_in_time_order_and_undated_ones_are_not(tmp_path):
    for zero, expected in [(1.7e9, ["early", "late"]), (0, ["late", "early"])]:
        late = table(20, start=zero + 500, recording="late")
        early = table(20, start=zero, recording="early")
        assert [series.recording for series in read(tmp_path, late, early).series] == expected


def test_a_folder_gives_its_tables_once_each_in_the_order_of_their_numbers(tmp_path):
    for name in ("part_10.csv", "part_2.csv", "README.txt", ".hidden.csv", "photo.png", "worn.csv"):
        (tmp_path / name).touch()
    found = find_files([tmp_path, tmp_path / "part_*"], ReadOptions(deployments=tmp_path / "worn.csv"))
    assert [path.name for path in found] == ["part_2.csv", "part_10.csv"]
