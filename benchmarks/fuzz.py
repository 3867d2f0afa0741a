"""Fuzz one decoder with atheris: `python benchmarks/fuzz.py csv|framed|witmotion -max_total_time=600`."""

import sys
import zlib

import atheris
import numpy as np

with atheris.instrument_imports(include=["ethoedge"]):
    from ethoedge.firmware_bridge.framed import SYNC, FramedDecoder, encode_frame
    from ethoedge.firmware_bridge.lines import LineDecoder
    from ethoedge.firmware_bridge.witmotion import WitMotionDecoder, encode_witmotion

COLUMN_LISTS = ("ax,ay,az", "ax,ay,az,speed", "tag,time,ax,ay,az,battery,rssi", "millis,-,ax,ay")
MOST_HELD = 4096
FRAME = encode_frame("a", 1, 5.0, 25, np.ones((2, 3)), ("ax", "ay", "az"), (1e-3, 0))[:-4]
_FILLER = {"csv": b"0.1,0.2,1\n", "witmotion": encode_witmotion(np.ones((1, 6)))}


def resealed(edit: bytes) -> bytes:
    """A good frame with some bytes changed and its CRC made right, so that the fuzzer gets past the checksum."""
    frame = bytearray(FRAME)
    for at, value in zip(edit[::2], edit[1::2]):
        frame[len(SYNC) + at % (len(frame) - len(SYNC))] = value
    return bytes(frame) + zlib.crc32(frame).to_bytes(4, "little")


def try_input(data: bytes) -> None:
    if len(data) < 2:
        return
    decoder = {
        "csv": lambda: LineDecoder(COLUMN_LISTS[data[0] % len(COLUMN_LISTS)].split(",")),
        "framed": FramedDecoder,
        "witmotion": WitMotionDecoder,
    }[PROTOCOL]()
    parts = data[2:].split(b"\xfe")
    stream = b"".join(part + (_FILLER.get(PROTOCOL) or resealed(part[:12])) for part in parts[:-1]) + parts[-1]
    step = 1 + data[1] * 4
    for at in range(0, len(stream) + step, step):
        for batch in decoder.feed(stream[at : at + step]) + (decoder.idle() if data[0] > 127 else []):
            assert batch.values.shape == (len(batch.values), len(batch.channels))
            assert np.isfinite(batch.values[:, 0]).all()
            assert batch.times is None or len(batch.times) == len(batch.values)
        assert len(decoder.held) < MOST_HELD


if __name__ == "__main__":
    PROTOCOL = sys.argv.pop(1)
    atheris.Setup([*sys.argv, "-timeout=10", "-rss_limit_mb=512", "-max_len=8192"], try_input)
    atheris.Fuzz()
