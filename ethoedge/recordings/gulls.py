"""Download the published gulls (UvA-BiTS and the Netherlands eScience Center, Apache-2.0) as the plain table."""

import hashlib
import io
import urllib.request
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any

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
# By the files' own codes, where 0 is unlabelled.
_LABELS = np.array(["", "stand", "flap", "soar", "walk", "sit", "exflap", "float", "exflap", "other"])
_RATE_HZ = 20
_DECIMALS = 4
_MAX_BYTES = 20 << 20  # far more than the largest file has
_TIMEOUT_SECONDS = 60


def fetch_gulls(out: Path, source: str = SOURCE, files: list[str] | None = None) -> pl.DataFrame:
    """Download the gulls, write them as one table, and return it.

    Args:
        out: The table to write. Nothing is written unless every file passes its checksum.
        source: The address of the folder that holds the MATLAB files.
        files: Some names from `CHECKSUMS`. None takes them all.
    """
    names = files or list(CHECKSUMS)
    unknown = set(names) - set(CHECKSUMS)
    if unknown:
        raise UserError(f"{min(unknown)} is not one of {', '.join(CHECKSUMS)}")
    tables = []
    with task("Downloading", len(names)) as progress:
        for name in names:
            matlab_file = _download(f"{source.rstrip('/')}/{name}", CHECKSUMS[name])
            tables.append(_plain_table(matlab_file))
            progress.advance()
    table = pl.concat(tables).unique(["animal", "time"], keep="first", maintain_order=True).sort("animal", "time")
    with atomic_file(out) as scratch:
        write_table(table.lazy(), scratch, names=set())
    return table


def _download(url: str, checksum: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data: bytes = response.read(_MAX_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(f"cannot download {url}: {error}") from None
    if hashlib.sha256(data).hexdigest() != checksum:
        raise UserError(f"{url} fails its checksum; try again, or from another --source")
    return data


def _plain_table(matlab_file: bytes) -> pl.DataFrame:
    from scipy.io import loadmat

    fields = loadmat(io.BytesIO(matlab_file), simplify_cells=True)["outputStruct"]
    bursts = pl.concat([_burst_rows(fields, burst) for burst in range(len(fields["accX"]))])
    return bursts.with_columns(pl.col(pl.Float64).round(_DECIMALS), pl.col("time").cast(pl.Datetime("ms", "UTC")))


def _burst_rows(fields: dict[str, Any], burst: int) -> pl.DataFrame:
    """One burst's rows, with times in Unix milliseconds. Each of `fields` has an entry for every burst."""

    def readings(name: str) -> np.ndarray:
        return np.ravel(fields[name][burst]).astype(float)

    def whole(name: str) -> int:
        return int(fields[name][burst])

    start = datetime(
        year=whole("year"),
        month=whole("month"),
        day=whole("day"),
        hour=whole("hour"),
        minute=whole("min"),
        second=whole("sec"),
        tzinfo=UTC,
    )
    samples = len(readings("accX"))
    label_codes = np.nan_to_num(np.atleast_2d(fields["tags"][burst])[:, 0]).astype(int)
    columns = {
        "animal": str(whole("sampleID")),
        "time": (start.timestamp() * 1000 + np.arange(samples) * 1000 / _RATE_HZ).astype(np.int64),
        "ax": readings("accX"),
        "ay": readings("accY"),
        "az": readings("accZ"),
        "speed": np.resize(readings("gpsSpd"), samples),
        "label": _LABELS[label_codes],
    }
    return pl.DataFrame(columns, nan_to_null=True)
