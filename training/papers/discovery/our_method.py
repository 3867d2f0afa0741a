"""Our method as the protocols call it: fitted as `export` fits it, and given a herd as `discover` gives it one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.discovery.batch import discover_all
from ethoedge.discovery.calibration import fit_novelty
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.records import as_records
from ethoedge.discovery.reference import Reference
from ethoedge.training.sample import capped_rows

LEAST_KNOWN_CLASSES = 2  # that a fold trains on


class TracedCandidate(NamedTuple):
    """A candidate, and which of the herd's windows it holds."""

    candidate: Candidate
    rows: np.ndarray


def as_exported(known: WindowSet) -> WindowSet:
    """What `export` has of the training windows `known`: a model's capped sample, stored as float16."""
    sample = known[capped_rows(known)]
    return replace(sample, values=sample.values.astype(np.float16).astype(np.float32))


def fit_our_method(known: WindowSet, budget: float) -> Callable[[], HerdDiscovery]:
    """Fit and calibrate our method once. Each call of the result starts it afresh.

    Args:
        known: The training animals' windows.
        budget: False candidates per 10,000 windows.
    """
    reference, calibration = fit_novelty(
        known.spec, known.values, known.labels, known.animal, len(known.classes), budget
    )
    return lambda: HerdDiscovery(known.spec, reference, known.classes, calibration)


def timed_records(reference: Reference, data: WindowSet) -> np.ndarray:
    """The records of `data`, with their own times and recordings, and their novelty against `reference`."""
    records = as_records(data.spec, reference, data.values)
    records["start"] = data.start
    records["recording"] = data.series
    return records


def search_herd(discovery: HerdDiscovery, herd: WindowSet) -> list[TracedCandidate]:
    """The candidates, likeliest first, of a fresh `discovery` that is given each animal of `herd` as a tag."""
    records = timed_records(discovery.reference, herd)
    rows_by_tag = {herd.animals[animal]: np.flatnonzero(herd.animal == animal) for animal in np.unique(herd.animal)}

    def read(rows: np.ndarray) -> list[np.ndarray]:
        return [records[rows]]

    traced = []
    for found in discover_all(discovery, {tag: partial(read, rows) for tag, rows in rows_by_tag.items()}):
        member_rows = [rows_by_tag[tag][members["serial"]] for tag, members in found.members.items()]
        traced.append(TracedCandidate(found.candidate, np.concatenate(member_rows)))
    return traced
