"""A left-out animal's windows, and the streams that the field protocol splices from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import UNLABELLED
from ethoedge.discovery.tag_searches import DiscoveryMethod
from ethoedge.training.papers.discovery.method import BLOCK

NOVEL_WINDOWS = 30  # in a block, of each withheld behaviour
KNOWN_WINDOWS = BLOCK - NOVEL_WINDOWS
HISTORY_WINDOWS = 200  # of known behaviours, that a stream has besides its block
TAG = "tag"  # the name under which a method is given every stream


class StreamVariant(NamedTuple):
    """A way to splice streams."""

    novel: int = NOVEL_WINDOWS  # windows of each withheld behaviour
    one_a_burst: bool = False  # whether only the first window of each burst is used, so that no two are neighbours
    in_time_order: bool = False  # whether the block and the history are each sorted, as opposed to shuffled


USUAL_VARIANT = "30 in 100"
VARIANTS = {
    USUAL_VARIANT: StreamVariant(),
    "10 in 100": StreamVariant(novel=10),
    "one window a burst": StreamVariant(one_a_burst=True),
    "in time order": StreamVariant(in_time_order=True),
}


@dataclass
class FieldFold:
    """A left-out animal's windows, and a method that has not learnt from it. Each array is (windows,)."""

    start: Callable[[], DiscoveryMethod]  # gives the method with no memory of any stream
    records: np.ndarray
    labels: np.ndarray  # in the whole data's classes, or UNLABELLED
    first_in_burst: np.ndarray  # whether each window opens an unbroken stretch

    @property
    def every_row(self) -> np.ndarray:
        """The stream that is the recording as it was made."""
        return np.arange(len(self.labels))

    def candidates(self, stream: np.ndarray) -> list[np.ndarray]:
        """The labels of each candidate's members, once a fresh method has been given the rows in `stream`."""
        records = self.records[stream]
        records["serial"] = np.arange(len(stream))  # Our method numbers them so itself, and the paper's does not.
        method = self.start()
        serials_by_candidate: dict[str, list[int]] = {}
        for growth in method.observe(TAG, records) + method.release(TAG):
            serials_by_candidate.setdefault(growth.candidate.id, []).extend(growth.members["serial"].tolist())
        return [self.labels[stream[serials]] for serials in serials_by_candidate.values()]


def splice(
    fold: FieldFold, withheld: Sequence[int], variant: StreamVariant, *, trial: int, control: bool = False
) -> np.ndarray | None:
    """Draw a stream: a history of known windows, and a block that holds the withheld behaviours. No window comes twice.

    Args:
        fold: The animal to draw from.
        withheld: The classes that the method does not know.
        variant: How to splice.
        trial: Seeds the draw. Odd trials put the block before the history.
        control: Whether the block has known windows only.

    Returns:
        Rows of the fold, or None if it has too few windows. The history is shorter where known windows run out.
    """
    rng = np.random.default_rng([trial, *withheld, int(control)])
    usable = fold.first_in_burst if variant.one_a_burst else np.ones(len(fold.labels), bool)

    def shuffled_rows(mask: np.ndarray) -> np.ndarray:
        return rng.permutation(np.flatnonzero(usable & mask))

    known = shuffled_rows((fold.labels != UNLABELLED) & ~np.isin(fold.labels, withheld))
    novel = [shuffled_rows(fold.labels == label)[: variant.novel] for label in withheld]
    if len(known) < KNOWN_WINDOWS or any(len(rows) < variant.novel for rows in novel):
        return None
    if control:
        novel = []

    known_in_block = BLOCK - variant.novel * len(novel)
    block = rng.permutation(np.concatenate([known[:known_in_block], *novel]))
    history = known[known_in_block : known_in_block + HISTORY_WINDOWS]
    if variant.in_time_order:
        block = np.sort(block)
        history = np.sort(history)
    return np.concatenate([block, history] if trial % 2 else [history, block])
