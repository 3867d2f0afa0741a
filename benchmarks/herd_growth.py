"""Discovery as recordings grow long: whether candidates level off, and the time that a million windows take."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import ACCELERATION, bundle_for, load, measured, parser, show
from rig import ETHOEDGE
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from ethoedge.analysis.cutting import cut_windows
from ethoedge.core import defaults
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.records import as_records
from ethoedge.discovery.settings import SETTINGS
from ethoedge.recordings.study import read_study
from ethoedge.signals.features import describe
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.papers.discovery.growing_herd import observe_as_gateway

LONG_SETS = {
    "whales": SignalSpec(ACCELERATION, rate_hz=10, window=30),
    "cattle_legs": SignalSpec(ACCELERATION, rate_hz=5, window=25),
}
PARTS = 10  # The first is the reference.
CLUSTERS = 4

WINDOW_COUNTS = (100_000, 300_000, 1_000_000)
ANIMALS = 20
NOISE_G = 0.003


def levelling_rows(folder: Path, name: str) -> list[dict[str, Any]]:
    """Running counts after each tenth of the unlabelled set `name` in `folder`, whose first tenth is model-labelled."""
    spec = LONG_SETS[name]
    data = cut_windows(read_study(folder / f"{name}.csv.gz"), spec, overlap=1)
    parts_by_tag = {
        str(animal): np.array_split(np.flatnonzero(data.animal == animal), PARTS) for animal in np.unique(data.animal)
    }
    known = data[np.concatenate([parts[0] for parts in parts_by_tag.values()])]
    labels = KMeans(CLUSTERS, n_init=10, random_state=0).fit_predict(scale(describe(spec, known.values).astype(float)))
    reference, calibration = fit_novelty(spec, known.values, labels, known.animal, CLUSTERS, defaults.FALSE_CANDIDATES)
    discovery = HerdDiscovery(spec, reference, [f"cluster {label}" for label in range(CLUSTERS)], calibration)
    records = as_records(spec, reference, data.values)

    rows: list[dict[str, Any]] = [{"set": name, "count": count} for count in ("listed", "ever listed", "messages")]
    announced = []
    for part in range(1, PARTS):
        strides = max(len(parts[part]) for parts in parts_by_tag.values()) // SETTINGS.stride + 1
        for stride in range(strides):
            for tag, parts in parts_by_tag.items():
                announced += observe_as_gateway(discovery, tag, records[np.array_split(parts[part], strides)[stride]])
        for row, count in zip(rows, (len(discovery.candidates), len(set(announced)), len(announced))):
            row[f"{part + 1}/{PARTS}"] = count
    return rows


def write_many_windows(folder: Path, count: int, out: Path) -> None:
    """Write to `out` this `count` of the gulls' windows in `folder`, again and again with fresh noise."""
    gulls = load(folder, "gulls", as_bird=True, overlap=1)
    rng = np.random.default_rng(0)
    out.mkdir()
    for animal in range(ANIMALS):
        windows = gulls.values.take(rng.integers(len(gulls)) + np.arange(count // ANIMALS), axis=0, mode="wrap")
        samples = windows.transpose(0, 2, 1).reshape(-1, len(gulls.spec.channels))
        table = pl.from_numpy(samples + np.float32(rng.normal(0, NOISE_G, samples.shape)), list(gulls.spec.channels))
        table = table.with_columns(animal=pl.lit(f"gull{animal}"), time=pl.int_range(pl.len()) / gulls.spec.rate_hz)
        table.fill_nan(None).write_parquet(out / f"gull{animal}.parquet")


def timing_rows(folder: Path) -> list[dict[str, Any]]:
    """What `discover` takes on ever more gull windows from `folder`, with a stork bundle, so that some are new."""
    bundle = bundle_for(folder, "storks")
    rows = []
    for count in WINDOW_COUNTS:
        with tempfile.TemporaryDirectory() as scratch:
            write_many_windows(folder, count, Path(scratch, "herd"))
            cost = measured([*ETHOEDGE, "discover", bundle, Path(scratch, "herd"), "--out", Path(scratch, "f.json")])
        rows.append(
            {"windows": count, "s": cost.seconds, "µs a window": 1e6 * cost.seconds / count, "MiB": cost.peak_mib}
        )
    return rows


def main() -> None:
    """Print the table of each chosen part."""
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=("levelling", "timing"), action="append")
    options = arguments.parse_args()
    parts = options.part or ("levelling", "timing")
    if "levelling" in parts:
        show([row for name in LONG_SETS for row in levelling_rows(options.data, name)])
    if "timing" in parts:
        show(timing_rows(options.data))


if __name__ == "__main__":
    main()
