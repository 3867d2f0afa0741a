"""Every command, the Python API and the daemon, on a small input and on one ten times the usual size.

The usual size is the fur seals: 300,000 rows. The large input is ten copies as other animals, each with its own noise.
A baseline is what people use for the same job today, where there is such a thing.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import bundle_for, measured, parser, show
from rig import ETHOEDGE, Daemon, Rig, wait_for

from ethoedge.core.findings import load_findings

_PANDAS = "import sys, numpy as np, pandas as pd; table = pd.read_csv(sys.argv[1], low_memory=False)\n"
_INSPECT = _PANDAS + "table.groupby('animal').time.diff().describe(); table.label.value_counts()"
_WINDOWS = (
    _PANDAS
    + "count = len(table) // 50; x = table[['ax', 'ay', 'az']].to_numpy('f4')[: count * 50]\n"
    + "x = x.reshape(count, 50, 3).transpose(0, 2, 1)\n"
)
_FOREST = (
    _WINDOWS
    + """from sklearn.ensemble import RandomForestClassifier as Forest
from sklearn.model_selection import GroupKFold, cross_val_predict
from ethoedge.core.statistics import statistics, SignalSpec
labels, animals = (table[name].to_numpy()[25 : count * 50 : 50] for name in ('label', 'animal'))
known = pd.notna(labels)
x, y = statistics(SignalSpec(('ax', 'ay', 'az'), 25, 50), x[known]), labels[known].astype(str)
cross_val_predict(Forest(200, n_jobs=-1), x, y, groups=animals[known], cv=GroupKFold(3))
Forest(200, n_jobs=-1).fit(x, y)"""
)
_CLASSIFY = (
    _WINDOWS
    + """import onnxruntime
session = onnxruntime.InferenceSession(sys.argv[2])
batches = [x[at : at + 64].clip(-2, 2) for at in range(0, count, 64)]
logits = np.concatenate([session.run(['logits'], {'signal': batch})[0] for batch in batches])
table.iloc[: count * 50 : 50, :3].assign(behaviour=logits.argmax(1)).to_csv(sys.argv[3])"""
)


def write_inputs(data: Path, folder: Path) -> dict[str, Path]:
    seals, rng = pl.read_csv(data / "fur_seals.csv.gz").drop("detail", "place"), np.random.default_rng(0)
    copies = [
        seals.with_columns(
            pl.col("animal") + str(copy),
            *((pl.col(a) + rng.normal(0, 0.004, len(seals))).round(3) for a in ("ax", "ay", "az")),
        )
        for copy in range(10)
    ]
    seals.group_by("animal", maintain_order=True).head(15_000).write_csv(folder / "small.csv")
    pl.concat(copies).write_csv(folder / "large.csv")
    return {size: folder / f"{size}.csv" for size in ("small", "large")}


def through_the_daemon(table: Path, bundle: Path, folder: Path, command: str) -> tuple[float, float]:
    """`replay` at full speed into `run` or `record`: the receiver's CPU seconds and peak MiB."""
    folder.mkdir()
    with Rig(folder) as rig:
        link = ["--port", folder / "link", "--protocol", "framed"]
        ends = (
            ["record", "--out", folder]
            if command == "record"
            else ["run", bundle, "--broker", rig.broker.url, "--state", folder]
        )
        rig.daemon = Daemon(folder, [*ends, *link])
        wait_for(lambda: rig.daemon.log.read_text())
        replayed = measured([*ETHOEDGE, "replay", table, *link, "--speed", 0])
        return replayed if command == "replay" else (rig.daemon.cpu_seconds(), rig.daemon.resident_mib())


def main() -> None:
    from ethoedge import load_bundle

    data, rows = parser(__doc__).parse_args().data, dict[str, dict]()
    bundle = bundle_for(data, "sea_lions")
    source = bundle.with_name("sea_lions-tcn")

    def note(name: str, size: str, result: tuple[float, float], baseline: list | None = None) -> None:
        print(f"{name}, {size}: {result[0]:.1f} s", file=sys.stderr)
        row = rows.setdefault(name, {"command": name})
        row |= {f"{size}: s": result[0], f"{size}: MiB": round(result[1])}
        row[f"{size}: baseline s"] = measured([sys.executable, "-c", *baseline])[0] if baseline else None

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, out, found, network = (folder / name for name in ("model", "out.csv", "found.json", "float.onnx"))
        network.write_bytes(load_bundle(bundle_for(data, "sea_lions", "paper-tcn", "float32")).networks["onnx"])
        for size, table in write_inputs(data, folder).items():
            commands = {
                "inspect": (["inspect", table], [_INSPECT, table]),
                "train": (["train", table, "--out", model], [_FOREST, table]),
                "export": (["export", model, "--out", folder / "own.eeb"], None),
                "evaluate": (["evaluate", bundle, table], None),
                "adapt": (["adapt", source, table, "--labels-per-class", 10, "--out", model], None),
                "classify": (["classify", bundle, table, "--out", out], [_CLASSIFY, table, network, out]),
                "discover": (["discover", bundle, table, "--out", found, "--false-candidates", 20], None),
                "review": (["review", bundle, "--from", found, "--out", folder / "page.html"], None),
            }
            for name, (arguments, baseline) in commands.items():
                note(name, size, measured([*ETHOEDGE, *arguments]), baseline)
            lesson = [
                load_findings(found).candidates[0].id,
                "--from",
                found,
                "--name",
                "new",
                "--out",
                folder / "taught.eeb",
            ]
            note("teach", size, measured([*ETHOEDGE, "teach", bundle, *lesson]))
            for name, call in (("classify", "classify(*sys.argv[1:])"), ("discover", "discover(*sys.argv[1:3])")):
                note(
                    f"Python {name}",
                    size,
                    measured([sys.executable, "-c", f"import sys, ethoedge; ethoedge.{call}", bundle, table, out]),
                )
            for name in ("replay", "run", "record"):
                note(
                    name + " (CPU)" * (name != "replay"),
                    size,
                    through_the_daemon(table, bundle, folder / f"{name}-{size}", name),
                )
        for name, arguments in {
            "--help": ["--help"],
            "check": ["check", bundle],
            "demo": ["demo", "--data", data / "gulls.csv.gz"],
        }.items():
            note(name, "small", measured([*ETHOEDGE, *arguments]))
    show(list(rows.values()))


if __name__ == "__main__":
    main()
