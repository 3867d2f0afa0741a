import math
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import ROOT, XYZ

from ethoedge import UserError
from ethoedge.firmware_bridge.framed import FramedDecoder, encode_frame
from ethoedge.firmware_bridge.frames import BURST_END, UTC_TIME

SAMPLE_COUNT_OFFSET = 4


def frame(number, value=None, **changes):
    """A tag's frame of that number: four samples at 10 Hz, which all read as the number unless `value` is given."""
    fields = {
        "tag": "cow",
        "sequence": number,
        "time": number * 0.4,
        "rate_hz": 10,
        "counts": np.full((4, 3), number % 1000 if value is None else value),
        "channels": XYZ,
        "scales": (1, 0),
    }
    return encode_frame(**(fields | changes))


def decode(*frames):
    return FramedDecoder().feed(b"".join(frames))


def stretches(batches):
    """What each frame reads as, in each unbroken stretch."""
    found = []
    for batch in batches:
        if batch.fresh:
            found.append([])
        found[-1] += batch.values[::4, 0].tolist()
    return found


def specified_vectors():
    written = re.findall(r"```hex\n(.*?)```", (ROOT / "docs/serial.md").read_text(), re.DOTALL)
    return [bytes.fromhex(text) for text in written]


def test_the_specifications_vectors_are_encoded():
    plain = encode_frame(
        tag="cow7",
        sequence=258,
        time=1.5,
        rate_hz=25,
        counts=np.array([[0, -2048, 2048], [1, 2, -3]]),
        channels=XYZ,
        scales=(1 / 2048, 0),
        speed=-1,
    )
    full = encode_frame(
        tag="g",
        sequence=65_535,
        time=1.7e9,
        rate_hz=20,
        counts=np.array([[0, -2048]]),
        channels=("ax", "ay"),
        scales=(1 / 2048, 0),
        flags=BURST_END | UTC_TIME,
        speed=2.5,
        battery_mv=3700,
        rssi=-80,
    )
    assert [plain, full] == specified_vectors()


def test_the_specifications_vectors_are_decoded():
    plain, full = decode(*specified_vectors())
    assert (plain.tag, plain.frame_times[0], plain.rate_hz, plain.utc, plain.ends) == ("cow7", 1.5, 25, False, False)
    assert (plain.battery, plain.rssi) == (None, None)
    np.testing.assert_array_equal(plain.values, [[0, -1, 1, math.nan], [1 / 2048, 2 / 2048, -3 / 2048, math.nan]])
    assert (full.tag, full.frame_times[0], full.rate_hz, full.utc, full.ends) == ("g", 1.7e9, 20, True, True)
    assert (full.battery, full.rssi) == (3.7, -80)
    assert (full.channels, full.values.tolist()) == (("ax", "ay", "speed"), [[0, -1, 2.5]])


def test_each_sensor_has_its_own_scale():
    sent = frame(0, counts=np.array([[8, 8, -8]]), channels=("az", "gx", "gz"), scales=(0.25, 4))
    assert sent[5] == 0b101100  # the axis mask
    (batch,) = decode(sent)
    assert (batch.channels, batch.values[0, :3].tolist()) == (("az", "gx", "gz", "speed"), [2, 32, -32])


def test_a_fix_goes_with_its_frames_first_sample_and_the_latest_battery_is_kept():
    (batch,) = decode(frame(0, battery_mv=3700), frame(1, speed=2.5, battery_mv=3600), frame(2, speed=-1))
    expected_speeds = np.full(12, math.nan)
    expected_speeds[4] = 2.5
    np.testing.assert_array_equal(batch.values[:, batch.channels.index("speed")], expected_speeds)
    assert (batch.battery, batch.frames) == (3.6, 3)


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        pytest.param([frame(5), frame(6), frame(9)], [[5, 6], [9]], id="lost"),
        pytest.param([frame(65_400), frame(65_403)], [[400], [403]], id="lost just before the wrap"),
        pytest.param([frame(65_200), frame(65_537)], [[200], [537]], id="lost over the wrap"),
        pytest.param([frame(0), frame(2), frame(1), frame(3), frame(4)], [[0], [2], [1], [3, 4]], id="late"),
        pytest.param([frame(65_535), frame(65_536)], [[535, 536]], id="wrapped"),
        pytest.param([frame(0), frame(1), frame(0, 7), frame(1, 8)], [[0, 1], [7, 8]], id="rebooted"),
        pytest.param([frame(60_000), frame(0)], [[0], [0]], id="rebooted near the wrap"),
        pytest.param([frame(0), frame(1, time=60)], [[0], [1]], id="paused"),
        # The tolerance is 0.75 + 4 * 0.02 periods, which is 0.083 s.
        pytest.param([frame(0), frame(1, time=0.482)], [[0, 1]], id="just in time"),
        pytest.param([frame(0), frame(1, time=0.484)], [[0], [1]], id="just too late"),
        pytest.param([frame(0), frame(1, time=0.316)], [[0], [1]], id="just too early"),
        pytest.param([frame(0, flags=BURST_END), frame(1)], [[0], [1]], id="new burst"),
        pytest.param([frame(0), frame(1, rate_hz=20)], [[0], [1]], id="new rate"),
        pytest.param([frame(0), frame(1, channels=("ax", "ay", "gz"))], [[0], [1]], id="new axes"),
        pytest.param([frame(0), frame(1, scales=(2, 0))], [[0, 2]], id="new scales"),
    ],
)
def test_sequence_troubles(frames, expected, at_once):
    decoder = FramedDecoder()
    chunks = [b"".join(frames)] if at_once else frames
    batches = [batch for chunk in chunks for batch in decoder.feed(chunk)]
    assert stretches(batches) == expected
    assert (decoder.valid, decoder.invalid) == (len(frames), 0)


def test_interleaved_tags_get_a_batch_each():
    cow, ewe = decode(frame(0), frame(7, tag="ewe"), frame(1), frame(8, tag="ewe"))
    assert (cow.tag, stretches([cow])) == ("cow", [[0, 1]])
    assert (ewe.tag, stretches([ewe])) == ("ewe", [[7, 8]])


def test_endless_strangers_take_bounded_memory():
    decoder = FramedDecoder(max_tags=2)
    decoder.feed(b"".join(frame(0, tag=name) for name in "abcdefg"))
    assert list(decoder._sequences) == [b"d", b"e", b"f", b"g"]


@given(position=st.integers(0, len(frame(0)) - 1), flipped_bits=st.integers(1, 255))
def test_a_damaged_frame_is_dropped_and_never_stitched_over(position, flipped_bits):
    damaged = bytearray(frame(2))
    damaged[position] ^= flipped_bits
    decoder = FramedDecoder()
    batches = decoder.feed(frame(0) + frame(1) + damaged + frame(3) + frame(4)) + decoder.idle()
    assert stretches(batches) == [[0, 1], [3, 4]]
    assert decoder.invalid == 1


def test_silence_frees_frames_behind_a_damaged_length_and_keeps_half_a_frame():
    too_long = bytearray(frame(0))
    too_long[SAMPLE_COUNT_OFFSET] = 200
    decoder = FramedDecoder()
    assert decoder.feed(too_long + frame(1) + frame(2)[:50]) == []
    assert stretches(decoder.idle() + decoder.idle() + decoder.feed(frame(2)[50:])) == [[1, 2]]


@pytest.mark.parametrize(
    "nonsense", [{"rate_hz": 0}, {"rate_hz": math.nan}, {"scales": (-1, 0)}, {"scales": (1, math.inf)}, {"flags": 4}]
)
def test_a_frame_with_a_right_checksum_must_still_make_sense(nonsense):
    decoder = FramedDecoder()
    assert stretches(decoder.feed(frame(0, **nonsense) + frame(1))) == [[1]]
    assert decoder.invalid == 1


@pytest.mark.parametrize("tag", ["", "x" * 33, "two\nlines"])
def test_a_name_that_no_decoder_would_take_is_not_encoded(tag):
    with pytest.raises(UserError, match="1 to 32 bytes of printable text"):
        frame(0, tag=tag)


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs Debian's gcc-arm-none-eabi")
def test_the_c_encoder_builds_for_cortex_m0_and_calls_nothing(tmp_path):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-Os", "-ffreestanding"]
    source = ROOT / "firmware_bridge/c/ethoedge_frame.c"
    built = tmp_path / "frame.o"
    subprocess.run(["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", *flags, "-c", source, "-o", built], check=True)
    assert subprocess.check_output(["arm-none-eabi-nm", "--undefined-only", built]) == b""
