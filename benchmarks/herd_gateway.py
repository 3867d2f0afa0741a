"""The herd protocol through a pty, a daemon and a broker, beside what `discover` finds in the same herd."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import parser, show
from gateway import SOUND_SHARE, WindowCounter
from herd import HELD_OUT_SETS, TUNING_SETS, cut_once, folds_of
from rig import EPOCH, Daemon, Rig, frames

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core import defaults
from ethoedge.core.workers import run_jobs
from ethoedge.edge.store.state import stored_candidates
from ethoedge.export.bundling import export_bundle
from ethoedge.inference.bundle import Bundle
from ethoedge.training.papers.discovery.herd_protocol import HerdFold, our_herd_results
from ethoedge.training.papers.discovery.herd_scores import HerdScore, majority_labels, score_candidates
from ethoedge.training.papers.discovery.herd_variants import WHOLE
from ethoedge.training.supervised import Recipe, fit_model

TRAINING_STEPS = 20  # Discovery does not use the network.
IDLE_CPU_SHARE = 0.1


class GatewayJob(NamedTuple):
    """One trial of one set."""

    folder: Path
    name: str
    fold: HerdFold


def all_tags_at_once(bundle: Bundle, herd: WindowSet) -> Iterator[bytes]:
    """A frame a window of the `herd`, for this `bundle`. A window's time says which row it is."""
    streams = []
    for animal in np.unique(herd.animal):
        rows = np.flatnonzero(herd.animal == animal)
        samples = np.nan_to_num(herd.values[rows], nan=-1).transpose(0, 2, 1).reshape(-1, len(herd.spec.channels))
        streams.append(frames(bundle, f"t{animal}", samples, herd.spec.window, first=int(rows[0])))
    for frame_of_each in itertools.zip_longest(*streams, fillvalue=b""):
        yield b"".join(frame_of_each)


def wait_until_idle(daemon: Daemon) -> None:
    """Wait until the `daemon` has no search or survey left to do."""
    while True:
        before = daemon.cpu_seconds()
        time.sleep(1)
        if daemon.cpu_seconds() - before < IDLE_CPU_SHARE:
            return


def daemons_list(bundle: Bundle, herd: WindowSet) -> list[np.ndarray]:
    """The rows in `herd` of each candidate's examples, as a daemon on `bundle` lists them while it still runs."""
    with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
        bundle.save(rig.folder / "herd.eeb")
        rig.start(rig.config(rig.folder / "herd.eeb"))
        for sent in all_tags_at_once(bundle, herd):
            rig.pty.write(sent)
        WindowCounter(rig.heard).wait_for(SOUND_SHARE * len(herd), seconds=120)
        wait_until_idle(rig.daemon)
        listed = sorted(stored_candidates(rig.folder / "state", archived=False), key=lambda found: found.rank)
    return [np.rint((found.exemplars["start"] - EPOCH) / herd.spec.seconds).astype(int) for found in listed]


def trial(job: GatewayJob) -> dict[str, HerdScore]:
    """The scores of one `job`, by interface."""
    data = cut_once(job.folder, job.name)
    bundle = export_bundle(fit_model(job.fold.training_half(data), Recipe(steps=TRAINING_STEPS)), precision="float32")
    herd = data[job.fold.is_herd(data)]
    (in_files,) = our_herd_results(data, job.fold, bundle.discovery, [WHOLE], defaults.SEED)
    live = score_candidates(daemons_list(bundle, herd), majority_labels(herd), job.fold.withheld)
    return {"discover": in_files.score, "daemon": live}


def main() -> None:
    """Print each set's means, and the mean of those."""
    arguments = parser(__doc__)
    arguments.add_argument("--set", action="append", choices=TUNING_SETS + HELD_OUT_SETS, help="may be repeated")
    options = arguments.parse_args()
    rows = []
    for name in options.set or TUNING_SETS:
        folds = [fold for fold in folds_of(cut_once(options.data, name), name) if fold.withheld is not None]
        trials = list(run_jobs(name, trial, [GatewayJob(options.data, name, fold) for fold in folds], processes=True))
        means = {
            f"{figure}, {interface}": float(np.mean([getattr(scores[interface], figure) for scores in trials]))
            for figure in ("found", "false", "listed")
            for interface in ("discover", "daemon")
        }
        rows.append({"set": name} | means)
    show([*rows, {"set": "mean"} | {column: float(np.mean([row[column] for row in rows])) for column in means}])


if __name__ == "__main__":
    main()
