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

import numpy as np
import polars as pl
from common import ACCELERATION, bundle_for, measured, parser, resident_mib, show
from rig import ETHOEDGE, Daemon, Rig

import ethoedge
from ethoedge.discovery.findings import load_findings
from ethoedge.firmware_bridge.lines import encode_lines
from ethoedge.firmware_bridge.replay import transmissions
from ethoedge.recordings.study import read_study

Cost = tuple[float, float]  # seconds, peak MiB
SIZES = ("small", "large")
BUDGET = 20  # above the default, so that even the small input has candidates to review and teach
BASELINE = [sys.executable, Path(__file__).with_name("baselines.py")]
CAREFUL_SCRIPT = [sys.executable, str(Path(__file__).with_name("scripts.py")), "careful"]


def write_inputs(data: Path, folder: Path) -> None:
    table, rng = pl.read_csv(data / "sea_lions.csv.gz").drop("detail", "place"), np.random.default_rng(0)
    copies = [
        table.with_columns(
            pl.col("animal") + str(copy),
            *((pl.col(a) + rng.normal(0, 0.004, len(table))).round(3) for a in ("ax", "ay", "az")),
        )
        for copy in range(10)
    ]
    table.group_by("animal", maintain_order=True).head(15_000).write_csv(folder / "small.csv")
    pl.concat(copies).write_csv(folder / "large.csv")


def in_python(call: Callable[[], object]) -> Cost:
    """In this process, with imports done, as in a notebook. The memory is what the call adds."""
    Path("/proc/self/clear_refs").write_text("5")
    before, began = resident_mib("self"), time.perf_counter()
    call()
    return time.perf_counter() - began, resident_mib("self") - before


def once_idle(process: Daemon) -> Cost:
    """CPU seconds, since a receiver's wall time is its sender's."""
    before = -1.0
    while (seconds := process.cpu_seconds()) > before + 0.05:
        before = seconds
        time.sleep(0.5)
    return seconds, process.resident_mib()


class Jobs:
    def __init__(self, data: Path, folder: Path) -> None:
        self.folder, self.bundle = folder, bundle_for(data, "fur_seals")
        self.source, self.plain = (self.bundle.with_name(f"fur_seals-{name}") for name in ("tcn", "paper-tcn"))
        self.network = folder / "float.onnx"
        plain = ethoedge.load_bundle(bundle_for(data, "fur_seals", "paper-tcn", "float32"))
        self.network.write_bytes(plain.networks["onnx"])

    def on_files(self, table: Path) -> Iterator[tuple[list, Callable[[], object], list | None]]:
        """(the command's arguments, the same in Python, the baseline's command)."""
        bundle, source, network = self.bundle, self.source, self.network
        model, made, out, found, page = (self.folder / name for name in ("m", "b.eeb", "o.csv", "f.json", "p.html"))
        yield ["inspect", table], lambda: ethoedge.inspect(table), [*BASELINE, "inspect", table]
        yield ["train", table, "--out", model], lambda: ethoedge.train(table, model), [*BASELINE, "train", table]
        yield (
            ["export", model, "--out", made],
            lambda: ethoedge.export_bundle(model, made),
            [*BASELINE, "export", self.plain, out],
        )
        yield (
            ["adapt", source, table, "--labels-per-class", 10, "--out", model],
            lambda: ethoedge.adapt(source, table, model, labels_per_class=10),
            [*BASELINE, "adapt", table],
        )
        yield (
            ["evaluate", bundle, table],
            lambda: ethoedge.evaluate(bundle, table),
            [*BASELINE, "evaluate", table, network],
        )
        yield (
            ["classify", bundle, table, "--out", out],
            lambda: ethoedge.classify(bundle, table, out),
            [*BASELINE, "classify", table, network, out],
        )
        by_the_paper = [*ETHOEDGE, "discover", bundle, table, "--method", "paper"] if table.stem == "small" else None
        yield (
            ["discover", bundle, table, "--out", found, "--false-candidates", BUDGET],
            lambda: ethoedge.discover(bundle, table, found, false_candidates=BUDGET),
            by_the_paper,
        )
        yield ["review", bundle, "--from", found, "--out", page], lambda: ethoedge.review(bundle, found, page), None
        first = load_findings(found).candidates[0].id
        yield (
            ["teach", bundle, first, "--from", found, "--name", "new", "--out", made],
            lambda: ethoedge.teach(bundle, first, found, "new", made),
            None,
        )

    def receiving(self, sent: bytes, receiver: str, protocol: str) -> tuple[Cost, Cost]:
        """`run`, `record` or the careful script taking these bytes at full speed, and `watch` following it."""
        with tempfile.TemporaryDirectory() as scratch, Rig(folder := Path(scratch)) as rig:
            link = ["--port", rig.pty.link, "--protocol", protocol]
            if receiver == "script":
                rig.daemon = Daemon(folder, [self.network, rig.pty.link, rig.broker.port], CAREFUL_SCRIPT)
            elif receiver == "record":
                rig.daemon = Daemon(folder, ["record", "--out", folder, *link])
            else:
                rig.daemon = Daemon(folder, ["run", self.bundle, "--broker", rig.broker.url, "--state", folder, *link])
            with Daemon(folder, ["watch", "--broker", rig.broker.url]) as watch:
                rig.pty.wait_for_reader(30)
                once_idle(watch)
                rig.pty.write(sent)
                return once_idle(rig.daemon), once_idle(watch)

    def replaying(self, table: Path) -> Cost:
        link = self.folder / "link"
        drain = 'until [ -e "$0" ]; do sleep 0.01; done; cat "$0"'
        with subprocess.Popen(["sh", "-c", drain, link], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            return measured([*ETHOEDGE, "replay", table, "--port", link, "--protocol", "framed", "--speed", 0])


def main() -> None:
    data, rows = parser(__doc__).parse_args().data, dict[str, list[dict]]()

    def note(size: str, name: str, cost: Cost, python: Cost | None = None, baseline: Cost | None = None) -> None:
        row = {"command": name, "s": cost[0], "MiB": round(cost[1])}
        row |= {"Python s": python[0], "Python MiB added": round(python[1])} if python else {}
        row |= (
            {"baseline s": baseline[0], "baseline MiB": round(baseline[1]), "times as fast": baseline[0] / cost[0]}
            if baseline
            else {}
        )
        print(size, row, file=sys.stderr)
        rows.setdefault(size, []).append(row)

    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(data, folder := Path(scratch))
        jobs = Jobs(data, folder)
        model = ethoedge.train(folder / "small.csv", folder / "m", steps=10)
        ethoedge.export_bundle(model)  # Both load what their timed calls will need.
        for size in SIZES:
            table = folder / f"{size}.csv"
            for arguments, call, baseline in jobs.on_files(table):
                note(
                    size,
                    arguments[0],
                    measured([*ETHOEDGE, *arguments]),
                    in_python(call),
                    baseline and measured(baseline),
                )
            note(size, "replay", jobs.replaying(table))
            lines = encode_lines(pl.read_csv(table, columns=ACCELERATION).drop_nulls().to_numpy())
            ours, script = (jobs.receiving(lines, receiver, "csv")[0] for receiver in ("run", "script"))
            note(size, "run, csv (CPU)", ours, baseline=script)
            framed = b"".join(sent.data for sent in transmissions(read_study(table).series, "framed", ACCELERATION))
            ours, watching = jobs.receiving(framed, "run", "framed")
            note(size, "run, framed (CPU)", ours)
            note(size, "watch (CPU)", watching)
            note(size, "record (CPU)", jobs.receiving(framed, "record", "framed")[0])
        for name, arguments in {
            "--help": [],
            "check": [jobs.bundle],
            "demo": ["--data", data / "gulls.csv.gz"],
            "experiment discovery": [folder / "small.csv", "--method", "ours", "--out", folder / "experiment"],
        }.items():
            note("small", name, measured([*ETHOEDGE, *name.split(), *arguments]))
    for size in SIZES:
        print(size)
        show(rows[size])


if __name__ == "__main__":
    main()
