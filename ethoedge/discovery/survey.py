"""The survey: one look at a sample of the whole herd, for what it does and the labelled animals did not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ethoedge.core import defaults
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.cells import find_cells, join_cells
from ethoedge.discovery.contrast import HerdWindows, measure_contrast
from ethoedge.discovery.drift import Drift, measure_drift
from ethoedge.discovery.herd_space import HerdSpace, fit_herd_space
from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.sample import SampledWindows
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.signals.spec import SignalSpec

NO_GROUP = -1
_RECORDS_AT_ONCE = 128


@dataclass
class HerdMap:
    """Says which of a survey's groups any window is in."""

    spec: SignalSpec
    reference: Reference
    drift: Drift
    space: HerdSpace
    centres: np.ndarray  # (cells, dimensions)
    limits: np.ndarray  # (cells,): the squared distance beyond which a window is not in the cell
    cell_groups: np.ndarray  # (cells,) group numbers, or NO_GROUP

    def groups_in_stream(self, records: np.ndarray) -> np.ndarray:
        """The (windows,) group numbers of one tag's consecutive `records`, as bouts."""
        follows = np.ones(len(records) - 1, bool)
        return _as_bouts(self.groups_at(self.space.smoothed(self._points(records), follows)), follows)

    def share_in_groups(self, records: np.ndarray, groups: int) -> np.ndarray:
        """The share of `records`, which have no order, that is in each of the first so many `groups`."""
        found = self.groups_at(self._points(records))
        return np.bincount(found[found != NO_GROUP], minlength=groups) / len(records)

    def groups_at(self, points: np.ndarray) -> np.ndarray:
        """The group number of each of `points`, (windows, dimensions)."""
        distances = squared_distances(points, self.centres)
        cells = distances.argmin(axis=1)
        return np.where(distances.min(axis=1) <= self.limits[cells], self.cell_groups[cells], NO_GROUP)

    def _points(self, records: np.ndarray) -> np.ndarray:
        return self.space.embed(self.drift.corrected(self.spec, self.reference, records))


class SurveyedGroup(NamedTuple):
    """Windows of the sample that may be one new behaviour."""

    rows: np.ndarray
    contrast: float


class Survey(NamedTuple):
    """What one survey found."""

    herd_map: HerdMap
    groups: list[SurveyedGroup]  # by group number; the weakest are a little under the threshold
    threshold: float  # the contrast from which a group is listed
    lead_contrasts: list[float]  # of each of the leads that it was given


def survey_herd(
    spec: SignalSpec, reference: Reference, sample: SampledWindows, leads: Sequence[Candidate], budget: float
) -> Steps[Survey]:
    """Find groups in the sample, and measure the contrast of what the tags' own searches have found.

    Args:
        spec: The windows' signal.
        reference: The known behaviours.
        sample: Of at least two tags.
        leads: The candidates of the tags' own searches.
        budget: Of false candidates; a larger one lowers the threshold.
    """
    rng = np.random.default_rng(0)
    drift = yield from measure_drift(spec, reference, sample.records)
    descriptors = yield from _corrected(drift, spec, reference, sample.records)
    contrasts, lead_contrasts = yield from _contrasts(spec, reference, drift, sample, descriptors, leads, rng)

    known, labels = reference.known_windows()
    space = yield from fit_herd_space(known, labels, descriptors, sample.tag_numbers, rng)
    points = space.embed(descriptors)
    smoothed = space.smoothed(points, sample.follows)
    wanted_cells = SETTINGS.spare_cells + SETTINGS.cells_per_class * len(np.unique(labels))
    cell_count = min(wanted_cells, len(points) // SETTINGS.least_cell_windows)
    centres = yield from find_cells(smoothed, contrasts**SETTINGS.cell_weight_power, cell_count, rng)

    distances = squared_distances(smoothed, centres)
    cells = distances.argmin(axis=1)
    sizes = np.maximum(np.bincount(cells, minlength=cell_count), 1)
    cell_contrasts = np.bincount(cells, contrasts, cell_count) / sizes
    mean_distances = np.bincount(cells, distances.min(axis=1), cell_count) / sizes

    # Where the whole herd differs a little from the labelled animals, a new behaviour must stand out from that.
    herd_wide = float(np.median(cell_contrasts)) - 0.5
    for_budget = SETTINGS.contrast_per_budget * math.log(defaults.FALSE_CANDIDATES / budget)
    threshold = SETTINGS.contrast_threshold + SETTINGS.herd_wide_share * herd_wide + for_budget
    cell_groups = np.full(cell_count, NO_GROUP)
    joined = yield from join_cells(points, cells, cell_contrasts, threshold - SETTINGS.staying_margin)
    for number, group in enumerate(joined):
        cell_groups[group.cells] = number

    herd_map = HerdMap(
        spec=spec,
        reference=reference,
        drift=drift,
        space=space,
        centres=centres,
        limits=SETTINGS.cell_reach**2 * np.maximum(mean_distances, space.usual_step),
        cell_groups=cell_groups,
    )
    numbers = _as_bouts(herd_map.groups_at(smoothed), sample.follows)
    groups = [SurveyedGroup(np.flatnonzero(numbers == number), group.contrast) for number, group in enumerate(joined)]
    return Survey(herd_map=herd_map, groups=groups, threshold=threshold, lead_contrasts=lead_contrasts)


def _corrected(drift: Drift, spec: SignalSpec, reference: Reference, records: np.ndarray) -> Steps[np.ndarray]:
    parts = []
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        parts.append(drift.corrected(spec, reference, records[start : start + _RECORDS_AT_ONCE]))
        yield
    return np.concatenate(parts)


def _contrasts(
    spec: SignalSpec,
    reference: Reference,
    drift: Drift,
    sample: SampledWindows,
    descriptors: np.ndarray,
    leads: Sequence[Candidate],
    rng: np.random.Generator,
) -> Steps[tuple[np.ndarray, list[float]]]:
    """The contrast of each sampled window, and the mean of each lead's exemplars, without the tag that gave most."""
    parts = [descriptors]
    tag_numbers = [sample.tag_numbers]
    for lead in leads:
        exemplars = lead.exemplars[:: len(lead.exemplars) // SETTINGS.lead_windows_scored + 1]
        parts.append(drift.corrected(spec, reference, exemplars))
        main_tag = max(lead.tags, key=lambda tag: lead.tags[tag])
        number = sample.tags.index(main_tag) if main_tag in sample.tags else len(sample.tags)
        tag_numbers.append(np.full(len(exemplars), number))
        yield
    ends = np.cumsum([len(part) for part in parts])
    herd = HerdWindows(np.concatenate(parts), np.concatenate(tag_numbers), counted=np.arange(ends[-1]) < ends[0])

    known, labels = reference.known_windows()
    transition_labels = np.full(len(reference.transitions), labels.max() + 1)  # They are one class more.
    everything_known = np.concatenate([known, reference.transitions])
    scores = yield from measure_contrast(everything_known, np.concatenate([labels, transition_labels]), herd, rng)
    of_sample, *of_leads = np.split(scores, ends[:-1])
    return of_sample, [float(part.mean()) for part in of_leads]


def _as_bouts(numbers: np.ndarray, follows: np.ndarray) -> np.ndarray:
    """Group numbers with no lone windows: a hole in a bout is filled, and a window in no bout is dropped."""
    bouts = numbers.copy()
    is_hole = follows[:-1] & follows[1:] & (numbers[:-2] == numbers[2:]) & (numbers[:-2] != NO_GROUP)
    bouts[1:-1][is_hole] = numbers[:-2][is_hole]
    continues = follows & (bouts[1:] == bouts[:-1])
    has_company = np.append(continues, False) | np.append(False, continues)
    return np.where(has_company, bouts, NO_GROUP)
