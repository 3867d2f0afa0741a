"""The protocols by name, and a guess at what a port is really speaking."""

import re
from collections import Counter
from statistics import mode
from typing import Literal, get_args

from ethoedge.firmware_bridge.captions import Quantity, read_wording, split_numbers
from ethoedge.firmware_bridge.decoding import Decoder
from ethoedge.firmware_bridge.framed import FramedDecoder
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder

ProtocolName = Literal["csv", "framed", "witmotion"]
PROTOCOLS: tuple[str, ...] = get_args(ProtocolName)

_LEAST_WITMOTION_FRAMES = 4  # Noise can pass for one of these, as it cannot for a frame with a CRC-32.
_LEAST_TEXT_SHARE = 0.95  # A board prints a few odd bytes as it boots.
_USUAL_BAUDS = (9600, 115200)
_TEXT_BYTE = re.compile(rb"[ -~\t\r\n]")
_SEPARATOR = re.compile(rb"[\t;|]")


def diagnose(sample: bytes, protocol: str, baud: int) -> str:
    """The likely cause when bytes arrive and none decode.

    Args:
        sample: Some hundreds of those bytes.
        protocol: What the port is set to.
        baud: The speed that it is set to.
    """
    return f"bytes arrive, none valid: {_likely_cause(sample, protocol, baud)}"


def _likely_cause(sample: bytes, protocol: str, baud: int) -> str:
    if protocol != "framed" and _frames_in(sample, FramedDecoder()):
        return f"they look like the framed protocol, at this baud ({baud})"
    if protocol != "witmotion" and _frames_in(sample, WitMotionDecoder()) >= _LEAST_WITMOTION_FRAMES:
        return f"they look like the witmotion protocol, at this baud ({baud})"
    if len(_TEXT_BYTE.findall(sample)) > _LEAST_TEXT_SHARE * len(sample):
        return _cause_in_text(sample, baud)
    others = " or ".join(str(usual) for usual in _USUAL_BAUDS if usual != baud)
    return f"they fit no protocol, so the baud ({baud}) is likely wrong; try {others}"


def _frames_in(sample: bytes, decoder: Decoder) -> int:
    decoder.feed(sample)
    return decoder.valid


def _cause_in_text(sample: bytes, baud: int) -> str:
    whole_lines = sample.splitlines()[1:-1]
    if not whole_lines:
        return f"text with no line ends, so the baud ({baud}) is right; use println"
    shapes = [split_numbers(_SEPARATOR.sub(b",", line))[0] for line in whole_lines if line]
    wordings = [read_wording(shape, tag_position=None) for shape in shapes]
    widths = [sum(value.text == b"0" for value in wording.values) for wording in wordings]
    usual_width = mode(widths or [0])
    mentions = set().union(*(wording.mentions for wording in wordings))
    if usual_width and Quantity.ACCELERATION not in mentions:
        if Quantity.ROTATION in mentions:
            return "the lines' captions speak of rotation and not of acceleration; have the sketch print that too"
        kinds = Counter(wording.captions for wording, width in zip(wordings, widths) if width == usual_width)
        if sum(count > 1 for count in kinds.values()) > 1 and b"" not in kinds:
            return "several kinds of line take turns, and none says that it is acceleration; caption that one `Accel:`"
    return (
        f"they look like the csv protocol, at this baud ({baud}), with "
        f"{usual_width} numbers a line; set the protocol and the columns to match"
    )
