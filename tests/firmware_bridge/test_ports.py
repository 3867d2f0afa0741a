"""The two ends of a port: a link that reads it, and a pty that stands in for a tag."""

import queue

import pytest

from ethoedge import UserError
from ethoedge.firmware_bridge.link import Link, open_port
from ethoedge.firmware_bridge.outlet import Pty, port_writer

BAUD = 115200
PATIENCE_SECONDS = 30


def next_chunk(chunks, wanted):
    """Skip chunks until one is wanted."""
    for _ in range(200):
        chunk = chunks.get(timeout=PATIENCE_SECONDS)
        if wanted(chunk):
            return chunk
    pytest.fail("the link never sent such a chunk")


def test_a_link_waits_for_its_device_and_outlives_a_replug(tmp_path):
    chunks = queue.Queue()
    link = Link(number=3, url=str(tmp_path / "tty"), baud=BAUD, deliver=chunks.put)
    link.start()
    try:
        assert "is it plugged in?" in chunks.get(timeout=PATIENCE_SECONDS).error
        for sent in (b"a", b"b"):
            pty = Pty(tmp_path / "tty")
            connected = next_chunk(chunks, lambda chunk: not chunk.error)
            heartbeat = chunks.get(timeout=PATIENCE_SECONDS)
            assert heartbeat.data == b""
            assert heartbeat.listened > connected.listened
            pty.write(sent)
            received = next_chunk(chunks, lambda chunk: chunk.data)
            assert (received.port, received.data) == (3, sent)
            pty.close()
            next_chunk(chunks, lambda chunk: chunk.error)
    finally:
        link.stopping.set()
        link.join()


def test_a_pty_knows_when_its_reader_comes_and_goes(tmp_path):
    (tmp_path / "tty").symlink_to(tmp_path / "left by a crash")
    pty = Pty(tmp_path / "tty")
    with pytest.raises(UserError, match="nothing opened"):
        pty.wait_for_reader(timeout=0)
    with open_port(str(pty.link), BAUD):
        assert pty.has_reader()
    with pytest.raises(BrokenPipeError):
        pty.write(bytes(1 << 20))
    pty.close()
    assert not list(tmp_path.iterdir())


def test_a_replay_never_writes_over_a_file(tmp_path):
    recording = tmp_path / "cow.csv"
    recording.write_text("precious")
    with pytest.raises(UserError, match="not a serial port"), port_writer(str(recording), BAUD, on_wait=print):
        pass
    assert recording.read_text() == "precious"
