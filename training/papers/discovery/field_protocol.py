"""Discovery as a gateway meets it: an animal that the model never saw, and a behaviour that it never learnt."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import UNLABELLED, WindowSet
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.records import as_records
from ethoedge.discovery.settings import SETTINGS
from ethoedge.training.papers.discovery.our_method import LEAST_KNOWN_CLASSES, as_exported, fit_our_method
from ethoedge.training.papers.discovery.results import (
    AttributedTrial,
    FieldTrial,
    PairResult,
    ReplayResult,
    TrialSummary,
)
from ethoedge.training.papers.discovery.streams import (
    KNOWN_WINDOWS,
    NOVEL_WINDOWS,
    USUAL_VARIANT,
    VARIANTS,
    FieldFold,
    splice,
)

_MAJORITY = 0.5
_WINDOWS_PER_RATE = 10_000  # False candidates are counted per so many windows.


class LeftOut(NamedTuple):
    """What a fold keeps from training."""

    animal: int
    withheld: tuple[int, ...]  # classes


def eligible(data: WindowSet, count: int = 1) -> Iterator[LeftOut]:
    """Every fold whose animal has enough windows, of the withheld behaviours and of the others, to fill a block.

    Args:
        data: All the animals.
        count: How many behaviours a fold withholds at once.
    """
    if len(data.classes) - count < LEAST_KNOWN_CLASSES:
        return
    for animal in np.unique(data.animal).tolist():
        labels = data.labels[(data.animal == animal) & data.labelled]
        class_sizes = np.bincount(labels, minlength=len(data.classes))
        common_classes = np.flatnonzero(class_sizes >= NOVEL_WINDOWS).tolist()
        for withheld in combinations(common_classes, count):
            if len(labels) - class_sizes[list(withheld)].sum() >= KNOWN_WINDOWS:
                yield LeftOut(animal=animal, withheld=withheld)


def training_windows(data: WindowSet, left_out: LeftOut) -> WindowSet:
    """`data` with no window of the animal, or of the behaviours, in `left_out`."""
    rest = data[data.animal != left_out.animal]
    for label in left_out.withheld:
        rest = rest.without_class(data.classes[label])
    return rest


def fold_for(data: WindowSet, animal: int, discovery: Callable[[], HerdDiscovery]) -> FieldFold:
    """The fold of a method that is already fitted.

    Args:
        data: All the animals.
        animal: The one that the method has not seen.
        discovery: Starts the method afresh. With one animal, only its tags' searches have a part.
    """
    own = data.animal == animal
    return FieldFold(
        start=lambda: discovery().searches,
        records=as_records(data.spec, discovery().reference, data.values[own]),
        labels=data.labels[own],
        first_in_burst=data.first[own],
    )


def our_fold(data: WindowSet, left_out: LeftOut, budget: float) -> FieldFold:
    """A fold with our method, fitted and calibrated as `export` does it.

    Args:
        data: All the animals.
        left_out: What the method is not to see.
        budget: False candidates per 10,000 windows.
    """
    known = as_exported(training_windows(data, left_out))
    return fold_for(data, left_out.animal, fit_our_method(known, budget))


def is_hit(members: np.ndarray, label: int) -> bool:
    """Whether a candidate whose windows have the labels `members` is mostly of class `label`, with enough of it."""
    count = int((members == label).sum())
    return count >= SETTINGS.min_members and count > _MAJORITY * len(members)


def any_hit(candidates: Sequence[np.ndarray], label: int) -> bool:
    """Whether any of `candidates`, each given as its members' labels, is a hit for class `label`."""
    return any(is_hit(members, label) for members in candidates)


def field_trials(fold: FieldFold, label: int, variants: Sequence[str], trials: Sequence[int]) -> list[FieldTrial]:
    """Search spliced streams and their controls. A variant for which the animal has too few windows is left out.

    Args:
        fold: The animal and the method.
        label: The withheld class.
        variants: Names in VARIANTS.
        trials: Each seeds one stream and one control of each variant.
    """
    rows = []
    for variant in variants:
        for trial in trials:
            stream = splice(fold, [label], VARIANTS[variant], trial=trial)
            control = splice(fold, [label], VARIANTS[variant], trial=trial, control=True)
            if stream is None or control is None:
                continue
            hit = any_hit(fold.candidates(stream), label)
            false = len(fold.candidates(control))
            rows.append(FieldTrial(variant=variant, trial=trial, hit=hit, false=false, windows=len(control)))
    return rows


def whole_recording(fold: FieldFold, label: int) -> FieldTrial:
    """Search the recording of `fold` as it was made. Unlabelled windows may be of class `label`, so do not count."""
    candidates = [members[members != UNLABELLED] for members in fold.candidates(fold.every_row)]
    false = [members for members in candidates if len(members) >= SETTINGS.min_members and not is_hit(members, label)]
    return FieldTrial(
        variant="whole recording", trial=0, hit=any_hit(candidates, label), false=len(false), windows=len(fold.labels)
    )


def pair_trials(fold: FieldFold, withheld: Sequence[int], trials: Sequence[int]) -> list[PairResult]:
    """Search streams that hold two new behaviours, to see whether they are told apart.

    Args:
        fold: The animal and the method.
        withheld: The two classes.
        trials: Each seeds one stream.
    """
    results = []
    for trial in trials:
        stream = splice(fold, withheld, VARIANTS[USUAL_VARIANT], trial=trial)
        if stream is None:
            continue
        candidates = fold.candidates(stream)
        both_raised = all(_is_raised(candidates, label) for label in withheld)
        separate = all(any_hit(candidates, label) for label in withheld)
        results.append(PairResult(both_raised=both_raised, separate=separate))
    return results


def _is_raised(candidates: Sequence[np.ndarray], label: int) -> bool:
    return any(int((members == label).sum()) >= SETTINGS.min_members for members in candidates)


def replay(fold: FieldFold, animal: str) -> ReplayResult:
    """Search the whole recording of a `fold` that withholds nothing, and report it under the name `animal`."""
    result = ReplayResult(
        animal=animal, candidates=0, held=0, known=int((fold.labels != UNLABELLED).sum()), unlabelled_candidates=[]
    )
    for members in fold.candidates(fold.every_row):
        labelled = int((members != UNLABELLED).sum())
        result.held += labelled
        if labelled >= _MAJORITY * len(members):
            result.candidates += 1
        else:
            result.unlabelled_candidates.append(len(members))
    return result


def summarise(rows: Sequence[AttributedTrial]) -> TrialSummary:
    """Average the hits in `rows` over trials, then animals, then behaviours, and pool the false candidates."""
    hits_by_behaviour: dict[str, dict[str, list[bool]]] = {}
    for row in rows:
        hits_by_animal = hits_by_behaviour.setdefault(row["behaviour"], {})
        hits_by_animal.setdefault(row["animal"], []).append(row["hit"])
    found_by_behaviour = {
        behaviour: float(np.mean([np.mean(hits) for hits in hits_by_animal.values()]))
        for behaviour, hits_by_animal in hits_by_behaviour.items()
    }
    control_windows = sum(row["windows"] for row in rows)
    return TrialSummary(
        found=float(np.mean(list(found_by_behaviour.values()))),
        false_per_10000=_WINDOWS_PER_RATE * sum(row["false"] for row in rows) / control_windows,
        trials=len(rows),
        control_windows=control_windows,
        behaviours=found_by_behaviour,
    )
