"""The two ends of a port: a link that reads it, and a pty that stands in for a tag."""

import queue
import shutil
import socket
import subprocess
import sys
from pathlib import Path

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


def test_a_network_port_gives_up_on_a_silent_far_end_within_a_minute():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = open_port(f"socket://127.0.0.1:{server.getsockname()[1]}", BAUD)
        with port, socket.fromfd(port.fileno(), socket.AF_INET, socket.SOCK_STREAM) as connection:
            assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            options = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT, socket.TCP_USER_TIMEOUT)
            idle, interval, probes, timeout_ms = (connection.getsockopt(socket.IPPROTO_TCP, each) for each in options)
    assert idle + interval * probes == timeout_ms / 1000 <= 60


@pytest.mark.parametrize("scheme", ["socket", "rfc2217"])
def test_a_link_comes_back_after_its_far_end_loses_power(scheme):
    private_network = ["unshare", "--map-root-user", "--net"]
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.run([*private_network, "true"]).returncode:
        pytest.skip("needs ip, and leave to make a network namespace")
    far_end = [sys.executable, Path(__file__).with_name("far_end.py"), scheme]
    done = subprocess.run([*private_network, *far_end], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "data",
        "the far end does not answer; has it lost power or its network?",
        "data",
    ]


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
