"""`classify` on a large CSV, beside pandas with batched onnxruntime on the same cores."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import SIX_AXES, bundle_for, measured, parser, show
from rig import ETHOEDGE
from scripts import scaled, session_for

ANIMALS, WINDOW = 10, 128


def with_pandas(network: str, table: str, out: str) -> None:
    import pandas as pd

    session, results = session_for(network, len(os.sched_getaffinity(0))), []
    for animal, rows in pd.read_csv(table, dtype=dict.fromkeys(SIX_AXES, "float32")).groupby("animal"):
        count = len(rows) // WINDOW
        windows = rows[list(SIX_AXES)].to_numpy()[: count * WINDOW].reshape(count, WINDOW, -1)
        logits = [session.run(["logits"], {"signal": scaled(windows[at : at + 64])})[0] for at in range(0, count, 64)]
        starts = rows["time"].to_numpy()[: count * WINDOW : WINDOW]
        results.append(pd.DataFrame({"animal": animal, "start": starts, "behaviour": np.concatenate(logits).argmax(1)}))
    pd.concat(results).to_csv(out, index=False)


def write_table(data: Path, path: Path, rows: int) -> None:
    """The real dogs' samples, over and over, on an unbroken clock."""
    import polars as pl

    samples = pl.read_csv(data / "dogs.csv.gz").select(SIX_AXES)
    steps = np.arange(rows // ANIMALS)
    with path.open("wb") as file:
        for animal in range(ANIMALS):
            own = samples[(steps + animal * 9973) % len(samples)]
            own.select(
                pl.lit(f"dog{animal}").alias("animal"), pl.Series("time", (steps / 16.4).round(3)), pl.all()
            ).write_csv(file, include_header=not animal)


def main() -> None:
    from ethoedge import load_bundle

    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=50_000_000)
    options = arguments.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        table, network, out = (Path(scratch, name) for name in ("big.csv", "float.onnx", "out.csv"))
        network.write_bytes(load_bundle(bundle_for(options.data, "dogs", "paper-tcn", "float32")).networks["onnx"])
        commands = {"pandas and onnxruntime": [sys.executable, __file__, "--pandas", network, table, out]}
        for encoder in ("paper-tcn", "tcn"):
            commands[f"classify, {encoder}"] = [
                *ETHOEDGE,
                "classify",
                bundle_for(options.data, "dogs", encoder),
                table,
                "--out",
                out,
            ]
        for rows in (options.rows // 10, options.rows):
            write_table(options.data, table, rows)
            os.sync()
            times = {name: measured(command) for name, command in commands.items()}
            for name, (seconds, peak) in times.items():
                speed = times["pandas and onnxruntime"][0] / seconds
                results.append(
                    {"rows": rows, "method": name, "seconds": seconds, "peak MiB": peak, "against pandas": speed}
                )
    show(results)


if __name__ == "__main__":
    with_pandas(*sys.argv[2:]) if sys.argv[1:2] == ["--pandas"] else main()
