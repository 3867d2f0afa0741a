"""One entry in the table of sensors is enough for a new sensor to be read, varied, trained on and classified."""

import shutil
import sys

import numpy as np
import polars as pl
from kit import ROOT, cli

MAGNETOMETER = """
MAGNETIC_FIELD = Sensor(
    name="magnetic field",
    abbreviation="mag",
    channels=("mx", "my", "mz"),
    unit="ut",
    factors={"ut": 1.0, "gauss": 100.0},
    decimals=2,
    turns_with_tag=True,
    variation=Variation(zero_offset=2.0),
)
SENSORS = (ACCELERATION, ROTATION, MAGNETIC_FIELD, SPEED)
"""
USE_IT = """
import ethoedge
from ethoedge.firmware_bridge.lines import LineDecoder

read = ethoedge.ReadOptions(units="gauss")
assert ethoedge.inspect("herd.csv", read=read).units["magnetic field"] == "ut"
# This encoder reads the channels themselves, so it needs no features of the new sensor.
model = ethoedge.train("herd.csv", encoder="paper-tcn", steps=60, folds=0, read=read)
assert model.description.signal.channels == ("ax", "ay", "az", "mx", "my", "mz", "speed")
bundle = ethoedge.export_bundle(model, precision="float32")
print(ethoedge.evaluate(bundle, "herd.csv", read=read).accuracy)

(batch,) = LineDecoder(["mx", "speed", "ax"]).feed(b"40,3,1\\n")
assert batch.values.tolist() == [[1, 40, 3]]
"""


def test_a_magnetometer_is_one_entry(tmp_path):
    shutil.copytree(ROOT / "ethoedge", tmp_path / "ethoedge")
    for part in ("edge", "export", "firmware_bridge", "training"):
        shutil.copytree(ROOT / part, tmp_path / part)
    table = tmp_path / "ethoedge/signals/sensors.py"
    table.write_text(table.read_text().replace("SENSORS = (ACCELERATION, ROTATION, SPEED)\n", MAGNETOMETER))

    # Only the field tells these two behaviours apart.
    rows = np.arange(8000)
    northwards = rows // 1000 % 2 == 0
    ax, ay, az, mx, my, mz = np.random.default_rng(0).normal(0, 0.05, (6, len(rows)))
    columns = {"animal": rows // 4000, "time": rows / 25, "ax": ax, "ay": ay, "az": az + 1, "speed": 1.0}
    columns |= {"mx": mx + np.where(northwards, 0.4, -0.4), "my": my, "mz": mz}
    pl.DataFrame(columns | {"label": np.where(northwards, "north", "south")}).write_csv(tmp_path / "herd.csv")

    done = cli(USE_IT, command=[sys.executable, "-c"], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0.95
