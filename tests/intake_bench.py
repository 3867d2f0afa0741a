"""An intake whose ports are fed by hand, and the windows of 20 samples at 20 Hz that its tags give."""

import time
from collections import defaultdict
from unittest.mock import patch

import numpy as np
from kit import XYZ
from rig import EPOCH

from ethoedge.edge.config import PortSettings, Sources
from ethoedge.edge.intake.receiving import Intake
from ethoedge.edge.tags.tag import Tag
from ethoedge.firmware_bridge.framed import encode_frame
from ethoedge.firmware_bridge.link import Chunk
from ethoedge.signals.spec import SignalSpec

LINE = b"0.1,0.1,1\n"
TEXT = PortSettings(url="p")
NAMED_TEXT = PortSettings(url="p", columns=["tag", *XYZ])
TIMED_TEXT = PortSettings(url="p", columns=["millis", *XYZ])
FRAMED = PortSettings(url="p", protocol="framed")
OTHER_FRAMED = PortSettings(url="q", protocol="framed")


class Bench:
    """Its clock stands at the moment of the last feed. Times of windows are seconds from the moment 0."""

    def __init__(self, *ports, assumed_hz=20, folder=None, now=0.0, **settings):
        self.now = now
        self.clock_error = 0.0
        with self._clock():
            self.intake = Intake(Sources(list(ports), **settings), XYZ, assumed_hz, folder)
        self.samples = []
        self.tags = {}
        self.first_axis_by_tag = {}
        self.starts = defaultdict(list)
        self.completed = defaultdict(list)  # the moment at which each window came out

    def _clock(self):
        return patch.multiple(time, monotonic=lambda: self.now, time=lambda: EPOCH + self.now + self.clock_error)

    def feed(self, moment, data, port=0, error=""):
        self.now = moment
        self.intake.arrivals.put(Chunk(port=port, data=data, arrival=moment, listened=moment, error=error))
        with self._clock():
            self._cut(self.intake.samples())

    def play(self, deliveries, linger=12):
        """Feed (moment, data, port) in order of time, and then heartbeats for `linger` seconds."""
        for delivery in sorted(deliveries, key=lambda delivery: delivery[0]):
            if delivery[0] > self.now + 2:
                self.feed(self.now + 1, b"")
            self.feed(*delivery)
        for _ in range(linger):
            self.feed(self.now + 1, b"")
        return self

    def stop(self):
        with self._clock():
            self._cut(self.intake.finish())

    def problem(self, name):
        tag = self.tags[name]
        tag.explain_silence(tag.source)
        return tag.sensor.problem

    def _cut(self, arrived):
        for samples in arrived:
            self.samples.append(samples)
            name = samples.source.name
            if name not in self.tags:
                self.tags[name] = Tag(name, SignalSpec(XYZ, 20, 20), min_bout_seconds=0)
            for windows in self.tags[name].cut(samples):
                self.first_axis_by_tag.setdefault(name, []).extend(windows.values[:, 0].tolist())
                self.starts[name] += (windows.start - EPOCH).tolist()
                self.completed[name] += [self.now] * len(windows)


def frame(tag, sequence, start, length=20, flags=0, value=None):
    """Every count is the sequence number, unless a `value` is given, and is one g."""
    counts = np.full((length, 3), sequence if value is None else value)
    return encode_frame(
        tag=tag, sequence=sequence, time=start, rate_hz=20, counts=counts, channels=XYZ, scales=(1, 0), flags=flags
    )
