"""Discovery as a gateway meets it: an animal that the model never saw, and a behaviour that it never learnt."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.herd import DiscoveryMethod, HerdDiscovery
from ethoedge.discovery.records import as_records
from ethoedge.discovery.search import MIN_MEMBERS

NOVEL, KNOWN, HISTORY = 30, 70, 200
Row = dict[str, Any]


class Variant(NamedTuple):
    novel: int = NOVEL
    one_a_burst: bool = False
    in_time_order: bool = False


VARIANTS = {
    "30 in 100": Variant(),
    "10 in 100": Variant(novel=10),
    "one window a burst": Variant(one_a_burst=True),
    "in time order": Variant(in_time_order=True),
}


@dataclass
class Fold:
    """A left-out animal's windows as records, and a way to start the method from empty state."""

    start: Callable[[], DiscoveryMethod]
    records: np.ndarray
    labels: np.ndarray  # in the whole data's classes; -1 is unlabelled
    first: np.ndarray

    def candidates(self, rows: np.ndarray) -> list[np.ndarray]:
        """The labels of each candidate's members, after streaming these rows."""
        method, records, members = self.start(), self.records[rows], dict[str, list[int]]()
        records["recording"] = rows
        for growth in [*method.observe("tag", records), *method.release("tag")]:
            members.setdefault(growth.candidate.id, []).extend(growth.members["recording"].tolist())
        return [self.labels[own] for own in members.values()]


def without(data: WindowSet, animal: int, withheld: Sequence[int]) -> WindowSet:
    """The training animals, with no window of the withheld behaviours."""
    rest = data[data.animal != animal]
    for label in withheld:
        rest = rest.without_class(data.classes[label])
    return rest


def fold_for(data: WindowSet, animal: int, discovery: Callable[[], HerdDiscovery]) -> Fold:
    own = data.animal == animal
    return Fold(
        discovery, as_records(data.spec, discovery().reference, data.values[own]), data.labels[own], data.first[own]
    )


def our_fold(data: WindowSet, animal: int, withheld: Sequence[int], budget: float) -> Fold:
    """Fitted and calibrated as `export` does it."""
    rest = without(data, animal, withheld)
    values = rest.values.astype(np.float16).astype(np.float32)
    reference, calibration = fit_novelty(data.spec, values, rest.labels, rest.animal, len(rest.classes), budget)
    return fold_for(data, animal, lambda: HerdDiscovery(data.spec, reference, rest.classes, calibration.thresholds()))


def eligible(data: WindowSet, count: int = 1) -> Iterator[tuple[int, tuple[int, ...]]]:
    """(animal, withheld behaviours) wherever the animal has 30 windows of each and 70 of others."""
    for animal in np.unique(data.animal).tolist():
        labels = data.labels[(data.animal == animal) & data.labelled]
        counts = np.bincount(labels, minlength=len(data.classes))
        for withheld in combinations(np.flatnonzero(counts >= NOVEL).tolist(), count):
            if len(labels) - counts[list(withheld)].sum() >= KNOWN and len(data.classes) - count >= 2:
                yield animal, withheld


def splice(fold: Fold, withheld: Sequence[int], variant: Variant, control: bool, trial: int) -> np.ndarray | None:
    """Up to 200 known windows and a block of 100, drawn at random, none twice. Odd trials put the block first."""
    rng, usable = np.random.default_rng([trial, *withheld, control]), fold.first | (not variant.one_a_burst)
    known = rng.permutation(np.flatnonzero(usable & (fold.labels >= 0) & ~np.isin(fold.labels, withheld)))
    novel = [rng.permutation(np.flatnonzero(usable & (fold.labels == label)))[: variant.novel] for label in withheld]
    if len(known) < KNOWN or min(map(len, novel)) < variant.novel:
        return None
    filling = NOVEL + KNOWN - (0 if control else sum(map(len, novel)))
    block = rng.permutation(np.concatenate([known[:filling], *([] if control else novel)]))
    parts = [known[filling : filling + HISTORY], block]
    return np.concatenate(
        [np.sort(part) if variant.in_time_order else part for part in parts[:: -1 if trial % 2 else 1]]
    )


def is_hit(members: np.ndarray, label: int) -> bool:
    return bool((members == label).mean() > 0.5 and (members == label).sum() >= MIN_MEMBERS)


def field_trials(fold: Fold, label: int, variants: Sequence[str], trials: Sequence[int]) -> list[Row]:
    rows = []
    for name in variants:
        for trial in trials:
            stream, control = (splice(fold, [label], VARIANTS[name], kind, trial) for kind in (False, True))
            if stream is not None and control is not None:
                hit = any(is_hit(members, label) for members in fold.candidates(stream))
                rows.append(
                    {
                        "variant": name,
                        "trial": trial,
                        "hit": hit,
                        "false": len(fold.candidates(control)),
                        "windows": len(control),
                    }
                )
    return rows


def whole_recording(fold: Fold, label: int) -> Row:
    """The animal's recording as it was made. Its unlabelled windows may be the behaviour too, so they do not count."""
    found = [members[members >= 0] for members in fold.candidates(np.arange(len(fold.labels)))]
    hit = any(len(members) and is_hit(members, label) for members in found)
    false = sum(len(members) >= MIN_MEMBERS and not is_hit(members, label) for members in found)
    return {"variant": "whole recording", "trial": 0, "hit": hit, "false": false, "windows": len(fold.labels)}


def pair_trials(fold: Fold, withheld: Sequence[int], trials: Sequence[int]) -> list[Row]:
    rows = []
    for trial in trials:
        if (stream := splice(fold, withheld, Variant(), False, trial)) is not None:
            found = fold.candidates(stream)
            holding = [[(members == label).sum() >= MIN_MEMBERS for label in withheld] for members in found]
            separate = all(any(is_hit(members, label) for members in found) for label in withheld)
            rows.append({"separate": separate, "both_raised": bool(found and np.any(holding, axis=0).all())})
    return rows


def replay(fold: Fold) -> Row:
    """The animal's whole recording with nothing withheld."""
    found = fold.candidates(np.arange(len(fold.labels)))
    counted = [members for members in found if (members >= 0).mean() >= 0.5]
    held = sum(int((members >= 0).sum()) for members in found)
    others = [len(members) for members in found if (members >= 0).mean() < 0.5]
    return {
        "candidates": len(counted),
        "held": held,
        "known": int((fold.labels >= 0).sum()),
        "unlabelled_candidates": others,
    }


def summarise(rows: Sequence[Row]) -> Row:
    """Hits averaged over trials, then animals, then behaviours; false candidates over all control windows."""
    behaviours = {}
    for behaviour in dict.fromkeys(row["behaviour"] for row in rows):
        own = [row for row in rows if row["behaviour"] == behaviour]
        animals = [
            [row["hit"] for row in own if row["animal"] == a] for a in dict.fromkeys(row["animal"] for row in own)
        ]
        behaviours[behaviour] = float(np.mean([np.mean(hits) for hits in animals]))
    windows = sum(row["windows"] for row in rows)
    false = sum(row["false"] for row in rows)
    found = float(np.mean(list(behaviours.values())))
    return {
        "found": found,
        "false_per_10000": 1e4 * false / windows,
        "trials": len(rows),
        "control_windows": windows,
        "behaviours": behaviours,
    }
