"""The recorder's lines and files."""

import math

import pytest
from kit import XYZ
from rig import EPOCH

from ethoedge.edge.config import PortSettings, RecordSettings, Sources
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.store.recording import Recorder
from ethoedge.edge.store.sample_files import SampleFiles
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.recordings.deployments import Deployment


def test_each_sensor_keeps_its_decimals_and_absent_channels_are_empty(tmp_path):
    port = PortSettings(url="cow", columns=["time", *XYZ, "gz", "speed"], rate=2)
    intake = Intake(Sources([port]), XYZ, rate_hz=None)
    lines = f"{EPOCH},0.1234567,-1,0,12.34567,1.23456\n{EPOCH + 0.5},0,0,1,0,\n"
    intake.arrivals.put(Chunk(port=0, data=lines.encode(), arrival=0, listened=0))
    worn = {"cow": [Deployment(start=EPOCH + 0.5, end=math.inf, animal="daisy, the second")]}
    recorder = Recorder(RecordSettings(str(tmp_path)), worn)
    for samples in intake.samples():
        recorder.add(samples)
    recorder.close()
    assert (tmp_path / "samples-000001.csv").read_text().splitlines() == [
        "animal,time,ax,ay,az,gx,gy,gz,speed,label",
        "cow,1700000000.0,0.123457,-1.0,0.0,,,12.346,1.235,",
        '"daisy, the second",1700000000.5,0.0,0.0,1.0,,,0.0,,',
    ]


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_files_hold_whole_lines_and_only_our_oldest_are_deleted(tmp_path):
    (tmp_path / "samples-000007.csv").write_text("head\nold\n")
    (tmp_path / "samples-mine.csv").write_text("kept")
    files = SampleFiles(RecordSettings(str(tmp_path), max_mb=64e-6, file_mb=16e-6), header=b"head\n")
    files.append(b"".join(b"row%d\n" % number for number in range(9)))
    files.close()
    assert contents(tmp_path) == {
        "samples-mine.csv": "kept",
        "samples-000009.csv": "head\nrow2\nrow3\n",
        "samples-000010.csv": "head\nrow4\nrow5\n",
        "samples-000011.csv": "head\nrow6\nrow7\n",
        "samples-000012.csv": "head\nrow8\n",
    }
    assert files.deleted == 2


@pytest.mark.parametrize("file_mb", [1e-6, 1], ids=["smaller than a line", "roomy"])
def test_a_folder_that_fails_is_a_problem_until_it_is_back(tmp_path, file_mb):
    folder = tmp_path / "raw"
    files = SampleFiles(RecordSettings(str(folder), file_mb=file_mb), header=b"head\n")
    folder.rmdir()
    files.append(b"lost\n")
    assert files.problem.startswith("cannot record")
    folder.mkdir()
    files.append(b"kept\n")
    files.close()
    assert files.problem == ""
    assert contents(folder) == {"samples-000001.csv": "head\nkept\n"}
