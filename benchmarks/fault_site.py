"""A real daemon with three ports and its broker, and the things that can be done to them."""

import resource
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from audit import AuditedOutbox
from rig import Closing, Rig, wait_for

from ethoedge.firmware_bridge.outlet import Pty

_ALLOW_ALL = "pattern readwrite #\n"  # A "topic" rule misses a subscriber that has not come back since a restart.
_SIGNAL_S = 0.2  # for Mosquitto to read its rules again
_SETTLE_S = 0.1  # pyserial empties the buffer just after it opens a port.
_READING_S = 0.5  # for the daemon to take what a pty holds


class FaultSite(Closing):
    """A rig whose daemon also has a second receiver of frames, and a port of timed lines.

    Attributes:
        exits: How often the daemon has ended unasked, or badly.
    """

    def __init__(self, folder: Path, bundle_path: Path, channels: tuple[str, ...]) -> None:
        """Start all but the daemon.

        Args:
            folder: An empty one.
            bundle_path: The bundle to run.
            channels: The bundle's, which the lines carry.
        """
        self._rules = folder / "acl"
        self._rules.write_text(_ALLOW_ALL)
        self.rig = Rig(folder, f"persistence true\nacl_file {self._rules}", persistent=True)
        self.second_receiver = Pty(folder / "tty-second")
        self.text_port = Pty(folder / "tty-text")
        self.state = folder / "state"
        self.outbox = AuditedOutbox(self.state)
        self.exits = 0
        ports = [
            'protocol = "framed"',
            f'[[ports]]\nurl = "{self.second_receiver.link}"\nprotocol = "framed"',
            f'[[ports]]\nurl = "{self.text_port.link}"\ncolumns = {["tag", "millis", *channels]}',
        ]
        self._config = self.rig.config(bundle_path, port="\n".join(ports))

    def start(self) -> None:
        """Start the daemon, and wait until it reads every port. If it exits, it gets an empty state folder."""
        process = self.rig.start(self._config, wait=False).process
        ptys = (self.rig.pty, self.second_receiver, self.text_port)
        wait_for(lambda: all(pty.has_reader() for pty in ptys) or process.poll() is not None, 120)
        time.sleep(_SETTLE_S)
        self.revive()

    def revive(self) -> None:
        """See that the daemon runs and is audited, as somebody who came to look would."""
        if self.rig.daemon.process.poll() is None:
            self.outbox.begin()
            return
        self.exits += 1
        if not any(self.state.glob("*.db")):
            raise RuntimeError(self.rig.daemon.log.read_text())
        self.state.rename(self.state.with_name(f"state-{self.exits}"))
        self.start()

    def let_read(self) -> None:
        """Give the daemon time for what has been written to its ports."""
        time.sleep(_READING_S)

    def stop(self) -> None:
        """Stop the daemon as systemd would."""
        self.rig.daemon.close()
        self.exits += bool(self.rig.daemon.process.returncode)

    @contextmanager
    def broker_away(self) -> Iterator[None]:
        """The broker is stopped meanwhile."""
        self.rig.broker.close()
        yield
        self.rig.broker.start()

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        """Every write of the daemon to a file fails meanwhile."""
        pid = self.rig.daemon.process.pid
        usual, most = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, most))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (usual, most))

    @contextmanager
    def refusing(self, topic: str) -> Iterator[None]:
        """The broker's access rules deny this `topic` meanwhile."""
        self._set_rules(f"topic deny {topic}\n{_ALLOW_ALL}")
        yield
        self._set_rules(_ALLOW_ALL)

    def _set_rules(self, rules: str) -> None:
        self._rules.write_text(rules)
        self.rig.broker.process.send_signal(signal.SIGHUP)
        time.sleep(_SIGNAL_S)

    def close(self) -> None:
        """Stop every part."""
        self.rig.close()
        self.second_receiver.close()
        self.text_port.close()
