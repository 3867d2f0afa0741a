"""The discovery paper's withheld-class trials and negative controls, for its method and for ours."""

from typing import Any

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.records import as_records
from ethoedge.training.papers.discovery.design import Design
from ethoedge.training.papers.discovery.field_protocol import Row
from ethoedge.training.papers.discovery.method import decide_pool, halves


def _pools(data: WindowSet, label: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled half of the known classes, and the other half."""
    known = data.labelled & (data.labels != label)
    first = halves(data.labels, np.random.default_rng(seed))
    return known & first, known & ~first


def paper_withheld(data: WindowSet, design: Design, label: int) -> Row:
    """Table 1's trial and Table 2's control, which share an encoder."""
    labelled, other_half = _pools(data, label, design.seed)
    known = data[labelled].without_class(data.classes[label])
    points, row = design.paper_embedding(known)(data.values), dict[str, Any]()
    to_all = np.array([*map(data.classes.index, known.classes), label])
    for name, pool in (("trial", other_half | (data.labels == label)), ("control", other_half)):
        decision = decide_pool(points[labelled], known.labels, points[pool], design.seed)
        novel = data.labels[pool] == label
        row[name] = {
            "containment": decision.containment,
            "share": float(decision.free[novel].mean()) if novel.any() else None,
            "purity": float(novel[decision.free].mean()) if decision.free.any() else 0.0,
            "plane": decision.plane.round(1).tolist(),
            "truth": np.r_[data.labels[labelled], data.labels[pool]].tolist(),
            "clusters": to_all[np.r_[known.labels, decision.clusters]].tolist(),
            "labelled": len(known),
        }
    return row


def our_withheld(data: WindowSet, design: Design, label: int) -> Row:
    """The same pools. Each animal's share of the pool is searched at once, with its labelled half as its history."""
    labelled, other_half = _pools(data, label, design.seed)
    known, rng = data[labelled].without_class(data.classes[label]), np.random.default_rng(design.seed)
    reference, calibration = fit_novelty(
        data.spec, known.values, known.labels, known.animal, len(known.classes), design.budget
    )
    records, row = as_records(data.spec, reference, data.values), dict[str, Any]()
    records["recording"] = np.arange(len(data))
    for name, pool in (("trial", other_half | (data.labels == label)), ("control", other_half)):
        discovery = HerdDiscovery(data.spec, reference, known.classes, calibration.thresholds())
        members: dict[str, list[int]] = {}
        records["claimed"] = False
        for animal in np.tile(np.unique(data.animal), 2):  # Twice, so that the order of the animals does not matter.
            own, history = (
                rng.permutation(np.flatnonzero(part & (data.animal == animal))) for part in (pool, labelled)
            )
            for growth in discovery.search_pool(str(animal), records[own], records["descriptors"][history]):
                members.setdefault(growth.candidate.id, []).extend(growth.members["recording"].tolist())
                records["claimed"][growth.members["recording"]] = True
        best = max(members, key=lambda name: (data.labels[members[name]] == label).sum(), default=None)
        own = data.labels[members[best]] == label if best else np.zeros(1, bool)
        row[name] = {
            "flagged": best is not None,
            "containment": discovery.candidates[best].containment if best else None,
            "share": float(own.sum() / (data.labels == label).sum()),
            "purity": float(own.mean()),
        }
    return row
