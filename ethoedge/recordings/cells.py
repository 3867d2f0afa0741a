"""Columns of cells as text, names and numbers. What cannot be read is an error that names its line."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import MISSING, tidy_name

_SHOWN_CELL_CHARACTERS = 60


class BadCell(Exception):
    """The first cell of a column that cannot be read. `naming_lines` turns it into the user's error.

    Args:
        column: The cells, named by their role.
        bad: A mask of those that cannot be read, at least one.
        problem: The end of a sentence that starts "ax is 'oops', ".
    """

    def __init__(self, column: pl.Series, bad: pl.Series, problem: str) -> None:
        self.row = int(bad.arg_true()[0])
        shown = str(column[self.row])[:_SHOWN_CELL_CHARACTERS]
        super().__init__(f"{column.name} is {shown!r}, {problem}")


@contextmanager
def naming_lines(lines: np.ndarray) -> Iterator[None]:
    """Report a bad cell by its line in the file, where `lines` is (rows,) and has each row's."""
    try:
        yield
    except BadCell as error:
        raise UserError(f"line {lines[error.row]}: {error}") from None


def refuse_unread(column: pl.Series, read: pl.Series, problem: str) -> None:
    """Raise `BadCell` where a cell holds something, and nothing was read from it.

    Args:
        column: The cells.
        read: What was made of each, null where nothing was.
        problem: As for `BadCell`.
    """
    unread = read.is_null() & column.is_not_null()
    if unread.any():
        raise BadCell(column, unread, problem)


def text(column: pl.Series) -> pl.Series:
    """`column` as trimmed text, null where a cell says that it is missing."""
    trimmed = pl.col(column.name).cast(pl.String).str.strip_chars().str.strip_chars('"')
    unless_missing = pl.when(~trimmed.is_in(MISSING)).then(trimmed)
    return column.to_frame().select(unless_missing.alias(column.name)).to_series()


def names(column: pl.Series) -> pl.Series:
    """`column` as names with one spelling each, and "" where a cell is missing."""
    written = text(column).fill_null("")
    return written.replace({name: tidy_name(name) for name in written.unique()})


def numbers(column: pl.Series) -> pl.Series:
    """`column` as numbers, however a spreadsheet wrote them, and null where a cell is missing."""
    if column.dtype.is_numeric():
        return column
    written = text(column)
    digits = written.str.replace_all("−", "-", literal=True).str.replace_all(r"[\s']", "")
    values = _with_decimal_points(digits).cast(pl.Float64, strict=False)
    refuse_unread(written, values, "which is not a number; mend it or leave the cell empty")
    return values


def _with_decimal_points(digits: pl.Series) -> pl.Series:
    """Write 1,234.5 and 1.234,5 as 1234.5. The column as a whole tells what its commas mean."""
    if not digits.str.contains(",", literal=True).any():
        return digits
    commas_mark_thousands = digits.str.contains(r",\d{3}\.").any()
    if commas_mark_thousands:
        return digits.str.replace_all(",", "", literal=True)
    points_mark_thousands = digits.str.contains(r"\.\d{3},").any()
    if points_mark_thousands or not digits.str.contains(".", literal=True).any():
        return digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return digits  # It could be read two ways, so the cells with commas are refused.
