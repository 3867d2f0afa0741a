"""The survey: one look at a sample of the whole herd, for what it does and the labelled animals did not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethoedge.core import defaults
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.cells import CellGroup, find_cells, join_cells
from ethoedge.discovery.contrast import HerdWindows, measure_contrast
from ethoedge.discovery.drift import Drift, measure_drift
from ethoedge.discovery.herd_map import NO_GROUP, HerdMap, as_bouts
from ethoedge.discovery.herd_space import fit_herd_space
from ethoedge.discovery.neighbours import squared_distances
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.sample import SampledWindows
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.discovery.variants import GroupDistances, is_known_variant, nearest_classes, odd_tags
from ethoedge.signals.spec import SignalSpec

_RECORDS_AT_ONCE = 128


class SurveyVerdict(NamedTuple):
    """What a survey makes of a group or a lead."""

    contrast: float
    is_known: bool  # whether it is only some animals' way of doing a known behaviour


class Survey(NamedTuple):
    """What one survey found."""

    herd_map: HerdMap
    group_rows: list[np.ndarray]  # in the sample, by group number
    group_verdicts: list[SurveyVerdict]  # The weakest are a little under the threshold.
    lead_verdicts: list[SurveyVerdict]
    threshold: float  # the contrast from which a group is listed


class _LeadWindows(NamedTuple):
    descriptors: np.ndarray  # (windows, descriptors) of some exemplars, corrected for drift
    main_tag: int  # the number of the tag that gave most; one past the last if it is not in the sample
    members_by_tag: np.ndarray  # (tags,): about how many of its windows the sample has


def survey_herd(
    spec: SignalSpec, reference: Reference, sample: SampledWindows, leads: Sequence[Candidate], budget: float
) -> Steps[Survey]:
    """Find groups in the sample, and judge them and what the tags' own searches have found.

    Args:
        spec: The windows' signal.
        reference: The known behaviours.
        sample: Of at least two tags.
        leads: The candidates of the tags' own searches.
        budget: Of false candidates; a larger one lowers the threshold.
    """
    rng = np.random.default_rng(0)
    drift = yield from measure_drift(spec, reference, sample)
    descriptors = yield from _corrected(drift, spec, reference, sample.records)
    lead_windows = []
    for lead in leads:
        lead_windows.append(_lead_windows(lead, drift, reference, sample))
        yield
    contrasts, lead_contrasts = yield from _contrasts(reference, sample, descriptors, lead_windows, rng)

    known, labels = reference.known_windows()
    space = yield from fit_herd_space(known, labels, descriptors, sample.tag_numbers, rng)
    points = space.embed(descriptors)
    smoothed = space.smoothed(points, sample.follows)
    wanted_cells = SETTINGS.spare_cells + SETTINGS.cells_per_class * len(np.unique(labels))
    cell_count = min(wanted_cells, len(points) // SETTINGS.least_cell_windows)
    centres = yield from find_cells(smoothed, cell_count, rng)
    to_centres = squared_distances(smoothed, centres)
    cells = to_centres.argmin(axis=1)
    cell_sizes = np.maximum(np.bincount(cells, minlength=cell_count), 1)
    cell_contrasts = np.bincount(cells, contrasts, cell_count) / cell_sizes
    cell_spreads = np.bincount(cells, to_centres.min(axis=1), cell_count) / cell_sizes

    threshold = _threshold(cell_contrasts, budget)
    distances = GroupDistances(reference)
    neighbouring = yield from join_cells(points, cells, cell_contrasts, threshold - SETTINGS.staying_margin)
    groups = yield from _join_across_animals(neighbouring, cells, descriptors, distances)
    cell_groups = np.full(cell_count, NO_GROUP)
    for number, group in enumerate(groups):
        cell_groups[group.cells] = number
    herd_map = HerdMap(
        spec=spec,
        reference=reference,
        drift=drift,
        space=space,
        centres=centres,
        limits=SETTINGS.cell_reach**2 * np.maximum(cell_spreads, space.usual_step),
        cell_groups=cell_groups,
    )
    numbers = as_bouts(herd_map.groups_at(smoothed), sample.follows)

    known_points = space.embed(known)
    nearest = yield from nearest_classes(smoothed, known_points, labels)
    usual = as_bouts(np.where(cell_groups[cells] == NO_GROUP, nearest, NO_GROUP), sample.follows)
    is_odd = odd_tags(cells, sample.tag_numbers)

    def is_known(own: np.ndarray, own_nearest: np.ndarray, members_by_tag: np.ndarray) -> bool:
        if members_by_tag[is_odd].sum() > members_by_tag[~is_odd].sum():
            return True
        label = np.bincount(own_nearest).argmax()
        usual_by_tag = np.bincount(sample.tag_numbers[usual == label], minlength=len(sample.tags))
        return is_known_variant(distances.from_known(own), members_by_tag, usual_by_tag)

    group_rows = [np.flatnonzero(numbers == number) for number in range(len(groups))]
    group_verdicts = []
    for group, rows in zip(groups, group_rows):
        by_tag = np.bincount(sample.tag_numbers[rows], minlength=len(sample.tags))
        group_verdicts.append(
            SurveyVerdict(group.contrast, not len(rows) or is_known(descriptors[rows], nearest[rows], by_tag))
        )
        yield
    lead_verdicts = []
    for own, contrast in zip(lead_windows, lead_contrasts):
        own_nearest = yield from nearest_classes(space.embed(own.descriptors), known_points, labels)
        lead_verdicts.append(SurveyVerdict(contrast, is_known(own.descriptors, own_nearest, own.members_by_tag)))
    return Survey(herd_map, group_rows, group_verdicts, lead_verdicts, threshold)


def _corrected(drift: Drift, spec: SignalSpec, reference: Reference, records: np.ndarray) -> Steps[np.ndarray]:
    parts = []
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        parts.append(drift.corrected(spec, reference, records[start : start + _RECORDS_AT_ONCE]))
        yield
    return np.concatenate(parts)


def _lead_windows(lead: Candidate, drift: Drift, reference: Reference, sample: SampledWindows) -> _LeadWindows:
    exemplars = lead.exemplars[:: len(lead.exemplars) // SETTINGS.lead_windows_scored + 1]
    main_tag = max(lead.tags, key=lambda tag: lead.tags[tag])
    return _LeadWindows(
        descriptors=drift.corrected(lead.signal, reference, exemplars),
        main_tag=sample.tags.index(main_tag) if main_tag in sample.tags else len(sample.tags),
        members_by_tag=sample.share * np.array([lead.tags.get(tag, 0) for tag in sample.tags]),
    )


def _contrasts(
    reference: Reference,
    sample: SampledWindows,
    descriptors: np.ndarray,
    leads: list[_LeadWindows],
    rng: np.random.Generator,
) -> Steps[tuple[np.ndarray, list[float]]]:
    """The contrast of each sampled window, and the mean contrast of each lead."""
    parts = [descriptors, *(lead.descriptors for lead in leads)]
    tag_numbers = [sample.tag_numbers, *(np.full(len(lead.descriptors), lead.main_tag) for lead in leads)]
    ends = np.cumsum([len(part) for part in parts])
    herd = HerdWindows(np.concatenate(parts), np.concatenate(tag_numbers), counted=np.arange(ends[-1]) < ends[0])

    known, labels = reference.known_windows()
    transition_labels = np.full(len(reference.transitions), labels.max() + 1)  # They are one class more.
    everything_known = np.concatenate([known, reference.transitions])
    scores = yield from measure_contrast(everything_known, np.concatenate([labels, transition_labels]), herd, rng)
    of_sample, *of_leads = np.split(scores, ends[:-1])
    return of_sample, [float(part.mean()) for part in of_leads]


def _threshold(cell_contrasts: np.ndarray, budget: float) -> float:
    """Where the whole herd differs a little from the labelled animals, a new behaviour must stand out from that."""
    herd_wide = max(float(np.median(cell_contrasts)), SETTINGS.lowest_herd_wide) - 0.5
    for_budget = SETTINGS.contrast_per_budget * math.log(defaults.FALSE_CANDIDATES / budget)
    return SETTINGS.contrast_threshold + SETTINGS.herd_wide_share * herd_wide + for_budget


def _join_across_animals(
    groups: list[CellGroup], cells: np.ndarray, descriptors: np.ndarray, distances: GroupDistances
) -> Steps[list[CellGroup]]:
    """Each animal may have cells of its own. Groups far nearer to each other than to anything known are one."""
    joined: list[CellGroup] = []
    for group in groups:
        own = descriptors[np.isin(cells, group.cells)]
        limit = SETTINGS.one_behaviour_share * distances.from_known(own)
        apart = [distances.between(own, descriptors[np.isin(cells, earlier.cells)]) for earlier in joined]
        if apart and min(apart) < limit:
            joined[int(np.argmin(apart))].cells.extend(group.cells)
        else:
            joined.append(group)
        yield
    return joined
