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

COLUMN_LISTS = ("ax,ay,az", "ax,ay,az,speed", "tag,time,ax,ay,az,battery,rssi", "millis,-,ax,ay")
MOST_HELD_BYTES = 4096  # more than the longest frame or line
FUZZER_LIMITS = ["-timeout=10", "-rss_limit_mb=512", "-max_len=8192"]

# Random bytes seldom make a sample, so this byte in an input stands for a good one.
SAMPLE_MARK = b"\xfe"
GOOD_LINE = b"0.1,0.2,1\n"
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


def with_samples(protocol: str, noise: bytes) -> bytes:
    """`noise`, with a sample in `protocol` in place of each mark."""
    *marked_parts, tail = noise.split(SAMPLE_MARK)
    stream = b""
    for part in marked_parts:
        if protocol == "framed":
            stream += part + resealed(part[:MOST_EDIT_BYTES])
        elif protocol == "csv":
            stream += part + GOOD_LINE
        else:
            stream += part + GOOD_WITMOTION
    return stream + tail


def make_decoder(protocol: str, choice: int) -> Decoder:
    """A decoder for `protocol`. For lines, `choice` picks the columns."""
    if protocol == "csv":
        return LineDecoder(COLUMN_LISTS[choice % len(COLUMN_LISTS)].split(","))
    return {"framed": FramedDecoder, "witmotion": WitMotionDecoder}[protocol]()


def check_batch(batch: Batch) -> None:
    """Fail unless `batch` is one that the gateway can take."""
    assert batch.values.shape == (len(batch.values), len(batch.channels))
    assert np.isfinite(batch.values[:, 0]).all()
    assert batch.times is None or len(batch.times) == len(batch.values)


def try_input(protocol: str, data: bytes) -> None:
    """Decode `data` as `protocol`. Its first byte picks the columns and the idling, and its second the chunk size."""
    if len(data) < 2:
        return
    choice = data[0]
    chunk_bytes = 1 + data[1] * 4
    stream = with_samples(protocol, data[2:])
    decoder = make_decoder(protocol, choice)
    for start in range(0, len(stream) + chunk_bytes, chunk_bytes):  # The last chunk is empty.
        batches = decoder.feed(stream[start : start + chunk_bytes])
        if choice & IDLE_BIT:
            batches += decoder.idle()
        for batch in batches:
            check_batch(batch)
        assert len(decoder.held) < MOST_HELD_BYTES


if __name__ == "__main__":
    chosen_protocol = sys.argv.pop(1)
    atheris.Setup([*sys.argv, *FUZZER_LIMITS], lambda data: try_input(chosen_protocol, data))
    atheris.Fuzz()
