"""Where a replay writes: a serial port, or a pseudo-terminal that stands in for one."""

import errno
import math
import os
import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.platforms import require_pty
from ethoedge.firmware_bridge.link import open_port

_WINDOWS_PORT = re.compile(r"COM\d+", re.IGNORECASE)
_READER_POLL_SECONDS = 0.01
_SETTLE_SECONDS = 0.1  # pyserial empties the buffer just after it opens a port.
_ROOM_WAIT_MS = 1000  # for a slow reader to make room, before the write is tried again
_DRAIN_SECONDS = 1.0  # Closing a pty discards what its reader has not yet taken.


class Pty:
    """A pseudo-terminal that stands in for a serial device.

    Args:
        link: The path that readers open. It becomes a symbolic link, and replaces one left by an earlier pty.
    """

    def __init__(self, link: Path) -> None:
        require_pty("making a new port")
        import tty

        self.link = link
        self._writing_end, reading_end = os.openpty()
        tty.setraw(reading_end)
        if link.is_symlink():
            link.unlink(missing_ok=True)
        link.symlink_to(os.ttyname(reading_end))
        os.close(reading_end)  # so that the pty reads as hung up until a reader opens it
        os.set_blocking(self._writing_end, False)
        self._poller = select.poll()
        self._poller.register(self._writing_end, select.POLLOUT)

    def has_reader(self) -> bool:
        """Whether a program has the pty open."""
        return not self._is_hung_up(wait_ms=0)

    def wait_for_reader(self, timeout: float = math.inf) -> None:
        """Wait until a program is ready to read, and refuse to go on after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not self.has_reader():
            if time.monotonic() > deadline:
                raise UserError(f"nothing opened {self.link} within {timeout:g} s")
            time.sleep(_READER_POLL_SECONDS)
        time.sleep(_SETTLE_SECONDS)

    def write(self, data: bytes) -> None:
        """Write all of `data`, as fast as the reader takes it."""
        unwritten = memoryview(data)
        while unwritten:
            try:
                written = os.write(self._writing_end, unwritten)
            except BlockingIOError:
                if self._is_hung_up(wait_ms=_ROOM_WAIT_MS):
                    raise BrokenPipeError(errno.EPIPE, "the reader closed the port", str(self.link)) from None
            else:
                unwritten = unwritten[written:]

    def close(self) -> None:
        """Remove the pty, which to its reader is a pulled cable."""
        self.link.unlink(missing_ok=True)
        os.close(self._writing_end)

    def _is_hung_up(self, wait_ms: int) -> bool:
        """Whether there is no reader, after waiting for that or for room to write."""
        return any(events & select.POLLHUP for _, events in self._poller.poll(wait_ms))


@contextmanager
def port_writer(url: str, baud: int, on_wait: Callable[[], None]) -> Iterator[Callable[[bytes], object]]:
    """Give a function that writes to a port, or to a new pty if nothing has that name.

    Args:
        url: A device, a pyserial URL, or a path for a pty.
        baud: The speed of a real port.
        on_wait: Is called when a pty has been made, before the wait for its reader.
    """
    path = Path(url)
    if path.is_file() or path.is_dir():
        raise UserError(f"{url} is not a serial port; name a device, or a new path for a pty")
    if "://" in url or path.exists() or _WINDOWS_PORT.fullmatch(url):
        with open_port(url, baud) as port:
            yield port.write
            port.flush()
        return
    if path.parent == Path("/dev") or url.startswith("/dev/serial"):
        raise UserError(f"{url} does not exist; is it plugged in?")
    pty = Pty(path)
    try:
        on_wait()
        pty.wait_for_reader()
        yield pty.write
        time.sleep(_DRAIN_SECONDS)
    finally:
        pty.close()
