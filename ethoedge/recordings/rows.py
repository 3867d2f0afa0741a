"""A file's rows as a data frame, which remembers the line that each came from."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from ethoedge.recordings import cells
from ethoedge.recordings.headers import TablePlan


class NumberedRows(NamedTuple):
    """Some rows of a file."""

    frame: pl.DataFrame  # its columns are named by role
    lines: np.ndarray  # (rows,): the line number of each, for messages

    def only(self, keep: pl.Series) -> "NumberedRows":
        """The rows where the mask `keep` is true."""
        if keep.all():
            return self
        return NumberedRows(frame=self.frame.filter(keep), lines=self.lines[keep.to_numpy()])


class Block(NamedTuple):
    """As many rows in a run as are held in memory at once."""

    frame: pl.DataFrame  # its columns are named by role
    first_line: int
    progress: float  # the share of the file read so far


class BinaryTable(NamedTuple):
    """A file that is not text."""

    name: str  # of its format; "" where its header tells its layout
    header: list[str]
    rows: int
    read: Callable[[int, int], pl.LazyFrame]  # the rows from one up to another
    seconds_ahead_of_utc: float | None = None
    animal: str = ""


class RowGroups(NamedTuple):
    """The rows of a frame, grouped by the names in some of its columns."""

    names: list[tuple[str, ...]]  # for each group, in order of first sight: its name in each column
    of_row: np.ndarray  # (rows,): each row's group

    def members(self) -> Sequence[slice | np.ndarray]:
        """The rows of each group. Where no groups are interleaved these are slices, which copy nothing."""
        edges = np.r_[0, np.cumsum(np.bincount(self.of_row))]
        spans = [slice(start, end) for start, end in pairwise(edges)]
        if (self.of_row[1:] >= self.of_row[:-1]).all():
            return spans
        by_group = np.argsort(self.of_row, kind="stable")
        return [by_group[span] for span in spans]


def data_rows(block: Block, plan: TablePlan) -> NumberedRows:
    """The rows of `block` less empty ones and repeats of the header in `plan`."""
    rows = NumberedRows(frame=block.frame, lines=np.arange(block.first_line, block.first_line + len(block.frame)))
    has_text_among_numbers = block.frame.schema.get("ax") == pl.String  # Most blocks have none, and skip these checks.
    first_column = block.frame.columns[0]

    reading = "burst" if "burst" in plan.columns else "ax"
    heading = plan.header[plan.columns[reading]] if reading in plan.columns else ""
    if heading and block.frame.schema[reading] == pl.String:
        rows = rows.only(rows.frame[reading].str.strip_chars().ne_missing(heading))
    if has_text_among_numbers or rows.frame[first_column].null_count():
        filled = pl.DataFrame([cells.text(column).is_not_null() for column in rows.frame.iter_columns()])
        rows = rows.only(filled.select(pl.any_horizontal(pl.all())).to_series())
    return rows


def group_rows(frame: pl.DataFrame, roles: list[str]) -> RowGroups:
    """Group the rows of `frame` by the tidied names in its columns `roles`. With no roles, all are one group."""
    if not roles:
        return RowGroups(names=[()], of_row=np.zeros(len(frame), np.int32))
    # Names come in long runs, so only each run's first row is tidied and compared.
    changes = pl.any_horizontal(pl.col(role).ne_missing(pl.col(role).shift()) for role in roles)
    run_starts = np.union1d([0], frame.select(changes.arg_true()).to_series().to_numpy()).astype(np.int64)
    run_lengths = np.diff(np.append(run_starts, len(frame)))
    runs = pl.DataFrame([cells.names(frame[role].gather(run_starts)) for role in roles])
    distinct = runs.unique(maintain_order=True)
    group_of_run = runs.join(distinct.with_row_index(), on=roles, how="left", maintain_order="left")["index"]
    return RowGroups(names=distinct.rows(), of_row=np.repeat(group_of_run.to_numpy().astype(np.int32), run_lengths))
