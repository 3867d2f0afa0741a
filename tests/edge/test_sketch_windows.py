"""Sketches' text, played at 25 samples a second, gives a window of 1 g each 2 s."""

import numpy as np
import pytest
from kit import XYZ

from ethoedge.edge.config import PortSettings, Sources
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.tags.tag import Tag
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.spec import SignalSpec

TWO_LINES = "Acceleration X: 0.00, Y: 0.00, Z: 9.81 m/s^2\r\nRotation X: -0.27, Y: 0.13, Z: -0.16 rad/s\r\n"


@pytest.mark.parametrize(
    ("template", "columns", "units"),
    [
        (TWO_LINES, "ax,ay,az", "m/s2"),
        (TWO_LINES + "Temperature: 24.10 degC\r\n\r\n", "ax,ay,az", "m/s2"),
        ("a/g:\t0\t0\t16384\t-60\t56\t-49\r\n", "ax,ay,az,gx,gy,gz", "16384/g,131/dps"),
        ("t:{millis},X:0.00,Y:0.00,Z:1.00\r\n", "millis,ax,ay,az", "g"),
        ("cowA,X: 0.00,Y: 0.00,Z: 1.00\r\n", "tag,ax,ay,az", "g"),
        ("acc-x (m/s^2): 0, acc-y (m/s^2): 0, acc-z (m/s^2): 9.81\n", "ax,ay,az", "m/s2"),
    ],
)
def test_a_sketchs_text_gives_a_window_each_two_seconds(template, columns, units):
    intake = Intake(Sources([PortSettings(url="p", columns=columns.split(","), units=units)]), XYZ, 25)
    tag = Tag("cow", SignalSpec(XYZ, 25, 50), min_bout_seconds=0)
    found = []
    for number in range(510):
        text = template.format(millis=5000 + 40 * number).encode()
        intake.arrivals.put(Chunk(port=0, data=text, arrival=number / 25, listened=number / 25))
        found += [windows.values for samples in intake.samples() for windows in tag.cut(samples)]
    np.testing.assert_allclose(np.concatenate(found).mean(axis=2), [[0, 0, 1]] * 10, atol=1e-3)
    assert intake.ports[0].health().problem is None
