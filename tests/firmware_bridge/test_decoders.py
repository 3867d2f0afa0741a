"""What every decoder promises, and telling one protocol from another."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import XYZ, wobble

from ethoedge.firmware_bridge.framed import FramedDecoder, encode_frame
from ethoedge.firmware_bridge.lines import LineDecoder, encode_lines
from ethoedge.firmware_bridge.protocols import diagnose
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder, encode_witmotion

VALUES = wobble(40, channels=6)
ACCELERATIONS = VALUES[:, :3]


def framed_stream():
    frames = [
        encode_frame("a", number, time=number * 0.4, rate_hz=10, counts=counts, channels=XYZ, scales=(1e-3, 0))
        for number, counts in enumerate(np.split((ACCELERATIONS * 1000).round(), 10))
    ]
    return b"".join(frames)


def combined_witmotion_stream():
    counts = np.rint(VALUES * [2048, 2048, 2048, 16.384, 16.384, 16.384]).astype("<i2")
    return b"".join(b"\x55\x61" + sample.tobytes() + bytes(6) for sample in counts)


STREAMS = {
    "csv": encode_lines(ACCELERATIONS),
    "framed": framed_stream(),
    "witmotion": encode_witmotion(VALUES),
    "witmotion 55 61": combined_witmotion_stream(),
}
LONGEST = max(len(stream) for stream in STREAMS.values())


def decoder_for(stream_name):
    if stream_name == "csv":
        return LineDecoder(XYZ)
    return FramedDecoder() if stream_name == "framed" else WitMotionDecoder()


def stretches(decoder, chunks):
    """The accelerations in each unbroken stretch."""
    batches = [batch for chunk in chunks for batch in decoder.feed(chunk)] + decoder.idle()
    found = [[]]
    for batch in batches:
        if batch.fresh:
            found.append([])
        found[-1] += batch.values[:, :3].tolist()
    return [stretch for stretch in found if stretch]


@given(name=st.sampled_from(sorted(STREAMS)), cuts=st.lists(st.integers(0, LONGEST)))
def test_any_chunking_gives_one_unbroken_stretch(name, cuts):
    edges = [0, *sorted(cuts), LONGEST]
    chunks = [STREAMS[name][start:stop] for start, stop in pairwise(edges)]
    (found,) = stretches(decoder_for(name), chunks)
    np.testing.assert_allclose(found, ACCELERATIONS, atol=1e-3)


@pytest.mark.parametrize("name", STREAMS)
def test_a_byte_at_a_time_gives_one_unbroken_stretch(name):
    decoder = decoder_for(name)
    (found,) = stretches(decoder, [bytes([byte]) for byte in STREAMS[name]])
    np.testing.assert_allclose(found, ACCELERATIONS, atol=1e-3)
    assert decoder.invalid == 0


@given(name=st.sampled_from(sorted(STREAMS)), noise=st.binary(max_size=300))
def test_decoders_find_their_way_back_after_noise(name, noise):
    last_stretch = stretches(decoder_for(name), [noise, STREAMS[name]])[-1]
    np.testing.assert_allclose(last_stretch[-36:], ACCELERATIONS[-36:], atol=1e-3)


@pytest.mark.parametrize(
    ("sent", "configured", "named"),
    [
        ("witmotion 55 61", "framed", "the witmotion protocol"),
        ("witmotion", "csv", "the witmotion protocol"),
        ("framed", "csv", "the framed protocol"),
        ("csv", "witmotion", "the csv protocol, at this baud (9600), with 3 numbers a line"),
    ],
)
def test_the_wrong_protocol_is_diagnosed(sent, configured, named):
    assert named in diagnose(STREAMS[sent], configured, 9600)


def test_noise_is_put_down_to_the_baud_and_endless_text_to_the_sketch():
    assert diagnose(np.random.default_rng(0).bytes(600), "csv", 9600).endswith("try 115200")
    assert diagnose(b"0.1,0.2,1.0," * 50, "csv", 9600).endswith("use println")
