"""Where a replay writes: a serial port, or a pseudo-terminal that stands in for one."""

import errno
import math
import os
import select
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.firmware_bridge.link import open_port


class Pty:
    """A pseudo-terminal that stands in for a serial device, under a name of the caller's choice."""

    def __init__(self, link: Path) -> None:
        self.link = link
        self._master, slave = os.openpty()
        tty.setraw(slave)
        link.unlink(missing_ok=True) if link.is_symlink() else None
        link.symlink_to(os.ttyname(slave))
        os.close(slave)
        os.set_blocking(self._master, False)
        self._poller = select.poll()
        self._poller.register(self._master, select.POLLOUT)

    def has_reader(self) -> bool:
        return not any(events & select.POLLHUP for _, events in self._poller.poll(0))

    def wait_for_reader(self, timeout: float = math.inf) -> None:
        deadline = time.monotonic() + timeout
        while not self.has_reader():
            if time.monotonic() > deadline:
                raise UserError(f"nothing opened {self.link} within {timeout:g} s")
            time.sleep(0.01)
        time.sleep(0.1)  # pyserial empties the buffer just after it opens a port.

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            try:
                view = view[os.write(self._master, view) :]
            except BlockingIOError:
                if any(events & select.POLLHUP for _, events in self._poller.poll(1000)):
                    raise BrokenPipeError(errno.EPIPE, "the reader closed the port", str(self.link)) from None

    def close(self) -> None:
        self.link.unlink(missing_ok=True)
        os.close(self._master)


@contextmanager
def port_writer(url: str, baud: int, on_wait: Callable[[], None]) -> Iterator[Callable[[bytes], object]]:
    """Write to a port, or make a pty under that name if nothing is there."""
    if "://" in url or Path(url).exists():
        if Path(url).is_file() or Path(url).is_dir():
            raise UserError(f"{url} is not a serial port; name a device, or a new path for a pty")
        with open_port(url, baud) as port:
            yield port.write
            port.flush()
        return
    if Path(url).parent == Path("/dev") or url.startswith("/dev/serial"):
        raise UserError(f"{url} does not exist; is it plugged in?")
    pty = Pty(Path(url))
    try:
        on_wait()
        pty.wait_for_reader()
        yield pty.write
        time.sleep(1)  # Closing a pty discards what its reader has not yet taken.
    finally:
        pty.close()
