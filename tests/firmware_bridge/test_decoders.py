import re
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import ROOT, XYZ, samples_of, shared, wobble

from ethoedge.firmware_bridge.framed import BURST_END, UTC_TIME, FramedDecoder, encode_frame
from ethoedge.firmware_bridge.lines import LineDecoder, encode_lines
from ethoedge.firmware_bridge.protocols import diagnose
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder, encode_witmotion
from ethoedge.recordings.study import read_study

VALUES = wobble(40, channels=6)


def frame(number, time=None, tag="cow", value=None):
    counts = np.full((4, 3), number % 1000 if value is None else value)
    return encode_frame(tag, number, number * 0.4 if time is None else time, 10, counts, XYZ, (1, 0))


def combined(values):
    return b"".join(
        b"\x55\x61" + np.rint(row * ([2048] * 3 + [16.384] * 3)).astype("<i2").tobytes() + bytes(6) for row in values
    )


STREAMS = {
    "csv": (lambda: LineDecoder(XYZ), encode_lines(VALUES[:, :3])),
    "framed": (
        FramedDecoder,
        b"".join(
            encode_frame("a", n, n * 0.4, 10, (VALUES[4 * n : 4 * n + 4, :3] * 1000).round(), XYZ, (1e-3, 0))
            for n in range(10)
        ),
    ),
    "witmotion": (WitMotionDecoder, encode_witmotion(VALUES)),
    "witmotion 55 61": (WitMotionDecoder, combined(VALUES)),
}


def stretches(decoder, *chunks):
    found = []
    for batch in [*(batch for chunk in chunks for batch in decoder.feed(chunk)), *decoder.idle()]:
        found += [[]] * (batch.fresh or not found)
        found[-1] = found[-1] + batch.values[:, :3].tolist()
    return [stretch for stretch in found if stretch]


@given(st.sampled_from(sorted(STREAMS)), st.lists(st.integers(0, 900)) | st.just(list(range(900))))
def test_any_chunking_gives_one_unbroken_stretch(protocol, cuts):
    make, data = STREAMS[protocol]
    (found,) = stretches(make(), *(data[a:b] for a, b in pairwise([0, *sorted(cuts), len(data)])))
    np.testing.assert_allclose(found, VALUES[:, :3], atol=1e-3)


@given(st.sampled_from(sorted(STREAMS)), st.binary(max_size=300))
def test_decoders_find_their_way_back_after_noise(protocol, noise):
    make, data = STREAMS[protocol]
    np.testing.assert_allclose(stretches(make(), noise, data)[-1][-36:], VALUES[-36:, :3], atol=1e-3)


@given(st.integers(0, len(frame(0)) - 1), st.integers(1, 255))
def test_a_damaged_frame_is_dropped_and_never_stitched_over(at, flip):
    damaged = bytearray(frame(2))
    damaged[at] ^= flip
    found = stretches(FramedDecoder(), frame(0), frame(1), bytes(damaged), frame(3), frame(4))
    assert [[row[0] for row in stretch[::4]] for stretch in found] == [[0, 1], [3, 4]]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([frame(0), frame(1), frame(3)], [[0, 1], [3]]),
        ([frame(0), frame(1), frame(1), frame(0), frame(2)], [[0, 1, 2]]),
        ([frame(0), frame(2), frame(1), frame(3), frame(4)], [[0], [2], [1], [3, 4]]),
        ([frame(65_535), frame(65_536)], [[535, 536]]),
        ([frame(0), frame(1), frame(0, value=7), frame(1, value=8)], [[0, 1], [7, 8]]),
        ([frame(0), frame(1, time=60)], [[0], [1]]),
        ([frame(n, time=n * 0.404) for n in range(4)], [[0, 1, 2, 3]]),
    ],
    ids=["lost", "repeated", "late", "wrapped", "rebooted", "paused", "drifting"],
)
def test_sequence_troubles(frames, expected):
    assert [[row[0] for row in stretch[::4]] for stretch in stretches(FramedDecoder(), *frames)] == expected


@pytest.mark.parametrize(
    "line",
    [
        b"0.10\t-0.20\t9.81\r\n",
        b"0.10, -0.20, 9.81,\n",
        b"+.1 -0.2 9.81\n",
        b"0.1;-0.2;9.81\n",
        b"aX:0.10,aY:-0.20,aZ:9.81\n",
        b"Acceleration X: 0.10, Y: -0.20, Z: 9.81 m/s^2\r\n",
        b"x = 0.1 | y = -0.2 | z = 9.81\n",
    ],
)
def test_lines_as_sketches_print_them(line):
    boot = b"\xff\x00Edge Impulse data forwarder\r\nIMU at 62 Hz\r\n20,9.81\n"
    np.testing.assert_allclose(stretches(LineDecoder(XYZ), boot, line * 3), [[[0.1, -0.2, 9.81]] * 3], rtol=1e-6)


def test_half_a_first_line_and_an_empty_line():
    assert stretches(LineDecoder(XYZ), b"25,0.5,1.0\n0.5,0.5,1.0\n\n0.25,0.5,1.0\n") == [
        [[0.5, 0.5, 1]],
        [[0.25, 0.5, 1]],
    ]


def test_a_megabyte_with_no_line_end():
    decoder = LineDecoder(XYZ)
    for _ in range(256):
        assert decoder.feed(b"1" * 4096) == []
        assert len(decoder.held) <= 1024
    assert stretches(decoder, b",2,3\n4,5,6\n") == [[[4, 5, 6]]]


def test_a_base_stations_interleaved_lines():
    decoder = LineDecoder(["tag", "millis", "ax", "ay", "az", "-", "battery", "rssi"])
    a, b = decoder.feed(b"a,100,1,2,3,x,3.7,-80\nb,100,4,5,6,y,3.1,-90\na,200,7,8,9,x,3.6,-81\n")
    assert (a.tag, a.values.tolist(), a.times.tolist(), a.battery) == ("a", [[1, 2, 3], [7, 8, 9]], [0.1, 0.2], 3.6)
    assert (b.tag, b.rssi) == ("b", -90)


def test_witmotion_vector_and_real_capture():
    assert stretches(WitMotionDecoder(), bytes.fromhex("55 51 00 00 00 F8 00 08 C4 09 73")) == [[[0, -1, 1]]]
    capture = shared("formats/witmotion_sdcard_binary.TXT")
    (found,) = stretches(WitMotionDecoder(), capture.read_bytes())
    np.testing.assert_array_equal(found, samples_of(read_study(capture).series[0]).values[:, :3])


@pytest.mark.parametrize(
    ("sent", "expected"), [("witmotion 55 61", "framed"), ("witmotion", "csv"), ("framed", "csv"), ("csv", "witmotion")]
)
def test_the_wrong_protocol_is_diagnosed(sent, expected):
    assert f"the {sent.split()[0]} protocol" in diagnose(STREAMS[sent][1], expected, 9600)
    assert "try 115200" in diagnose(np.random.default_rng(0).bytes(600), expected, 9600)


def test_the_specifications_vectors():
    written = re.findall(r"```hex\n(.*?)```", (ROOT / "docs/serial.md").read_text(), re.DOTALL)
    counts = np.array([[0, -2048, 2048], [1, 2, -3]])
    assert list(map(bytes.fromhex, written)) == [
        encode_frame("cow7", 258, 1.5, 25, counts, XYZ, (1 / 2048, 0), speed=-1),
        encode_frame(
            "g", 65_535, 1.7e9, 20, counts[:1, :2], XYZ[:2], (1 / 2048, 0), BURST_END | UTC_TIME, 2.5, 3700, -80
        ),
    ]


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs Debian's gcc-arm-none-eabi")
def test_the_c_encoder_builds_for_cortex_m0_and_calls_nothing(tmp_path):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-Os", "-ffreestanding"]
    source, built = ROOT / "firmware_bridge/c/ethoedge_frame.c", tmp_path / "frame.o"
    subprocess.run(["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", *flags, "-c", source, "-o", built], check=True)
    assert subprocess.check_output(["arm-none-eabi-nm", "--undefined-only", built]) == b""
