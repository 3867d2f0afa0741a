"""The example sketch, built against a mock board whose I2C bus glitches."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from kit import ROOT

from ethoedge.firmware_bridge.framed import FramedDecoder

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

COUNTS_PER_G = 4096
CLOCK_WRAP_MS = 30_000  # The mock's ax counts milliseconds up to this.


@pytest.fixture(scope="module")
def collar(tmp_path_factory):
    program = tmp_path_factory.mktemp("collar") / "collar"
    board, sources = Path(__file__).parent / "board", ROOT / "firmware_bridge/c"
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I", board, "-I", sources]
    subprocess.run(["g++", *flags, board / "main.cpp", sources / "ethoedge_frame.c", "-o", program], check=True)
    return program


@pytest.mark.parametrize("glitch", ["none", "no answer", "short read", "all ones", "stuck bus", "brown-out", "stall"])
def test_a_glitch_leaves_a_gap_and_no_false_sample(collar, glitch):
    decoder = FramedDecoder()
    stream = subprocess.check_output([collar, glitch], timeout=30)
    batches = [batch for byte in stream for batch in decoder.feed(bytes([byte]))]
    values = np.concatenate([batch.values for batch in batches])
    stamped_ms = 1000 * np.concatenate([batch.frame_times[0] + np.arange(len(batch.values)) / 25 for batch in batches])

    assert (values[:, 1:3] == [0, 1]).all()
    late_ms = (values[:, 0] * COUNTS_PER_G - stamped_ms + 2) % CLOCK_WRAP_MS
    assert late_ms.max() < 25
    assert len(values) >= 9 * 25 - 12  # The last frame is not full yet.
    assert sum(batch.fresh for batch in batches) == (1 if glitch == "none" else 2)
    assert decoder.invalid == 0
