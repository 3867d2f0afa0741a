"""The herd protocol: fit on half of the individuals with one behaviour unlabelled, and search the other half whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import UNLABELLED, WindowSet
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.records import record_type
from ethoedge.training.papers.discovery.herd_scores import HerdResult, majority_labels, score_candidates
from ethoedge.training.papers.discovery.herd_variants import HERD_VARIANTS, SearchedRows
from ethoedge.training.papers.discovery.method import BlockwiseDiscovery
from ethoedge.training.papers.discovery.our_method import LEAST_KNOWN_CLASSES, search_herd

_LEAST_WINDOWS = 40  # that a herd has of a behaviour, for it to be withheld
_HALVES = (0, 1)

# From a herd to each candidate's rows, likeliest first.
HerdSearch = Callable[[WindowSet], list[np.ndarray]]


class HerdFold(NamedTuple):
    """One trial of the protocol."""

    half: int  # that is the herd: 0 has the first individual by name, the third and so on
    withheld: int | None  # a class

    def is_herd(self, data: WindowSet) -> np.ndarray:
        """A (windows,) mask of the herd's windows in `data`."""
        by_name = sorted(np.unique(data.animal).tolist(), key=lambda animal: data.animals[animal])
        return np.isin(data.animal, by_name[self.half :: len(_HALVES)])

    def training_half(self, data: WindowSet, drop_withheld: bool = False) -> WindowSet:
        """The other individuals of `data`. The withheld windows stay unlabelled, or go if `drop_withheld`."""
        known = data[~self.is_herd(data)]
        if self.withheld is not None:
            behaviour = data.classes[self.withheld]
            if drop_withheld:
                known = known.without_class(behaviour)
            else:
                known = known.with_classes([name for name in data.classes if name != behaviour])
        return known.with_shown_classes()

    def rng(self, seed: int) -> np.random.Generator:
        """Draws that depend on only this fold and `seed`."""
        return np.random.default_rng([seed, self.half, 0 if self.withheld is None else self.withheld + 1])


def herd_folds(data: WindowSet, withhold: Sequence[int] = ()) -> Iterator[HerdFold]:
    """For each half, a fold that withholds nothing, and one for each behaviour that the herd shows enough of.

    Args:
        data: All the individuals.
        withhold: The classes that may be withheld; all of them by default.
    """
    labels = majority_labels(data)
    for half in _HALVES:
        in_herd = HerdFold(half, withheld=None).is_herd(data)
        sizes = np.bincount(labels[in_herd & (labels != UNLABELLED)], minlength=len(data.classes))
        common = [label for label in withhold or range(len(data.classes)) if sizes[label] >= _LEAST_WINDOWS]
        trained = set(labels[~in_herd & data.labelled].tolist())
        for withheld in [None, *common]:
            if len(trained - {withheld}) >= LEAST_KNOWN_CLASSES:
                yield HerdFold(half, withheld)


def our_herd_results(
    data: WindowSet, fold: HerdFold, start: Callable[[], HerdDiscovery], variants: Sequence[str], seed: int
) -> list[HerdResult]:
    """Every search of one fold with our method.

    Args:
        data: All the individuals.
        fold: Says which are the herd, and what is to be found.
        start: Gives the method, fitted on the training half, with no memory of any herd.
        variants: Names in HERD_VARIANTS.
        seed: For the bouts that the variants keep.
    """

    def search(herd: WindowSet) -> list[np.ndarray]:
        return [traced.rows for traced in search_herd(start(), herd)]

    herd = data[fold.is_herd(data)]
    return [
        judged(herd, fold, sample, search, method="ours", variant=variant)
        for variant in variants
        for sample in HERD_VARIANTS[variant](herd, fold.withheld, fold.rng(seed))
    ]


def judged(
    herd: WindowSet, fold: HerdFold, sample: SearchedRows, search: HerdSearch, *, method: str, variant: str
) -> HerdResult:
    """Run one search and score it.

    Args:
        herd: The fold's herd.
        fold: Says what is to be found.
        sample: The windows to search.
        search: Is given those windows without their labels.
        method: What the result calls the search.
        variant: What it calls the sample.
    """
    given = herd[sample.rows]
    score = score_candidates(search(given.with_classes([])), majority_labels(given), fold.withheld)
    behaviour = None if fold.withheld is None else herd.classes[fold.withheld]
    return HerdResult(
        method=method, variant=variant, half=fold.half, behaviour=behaviour, control=sample.control, score=score
    )


def search_blocks(method: BlockwiseDiscovery, herd: WindowSet) -> list[np.ndarray]:
    """The rows of each candidate that the paper's `method` finds in `herd`, largest first as `discover` lists them."""
    records = np.zeros(len(herd), record_type(herd.spec))
    records["window"] = herd.values
    records["start"] = herd.start
    records["serial"] = np.arange(len(herd))
    candidates = []
    for animal in np.unique(herd.animal):
        tag = herd.animals[animal]
        grown = method.observe(tag, records[herd.animal == animal]) + method.release(tag)
        candidates += [growth.members["serial"] for growth in grown]
    return sorted(candidates, key=len, reverse=True)
