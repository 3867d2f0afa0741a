"""From a budget of false candidates to thresholds, by replaying animals that are left out of the reference."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.discovery.grouping import NovelGroup, Route
from ethoedge.discovery.matching import best_match
from ethoedge.discovery.memory import TagMemory
from ethoedge.discovery.neighbours import PointGroups
from ethoedge.discovery.records import as_records
from ethoedge.discovery.reference import Reference, fit_bare_reference, fit_reference
from ethoedge.discovery.search import search_tag
from ethoedge.discovery.settings import SETTINGS
from ethoedge.signals.spec import SignalSpec

BUDGET_WINDOWS = 10_000  # A budget is the false candidates allowed in this many windows.
MAX_BUDGET = 100
_BUDGET_SHARES: dict[Route, float] = {"change": SETTINGS.change_budget_share, "far": 1 - SETTINGS.change_budget_share}
_LOWEST_SCORES: dict[Route, float] = {"change": SETTINGS.lowest_change_score, "far": SETTINGS.lowest_far_score}


class FalseScores(msgspec.Struct):
    """The distinct groups that a route found where nothing was new. Bundles store this."""

    route: Route
    windows: int  # that were searched
    scores: list[float]  # highest first

    def add(self, scores: list[float], windows: int) -> None:
        """Count the `scores` of one more stream, which stands for `windows` windows."""
        highest = sorted([*self.scores, *scores], reverse=True)[: SETTINGS.scores_kept]
        self.scores = [round(score, 4) for score in highest]
        self.windows += windows

    def threshold(self, per_window: float) -> float:
        """The score that lets `per_window` false groups through for each window."""
        if not self.scores:
            return -math.inf
        allowed = per_window * self.windows
        if allowed < 1:
            return self.scores[0] - SETTINGS.tail_scale * math.log(allowed)
        return float(np.interp(allowed, np.arange(1, len(self.scores) + 1), self.scores))


class Calibration(msgspec.Struct):
    """All that is needed to turn any budget into thresholds. Bundles store this."""

    windows: int  # labelled ones that were replayed
    animals: int
    replays: list[FalseScores]
    budget: float = defaults.FALSE_CANDIDATES

    def thresholds(self, budget: float | None = None) -> dict[Route, float]:
        """By route, the lowest score that keeps every replay within `budget`; None is the stored budget."""
        if budget is None:
            budget = self.budget
        _check_budget(budget)
        thresholds: dict[Route, float] = {}
        for route, share in _BUDGET_SHARES.items():
            per_window = share * budget / BUDGET_WINDOWS
            needed = [replay.threshold(per_window) for replay in self.replays if replay.route == route]
            highest = max(needed, default=-math.inf)
            thresholds[route] = highest if math.isfinite(highest) else SETTINGS.uncalibrated_threshold
        return thresholds


def _check_budget(budget: float) -> None:
    if not 0 < budget <= MAX_BUDGET:
        raise UserError(
            f"the budget of false candidates must be above 0 and at most {MAX_BUDGET} per {BUDGET_WINDOWS:,} windows"
        )


class _Stream(NamedTuple):
    """An animal's windows, to replay against a reference that it is not in."""

    reference: Reference
    records: np.ndarray
    known: np.ndarray  # (windows,): whether each is of a behaviour that the reference has


def fit_novelty(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int, budget: float
) -> tuple[Reference, Calibration]:
    """All that discovery needs of the training animals. The network has no part in it.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples), each animal's in time order.
        labels: (windows,) class numbers; -1 is unlabelled.
        animals: (windows,) animal numbers.
        classes: How many classes there are.
        budget: The false candidates to allow per 10,000 windows, unless a user later asks otherwise.
    """
    labelled = labels >= 0
    if labelled.sum() < SETTINGS.min_members:
        raise UserError(
            f"there are {labelled.sum()} labelled windows and discovery needs {SETTINGS.min_members}; label more"
        )
    _check_budget(budget)
    reference = fit_reference(spec, windows, labels, animals, classes)

    rng = np.random.default_rng(0)
    whole = {route: FalseScores(route, windows=0, scores=[]) for route in _BUDGET_SHARES}
    shuffled = {route: FalseScores(route, windows=0, scores=[]) for route in _BUDGET_SHARES}
    known_windows = 0
    for recording in _left_out_animals(spec, windows, labels, animals, classes):
        known_windows += int(recording.known.sum())
        for route, scores in _false_scores(recording).items():
            whole[route].add(scores, windows=max(len(recording.records), SETTINGS.nominal_windows))
        for stream in _shuffled_streams(recording, rng):
            for route, scores in _false_scores(stream).items():
                shuffled[route].add(scores, windows=len(stream.records))

    calibration = Calibration(
        windows=known_windows,
        animals=len(np.unique(animals)),
        replays=[replays[route] for route in _BUDGET_SHARES for replays in (whole, shuffled)],
        budget=budget,
    )
    return reference, calibration


def _left_out_animals(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int
) -> Iterator[_Stream]:
    """Each animal's whole recording, with a reference made from the other folds."""
    _, animal_numbers = np.unique(animals, return_inverse=True)
    folds = animal_numbers % SETTINGS.most_folds
    labelled = labels >= 0
    for fold in np.unique(folds):
        others = labelled & (folds != fold)
        if not others.any():
            continue
        reference = fit_bare_reference(spec, windows[others], labels[others], animal_numbers[others], classes)
        class_sizes = np.bincount(reference.labels, minlength=classes)
        known = labelled & (class_sizes[labels] >= SETTINGS.windows_to_know_class)
        for animal in np.unique(animal_numbers[known & (folds == fold)]):
            own = animal_numbers == animal
            yield _Stream(reference, records=as_records(spec, reference, windows[own]), known=known[own])


def _shuffled_streams(recording: _Stream, rng: np.random.Generator) -> Iterator[_Stream]:
    """The known windows as short bouts in random order, each stream as long as a tag's opening."""
    records = recording.records[recording.known]
    bout_numbers = np.arange(len(records)) // SETTINGS.shuffled_bout
    bout_places = rng.permutation(len(records) // SETTINGS.shuffled_bout + 1)
    shuffled = records[np.argsort(bout_places[bout_numbers], kind="stable")]
    for part in np.array_split(shuffled, max(1, len(records) // SETTINGS.opening)):
        yield _Stream(recording.reference, records=part, known=np.ones(len(part), bool))


def _all_groups(stream: _Stream) -> Iterator[NovelGroup]:
    """Every group that the searches find in a stream, however weak. None is claimed, so one may come again."""
    memory = TagMemory(stream.records.dtype)

    def search(final: bool) -> Iterator[NovelGroup]:
        return search_tag(stream.reference, memory, memory.take_unjudged(), _LOWEST_SCORES.__getitem__, final)

    for start in range(0, len(stream.records), SETTINGS.stride):
        memory.add(stream.records[start : start + SETTINGS.stride])
        if memory.at_end_of_stride:
            yield from search(final=False)
    if memory.has_waiting_windows:
        yield from search(final=True)


def _false_scores(stream: _Stream) -> dict[Route, list[float]]:
    # A group of mostly unlabelled windows may really be new.
    false_groups = [group for group in _all_groups(stream) if stream.known[group.members["serial"]].mean() >= 0.5]
    return {
        route: _distinct_scores(stream.reference, [group for group in false_groups if group.route == route])
        for route in _BUDGET_SHARES
    }


def _distinct_scores(reference: Reference, groups: list[NovelGroup]) -> list[float]:
    """The best score of each candidate that these groups would make."""
    distinct: list[np.ndarray] = []
    scores = []
    for group in sorted(groups, key=lambda group: -group.score)[: SETTINGS.groups_per_stream]:
        points = reference.embed(group.members["descriptors"])
        if not distinct or best_match(reference, points, PointGroups(distinct)) is None:
            distinct.append(points)
            scores.append(group.score)
    return scores
