"""Kill the daemon, restart the broker, pull the cable and add line noise, at random, and count what was lost."""

import argparse
import json
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from common import show
from rig import EPOCH, Rig, example_samples, frames, wait_for

from ethoedge.edge.events import MessageKind
from ethoedge.edge.store.outbox import OUTBOX_DATABASE, Outbox
from ethoedge.inference.bundle import load_bundle

FAULTS = ("kill", "broker restart", "unplug", "noise")
_WINDOWS_A_ROUND = 40
_FRAMES_A_WINDOW = 2
_MOST_NOISE_BYTES = 2000
_LONGEST_PAUSE_S = 0.004  # between frames
_DRAINING_S = 60


class AuditedOutbox:
    """An outbox in which SQLite itself copies every routine event that the daemon stores, in the same transaction."""

    def __init__(self, state_folder: Path) -> None:
        state_folder.mkdir()
        Outbox.on_disk(state_folder, max_bytes=1e9, counts=Counter()).outbox.close()
        self._path = state_folder / OUTBOX_DATABASE.file_name
        self._rows("CREATE TABLE audit (payload BLOB)")
        self._rows(
            f"CREATE TRIGGER copy AFTER INSERT ON events WHEN new.kind < {MessageKind.RETAINED:d} "
            "BEGIN INSERT INTO audit VALUES (new.payload); END"
        )

    def _rows(self, statement: str) -> list[tuple]:
        with closing(sqlite3.connect(self._path)) as connection:
            return connection.execute(statement).fetchall()

    def is_empty(self) -> bool:
        """Whether no event of any kind waits."""
        return not self._rows("SELECT 1 FROM events LIMIT 1")

    def routine_waiting(self) -> int:
        """How many routine events the broker has not accepted."""
        return len(self._rows(f"SELECT 1 FROM events WHERE kind < {MessageKind.RETAINED:d}"))

    def stored_ids(self) -> set[str]:
        """The id of every routine event that was ever stored."""
        return {json.loads(payload)["id"] for (payload,) in self._rows("SELECT payload FROM audit")}


class FaultyTag:
    """Sends rounds of frames to a rig's daemon, with one fault in each round.

    Attributes:
        damaged: The numbers of the frames that did not arrive whole.
    """

    def __init__(self, rig: Rig, config: Path, bundle_path: Path, rng: np.random.Generator) -> None:
        self._rig = rig
        self._config = config
        self._bundle = load_bundle(bundle_path)
        self._rng = rng
        self._frame_size = self._bundle.signal.window // _FRAMES_A_WINDOW
        self._sent = 0  # frames
        self.damaged: set[int] = set()

    def send_round(self, fault: str) -> None:
        """Send a round of frames, with `fault` striking at one of them."""
        samples = example_samples(self._bundle, _WINDOWS_A_ROUND, seed=self._sent)
        batch = list(frames(self._bundle, "cow", samples, self._frame_size, first=self._sent))
        struck = self._sent + int(self._rng.integers(1, len(batch)))
        for frame in batch:
            if self._sent == struck:
                self._send_with_fault(frame, fault)
            else:
                self._send(frame)
            self._sent += 1
        if fault == "broker restart":
            self._rig.broker.start()

    def _send(self, data: bytes) -> None:
        self._rig.pty.write(data)
        time.sleep(self._rng.random() * _LONGEST_PAUSE_S)

    def _send_with_fault(self, frame: bytes, fault: str) -> None:
        rig = self._rig
        if fault == "noise":
            self._send(self._with_noise(frame))
            self.damaged.add(self._sent)
        elif fault == "unplug":
            rig.pty.write(frame[: len(frame) // 2])
            rig.replug()
            rig.pty.wait_for_reader(30)
            self.damaged.add(self._sent)
        elif fault == "kill":
            rig.daemon.kill()
            rig.start(self._config)
            self._send(frame)
        else:
            rig.broker.close()
            self._send(frame)

    def _with_noise(self, frame: bytes) -> bytes:
        """Random bytes, and then the frame with one bit flipped."""
        flipped = bytearray(frame)
        flipped[self._rng.integers(len(frame))] ^= 1 << self._rng.integers(8)
        return self._rng.bytes(self._rng.integers(_MOST_NOISE_BYTES)) + flipped

    def frames_of(self, window: dict) -> range:
        """The numbers of the frames that a received `window` was cut from."""
        first = round((window["start"] - EPOCH) * self._bundle.signal.rate_hz / self._frame_size)
        return range(first, first + _FRAMES_A_WINDOW)


def fault_run(bundle_path: Path, folder: Path, count: int, seed: int) -> dict[str, int]:
    """Run a daemon through faults, and count what became of its events and windows.

    Args:
        bundle_path: A bundle whose window has an even number of samples, at most 510.
        folder: An empty one, for the rig.
        count: How many faults, shared evenly among the kinds.
        seed: Draws their order and their moments.
    """
    rng = np.random.default_rng(seed)
    outbox = AuditedOutbox(folder / "state")
    with Rig(folder, "persistence true", persistent=True) as rig:
        config = rig.config(bundle_path)
        rig.start(config)
        tag = FaultyTag(rig, config, bundle_path, rng)
        for fault in rng.permutation(np.resize(FAULTS, count)).tolist():
            tag.send_round(fault)

        time.sleep(0.5)
        with suppress(TimeoutError):
            wait_for(outbox.is_empty, _DRAINING_S)
        stored_ids = outbox.stored_ids()
        with suppress(TimeoutError):
            wait_for(lambda: stored_ids <= {event["id"] for event in rig.heard.events("/tag/")}, _DRAINING_S)
        unacknowledged = outbox.routine_waiting()
        payloads = [message.payload for message in rig.heard.messages if "/tag/" in message.topic and message.payload]
        windows = [tag.frames_of(window) for window in rig.heard.windows()]

    arrived_ids = {json.loads(payload)["id"] for payload in payloads}
    return {
        "faults": count,
        "events stored": len(stored_ids),
        "unacknowledged": unacknowledged,
        "never arrived": len(stored_ids - arrived_ids),
        "repeats": len(payloads) - len(arrived_ids),
        "repeats that differ": len(set(payloads)) - len(arrived_ids),
        "windows under two ids": len(windows) - len(set(windows)),
        "windows on a damaged frame": sum(1 for numbers in windows if tag.damaged.intersection(numbers)),
        "windows sent": count * _WINDOWS_A_ROUND,
        "windows received": len(windows),
    }


def main() -> None:
    """Print the counts of one run."""
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundle", type=Path, help="one whose window has an even number of samples, at most 510")
    arguments.add_argument("--faults", type=int, default=240)
    arguments.add_argument("--seed", type=int, default=1)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        show([fault_run(options.bundle.resolve(), Path(scratch), options.faults, options.seed)])


if __name__ == "__main__":
    main()
