"""Fuzz one decoder with atheris: `python benchmarks/fuzz.py csv|framed|witmotion -max_total_time=600`."""

import sys
import zlib

import atheris
import numpy as np

with atheris.instrument_imports(include=["ethoedge"]):
    from ethoedge.firmware_bridge.decoding import Batch, Decoder
    from ethoedge.firmware_bridge.framed import FramedDecoder, encode_frame
    from ethoedge.firmware_bridge.frames import CRC_BYTES, SYNC
    from ethoedge.firmware_bridge.lines import LineDecoder
    from ethoedge.firmware_bridge.witmotion import WitMotionDecoder, encode_witmotion

ACCELERATION_LINE = b"Acceleration X: 0.1, Y: 0.2, Z: 9.8 m/s^2\r\n"
ROTATION_LINE = b"Rotation X: 1.5, Y: -2.5, Z: 3.5 rad/s\r\n"
# Columns, and a good sample for them.
TEXT_FORMS = (
    ("ax,ay,az", b"0.1,0.2,1\n"),
    ("ax,ay,az,speed", b"0.1,0.2,1\n"),
    ("tag,time,ax,ay,az,battery,rssi", b"A4:C1:38,2024-01-01T00:00:00Z,X:0.1,Y:0.2,Z:1,3.7,-80\n"),
    ("millis,-,ax,ay", b"5000,ok,0.1,0.2\n"),
    ("ax,ay,az", ACCELERATION_LINE + ROTATION_LINE + b"Temperature: 24.10 degC\r\n\r\n"),
    ("ax,ay,az,gx,gy,gz", ACCELERATION_LINE + ROTATION_LINE),
    ("ax,ay,az,gx,gy,gz", b"a/g:\t8\t1498\t15923\t-60\t56\t-49\r\n"),
    ("ax,ay,az", b"\nAccelerometer:\n X = 0.1\n Y = 0.2\n Z = 1\n"),
    ("millis,ax,ay,az", b"# rate=25\nt:5000,acc-x (g):0.1,acc-y (g):0.2,acc-z (g):1\n"),
    ("tag,ax,ay,az", b"cow1,0.1,0.2,1\ncow12,0.1,0.2,1\n7,0.1,0.2,1\n"),
    ("tag,millis,ax,ay,az,gx,gy,gz", b"id=cowA t=5 " + ACCELERATION_LINE + ROTATION_LINE),
)
MOST_HELD_BYTES = 4096  # more than the longest frame or line
FUZZER_LIMITS = ["-timeout=10", "-rss_limit_mb=512", "-max_len=8192"]

# Random bytes seldom make a sample, so this byte in an input stands for a good one.
SAMPLE_MARK = b"\xfe"
GOOD_WITMOTION = encode_witmotion(np.ones((1, 6)))
GOOD_FRAME = encode_frame(
    tag="a", sequence=1, time=5.0, rate_hz=25, counts=np.ones((2, 3)), channels=("ax", "ay", "az"), scales=(1e-3, 0)
)
MOST_EDIT_BYTES = 12
IDLE_BIT = 0x80


def resealed(edits: bytes) -> bytes:
    """A good frame, changed by the (position, value) pairs in `edits`, with a CRC that lets it past the checksum."""
    body = bytearray(GOOD_FRAME[:-CRC_BYTES])
    for position, value in zip(edits[::2], edits[1::2]):
        body[len(SYNC) + position % (len(body) - len(SYNC))] = value
    return bytes(body) + zlib.crc32(body).to_bytes(CRC_BYTES, "little")


def with_samples(protocol: str, choice: int, noise: bytes) -> bytes:
    """`noise`, with a sample in `protocol` in place of each mark. For lines, `choice` picks the form."""
    *marked_parts, tail = noise.split(SAMPLE_MARK)
    stream = b""
    for part in marked_parts:
        if protocol == "framed":
            stream += part + resealed(part[:MOST_EDIT_BYTES])
        elif protocol == "csv":
            stream += part + TEXT_FORMS[choice % len(TEXT_FORMS)][1]
        else:
            stream += part + GOOD_WITMOTION
    return stream + tail


def make_decoder(protocol: str, choice: int) -> Decoder:
    """A decoder for `protocol`. For lines, `choice` picks the columns."""
    if protocol == "csv":
        return LineDecoder(TEXT_FORMS[choice % len(TEXT_FORMS)][0].split(","))
    return {"framed": FramedDecoder, "witmotion": WitMotionDecoder}[protocol]()


def check_batch(batch: Batch) -> None:
    """Fail unless `batch` is one that the gateway can take."""
    assert batch.values.shape == (len(batch.values), len(batch.channels))
    assert np.isfinite(batch.values[:, 0]).all()
    assert batch.times is None or len(batch.times) == len(batch.values)


def samples_by_tag(batches: list[Batch]) -> dict[str | None, list[tuple]]:
    """Each tag's samples in `batches`, and what came just before each, in a form that chunking must not change."""
    found: dict[str | None, list[tuple]] = {}
    for batch in batches:
        for place, sample in enumerate(batch.values):
            before = (batch.fresh, batch.lost) if place == 0 else (False, 0)
            found.setdefault(batch.tag, []).append((repr((sample + 0).tolist()), batch.rate_hz, *before))
    return found


def try_input(protocol: str, data: bytes) -> None:
    """Decode `data` as `protocol`. Its first byte picks the columns and the idling, and its second the chunk size."""
    if len(data) < 2:
        return
    choice = data[0]
    chunk_bytes = 1 + data[1] * 4
    stream = with_samples(protocol, choice, data[2:])
    decoder = make_decoder(protocol, choice)
    all_batches = []
    for start in range(0, len(stream) + chunk_bytes, chunk_bytes):  # The last chunk is empty.
        batches = decoder.feed(stream[start : start + chunk_bytes])
        if choice & IDLE_BIT:
            batches += decoder.idle()
        for batch in batches:
            check_batch(batch)
        all_batches += batches
        assert len(decoder.held) < MOST_HELD_BYTES
    if protocol == "csv":
        assert samples_by_tag(all_batches) == samples_by_tag(make_decoder(protocol, choice).feed(stream))


if __name__ == "__main__":
    chosen_protocol = sys.argv.pop(1)
    atheris.Setup([*sys.argv, *FUZZER_LIMITS], lambda data: try_input(chosen_protocol, data))
    atheris.Fuzz()
