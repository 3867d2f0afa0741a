import time

import pytest
from rig import EPOCH, example_samples, frames


class HandClock:
    """Time that passes only when a test says so."""

    def __init__(self):
        self.now = 1000.0

    def monotonic(self):
        return self.now

    def utc(self):
        return EPOCH + self.now - 1000


@pytest.fixture
def clock(monkeypatch):
    clock = HandClock()
    monkeypatch.setattr(time, "monotonic", clock.monotonic)
    monkeypatch.setattr(time, "time", clock.utc)
    return clock


@pytest.fixture
def send_windows(rig, bundle):
    """Writes the tag "cow"'s next windows to the rig's pty, in frames of half a window."""
    frames_sent = 0

    def send(count):
        nonlocal frames_sent
        batch = list(frames(bundle, "cow", example_samples(bundle, count), bundle.signal.window // 2, frames_sent))
        frames_sent += len(batch)
        rig.pty.write(b"".join(batch))

    return send
