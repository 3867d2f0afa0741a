import functools
import http.server
import shutil
import struct
import threading

import numpy as np
import polars as pl
import pytest
from kit import XYZ, cli_json, refusal, samples_of, shared, wobble

import ethoedge
from ethoedge import ReadOptions, UserError
from ethoedge.analysis import cutting
from ethoedge.recordings.mapping import load_mapping
from ethoedge.recordings.study import read_study
from ethoedge.signals.spec import SignalSpec


@pytest.mark.parametrize(
    ("name", "rate", "animals", "channels", "first"),
    [
        ("actigraph_raw_90hz.csv", 90, 1, 3, (-0.004, -0.008)),
        ("actigraph_imu_100hz.csv", 100, 1, 6, (0.012695, -0.005371)),
        ("axivity_ax3_unix.csv", 100, 1, 3, (0.328125, 0.984375)),
        ("axivity_ax6_formatted.csv", 100, 1, 6, (0.007324, 0.071289)),
        ("axivity_matlab_datenum.csv", 50, 1, 3, (-0.8125, 0.71875)),
        ("movebank_acceleration_raw_xyz_REBUILT.csv", 20, 1, 3, (0.103617, -0.16812)),
        ("movebank_eobs_bursts_REBUILT.csv", 5, 9, 2, (-0.375, -0.289062)),
        ("witmotion_pc_export.csv", 10, 2, 6, (0, 0.936)),
        ("witmotion_sdcard_binary.TXT", 20, 1, 6, (-0.269531, 0.652832)),
    ],
)
def test_real_logger_files(name, rate, animals, channels, first):
    units = "512/g@2048" if "eobs" in name else ""
    study = read_study(shared(f"formats/{name}"), ReadOptions(units=units))
    assert study.rate_hz == pytest.approx(rate, rel=0.035)  # Axivity's real rates are below their nominal ones.
    assert (len(study.animals), len(study.channels)) == (animals, channels)
    assert samples_of(study.series[0]).values[0, :2] == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("actigraph_epoch_counts.csv", "counts for epochs"),
        ("movebank_acceleration_xy_puma.csv", "300 s apart"),
        ("movebank_eobs_bursts_REBUILT.csv", "raw counts with no scale"),
    ],
)
def test_real_files_that_must_be_refused(name, cause):
    with pytest.raises(UserError, match=cause):
        read_study(shared(f"formats/{name}"))


def test_a_gull_model_classifies_movebank_bursts(gull_bundle, tmp_path):
    data = shared("formats/movebank_acceleration_raw_xyz_REBUILT.csv")
    model = ethoedge.train(shared("data/gulls.csv.gz"), channels=XYZ, window=1, steps=100, folds=0)
    assert ethoedge.classify(ethoedge.export_bundle(model), data, tmp_path / "out.csv").windows == 59


def lines(header, template, scale=1.0, count=400):
    """A table at 100 Hz, with each row made from `template`."""
    made = [header] if header else []
    for row, sample in enumerate(wobble(count)):
        made.append(
            template.format(
                n=row,
                xyz=",".join(f"{value * scale:.4f}" for value in sample),
                gyro=f"{row % 7},{row % 5},{9 + row % 3}",
                t=row / 100,
                s=row // 100,
                cs=row % 100,
                ms=row * 10,
            )
        )
    return "\n".join(made) + "\n"


DOG = "DogID,TestNum,t_sec," + ",".join(f"{s}{at}_{axis}" for s in "AG" for at in ("Back", "Neck") for axis in "xyz")
# By file name: the content, and the animal and the label that it holds.
GENERATED = {
    "axy.csv": (lines("TagID,Date,Time,X,Y,Z", "t1,13/05/2024,10:00:0{s}.{cs:02},{xyz}"), "t1", ""),
    "ornitela.csv": (
        lines(
            "device_id,UTC_datetime,datatype,speed_km_h,acc_x,acc_y,acc_z",
            "77,2024-05-13 10:00:0{s},SENSORS,,{xyz}",
            1000,
        ),
        "77",
        "",
    ),
    "gull.csv": (lines("", "608,2012-06-08 10:00:0{s},{n},3,{xyz},1.5"), "608", "3"),
    "DogMoveData.csv": (
        lines(
            f"{DOG},Task,Behavior_1,Behavior_2,Behavior_3,PointEvent",
            "16,1,{t},9,9,9,{xyz},0,0,0,{gyro},Task walk,Walking,<undefined>,Panting,<undefined>",
        ),
        "16",
        "Panting|Walking",
    ),
    "G1.csv": (
        lines(
            "label,animal_ID,segment_ID,timestamp_ms,ax,ay,az,cx,gx,gy,gz,pressure",
            "grazing,G1,4,{ms},{xyz},NaN,{gyro},NaN",
            9.80665,
        ),
        "G1",
        "grazing",
    ),
    "G5/pos_A.csv": (lines("label,ax,ay,az,gx,gy,gz", "lying,{xyz},{gyro}", 9.80665), "G5", "lying"),
    "subject_2_Happy_part_1.csv": (
        lines("Ax,Ay,Az,Gx,Gy,Gz,Mx,label,segment,subject", "{xyz},{gyro},NaN,walking-rider,7,2", 9.80665),
        "2",
        "walking-rider",
    ),
    "subject_2_Happy_part_2.csv": (
        lines("Ax,Ay,Az,Gx,Gy,Gz,Mx,segment,subject", "{xyz},{gyro},NaN,8,2", 9.80665),
        "2",
        "",
    ),
    "clip_data/a.csv": (lines("", "{xyz},3.000e+00,2.0"), "3", "fly"),
}


@pytest.mark.parametrize("name", GENERATED)
def test_layouts_known_from_their_documentation(tmp_path, name):
    content, animal, label = GENERATED[name]
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(content)
    (tmp_path / "dataset_metadata.yaml").write_text(
        "sr: 100\nclip_column_names: [AccX, AccY, AccZ, individual_id, label]\nlabel_names: [unknown, rest, fly]\n"
    )
    (series,) = read_study(tmp_path).series
    _, values, labels = samples_of(series)
    assert (series.animal, series.rate_hz, {series.label_names[code] for code in labels}) == (animal, 100, {label})
    np.testing.assert_allclose(values[:, :3], wobble(400), atol=1e-4)


BURST_HEADER = (
    "timestamp,tag-local-identifier,eobs:acceleration-axes,eobs:acceleration-sampling-frequency-per-axis,"
    "eobs:accelerations-raw\n"
)


def read_bursts(folder, *rows):
    (folder / "bursts.csv").write_text(BURST_HEADER + "\n".join(rows))
    return read_study(folder / "bursts.csv", ReadOptions(units="10/g@100"))


def test_bursts_are_spread_at_their_stated_rate(tmp_path):
    study = read_bursts(
        tmp_path,
        "1970-01-02 00:00:00.000,7,XZ,4,100 110 101 111 102 112",
        "1970-01-02 00:00:30.000,7,,,",
        "1970-01-02 00:01:00.000,7,XZ,4,90 120 91 121",
    )
    (series,) = study.series
    samples = samples_of(series)
    assert (series.channels, series.rate_hz) == (("ax", "az"), 4)
    assert (samples.times - 86400).tolist() == [0, 0.25, 0.5, 60, 60.25]
    np.testing.assert_allclose(samples.values, [[0, 1], [0.1, 1.1], [0.2, 1.2], [-1, 2], [-0.9, 2.1]], atol=1e-6)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("7,XZ,4,1 2 oops 4", "burst is 'oops'"),
        ("7,XZ,4,1 2 3", "burst_axes is 'xz'"),
        ("7,XY,4,1 2 3 4", "burst_axes is 'xy'"),
        (",XZ,4,1 2 3 4", "animal is ''"),
    ],
)
def test_a_bad_burst_is_named_by_its_line(tmp_path, cells, cause):
    with pytest.raises(UserError, match=f"line 4: {cause}"):
        read_bursts(tmp_path, "2024-05-13 10:00:00.000,7,XZ,4,1 2 3 4 5 6", "", f"2024-05-13 10:01:00.000,{cells}")


def sd_card_frame(millis):
    """Half of full scale on ax and on gz, in the first second of 14:44 on 13 May 2024."""
    return struct.pack("<2B9h6BH", 0x55, 0x61, 16384, 0, 0, 0, 0, -16384, 1, 2, 3, 24, 5, 13, 14, 44, 0, millis)


def test_sd_card_frames(tmp_path):
    path = tmp_path / "WIT1.TXT"
    frames = b"".join(sd_card_frame(millis) for millis in (200, 250, 300))
    path.write_bytes(frames + sd_card_frame(350)[:9])
    samples = samples_of(read_study(path).series[0])
    np.testing.assert_allclose(samples.times - 1_715_611_440, [0.2, 0.25, 0.3], atol=1e-6)
    assert samples.values.tolist() == [[8, 0, 0, 0, 0, -1000]] * 3

    path.write_bytes(frames + b"?" + frames)
    with pytest.raises(UserError, match="byte 84 does not start"):
        read_study(path)


def test_the_papers_classes_and_bounded_memory(tmp_path, monkeypatch):
    template = "16,1,{t},9,9,9,{xyz},0,0,0,{gyro},Walking,Panting"
    (tmp_path / "dogs.csv").write_text(lines(f"{DOG},Behavior_1,Behavior_2", template, count=30_000))
    monkeypatch.setattr(cutting, "MAX_VALUES", 20_000)
    data = cutting.cut_windows(read_study(tmp_path), SignalSpec(XYZ, 100, 128), load_mapping("paper"))
    assert (data.classes, data.multi_label) == (["stationary", "walking"], True)
    assert 0 < data.values.size <= 20_000


@pytest.fixture
def mirror(tmp_path):
    shutil.copytree(shared("data/gulls_original"), tmp_path / "mirror", copy_function=shutil.copyfile)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_fetching_the_gulls(mirror, tmp_path):
    only = [part for path in (tmp_path / "mirror").iterdir() for part in ("--only", path.name)]
    out = tmp_path / "gulls.csv.gz"
    cli_json("data", "fetch", "gulls", "--source", mirror, "--out", out, *only)
    fetched, expected = (pl.read_csv(path).sort("animal", "time") for path in (out, shared("data/gulls.csv.gz")))
    assert fetched.select("animal", "time", "label").equals(expected.select("animal", "time", "label"))
    np.testing.assert_allclose(fetched[:, 2:6].to_numpy(), expected[:, 2:6].to_numpy(), atol=2e-4)

    (tmp_path / "mirror" / "D320_08062010.mat").write_bytes(b"something else")
    assert "checksum" in refusal("data", "fetch", "gulls", "--source", mirror, "--out", tmp_path / "bad.csv")
    assert not (tmp_path / "bad.csv").exists()
