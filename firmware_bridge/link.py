"""A serial port that is read on its own thread, and reopened for as long as it takes."""

import io
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import serial

_HEARTBEAT_SECONDS = 0.2  # how often a quiet port reports, so that the gateway can time a silence
_HEARTBEAT_DUE_SECONDS = 0.9 * _HEARTBEAT_SECONDS  # A wait may end a little early.
_RETRY_SECONDS = 0.25
_READ_TIMEOUT_SECONDS = 0.01  # for URLs that have nothing to select on
_READ_BYTES = 1 << 16

# A far end that loses power says nothing, and looks like a quiet tag. Unanswered probes end the link after 30 s.
_QUIET_SECONDS_BEFORE_PROBES = 10
_SECONDS_BETWEEN_PROBES = 5
_PROBES = 4

_NO_ANSWER = "the far end does not answer; has it lost power or its network?"
# Words in the system's or pyserial's message, and what to tell an operator in its place.
_EXPLANATIONS = {
    "Permission denied": "permission denied; add the user to the dialout group",
    "No such file": "no such device; is it plugged in? Names under /dev/serial/by-path survive a replug",
    "exclusively lock": "another program has it open",
    "timed out": _NO_ANSWER,
    "reader thread died": _NO_ANSWER,  # all that rfc2217:// says of a lost connection
    "returned no data": "it was unplugged, or another program is reading it",
}


class Chunk(NamedTuple):
    """Bytes, or a heartbeat without any, or the news that the link is down."""

    port: int  # the number of the link
    data: bytes
    arrival: float  # time.monotonic()
    listened: float  # seconds spent waiting on the port so far: silence that the gateway did not cause by being busy
    error: str = ""  # why the link is down


def open_port(url: str, baud: int) -> "serial.SerialBase":
    """Open `url`, a device or a pyserial URL, at `baud`. It is locked against other programs, and reads never wait."""
    import serial  # It needs the system's terminal library, which commands that open no port must not.

    port = serial.serial_for_url(url, baudrate=baud, timeout=0, exclusive=True)
    connection = getattr(port, "_socket", None)  # pyserial has no public way to that of socket:// or rfc2217://.
    if connection is not None:
        _keep_alive(connection)
    return port


def _keep_alive(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {
        "TCP_KEEPIDLE": _QUIET_SECONDS_BEFORE_PROBES,
        "TCP_KEEPALIVE": _QUIET_SECONDS_BEFORE_PROBES,  # macOS's name for it
        "TCP_KEEPINTVL": _SECONDS_BETWEEN_PROBES,
        "TCP_KEEPCNT": _PROBES,
        # No probes are sent while bytes wait to be acknowledged, as rfc2217's replies may.
        "TCP_USER_TIMEOUT": 1000 * (_QUIET_SECONDS_BEFORE_PROBES + _PROBES * _SECONDS_BETWEEN_PROBES),
    }
    for name, value in options.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _explain(error: Exception) -> str:
    message = str(error)
    for words, explanation in _EXPLANATIONS.items():
        if words in message:
            return explanation
    return message


class Link(threading.Thread):
    """The thread that reads one port.

    Args:
        number: Marks this link's chunks.
        url: A device or a pyserial URL.
        baud: The port's speed.
        deliver: Takes each chunk, on this thread. It may block.

    Attributes:
        tried: Is set once the port has opened, or failed to, for the first time.
        stopping: Set it to end the thread.
    """

    def __init__(self, number: int, url: str, baud: int, deliver: Callable[[Chunk], None]) -> None:
        super().__init__(name=url, daemon=True)
        self._number = number
        self._url = url
        self._baud = baud
        self._deliver = deliver
        self._listened = 0.0
        self.tried = threading.Event()
        self.stopping = threading.Event()

    def run(self) -> None:
        """Read until told to stop, opening the port again after each failure."""
        while not self.stopping.is_set():
            self._open_and_read()
            self.stopping.wait(_RETRY_SECONDS)

    def _open_and_read(self) -> None:
        port = None
        try:
            port = open_port(self._url, self._baud)
            self._send(b"")  # A heartbeat says that the link is up.
            self.tried.set()
            self._read(port)
        except Exception as error:  # An unplug raises SerialException, OSError or termios.error, by call.
            self._send(b"", error=_explain(error))
            self.tried.set()
        finally:
            if port is not None:
                with suppress(Exception):
                    port.close()

    def _read(self, port: "serial.SerialBase") -> None:
        poller = select.poll()
        try:
            poller.register(port.fileno(), select.POLLIN)
        except io.UnsupportedOperation:
            port.timeout = _READ_TIMEOUT_SECONDS  # The read itself must then wait.
        listened_at_last_chunk = self._listened
        while not self.stopping.is_set():
            began = time.monotonic()
            may_read = port.timeout or poller.poll(_HEARTBEAT_SECONDS * 1000)
            data = port.read(_READ_BYTES) if may_read else b""
            # Any longer, and this thread was held up, which is not the tag's silence.
            self._listened += min(time.monotonic() - began, _HEARTBEAT_SECONDS)
            if data or self._listened - listened_at_last_chunk >= _HEARTBEAT_DUE_SECONDS:
                self._send(data)
                listened_at_last_chunk = self._listened

    def _send(self, data: bytes, error: str = "") -> None:
        chunk = Chunk(port=self._number, data=data, arrival=time.monotonic(), listened=self._listened, error=error)
        self._deliver(chunk)
