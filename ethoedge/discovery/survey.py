"""The survey: one look at a sample of the whole herd, for what it does and the labelled animals did not."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.cells import HerdCells, divide_into_cells, nest_cells
from ethoedge.discovery.contrast import HerdWindows, herd_contrast, unlabelled_contrast
from ethoedge.discovery.drift import Drift, measure_drift
from ethoedge.discovery.evidence import GroupScorer, place_among_known, strength
from ethoedge.discovery.herd_map import NO_GROUP, HerdMap, as_bouts
from ethoedge.discovery.herd_space import fit_herd_space
from ethoedge.discovery.joining import join_alike
from ethoedge.discovery.odd_tags import find_odd_tags
from ethoedge.discovery.reference import Reference
from ethoedge.discovery.sample import SampledWindows
from ethoedge.discovery.settings import SETTINGS
from ethoedge.discovery.steps import Steps
from ethoedge.discovery.transitions import share_in_passing
from ethoedge.signals.spec import SignalSpec

_RECORDS_AT_ONCE = 128


class SurveyVerdict(NamedTuple):
    """What a survey makes of a group or a lead."""

    strength: float  # 0 or less is none
    contrast: float | None  # None in a herd of one


class Survey(NamedTuple):
    """What one survey found."""

    herd_map: HerdMap
    group_rows: list[np.ndarray]  # in the sample, by group number
    group_verdicts: list[SurveyVerdict]  # best first
    lead_verdicts: list[SurveyVerdict]


class _Group(NamedTuple):
    rows: np.ndarray  # in the sample
    verdict: SurveyVerdict


def survey_herd(
    spec: SignalSpec, reference: Reference, sample: SampledWindows, leads: Sequence[Candidate], least_strength: float
) -> Steps[Survey]:
    """Find groups in the sample, and judge them and what the tags' own searches have found.

    Args:
        spec: The windows' signal.
        reference: The known behaviours.
        sample: Of the herd's windows.
        leads: The candidates of the tags' own searches.
        least_strength: Groups with less are left out.
    """
    rng = np.random.default_rng(0)
    leads = [_snapshot(lead) for lead in leads]
    drift = yield from measure_drift(spec, reference, sample)
    herd, lead_rows = yield from _herd_windows(spec, reference, drift, sample, leads)
    in_herd = (yield from herd_contrast(reference, herd, rng)) if sample.is_herd else None
    left_unlabelled = yield from unlabelled_contrast(reference, herd.descriptors, rng)

    known, labels = reference.known_windows()
    space = yield from fit_herd_space(known, labels, herd.descriptors[herd.counted], sample.tag_numbers, rng)
    points = space.embed(herd.descriptors)
    known_points = space.embed(np.concatenate([known, reference.transitions]))
    placement = yield from place_among_known(points, known_points, labels)
    scorer = GroupScorer(herd, placement, in_herd, left_unlabelled)

    follows = sample.follows & space.has_bouts
    smoothed = space.smoothed(points[herd.counted], follows)
    contrasts = [found.of_windows[herd.counted] for found in (in_herd, left_unlabelled) if found is not None]
    cells = yield from divide_into_cells(smoothed, contrasts, follows, rng)
    is_odd = yield from find_odd_tags(reference.embed(herd.descriptors[herd.counted]), sample.tag_numbers)

    def judge(rows: np.ndarray, bout_share: float, by_tag: np.ndarray, margin: float) -> SurveyVerdict:
        score = scorer.score(rows, bout_share if space.has_bouts else 1.0, by_tag) + margin
        mostly_odd = 2 * by_tag[: len(is_odd)][is_odd].sum() > by_tag.sum()
        return SurveyVerdict(strength=0.0 if mostly_odd else strength(score, len(rows)), contrast=scorer.contrast(rows))

    tried = []
    for rows in (yield from _groups_to_try(cells, left_out=is_odd[sample.tag_numbers])):
        if space.has_bouts and share_in_passing(rows, placement.nearest[herd.counted]) > SETTINGS.most_in_passing:
            continue
        bout_share = np.count_nonzero(follows[rows[:-1]] & (np.diff(rows) == 1)) / len(rows)
        by_tag = np.bincount(sample.tag_numbers[rows], minlength=len(is_odd))
        tried.append(_Group(rows, judge(rows, bout_share, by_tag, 0 if sample.is_herd else -SETTINGS.lone_margin)))
        yield
    lead_verdicts = []
    for lead, rows in zip(leads, lead_rows):
        margin = SETTINGS.lead_margin[lead.found_by]
        lead_verdicts.append(judge(rows, _bout_share(lead), _windows_by_tag(lead, sample), margin))
        yield

    strong = [group for group in tried if group.verdict.strength > least_strength]
    groups = yield from _joined(_best_apart(strong, len(smoothed)), points, known_points)
    numbers = np.full(len(smoothed), NO_GROUP)
    for number, group in enumerate(groups):
        numbers[group.rows] = number
    limits = SETTINGS.cell_reach**2 * np.maximum(cells.spreads, space.usual_step)[cells.of_windows]
    in_bouts = as_bouts(numbers, points[herd.counted], follows) if space.has_bouts else numbers
    return Survey(
        herd_map=HerdMap(spec, reference, drift, space, points=smoothed, groups=numbers, limits=limits),
        group_rows=[np.flatnonzero(in_bouts == number) for number in range(len(groups))],
        group_verdicts=[group.verdict for group in groups],
        lead_verdicts=lead_verdicts,
    )


def _snapshot(lead: Candidate) -> Candidate:
    """A lead may grow between two steps of a survey."""
    return msgspec.structs.replace(lead, tags=dict(lead.tags))


def _herd_windows(
    spec: SignalSpec, reference: Reference, drift: Drift, sample: SampledWindows, leads: Sequence[Candidate]
) -> Steps[tuple[HerdWindows, list[np.ndarray]]]:
    """The sample and then some of each lead, corrected for drift; and the rows that each lead has there."""
    parts = []
    for start in range(0, len(sample.records), _RECORDS_AT_ONCE):
        parts.append(drift.corrected(spec, reference, sample.records[start : start + _RECORDS_AT_ONCE]))
        yield
    tag_numbers = [sample.tag_numbers]
    lead_rows = []
    count = len(sample.records)
    for lead in leads:
        evenly = np.linspace(0, len(lead.exemplars) - 1, min(len(lead.exemplars), SETTINGS.lead_windows_scored))
        exemplars = lead.exemplars[evenly.astype(int)]
        parts.append(drift.corrected(spec, reference, exemplars))
        main_tag = min(int(_windows_by_tag(lead, sample).argmax()), len(sample.tags))
        tag_numbers.append(np.full(len(exemplars), main_tag))
        lead_rows.append(count + np.arange(len(exemplars)))
        count += len(exemplars)
        yield
    counted = np.arange(count) < len(sample.records)
    return HerdWindows(np.concatenate(parts), np.concatenate(tag_numbers), counted), lead_rows


def _windows_by_tag(lead: Candidate, sample: SampledWindows) -> np.ndarray:
    """By the sample's tag numbers, followed by the tags that it lacks."""
    others = dict(lead.tags)
    sampled = [others.pop(tag, 0) for tag in sample.tags]
    return np.array([*sampled, *others.values()])


def _bout_share(lead: Candidate) -> float:
    """A large lead keeps only some of its windows, and so fewer pairs of neighbours."""
    kept = len(lead.exemplars)
    neighbours = np.count_nonzero(np.diff(lead.exemplars["serial"]) == 1)
    return neighbours / kept * lead.size / kept


def _groups_to_try(cells: HerdCells, left_out: np.ndarray) -> Steps[list[np.ndarray]]:
    """The rows of each cell and each nest of cells, so that a behaviour of any size has a group that fits it."""
    groups = []
    for nest in (yield from nest_cells(cells)):
        rows = np.flatnonzero(nest[cells.of_windows] & ~left_out)
        if SETTINGS.min_members <= len(rows) <= SETTINGS.largest_group_share * len(cells.of_windows):
            groups.append(rows)
    return groups


def _best_apart(groups: list[_Group], windows: int) -> list[_Group]:
    """The strongest groups that share no window."""
    taken = np.zeros(windows, bool)
    best = []
    for group in sorted(groups, key=lambda group: -group.verdict.strength):
        if not taken[group.rows].any():
            taken[group.rows] = True
            best.append(group)
    return best


def _joined(groups: list[_Group], points: np.ndarray, known: np.ndarray) -> Steps[list[_Group]]:
    """A joined group keeps the verdict of its best part."""
    places = yield from join_alike([points[group.rows] for group in groups], known)
    joined = []
    for leader in dict.fromkeys(places):
        parts = [group.rows for group, place in zip(groups, places) if place == leader]
        joined.append(_Group(np.concatenate(parts), groups[leader].verdict))
    return joined
