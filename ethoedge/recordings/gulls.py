"""Download the published gulls (UvA-BiTS and the Netherlands eScience Center, Apache-2.0) as the plain table."""

import hashlib
import io
import urllib.request
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.files import atomic_file
from ethoedge.core.progress import task
from ethoedge.recordings.writing import write_table

SOURCE = (
    "https://raw.githubusercontent.com/NLeSC/eEcology-Annotation-Model/3310e123a1546a2f296b66e239bac95c71b18e35/"
    "ClassificationExperiments-Elena/data/AnnotatedData/"
)
CREDIT = "Recorded and labelled by UvA-BiTS, University of Amsterdam, and the Netherlands eScience Center (Apache-2.0)."
CHECKSUMS = {
    "D320_08062010.mat": "658b7a8083f2f4819716a34805ca141368c4b7bb6a0ba274e1c91e55f71d9163",
    "D320_09062010.mat": "05160cbd4742e0eadcced22d68351331b2f38b954058be7ec030236a98a583aa",
    "D320_09072010.mat": "ec6127673adcc2d1d4941bd46cd353bb51b650b74ddbe1a32af7c1ad87f03fba",
    "D325_09072010.mat": "37421af24d2a82fd84cfaeeefb2c29b1b22ecc7e848fe70075d7c45f8f96b88c",
    "D327_08062010.mat": "c1c1d32301b84fb4762a0592d8b1ef0c61b04ac0f090ebd5245c9d424d82e053",
    "D327_09062010.mat": "656f65c6906759b97cdf56940f9ae6bba7540a6dfbbd131e903380d42b3b6f0b",
    "D327_24062010.mat": "486d5515522509789fc98e447c6813d51a8c40774a3a2aa5146cc55c5a6133d6",
    "D344_10072010.mat": "ed4d246b023a65ae6d24ebe9a68c6a5d86b2870554ff60124cfcc5239b31a1cb",
    "D355_24062010.mat": "b18fbefb58e21bbcc060171bf6e9db7e21fac3773932ae9cef64c0ceb61498e8",
    "D373_12072010.mat": "4bec6ef8a31f5aed6ff7261ff5bc721137e10229d744d8e72ebfa256af2996b7",
    "D373_13072010a.mat": "98f1812804338147fc794d7eba66a5ebaa339b82266991bd95c85ee20ff6bf4b",
    "D538_12072010.mat": "ef1aec7c77883ceff3dfc27513450808babee8b5c6ac80208d999f6c8dcb75c7",
}
_LABELS = np.array(["", "stand", "flap", "soar", "walk", "sit", "exflap", "float", "exflap", "other"])
_RATE_HZ = 20
_MAX_BYTES = 20 << 20


def _download(url: str, checksum: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            data: bytes = response.read(_MAX_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"cannot download {url}: {error}") from None
    if hashlib.sha256(data).hexdigest() != checksum:
        raise UserError(f"{url} fails its checksum; try again, or from another --source")
    return data


def bursts(matlab_file: bytes) -> pl.DataFrame:
    from scipy.io import loadmat

    fields = loadmat(io.BytesIO(matlab_file), simplify_cells=True)["outputStruct"]
    frames = []
    for at in range(len(fields["accX"])):
        x, y, z, speed = (np.ravel(fields[name][at]).astype(float) for name in ("accX", "accY", "accZ", "gpsSpd"))
        year, month, day, hour, minute, second = (
            int(fields[n][at]) for n in ("year", "month", "day", "hour", "min", "sec")
        )
        start = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
        codes = np.nan_to_num(np.atleast_2d(fields["tags"][at])[:, 0]).astype(int)
        millis = (start * 1000 + np.arange(len(x)) * 1000 / _RATE_HZ).astype(np.int64)
        columns = {
            "time": millis,
            "ax": x,
            "ay": y,
            "az": z,
            "speed": np.resize(speed, len(x)),
            "label": _LABELS[codes],
        }
        frames.append(pl.DataFrame({"animal": str(int(fields["sampleID"][at]))} | columns, nan_to_null=True))
    return pl.concat(frames).with_columns(pl.col(pl.Float64).round(4), pl.col("time").cast(pl.Datetime("ms", "UTC")))


def fetch_gulls(out: Path, source: str = SOURCE, files: list[str] | None = None) -> pl.DataFrame:
    if unknown := set(files or ()) - set(CHECKSUMS):
        raise UserError(f"{sorted(unknown)[0]} is not one of {', '.join(CHECKSUMS)}")
    frames = []
    with task("Downloading", len(files or CHECKSUMS)) as progress:
        for name in files or CHECKSUMS:
            frames.append(bursts(_download(f"{source.rstrip('/')}/{name}", CHECKSUMS[name])))
            progress.advance()
    table = pl.concat(frames).unique(["animal", "time"], keep="first", maintain_order=True).sort("animal", "time")
    with atomic_file(out) as scratch:
        write_table(table.lazy(), scratch, set())
    return table
