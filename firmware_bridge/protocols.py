"""The protocols by name, and a guess at what a port is really speaking."""

import re
from collections import Counter
from typing import Literal, get_args

from ethoedge.firmware_bridge.framed import FramedDecoder
from ethoedge.firmware_bridge.witmotion import WitMotionDecoder

Protocol = Literal["csv", "framed", "witmotion"]
PROTOCOLS: tuple[str, ...] = get_args(Protocol)


def diagnose(sample: bytes, protocol: str, baud: int) -> str:
    """The likely cause when bytes arrive and none decode."""
    for name, decoder, least in (("framed", FramedDecoder(), 1), ("witmotion", WitMotionDecoder(), 4)):
        decoder.feed(sample)
        if decoder.valid >= least and name != protocol:
            return f"bytes arrive, none valid: they look like the {name} protocol, at this baud ({baud})"
    if len(re.findall(rb"[ -~\t\r\n]", sample)) > 0.95 * len(sample):
        counts = Counter(len(re.findall(rb"-?\d+\.?\d*", line)) for line in sample.splitlines()[1:-1])
        if not counts:
            return f"bytes arrive, none valid: text with no line ends, so the baud ({baud}) is right; use println"
        return (
            f"bytes arrive, none valid: they look like the csv protocol, at this baud ({baud}), with "
            f"{counts.most_common(1)[0][0]} numbers a line; set the protocol and the columns to match"
        )
    others = " or ".join(str(rate) for rate in (9600, 115200) if rate != baud)
    return f"bytes arrive, none valid: they fit no protocol, so the baud ({baud}) is likely wrong; try {others}"
