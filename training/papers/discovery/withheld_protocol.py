"""The discovery paper's withheld-class trials and negative controls, for its method and for ours."""

from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.records import as_records
from ethoedge.discovery.tag_searches import TagSearches
from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.method import decide_pool, halves
from ethoedge.training.papers.discovery.our_method import fit_our_method
from ethoedge.training.papers.discovery.results import OurOutcome, PaperOutcome, TrialAndControl

_PASSES = 2  # over the animals, so that their order does not matter


class WithheldSplit(NamedTuple):
    """How the protocol divides the data. Each is a (windows,) mask."""

    labelled: np.ndarray  # half of each known class
    control_pool: np.ndarray  # the other half
    trial_pool: np.ndarray  # that other half, and all of the withheld class


def withheld_split(data: WindowSet, label: int, seed: int) -> WithheldSplit:
    """Divide `data` to withhold the class `label`, into halves that `seed` draws."""
    withheld = data.labels == label
    known = data.labelled & ~withheld
    first_half = halves(data.labels, np.random.default_rng(seed))
    other_half = known & ~first_half
    return WithheldSplit(labelled=known & first_half, control_pool=other_half, trial_pool=other_half | withheld)


def paper_withheld(data: WindowSet, design: Design, label: int) -> TrialAndControl[PaperOutcome]:
    """The trial of the paper's Table 1 and the control of its Table 2, which share an encoder.

    Args:
        data: All the animals.
        design: The encoder's settings, and the seed.
        label: The class to withhold.
    """
    split = withheld_split(data, label, design.seed)
    known = data[split.labelled].without_class(data.classes[label])
    points = design.train_paper_embedder(known)(data.values)
    known_classes = [data.classes.index(name) for name in known.classes]
    class_of_cluster = np.array([*known_classes, label])  # The free cluster is the last.

    def outcome(pool: np.ndarray) -> PaperOutcome:
        decision = decide_pool(points[split.labelled], known.labels, points[pool], design.seed)
        novel = data.labels[pool] == label
        return PaperOutcome(
            containment=decision.containment,
            share=float(decision.free[novel].mean()) if novel.any() else None,
            purity=float(novel[decision.free].mean()) if decision.free.any() else 0.0,
            plane=decision.plane.round(1).tolist(),
            truth=np.concatenate([data.labels[split.labelled], data.labels[pool]]).tolist(),
            clusters=class_of_cluster[np.concatenate([known.labels, decision.clusters])].tolist(),
            labelled=len(known),
        )

    return TrialAndControl(trial=outcome(split.trial_pool), control=outcome(split.control_pool))


def our_withheld(data: WindowSet, design: Design, label: int) -> TrialAndControl[OurOutcome]:
    """Our method on the same pools as the paper's.

    Args:
        data: All the animals.
        design: The budget of false candidates, and the seed.
        label: The class to withhold.
    """
    split = withheld_split(data, label, design.seed)
    start = fit_our_method(data[split.labelled].without_class(data.classes[label]), design.budget)
    records = as_records(data.spec, start().reference, data.values)
    novel = data.labels == label
    rng = np.random.default_rng(design.seed)

    def outcome(pool: np.ndarray) -> OurOutcome:
        discovery = start().searches
        rows_by_candidate = _search_by_animal(discovery, records, data.animal, pool, split.labelled, rng)
        if not rows_by_candidate:
            return OurOutcome(flagged=False, containment=None, share=0.0, purity=0.0)
        best = max(rows_by_candidate, key=lambda candidate_id: novel[rows_by_candidate[candidate_id]].sum())
        member_is_novel = novel[rows_by_candidate[best]]
        return OurOutcome(
            flagged=True,
            containment=discovery.candidates[best].containment,
            share=float(member_is_novel.sum() / novel.sum()),
            purity=float(member_is_novel.mean()),
        )

    return TrialAndControl(trial=outcome(split.trial_pool), control=outcome(split.control_pool))


def _search_by_animal(
    discovery: TagSearches,
    records: np.ndarray,
    animals: np.ndarray,
    pool: np.ndarray,
    labelled: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, list[int]]:
    """Search each animal's share of the pool at once, with its labelled windows as its history.

    Every array is (windows,), and `pool` and `labelled` are masks. The result is each candidate's rows, by its id.
    """
    records = records.copy()  # Claims must not outlive this search.
    rows_by_candidate: dict[str, list[int]] = {}
    for animal in np.tile(np.unique(animals), _PASSES):
        pool_rows = rng.permutation(np.flatnonzero(pool & (animals == animal)))
        history_rows = rng.permutation(np.flatnonzero(labelled & (animals == animal)))
        for growth in discovery.search_pool(str(animal), records[pool_rows], records["descriptors"][history_rows]):
            rows = pool_rows[growth.members["serial"]]
            rows_by_candidate.setdefault(growth.candidate.id, []).extend(rows.tolist())
            records["claimed"][rows] = True
    return rows_by_candidate
