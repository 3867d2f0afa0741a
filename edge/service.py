"""Living under systemd or a shell: notifications and signals."""

import os
import signal
import socket
from contextlib import suppress


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.setblocking(False)
            sender.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


class ProcessSignals:
    """Handlers only set flags; the main loop acts between batches."""

    def __init__(self) -> None:
        self.stop = self.reload = False
        for number, flag in ((signal.SIGTERM, "stop"), (signal.SIGINT, "stop"), (signal.SIGHUP, "reload")):
            signal.signal(number, lambda *_, flag=flag: setattr(self, flag, True))
