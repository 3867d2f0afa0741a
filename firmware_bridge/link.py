"""A serial port that is read on its own thread, and reopened for as long as it takes."""

import io
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import serial

_HEARTBEAT_S = 0.2
_RETRY_S = 0.25
_POLL_S = 0.01  # for URLs that have nothing to select on
_READ_BYTES = 1 << 16


class Chunk(NamedTuple):
    """Bytes, or a heartbeat without any, or the news that the link is down."""

    port: int
    data: bytes
    arrival: float  # time.monotonic()
    listened: float  # seconds spent waiting on the port so far: silence that the gateway did not cause by being busy
    error: str = ""


def open_port(url: str, baud: int) -> serial.SerialBase:
    return serial.serial_for_url(url, baudrate=baud, timeout=0, exclusive=True)


def _explain(error: Exception) -> str:
    causes = {
        "Permission denied": "permission denied; add the user to the dialout group",
        "No such file": "no such device; is it plugged in? Names under /dev/serial/by-path survive a replug",
        "exclusively lock": "another program has it open",
        "returned no data": "it was unplugged, or another program is reading it",
    }
    return next((said for cause, said in causes.items() if cause in str(error)), str(error))


class Link(threading.Thread):
    def __init__(self, number: int, url: str, baud: int, deliver: Callable[[Chunk], None]) -> None:
        super().__init__(name=url, daemon=True)
        self._number, self._url, self._baud, self._deliver = number, url, baud, deliver
        self._listened = 0.0
        self.tried, self.stopping = threading.Event(), threading.Event()

    def run(self) -> None:
        while not self.stopping.is_set():
            port = None
            try:
                port = open_port(self._url, self._baud)
                self._send(b"")
                self.tried.set()
                self._read(port)
            except Exception as error:  # An unplug raises SerialException, OSError or termios.error, by call.
                self._send(b"", _explain(error))
                self.tried.set()
            finally:
                if port is not None:
                    with suppress(Exception):
                        port.close()
            self.stopping.wait(_RETRY_S)

    def _send(self, data: bytes, error: str = "") -> None:
        self._deliver(Chunk(self._number, data, time.monotonic(), self._listened, error))

    def _read(self, port: serial.SerialBase) -> None:
        poller = select.poll()
        try:
            poller.register(port.fileno(), select.POLLIN)
        except io.UnsupportedOperation:
            port.timeout = _POLL_S
        reported = self._listened
        while not self.stopping.is_set():
            began = time.monotonic()
            data = port.read(_READ_BYTES) if port.timeout or poller.poll(_HEARTBEAT_S * 1000) else b""
            self._listened += min(time.monotonic() - began, _HEARTBEAT_S)
            if data or self._listened - reported >= 0.9 * _HEARTBEAT_S:
                self._send(data)
                reported = self._listened
