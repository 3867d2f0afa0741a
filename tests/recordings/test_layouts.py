import functools
import http.server
import shutil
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
    study = read_study(shared(f"formats/{name}"), ReadOptions(units="512/g@2048" * ("eobs" in name)))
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
    def row(n, sample):
        xyz = ",".join(f"{value * scale:.4f}" for value in sample)
        return template.format(
            n=n, xyz=xyz, s=n // 100, cs=n % 100, ms=n * 10, t=n / 100, gyro=f"{n % 7},{n % 5},{9 + n % 3}"
        )

    return "\n".join([*filter(None, [header]), *(row(n, sample) for n, sample in enumerate(wobble(count)))]) + "\n"


DOG = "DogID,TestNum,t_sec," + ",".join(f"{s}{at}_{axis}" for s in "AG" for at in ("Back", "Neck") for axis in "xyz")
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
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text(content)
    (tmp_path / "dataset_metadata.yaml").write_text(
        "sr: 100\nclip_column_names: [AccX, AccY, AccZ, individual_id, label]\nlabel_names: [unknown, rest, fly]\n"
    )
    (series,) = read_study(tmp_path).series
    _, values, labels = samples_of(series)
    assert (series.animal, series.rate_hz, {series.label_names[code] for code in labels}) == (animal, 100, {label})
    np.testing.assert_allclose(values[:, :3], wobble(400), atol=1e-4)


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
    cli_json("data", "fetch", "gulls", "--source", mirror, "--out", out := tmp_path / "gulls.csv.gz", *only)
    fetched, expected = (pl.read_csv(path).sort("animal", "time") for path in (out, shared("data/gulls.csv.gz")))
    assert fetched.select("animal", "time", "label").equals(expected.select("animal", "time", "label"))
    np.testing.assert_allclose(fetched[:, 2:6].to_numpy(), expected[:, 2:6].to_numpy(), atol=2e-4)

    (tmp_path / "mirror" / "D320_08062010.mat").write_bytes(b"something else")
    assert "checksum" in refusal("data", "fetch", "gulls", "--source", mirror, "--out", tmp_path / "bad.csv")
    assert not (tmp_path / "bad.csv").exists()
