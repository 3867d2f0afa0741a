"""How the herd protocol scores a list of candidates, and sums up many such lists."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from ethoedge.analysis.window_set import UNLABELLED, WindowSet

_CANDIDATES_READ = 5  # A user looks only at the first few.
HIT_WINDOWS = 10  # of the behaviour. This is the protocol's own number, and does not follow any method's settings.
_WINDOWS_PER_RATE = 10_000


class HerdScore(msgspec.Struct):
    """One list of candidates, judged against the herd's labels."""

    found: bool  # whether there is a hit
    covered: float  # the share of the behaviour's windows that are in hits
    false: int
    listed: int
    windows: int  # that were searched


class HerdResult(msgspec.Struct):
    """One search of a herd."""

    method: str
    variant: str
    half: int  # of the individuals, that is the herd
    behaviour: str | None  # that is withheld
    control: bool  # whether the herd holds no labelled window of a withheld behaviour
    score: HerdScore


def majority_labels(data: WindowSet) -> np.ndarray:
    """(windows,): the class of most of the samples of each window in `data`, mixed ones too, or UNLABELLED."""
    return np.where(data.targets.any(axis=1), data.targets.argmax(axis=1), UNLABELLED)


def hit_places(candidates: Sequence[np.ndarray], labels: np.ndarray, withheld: int | None) -> list[int]:
    """The places of the hits in a list.

    Args:
        candidates: Each one's rows, likeliest first.
        labels: (windows,) classes of the herd, or UNLABELLED.
        withheld: The class to find, or None.
    """
    return [
        place
        for place, rows in enumerate(candidates[:_CANDIDATES_READ])
        if _is_mostly(labels[rows], withheld) and np.count_nonzero(labels[rows] == withheld) >= HIT_WINDOWS
    ]


def score_candidates(candidates: Sequence[np.ndarray], labels: np.ndarray, withheld: int | None) -> HerdScore:
    """Judge a list. A candidate of mostly unlabelled windows may really be new, so it is never false.

    Args:
        candidates: Each one's rows, likeliest first.
        labels: (windows,) classes of the herd, or UNLABELLED.
        withheld: The class to find, or None.
    """
    hits = hit_places(candidates, labels, withheld)
    in_hits = np.zeros(len(labels), bool)
    for place in hits:
        in_hits[candidates[place]] = True
    false = [
        rows for rows in candidates if _is_mostly_labelled(labels[rows]) and not _is_mostly(labels[rows], withheld)
    ]
    return HerdScore(
        found=bool(hits),
        covered=float(in_hits[labels == withheld].mean()) if hits else 0.0,
        false=len(false),
        listed=len(candidates),
        windows=len(labels),
    )


def _is_mostly(members: np.ndarray, label: int | None) -> bool:
    """Whether over half of the labelled members are of this class. None is no class."""
    labelled = members[members != UNLABELLED]
    return bool(2 * np.count_nonzero(labelled == label) > len(labelled))


def _is_mostly_labelled(members: np.ndarray) -> bool:
    return bool(2 * np.count_nonzero(members != UNLABELLED) > len(members))


def summarise_herd(results: Sequence[HerdResult]) -> dict[str, Any]:
    """The columns of a table for `results` of one method and variant. A figure with no search behind it is None.

    The first four are means over the searches with a behaviour to find. The next three are of the controls, and their
    rates are pooled over every window searched, mixed and unlabelled ones too.
    """
    trials = [result for result in results if not result.control]
    scores = [trial.score for trial in trials]
    controls = [result.score for result in results if result.control]
    control_windows = sum(control.windows for control in controls)

    def per_10000(counts: list[int]) -> float | None:
        return _WINDOWS_PER_RATE * sum(counts) / control_windows if control_windows else None

    return {
        "found": _mean([score.found for score in scores]),
        "covered": _mean([score.covered for score in scores]),
        "false": _mean([score.false for score in scores]),
        "listed": _mean([score.listed for score in scores]),
        "control_false": _mean([control.false for control in controls]),
        "false_per_10000": per_10000([control.false for control in controls]),
        "listed_per_10000": per_10000([control.listed for control in controls]),
        "trials": len(trials),
        "behaviours": {
            behaviour: _mean([trial.score.found for trial in trials if trial.behaviour == behaviour])
            for behaviour in dict.fromkeys(trial.behaviour for trial in trials)
        },
    }


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
