import numpy as np
import polars as pl
import pytest
from kit import XYZ, wobble
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import ethoedge
from ethoedge.reports.charts import COLOURS

BAND_OPACITY = 0.45


def columns_shaded(pixels, colour):
    """The columns of (rows, columns, RGB) pixels that a tall band of a colour covers. The legend's are not tall."""
    on_white = 1 - BAND_OPACITY * (1 - np.array(to_rgb(colour)))
    shaded = (np.abs(pixels - on_white) < 0.02).all(axis=2)
    return np.flatnonzero(shaded.mean(axis=0) > 0.15)


def test_each_label_is_a_band_of_its_own_colour_and_length(tmp_path):
    labels = np.repeat(["", "walk", "", "rest", ""], [50, 100, 50, 200, 50])
    values = wobble(len(labels))
    table = pl.DataFrame({"animal": "Ada", "time": np.arange(len(labels)) / 10, **dict(zip(XYZ, values.T))})
    table.with_columns(label=labels).write_csv(tmp_path / "table.csv")
    ethoedge.inspect(tmp_path / "table.csv", plot=tmp_path / "plot.png")

    pixels = imread(tmp_path / "plot.png")[:, :, :3]
    resting = columns_shaded(pixels, COLOURS[0])
    walking = columns_shaded(pixels, COLOURS[1])
    assert np.ptp(resting) / np.ptp(walking) == pytest.approx(200 / 100, abs=0.05)
    assert (resting.min() - walking.max()) / np.ptp(walking) == pytest.approx(50 / 100, abs=0.05)
