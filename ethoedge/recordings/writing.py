"""Tables out, as CSV, gzipped CSV or Parquet."""

import gzip
from pathlib import Path

import polars as pl

from ethoedge.core.files import atomic_file
from ethoedge.core.text_tables import spreadsheet_safe

_ISO_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"


def write_table(table: pl.LazyFrame, path: Path, names: set[str]) -> None:
    """Write a table, a batch at a time. For a write that is all or nothing, give a path from `atomic_file`.

    Args:
        table: Its dates are in UTC.
        path: Its ending chooses the format: .parquet, .gz, or any other for plain CSV.
        names: The texts in the table. In CSV, those that a spreadsheet would run as formulas are defused.
    """
    if path.suffix.lower() == ".parquet":
        table.sink_parquet(path)
    else:
        _write_csv(_safe_for_spreadsheets(table, names), path)


def write_rows(rows: list[dict], path: Path) -> None:
    """Write a small table, whole or not at all.

    Args:
        rows: Each row's cells by column name.
        path: As for `write_table`.
    """
    names = {value for row in rows for value in row.values() if isinstance(value, str)}
    with atomic_file(path) as scratch:
        write_table(pl.LazyFrame(rows), scratch, names)


def _safe_for_spreadsheets(table: pl.LazyFrame, names: set[str]) -> pl.LazyFrame:
    defused = {name: spreadsheet_safe(name) for name in names if spreadsheet_safe(name) != name}
    if not defused:
        return table
    return table.with_columns(pl.col(pl.String).replace(defused))


def _write_csv(table: pl.LazyFrame, path: Path) -> None:
    table = table.with_columns(pl.col(pl.String).replace("", None))  # polars would write empty text as "".
    with gzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb") as file:
        for number, batch in enumerate(table.collect_batches()):
            file.write(batch.write_csv(include_header=number == 0, datetime_format=_ISO_FORMAT).encode())
        if file.tell() == 0:  # A table with no rows still has its header.
            file.write(",".join(table.collect_schema().names()).encode() + b"\n")
