"""Which of a herd's windows each variant of the herd protocol searches. Rows always stay in their own order."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.signals.runs import find_runs
from ethoedge.training.papers.discovery.herd_scores import HIT_WINDOWS, majority_labels
from ethoedge.training.papers.discovery.method import BLOCK

_RARE_SHARE = 0.02  # of the thinned herd's windows
_LEAST_RARE_WINDOWS = 20
_RARE_DRAWS = 2  # Which bouts are left matters much, so they are drawn more than once.
_BOUT_WINDOWS = 30  # that one animal is left with


class SearchedRows(NamedTuple):
    """What one search is given."""

    rows: np.ndarray  # of the herd, ascending
    control: bool = False  # whether there is no withheld behaviour to find


def bouts_of(herd: WindowSet, label: int) -> list[np.ndarray]:
    """The rows of each run of class `label` within one recording of `herd`. A pause between bursts ends no run."""
    labels = majority_labels(herd)
    opens_recording = (np.diff(herd.series, prepend=-1) != 0) | (np.diff(herd.animal, prepend=-1) != 0)
    runs = find_runs(labels, opens_recording)
    return [np.arange(first, last + 1) for first, last in zip(runs.first, runs.last) if labels[first] == label]


def _whole(herd: WindowSet, withheld: int | None, _rng: np.random.Generator) -> Iterator[SearchedRows]:
    yield SearchedRows(np.arange(len(herd)), control=withheld is None)


def _rare(herd: WindowSet, withheld: int | None, rng: np.random.Generator) -> Iterator[SearchedRows]:
    """Bouts are drawn at random, and each is kept if the behaviour then stays within its share."""
    if withheld is None:
        return
    others = np.flatnonzero(majority_labels(herd) != withheld)
    most_windows = round(len(others) * _RARE_SHARE / (1 - _RARE_SHARE))
    bouts = bouts_of(herd, withheld)
    for _ in range(_RARE_DRAWS):
        kept = np.empty(0, int)
        for number in rng.permutation(len(bouts)):
            if len(kept) + len(bouts[number]) <= most_windows:
                kept = np.concatenate([kept, bouts[number]])
        if len(kept) >= _LEAST_RARE_WINDOWS:
            yield SearchedRows(np.union1d(others, kept))


def _one_animal(herd: WindowSet, withheld: int | None, rng: np.random.Generator) -> Iterator[SearchedRows]:
    """Each animal that has a long enough bout, with the start of one such bout and then with none."""
    if withheld is None:
        return
    is_other = majority_labels(herd) != withheld
    long_bouts = [bout for bout in bouts_of(herd, withheld) if len(bout) >= _BOUT_WINDOWS]
    for animal in np.unique(herd.animal):
        own_bouts = [bout for bout in long_bouts if herd.animal[bout[0]] == animal]
        others = np.flatnonzero(is_other & (herd.animal == animal))
        if own_bouts and len(others):
            bout = own_bouts[rng.integers(len(own_bouts))]
            yield SearchedRows(np.union1d(others, bout[:_BOUT_WINDOWS]))
            yield SearchedRows(others, control=True)


WHOLE = "whole"
SOME_BLOCKS = "some blocks"  # what the paper's method gets, in place of every variant
HERD_VARIANTS: dict[str, Callable[[WindowSet, int | None, np.random.Generator], Iterator[SearchedRows]]] = {
    WHOLE: _whole,
    "rare": _rare,
    "one-animal": _one_animal,
}


def some_blocks(herd: WindowSet, withheld: int | None, count: int, rng: np.random.Generator) -> SearchedRows:
    """Whole blocks of the paper's method, which is too slow for all of them.

    Args:
        herd: Each animal's windows are cut into blocks from its start.
        withheld: Half of the blocks, rounded up, are drawn from those with enough of this class for a hit.
        count: The most blocks to draw.
        rng: Draws them.
    """
    blocks = []
    for animal in np.unique(herd.animal):
        rows = np.flatnonzero(herd.animal == animal)
        blocks += np.split(rows, np.arange(BLOCK, len(rows), BLOCK))
    labels = majority_labels(herd)
    shuffled = rng.permutation(len(blocks)).tolist()
    showing = [number for number in shuffled if np.count_nonzero(labels[blocks[number]] == withheld) >= HIT_WINDOWS]
    chosen = showing[: (count + 1) // 2]
    chosen += [number for number in shuffled if number not in chosen][: count - len(chosen)]
    return SearchedRows(np.sort(np.concatenate([blocks[number] for number in chosen])), control=withheld is None)
