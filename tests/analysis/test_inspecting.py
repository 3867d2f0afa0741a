import numpy as np
import polars as pl
from kit import XYZ, wobble

import ethoedge
from ethoedge.analysis.inspecting import AnimalSummary


def stretch(animal, recording, start, samples, label):
    """An unbroken part of the plain table, at 10 Hz."""
    names = {"animal": animal, "recording": recording, "label": label}
    return pl.DataFrame({"time": start + np.arange(samples) / 10, **dict(zip(XYZ, wobble(samples).T)), **names})


def test_inspect_counts_samples_labels_and_gaps(tmp_path):
    stretches = [
        stretch("Ada", "morning", start=0, samples=30, label="Walk"),
        stretch("Ada", "morning", start=60, samples=10, label=""),
        stretch("Ada", "evening", start=0, samples=20, label="walk|pant"),
        stretch("Bea", "morning", start=5, samples=50, label="pant"),
    ]
    pl.concat(stretches).with_columns(speed=1.5).write_csv(tmp_path / "table.csv")
    found = ethoedge.inspect(tmp_path / "table.csv")
    assert found.rate_hz == 10
    assert found.samples == 110
    assert {name.lower(): samples for name, samples in found.labels.items()} == {"walk": 50, "pant": 70}
    assert found.unlabelled == 10
    assert found.units == {"acceleration": "g", "speed": "m/s"}
    assert found.gaps == 1
    assert found.stretch_seconds == {"shortest": 1, "median": 2.5, "longest": 5}
    assert found.by_animal == {
        "Ada": AnimalSummary(samples=60, seconds=6, labelled=50, recordings=2, first=0, last=60.9),
        "Bea": AnimalSummary(samples=50, seconds=5, labelled=50, recordings=1, first=5, last=9.9),
    }
