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

from ethoedge.edge.store.outbox import Outbox
from ethoedge.inference.bundle import load_bundle

FAULTS = ("kill", "broker restart", "unplug", "noise")
_WINDOWS_A_ROUND, _FRAMES_A_WINDOW = 40, 2
# Every routine event that the daemon stores is copied by SQLite itself, in the same transaction.
_AUDIT = """CREATE TABLE audit (payload BLOB);
CREATE TRIGGER copy AFTER INSERT ON events WHEN new.kind < 3 BEGIN INSERT INTO audit VALUES (new.payload); END"""


def fault_run(bundle_path: Path, folder: Path, count: int, seed: int) -> dict[str, int]:
    bundle, rng = load_bundle(bundle_path), np.random.default_rng(seed)
    size, database = bundle.signal.window // _FRAMES_A_WINDOW, folder / "state" / "outbox.db"
    database.parent.mkdir()
    Outbox.on_disk(database.parent, 1e9, Counter())[0].close()
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(_AUDIT)

    def query(statement: str) -> list:
        with closing(sqlite3.connect(database)) as connection:
            return connection.execute(statement).fetchall()

    damaged, sent = set[int](), 0
    faults = rng.permutation(np.resize(FAULTS, count)).tolist()
    with Rig(folder, "persistence true", persistent=True) as rig:
        rig.start(config := rig.config(bundle_path))
        for fault in faults:
            batch = list(frames(bundle, "cow", example_samples(bundle, _WINDOWS_A_ROUND, sent), size, sent))
            strike = int(rng.integers(1, len(batch)))
            for number, frame in enumerate(batch):
                if number == strike:
                    if fault == "noise":
                        frame = bytearray(frame)
                        frame[rng.integers(len(frame))] ^= 1 << rng.integers(8)
                        frame = rng.bytes(rng.integers(2000)) + frame
                        damaged.add(sent + number)
                    elif fault == "kill":
                        rig.daemon.kill()
                        rig.start(config)
                    elif fault == "unplug":
                        rig.pty.write(frame[: len(frame) // 2])
                        rig.replug()
                        rig.pty.wait_for_reader(30)
                        damaged.add(sent + number)
                        continue
                    else:
                        rig.broker.close()
                rig.pty.write(frame)
                time.sleep(rng.random() * 0.004)
            if fault == "broker restart":
                rig.broker.start()
            sent += len(batch)

        time.sleep(0.5)
        with suppress(TimeoutError):
            wait_for(lambda: not query("SELECT 1 FROM events LIMIT 1"), 60)
        stored = {json.loads(payload)["id"]: payload for (payload,) in query("SELECT payload FROM audit")}
        with suppress(TimeoutError):
            wait_for(lambda: set(stored) <= {event["id"] for event in rig.heard.events("/tag/")}, 60)
        unacknowledged = len(query("SELECT 1 FROM events WHERE kind < 3"))
        arrived = [
            (json.loads(m.payload)["id"], m.payload) for m in rig.heard.messages if "/tag/" in m.topic and m.payload
        ]
        firsts = [round((w["start"] - EPOCH) * bundle.signal.rate_hz / size) for w in rig.heard.windows()]
    return {
        "faults": len(faults),
        "events stored": len(stored),
        "unacknowledged": unacknowledged,
        "never arrived": len(set(stored) - {name for name, _ in arrived}),
        "repeats": len(arrived) - len(dict(arrived)),
        "repeats that differ": len(set(arrived)) - len(dict(arrived)),
        "windows under two ids": len(firsts) - len(set(firsts)),
        "windows on a damaged frame": sum(bool(damaged & set(range(at, at + _FRAMES_A_WINDOW))) for at in firsts),
        "windows sent": len(faults) * _WINDOWS_A_ROUND,
        "windows received": len(firsts),
    }


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundle", type=Path, help="one whose window has an even number of samples, at most 510")
    arguments.add_argument("--faults", type=int, default=240)
    arguments.add_argument("--seed", type=int, default=1)
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        show([fault_run(options.bundle.resolve(), Path(scratch), options.faults, options.seed)])
