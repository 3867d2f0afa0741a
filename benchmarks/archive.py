"""`classify` on a large CSV, beside pandas with batched onnxruntime on the same cores.

The baseline is this same file, run with --pandas. So that neither pays for the other, imports are inside functions.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DOG_RATE_HZ, DOG_WINDOW, SIX_AXES, bundle_for, measured, parser, show, write_plain_network
from rig import ETHOEDGE
from scripts import scaled, session_for

ANIMALS = 10
ANIMAL_OFFSET = 9973  # samples: each animal starts at another place in the real recordings
BATCH = 64  # windows
BASELINE = "pandas and onnxruntime"


def with_pandas(network: str, table: str, out: str) -> None:
    """The baseline.

    Args:
        network: An ONNX file of the paper's TCN.
        table: The CSV to classify.
        out: The CSV to write, with a row a window.
    """
    import pandas as pd

    session = session_for(network, threads=len(os.sched_getaffinity(0)))
    results = []
    for animal, rows in pd.read_csv(table, dtype=dict.fromkeys(SIX_AXES, "float32")).groupby("animal"):
        count = len(rows) // DOG_WINDOW
        used_rows = count * DOG_WINDOW
        windows = rows[list(SIX_AXES)].to_numpy()[:used_rows].reshape(count, DOG_WINDOW, len(SIX_AXES))
        logits = []
        for first in range(0, count, BATCH):
            logits += session.run(["logits"], {"signal": scaled(windows[first : first + BATCH])})
        starts = rows["time"].to_numpy()[:used_rows:DOG_WINDOW]
        behaviours = np.concatenate(logits).argmax(axis=1)
        results.append(pd.DataFrame({"animal": animal, "start": starts, "behaviour": behaviours}))
    pd.concat(results).to_csv(out, index=False)


def write_table(data: Path, path: Path, rows: int) -> None:
    """Write the real dogs' samples, over and over, on an unbroken clock.

    Args:
        data: The folder with dogs.csv.gz.
        path: The CSV to write.
        rows: How many, over all animals.
    """
    import polars as pl

    samples = pl.read_csv(data / "dogs.csv.gz").select(SIX_AXES)
    steps = np.arange(rows // ANIMALS)
    times = pl.Series("time", (steps / DOG_RATE_HZ).round(3))
    with path.open("wb") as file:
        for animal in range(ANIMALS):
            own = samples[(steps + animal * ANIMAL_OFFSET) % len(samples)]
            table = own.select(pl.lit(f"dog{animal}").alias("animal"), times, pl.all())
            table.write_csv(file, include_header=animal == 0)


def main() -> None:
    """Time each method on a tenth of the rows, and on all."""
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=50_000_000)
    options = arguments.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "big.csv")
        network = Path(scratch, "float.onnx")
        out = Path(scratch, "out.csv")
        write_plain_network(options.data, "dogs", network)
        commands = {BASELINE: [sys.executable, __file__, "--pandas", network, table, out]}
        for encoder in ("paper-tcn", "tcn"):
            bundle = bundle_for(options.data, "dogs", encoder)
            commands[f"classify, {encoder}"] = [*ETHOEDGE, "classify", bundle, table, "--out", out]

        for rows in (options.rows // 10, options.rows):
            write_table(options.data, table, rows)
            os.sync()  # so that the first method does not share the disk with this write
            costs = {method: measured(command) for method, command in commands.items()}
            results += [
                {
                    "rows": rows,
                    "method": method,
                    "seconds": cost.seconds,
                    "peak MiB": cost.peak_mib,
                    "against pandas": costs[BASELINE].seconds / cost.seconds,
                }
                for method, cost in costs.items()
            ]
    show(results)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--pandas"]:
        with_pandas(*sys.argv[2:])
    else:
        main()
