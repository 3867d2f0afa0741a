"""Tables out, as CSV, gzipped CSV or Parquet."""

import gzip
from pathlib import Path

import polars as pl

from ethoedge.core.files import atomic_file
from ethoedge.core.text_tables import spreadsheet_safe

_ISO = "%Y-%m-%dT%H:%M:%S%.3fZ"


def write_table(table: pl.LazyFrame, path: Path, names: set[str]) -> None:
    """`names` holds the texts in the table; those that a spreadsheet would run are defused in CSV."""
    if path.suffix.lower() == ".parquet":
        table.sink_parquet(path)
        return
    if unsafe := {name: safe for name in names if (safe := spreadsheet_safe(name)) != name}:
        table = table.with_columns(pl.col(pl.String).replace(unsafe))
    table = table.with_columns(pl.col(pl.String).replace("", None))
    with gzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb") as file:
        for number, batch in enumerate(table.collect_batches()):
            file.write(batch.write_csv(include_header=not number, datetime_format=_ISO).encode())
        if not file.tell():
            file.write(",".join(table.collect_schema().names()).encode() + b"\n")


def write_rows(rows: list[dict], path: Path) -> None:
    names = {value for row in rows for value in row.values() if isinstance(value, str)}
    with atomic_file(path) as scratch:
        write_table(pl.LazyFrame(rows), scratch, names)
