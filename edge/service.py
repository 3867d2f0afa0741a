"""Living under systemd or a shell: notifications and signals."""

import os
import signal
import socket
from contextlib import suppress


def notify(message: str) -> None:
    """Send systemd a `message` such as READY=1, if it started this process. It never blocks or fails."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # how systemd writes a name in Linux's abstract namespace
        address = "\0" + address.removeprefix("@")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
        sender.setblocking(False)
        sender.sendto(message.encode(), address)


class ProcessSignals:
    """Handlers only set flags; the main loop acts between batches.

    Attributes:
        stop: Whether SIGTERM or SIGINT has come.
    """

    def __init__(self) -> None:
        self.stop = False
        self._reload = False
        signal.signal(signal.SIGTERM, self._on_stop)
        signal.signal(signal.SIGINT, self._on_stop)
        signal.signal(signal.SIGHUP, self._on_reload)

    def take_reload(self) -> bool:
        """Whether SIGHUP has come since this last said so."""
        if not self._reload:
            return False
        self._reload = False
        return True

    def _on_stop(self, *_: object) -> None:
        self.stop = True

    def _on_reload(self, *_: object) -> None:
        self._reload = True
