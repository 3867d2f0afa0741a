"""The one rule for joining windows into bouts: a run goes on until a gap, or until what it is of changes."""

from typing import NamedTuple

import numpy as np


class Runs(NamedTuple):
    """Row numbers, one entry a run."""

    first: np.ndarray
    last: np.ndarray  # inclusive


def follows_gap(starts: np.ndarray, ends: np.ndarray, tolerance: np.ndarray | float) -> np.ndarray:
    """A (rows,) mask of the rows that do not start where the row before them ends. The first row is one.

    Args:
        starts: (rows,) seconds.
        ends: (rows,) seconds.
        tolerance: The seconds by which a start may miss the end before it: one number, or (rows,).
    """
    previous_ends = np.concatenate([[-np.inf], ends[:-1]])
    return np.abs(starts - previous_ends) >= tolerance


def find_runs(keys: np.ndarray, after_gap: np.ndarray) -> Runs:
    """Divide rows, at least one, into runs that share a key and have no gap.

    Args:
        keys: (rows,): what each row is of, such as its behaviour.
        after_gap: (rows,): whether a gap comes before each row.
    """
    opens = after_gap.copy()
    opens[0] = True
    opens[1:] |= keys[1:] != keys[:-1]
    first = np.flatnonzero(opens)
    return Runs(first=first, last=np.append(first[1:], len(keys)) - 1)
