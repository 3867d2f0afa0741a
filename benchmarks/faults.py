"""Put a real daemon and Mosquitto through faults at random, and count what was lost.

The faults are kills, broker restarts, unplugs, line noise, a second receiver, late frames, reboots, frames with a wrong
time, ids that noise made up, full disks, damaged databases and refused topics. The exit status is 1 if anything fails.
"""

import argparse
import json
import math
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from common import show
from fault_rounds import FRAMES_A_WINDOW, SLOTS_A_ROUND, WINDOWS_A_ROUND, FaultyTag
from fault_site import FaultSite
from rig import wait_for

from ethoedge.inference.bundle import load_bundle

# The counts that must be 0.
FAILURES = (
    "daemon exits",
    "unacknowledged",
    "never arrived",
    "repeats that differ",
    "windows under two ids",
    "windows on a damaged frame",
    "windows mis-timed",
    "windows missing",
    "false tags",
    "delayed by a refusal",
)
_MOST_FAULTS_A_RUN = 108
_RUNS_AT_ONCE = 3
_DRAINING_S = 60
_SLOT_TOLERANCE = 0.1


def fault_run(bundle_path: Path, folder: Path, count: int, seed: int) -> dict[str, int]:
    """Run a daemon through faults, and count what became of its events and windows.

    Events that damage destroyed, and their windows, are no failure as far as the next status owned up to them.
    Each round that lacks windows is told on standard error.

    Args:
        bundle_path: A bundle whose window has an even number of samples, at most 510.
        folder: An empty one, for the rig.
        count: How many faults, shared evenly among the kinds.
        seed: Draws their order and their moments.
    """
    rng = np.random.default_rng(seed)
    bundle = load_bundle(bundle_path)
    with FaultSite(folder, bundle_path, bundle.signal.channels) as site:
        site.start()
        tag = FaultyTag(site, bundle, count, rng)
        for fault in rng.permutation(np.resize(list(tag.faults), count)).tolist():
            tag.send_round(fault)
        _drain(site, tag)
        return _counts(site, tag)


def _drain(site: FaultSite, tag: FaultyTag) -> None:
    """Restart the daemon, which ends its waits and has it try refused events again, and let everything arrive."""
    site.let_read()
    site.stop()
    site.start()
    with suppress(TimeoutError):
        wait_for(site.outbox.is_empty, _DRAINING_S)
    safe = set(site.outbox.stored()).difference(*(round_.at_risk for round_ in tag.rounds))
    with suppress(TimeoutError):
        wait_for(lambda: safe <= {event["id"] for event in site.rig.heard.events("/tag/")}, _DRAINING_S)
    site.let_read()


def _counts(site: FaultSite, tag: FaultyTag) -> dict[str, int]:
    heard = site.rig.heard
    stored = site.outbox.stored()
    payloads = [message.payload for message in heard.messages if "/tag/" in message.topic and message.payload]
    events = {event["id"]: event for event in map(json.loads, payloads)}
    lost = stored.keys() - events.keys()
    owned_up = _owned_up(tag, lost)
    real_tags = {"cow"}.union(*(round_.other_tags for round_ in tag.rounds))

    exact_slots = [tag.slot_of(window) for window in heard.windows("cow")]
    slots = [round(slot) for slot in exact_slots if _is_a_slot(slot, len(tag.rounds))]
    uses = Counter(slot + place for slot in slots for place in range(FRAMES_A_WINDOW))
    damaged = [round_.first_slot + round_.struck for round_ in tag.rounds if round_.damaged]
    return {
        "faults": len(tag.rounds),
        "daemon exits": site.exits,
        "events stored": len(stored),
        "unacknowledged": len(site.outbox.waiting_ids()),
        "lost to damage, and counted": len(owned_up),
        "never arrived": len(lost - owned_up),
        "repeats": len(payloads) - len(events),
        "repeats that differ": len(set(payloads)) - len(events),
        "windows under two ids": sum(uses[slot] > 1 or uses[slot + 1] > 1 for slot in slots),
        "windows on a damaged frame": sum(uses[slot] for slot in damaged),
        "windows mis-timed": len(exact_slots) - len(slots),
        "windows missing": _missing_windows(tag, [*events.values(), *(stored[id_] for id_ in owned_up)]),
        "false tags": len({event["tag"] for event in events.values()} - real_tags),
        "delayed by a refusal": sum(round_.delayed for round_ in tag.rounds),
        "windows sent": len(tag.rounds) * WINDOWS_A_ROUND,
        "windows received": len(exact_slots),
    }


def _is_a_slot(slot: float, rounds: int) -> bool:
    return abs(slot - round(slot)) < _SLOT_TOLERANCE and 0 <= round(slot) < rounds * SLOTS_A_ROUND


def _owned_up(tag: FaultyTag, lost: set[str]) -> set[str]:
    """Those of the lost events that a status counted as dropped, with a problem, after their file was damaged."""
    owned_up: set[str] = set()
    for round_ in reversed(tag.rounds):  # An event can only have been lost to the last damage that it met.
        destroyed = lost & round_.at_risk
        lost = lost - destroyed
        if round_.status.get("problems"):
            owned_up.update(sorted(destroyed)[: round_.status["outbox"]["dropped"]])
    return owned_up


def _missing_windows(tag: FaultyTag, events: list[dict]) -> int:
    """How many of the windows that are owed the `events` lack."""
    by_round: Counter[float] = Counter()
    by_tag: Counter[str] = Counter()
    for event in events:
        windows = event.get("windows", ())
        by_tag[event["tag"]] += len(windows)
        if event["tag"] == "cow":
            by_round.update(round(tag.slot_of(window)) // SLOTS_A_ROUND for window in windows)
    total = 0
    for round_ in tag.rounds:
        lacking = {name: owed - by_tag[name] for name, owed in round_.other_tags.items()}
        lacking["cow"] = round_.owed - by_round[round_.number]
        for name, missing in lacking.items():
            if missing > 0:
                total += missing
                around = [other.fault for other in tag.rounds[max(0, round_.number - 1) : round_.number + 2]]
                where = f"round {round_.number}, {round_.fault} at frame {round_.struck}, among {around}"
                print(f"{name} lacks {missing} windows in {where}", file=sys.stderr)
    return total


def _run_in_scratch(bundle_path: Path, count: int, seed: int) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as scratch:
        return fault_run(bundle_path, Path(scratch), count, seed)


def main() -> None:
    """Print the counts of a few runs together. They go side by side, since each mostly waits."""
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("bundle", type=Path, help="one whose window has an even number of samples, at most 510")
    arguments.add_argument("--faults", type=int, default=324, help="in all; 12 is one of each kind")
    arguments.add_argument("--seed", type=int, default=1, help="of the first run; the others count on from it")
    options = arguments.parse_args()
    runs = math.ceil(options.faults / _MOST_FAULTS_A_RUN)
    shares = [len(share) for share in np.array_split(range(options.faults), runs)]
    seeds = range(options.seed, options.seed + runs)
    counts: Counter[str] = Counter()
    with ProcessPoolExecutor(_RUNS_AT_ONCE) as pool:
        for run in pool.map(partial(_run_in_scratch, options.bundle.resolve()), shares, seeds):
            counts.update(run)
    show([dict(counts)])
    sys.exit(any(counts[name] for name in FAILURES))


if __name__ == "__main__":
    main()
