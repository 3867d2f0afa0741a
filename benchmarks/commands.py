"""Every command, its Python function and the daemon, on a small input and on one ten times the usual size.

The usual size is the sea lions: 380,000 rows. The small input is ten minutes of each, and the large one is ten copies
as other animals, each with its own noise. The bundle was trained on fur seals. Baselines are in baselines.py.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from baselines import LABELS_PER_CLASS
from common import (
    ACCELERATION,
    Cost,
    bundle_for,
    cached_model,
    measured,
    parser,
    resident_mib,
    show,
    write_plain_network,
)
from rig import EPOCH, ETHOEDGE, Daemon, Rig

import ethoedge
from ethoedge.discovery.findings import load_findings
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.firmware_bridge.replay import transmissions
from ethoedge.recordings.study import read_study

SMALL_ROWS = 15_000  # of each animal
LARGE_COPIES = 10
NOISE_G = 0.004
TRAINED_ON = "fur_seals"
BUDGET = 20  # above the default, so that even the small input has candidates to review and teach
BASELINE = [sys.executable, Path(__file__).with_name("baselines.py")]
CAREFUL_SCRIPT = [sys.executable, str(Path(__file__).with_name("scripts.py")), "careful"]
# A process is idle once it uses no more than this much CPU in this long.
IDLE_CPU_SECONDS = 0.05
IDLE_SECONDS = 0.5
RESET_PEAK_MEMORY = "5"  # as /proc/self/clear_refs takes it


class FileJob(NamedTuple):
    """One job on files, in each way that it is timed."""

    command: str
    arguments: list[object]
    in_python: Callable[[], object]
    baseline: list[object] | None = None  # a whole command line


class ReceivingCosts(NamedTuple):
    """The CPU time and memory of the two processes that follow a stream."""

    receiver: Cost
    watch: Cost


class CommandTiming(NamedTuple):
    """One row of the tables."""

    name: str
    cost: Cost
    in_python: Cost | None = None
    baseline: Cost | None = None

    def row(self) -> dict[str, object]:
        """The cells, by heading."""
        cells: dict[str, object] = {"command": self.name, "s": self.cost.seconds, "MiB": round(self.cost.peak_mib)}
        if self.in_python:
            cells["Python s"] = self.in_python.seconds
            cells["Python MiB added"] = round(self.in_python.peak_mib)
        if self.baseline:
            cells["baseline s"] = self.baseline.seconds
            cells["baseline MiB"] = round(self.baseline.peak_mib)
            cells["times as fast"] = self.baseline.seconds / self.cost.seconds
        return cells


def write_inputs(data: Path, folder: Path) -> None:
    """Write small.csv and large.csv into `folder`, from the sea lions in `data`."""
    table = pl.read_csv(data / "sea_lions.csv.gz").drop("detail", "place")
    table.group_by("animal", maintain_order=True).head(SMALL_ROWS).write_csv(folder / "small.csv")
    rng = np.random.default_rng(0)
    copies = []
    for copy in range(LARGE_COPIES):
        noisy_axes = [(pl.col(axis) + rng.normal(0, NOISE_G, len(table))).round(3) for axis in ACCELERATION]
        copies.append(table.with_columns(pl.col("animal") + str(copy), *noisy_axes))
    pl.concat(copies).write_csv(folder / "large.csv")


def measured_here(call: Callable[[], object]) -> Cost:
    """Time `call` in this process, with imports done, as in a notebook. The memory is what the call adds."""
    Path("/proc/self/clear_refs").write_text(RESET_PEAK_MEMORY)
    mib_before = resident_mib("self")
    began = time.perf_counter()
    call()
    return Cost(seconds=time.perf_counter() - began, peak_mib=resident_mib("self") - mib_before)


def measured_once_idle(process: Daemon) -> Cost:
    """Wait until `process` is idle, and give its CPU seconds, since a receiver's wall time is its sender's."""
    seconds = process.cpu_seconds()
    while True:
        time.sleep(IDLE_SECONDS)
        earlier = seconds
        seconds = process.cpu_seconds()
        if seconds <= earlier + IDLE_CPU_SECONDS:
            return Cost(seconds=seconds, peak_mib=process.resident_mib())


class CommandTimer:
    """Times the commands, with their inputs and outputs in one scratch folder."""

    def __init__(self, data: Path, folder: Path) -> None:
        self._data = data
        self._folder = folder
        self._bundle = bundle_for(data, TRAINED_ON)
        self._network = folder / "float.onnx"
        write_plain_network(data, TRAINED_ON, self._network)
        write_inputs(data, folder)
        # These two load what the timed calls in Python will need.
        ethoedge.export_bundle(ethoedge.train(folder / "small.csv", folder / "model", steps=10))

    def timings(self, size: Literal["small", "large"]) -> Iterator[CommandTiming]:
        """Time every command on the input of this `size`."""
        table = self._folder / f"{size}.csv"
        for jobs in (self._model_jobs(table), self._bundle_jobs(table), self._candidate_jobs(table, size)):
            for job in jobs:
                yield CommandTiming(
                    name=job.command,
                    cost=measured([*ETHOEDGE, job.command, *job.arguments]),
                    in_python=measured_here(job.in_python),
                    baseline=measured(job.baseline) if job.baseline else None,
                )
        yield CommandTiming("replay", self._replaying(table))
        yield from self._receivers(table)
        if size == "small":
            yield from self._commands_of_one_size(table)

    def _model_jobs(self, table: Path) -> Iterator[FileJob]:
        model = self._folder / "model"
        exported = self._folder / "exported.eeb"
        source = cached_model(TRAINED_ON)
        yield FileJob(
            command="inspect",
            arguments=[table],
            in_python=lambda: ethoedge.inspect(table),
            baseline=[*BASELINE, "inspect", table],
        )
        yield FileJob(
            command="train",
            arguments=[table, "--out", model],
            in_python=lambda: ethoedge.train(table, model),
            baseline=[*BASELINE, "train", table],
        )
        yield FileJob(
            command="export",
            arguments=[model, "--out", exported],
            in_python=lambda: ethoedge.export_bundle(model, exported),
            baseline=[*BASELINE, "export", cached_model(TRAINED_ON, "paper-tcn"), exported],
        )
        yield FileJob(
            command="adapt",
            arguments=[source, table, "--labels-per-class", LABELS_PER_CLASS, "--out", model],
            in_python=lambda: ethoedge.adapt(source, table, model, labels_per_class=LABELS_PER_CLASS),
            baseline=[*BASELINE, "adapt", table],
        )

    def _bundle_jobs(self, table: Path) -> Iterator[FileJob]:
        windows = self._folder / "windows.csv"
        yield FileJob(
            command="evaluate",
            arguments=[self._bundle, table],
            in_python=lambda: ethoedge.evaluate(self._bundle, table),
            baseline=[*BASELINE, "evaluate", table, self._network],
        )
        yield FileJob(
            command="classify",
            arguments=[self._bundle, table, "--out", windows],
            in_python=lambda: ethoedge.classify(self._bundle, table, windows),
            baseline=[*BASELINE, "classify", table, self._network, windows],
        )

    def _candidate_jobs(self, table: Path, size: str) -> Iterator[FileJob]:
        """Each must be run before the next is asked for, since `teach` needs what `discover` found."""
        bundle = self._bundle
        found = self._folder / "found.json"
        page = self._folder / "review.html"
        taught = self._folder / "taught.eeb"
        papers_method = [*ETHOEDGE, "discover", bundle, table, "--method", "paper"]
        yield FileJob(
            command="discover",
            arguments=[bundle, table, "--out", found, "--false-candidates", BUDGET],
            in_python=lambda: ethoedge.discover(bundle, table, found, false_candidates=BUDGET),
            baseline=papers_method if size == "small" else None,  # It is too slow for the large input.
        )
        yield FileJob(
            command="review",
            arguments=[bundle, "--from", found, "--out", page],
            in_python=lambda: ethoedge.review(bundle, found, page),
        )
        candidate = load_findings(found).candidates[0].id
        yield FileJob(
            command="teach",
            arguments=[bundle, candidate, "--from", found, "--name", "new", "--out", taught],
            in_python=lambda: ethoedge.teach(bundle, candidate, found, "new", taught),
        )

    def _replaying(self, table: Path) -> Cost:
        link = self._folder / "link"
        drain = 'until [ -e "$0" ]; do sleep 0.01; done; cat "$0"'
        with subprocess.Popen(["sh", "-c", drain, link], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            return measured([*ETHOEDGE, "replay", table, "--port", link, "--protocol", "framed", "--speed", 0])

    def _receivers(self, table: Path) -> Iterator[CommandTiming]:
        lines = encode_lines(pl.read_csv(table, columns=ACCELERATION).drop_nulls().to_numpy())
        daemon = self._receiving(lines, "run", "csv")
        script = self._receiving(lines, "script", "csv")
        yield CommandTiming("run, csv (CPU)", daemon.receiver, baseline=script.receiver)

        frames = b"".join(sent.data for sent in transmissions(read_study(table).series, "framed", ACCELERATION, EPOCH))
        daemon = self._receiving(frames, "run", "framed")
        yield CommandTiming("run, framed (CPU)", daemon.receiver)
        yield CommandTiming("watch (CPU)", daemon.watch)
        yield CommandTiming("record (CPU)", self._receiving(frames, "record", "framed").receiver)

    def _receiving(self, sent: bytes, receiver: Literal["run", "record", "script"], protocol: str) -> ReceivingCosts:
        """A receiver taking these bytes at full speed, with `watch` following it."""
        with tempfile.TemporaryDirectory() as scratch, Rig(Path(scratch)) as rig:
            folder = Path(scratch)
            link = ["--port", rig.pty.link, "--protocol", protocol]
            if receiver == "script":
                rig.daemon = Daemon(folder, [self._network, rig.pty.link, rig.broker.port], CAREFUL_SCRIPT)
            elif receiver == "record":
                rig.daemon = Daemon(folder, ["record", "--out", folder, *link])
            else:
                rig.daemon = Daemon(folder, ["run", self._bundle, "--broker", rig.broker.url, "--state", folder, *link])
            with Daemon(folder, ["watch", "--broker", rig.broker.url]) as watch:
                rig.pty.wait_for_reader(30)
                measured_once_idle(watch)  # Let it start up before the stream does.
                rig.pty.write(sent)
                return ReceivingCosts(receiver=measured_once_idle(rig.daemon), watch=measured_once_idle(watch))

    def _commands_of_one_size(self, table: Path) -> Iterator[CommandTiming]:
        arguments_by_command = {
            "--help": [],
            "check": [self._bundle],
            "demo": ["--data", self._data / "gulls.csv.gz"],
            "experiment discovery": [table, "--method", "ours", "--out", self._folder / "experiment"],
        }
        for command, arguments in arguments_by_command.items():
            yield CommandTiming(command, measured([*ETHOEDGE, *command.split(), *arguments]))


def main() -> None:
    """Print a table for each size, and each row on standard error as it is measured."""
    data = parser(__doc__).parse_args().data
    tables: dict[str, list[dict]] = {"small": [], "large": []}
    with tempfile.TemporaryDirectory() as scratch:
        timer = CommandTimer(data, Path(scratch))
        for size, rows in tables.items():
            for timing in timer.timings(size):
                print(size, timing.row(), file=sys.stderr)
                rows.append(timing.row())
    for size, rows in tables.items():
        print(size)
        show(rows)


if __name__ == "__main__":
    main()
