"""The demo's field: recordings go through a real pty to the real daemon, and a real subscriber listens."""

import secrets
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ethoedge.cli.dashboard import Dashboard, subscribe
from ethoedge.core.errors import UserError
from ethoedge.core.progress import stop_progress
from ethoedge.firmware_bridge.outlet import Pty
from ethoedge.firmware_bridge.replay import Transmission, play, transmissions
from ethoedge.recordings.series import Series

_PROTOCOL = "framed"  # the one that carries several animals at once

_DAEMON_START_SECONDS = 30
_DAEMON_STOP_SECONDS = 10
_FEED_STOP_SECONDS = 2
_STREAM_SECONDS = 12.0  # The longest animal's recordings are sped up to last this long.
_SETTLE_SECONDS = 3.0  # after the last sample, for the last events to arrive
_GIVE_UP_SECONDS = 90.0  # on a machine too slow to take the whole stream
_LOG_CHARACTERS_SHOWN = 300


class _DemoDaemon:
    """`ethoedge run` in a process of its own, with its state and its log beside the bundle."""

    def __init__(self, bundle: Path, port: Path, broker: str, gateway: str) -> None:
        self._log = bundle.with_name("daemon.log")
        # With -P, a user's own files in the working folder shadow no module.
        command = [sys.executable, "-P", "-m", "ethoedge.cli", "run", str(bundle)]
        command += ["--port", str(port), "--protocol", _PROTOCOL]
        command += ["--broker", broker, "--gateway", gateway, "--state", str(bundle.with_name("state"))]
        with self._log.open("w") as log:
            # In its own session Ctrl-C does not reach it, so that the demo stops its parts in order.
            self._process = subprocess.Popen(command, stderr=log, start_new_session=True)

    def require_running(self) -> None:
        """Say why, if it has stopped."""
        if self._process.poll() is not None:
            raise UserError(f"the daemon stopped: {self._log.read_text()[-_LOG_CHARACTERS_SHOWN:]}")

    def close(self) -> None:
        """Stop it, by force if need be."""
        self._process.terminate()
        try:
            self._process.wait(_DAEMON_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()


class _TagFeed:
    """Plays transmissions into a pty, on a thread of its own."""

    def __init__(self, stream: Iterator[Transmission], pty: Pty, speed: float) -> None:
        self._deadline = time.monotonic() + _GIVE_UP_SECONDS
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._play, args=(stream, pty, speed), daemon=True)
        self._thread.start()

    def _play(self, stream: Iterator[Transmission], pty: Pty, speed: float) -> None:
        with suppress(OSError):  # The daemon has gone, which the main thread reports.
            for _ in play(stream, pty.write, speed):
                if self._stopping.is_set():
                    break
        self._deadline = time.monotonic() + _SETTLE_SECONDS

    def is_over(self) -> bool:
        """Whether all has been played and has had time to arrive, or it has taken too long."""
        return time.monotonic() > self._deadline

    def close(self) -> None:
        """Stop playing."""
        self._stopping.set()
        self._thread.join(_FEED_STOP_SECONDS)


def stream_to_daemon(
    recordings: list[Series], *, channels: tuple[str, ...], epoch: float, bundle: Path, broker: str, shown: bool
) -> Dashboard:
    """Play recordings to a new gateway, and return what it published. Nothing is left running, or on the broker.

    Args:
        recordings: Those of the animals to play, which all play at once.
        channels: The bundle's.
        epoch: The time from which each animal's undated recordings are played.
        bundle: The gateway's bundle, in a scratch folder that takes the pty, the state and the log too.
        broker: Its URL.
        shown: Whether to draw the dashboard meanwhile.
    """
    gateway = f"demo-{secrets.token_hex(3)}"
    board = Dashboard()
    with ExitStack() as stack:
        subscriber = stack.enter_context(closing(subscribe(broker, gateway)))
        stack.callback(subscriber.clear, board.retained_topics)
        pty = stack.enter_context(closing(Pty(bundle.with_name("tags"))))
        daemon = stack.enter_context(closing(_DemoDaemon(bundle=bundle, port=pty.link, broker=broker, gateway=gateway)))
        pty.wait_for_reader(timeout=_DAEMON_START_SECONDS)

        stream = transmissions(recordings, _PROTOCOL, channels, epoch)
        speed = _longest_animal_seconds(recordings) / _STREAM_SECONDS
        feed = stack.enter_context(closing(_TagFeed(stream, pty, speed)))

        def finished() -> bool:
            daemon.require_running()
            return feed.is_over()

        stop_progress()
        board.follow(subscriber, finished, shown)
    return board


def _longest_animal_seconds(recordings: list[Series]) -> float:
    seconds: defaultdict[str, float] = defaultdict(float)
    for series in recordings:
        seconds[series.animal] += series.rows / series.rate_hz
    return max(seconds.values())
