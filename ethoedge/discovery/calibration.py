"""From a budget of false candidates to thresholds, by replaying animals that are left out of the reference."""

import math

import msgspec
import numpy as np

from ethoedge.core import defaults
from ethoedge.core.errors import UserError
from ethoedge.discovery.herd import CandidateGrowth, HerdDiscovery, best_match
from ethoedge.discovery.memory import OPENING, TagMemory
from ethoedge.discovery.neighbours import Groups
from ethoedge.discovery.records import as_records
from ethoedge.discovery.reference import Reference, fit_reference
from ethoedge.discovery.search import MIN_MEMBERS, NovelGroup, Route
from ethoedge.signals.spec import SignalSpec

_SHARES: dict[Route, float] = {"change": 0.75, "far": 0.25}
# False candidates come early in a tag's life and then level off, so a short recording stands for this many windows.
_NOMINAL_WINDOWS = 2500
_MAX_FOLDS = 8
_KNOWN_WINDOWS = 20
_SCORES_KEPT = 200
_TAIL_SCALE = 0.1  # Beyond the highest false score, this much more cuts the rate by e.
_UNCALIBRATED: dict[Route, float] = {"change": 0.6, "far": 0.6}


class FalseScores(msgspec.Struct):
    """The scores, highest first, of the distinct groups that a route found where nothing was new."""

    route: Route
    windows: int
    scores: list[float]

    def threshold(self, per_window: float) -> float:
        allowed = per_window * self.windows
        if not self.scores:
            return -math.inf
        if allowed < 1:
            return self.scores[0] - _TAIL_SCALE * math.log(allowed)
        return float(np.interp(allowed, np.arange(1, len(self.scores) + 1), self.scores))


class Calibration(msgspec.Struct):
    windows: int
    animals: int
    replays: list[FalseScores]
    budget: float = defaults.FALSE_CANDIDATES

    def thresholds(self, budget: float | None = None) -> dict[Route, float]:
        budget = self.budget if budget is None else budget
        if not 0 < budget <= 100:
            raise UserError("the budget of false candidates must be above 0 and at most 100 per 10,000 windows")
        found: dict[Route, float] = {}
        for route, share in _SHARES.items():
            levels = [replay.threshold(share * budget / 1e4) for replay in self.replays if replay.route == route]
            highest = max(levels, default=-math.inf)
            found[route] = highest if math.isfinite(highest) else _UNCALIBRATED[route]
        return found


class _Survey(HerdDiscovery):
    """Notes every group that the searches find, and raises none."""

    def __init__(self, spec: SignalSpec, reference: Reference) -> None:
        super().__init__(spec, reference, [], {"change": -0.5, "far": -1.0})
        self.findings: list[NovelGroup] = []

    def _file(self, tag: str, memory: TagMemory, finding: NovelGroup) -> list[CandidateGrowth]:
        if finding.members["recording"].mean() >= 0.5:  # Unlabelled windows may really be new.
            self.findings.append(finding)
        return []


def _false_scores(spec: SignalSpec, reference: Reference, records: np.ndarray) -> dict[Route, list[float]]:
    survey = _Survey(spec, reference)
    survey.observe("", records)
    survey.finish("")
    scores: dict[Route, list[float]] = {}
    for route in _SHARES:
        distinct: list[np.ndarray] = []
        scores[route] = []
        for finding in sorted((f for f in survey.findings if f.route == route), key=lambda f: -f.score)[:30]:
            points = reference.embed(finding.members["descriptors"])
            if not distinct or best_match(reference, points, Groups(distinct)) is None:
                distinct.append(points)
                scores[route].append(finding.score)
    return scores


def calibrate(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int, budget: float
) -> Calibration:
    """Replay each animal whole, and as short mixed streams. `windows` are in time order; label -1 is unlabelled."""
    rng = np.random.default_rng(0)
    replays = {(route, whole): FalseScores(route, 0, []) for route in _SHARES for whole in (True, False)}
    numbers = np.unique(animals, return_inverse=True)[1]
    support = 0
    for fold in range(min(_MAX_FOLDS, numbers.max() + 1) if numbers.max() else 0):
        out = numbers % _MAX_FOLDS == fold
        if not (rest := ~out & (labels >= 0)).any():
            continue
        reference = fit_reference(spec, windows[rest], labels[rest], numbers[rest], classes)
        # A class that the other animals hardly showed really is new to this reference.
        known = (labels >= 0) & (np.bincount(reference.labels, minlength=classes)[labels] >= _KNOWN_WINDOWS)
        for animal in np.unique(numbers[out & known]):
            records = as_records(spec, reference, windows[numbers == animal])
            records["recording"] = known[numbers == animal]
            labelled = records[known[numbers == animal]]
            support += len(labelled)
            runs = rng.permutation(len(labelled) // 4 + 1)[np.arange(len(labelled)) // 4]
            mixed = np.array_split(labelled[np.argsort(runs, kind="stable")], max(1, len(labelled) // OPENING))
            for whole, stream in [(True, records), *((False, part) for part in mixed)]:
                for route, scores in _false_scores(spec, reference, stream).items():
                    replays[route, whole].scores += scores
                    replays[route, whole].windows += max(len(stream), _NOMINAL_WINDOWS * whole)
    for replay in replays.values():
        replay.scores = [round(score, 4) for score in sorted(replay.scores, reverse=True)[:_SCORES_KEPT]]
    calibration = Calibration(support, int(numbers.max()) + 1, list(replays.values()), budget)
    calibration.thresholds()
    return calibration


def fit_novelty(
    spec: SignalSpec, windows: np.ndarray, labels: np.ndarray, animals: np.ndarray, classes: int, budget: float
) -> tuple[Reference, Calibration]:
    """All that discovery needs of the training animals. The network has no part in it."""
    if (known := labels >= 0).sum() < MIN_MEMBERS:
        raise UserError(f"there are {known.sum()} labelled windows and discovery needs {MIN_MEMBERS}; label more")
    reference = fit_reference(spec, windows[known], labels[known], animals[known], classes)
    return reference, calibrate(spec, windows, labels, animals, classes, budget)
