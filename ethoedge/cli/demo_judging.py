"""What the demo's candidates really are, by the labels that the daemon never had."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.edge.events import CandidateEvent
from ethoedge.firmware_bridge.replay import time_shifts
from ethoedge.recordings.study import Study

_UNLABELLED = "unlabelled"
_ROUNDING_SECONDS = 0.01  # Times are rounded on their way to the subscriber.
_FOUND_ABOVE_SHARE = 0.5


@dataclass
class JudgedCandidate:
    """A candidate as `demo --json` lists it."""

    id: str
    size: int
    tags: list[str]
    containment: float
    nearest: str
    labels: dict[str, int]  # the windows of its listed sightings, by their true label
    withheld_share: float  # of those that have a label

    @property
    def is_withheld_behaviour(self) -> bool:
        """Whether it is mostly the behaviour that the gateway was meant to find."""
        return self.withheld_share > _FOUND_ABOVE_SHARE


def streamed_starts(study: Study, windows: WindowSet, epoch: float) -> np.ndarray:
    """When each window starts on the daemon's clock, as (windows,) seconds.

    Args:
        study: The recordings.
        windows: Those cut from them.
        epoch: The time from which each animal's undated recordings were played.
    """
    shifts: list[float] = []  # one for each series, as a study has an animal's series together
    for animal in study.animals:
        shifts += time_shifts([series for series in study.series if series.animal == animal], epoch)
    return windows.start + np.array(shifts)[windows.series]


def judge(candidate: CandidateEvent, windows: WindowSet, starts: np.ndarray, withheld: str) -> JudgedCandidate:
    """Look up the true labels at the times that a candidate was seen.

    Args:
        candidate: As the subscriber heard it. Its tags are named for their animals.
        windows: The labelled data.
        starts: (windows,): from `streamed_starts`.
        withheld: The behaviour that training never saw.
    """
    labels = windows.labels
    made_of = Counter[str]()
    for sighting in candidate.sightings:
        of_animal = windows.animal == windows.animals.index(sighting.tag)
        during = (starts > sighting.start - _ROUNDING_SECONDS) & (starts < sighting.end - _ROUNDING_SECONDS)
        for label in labels[of_animal & during & windows.tiled]:
            made_of[windows.classes[label] if label >= 0 else _UNLABELLED] += 1
    labelled = made_of.total() - made_of[_UNLABELLED]
    return JudgedCandidate(
        id=candidate.id,
        size=candidate.size,
        tags=candidate.tags,
        containment=candidate.containment,
        nearest=candidate.nearest,
        labels=dict(made_of),
        withheld_share=made_of[withheld] / labelled if labelled else 0.0,
    )
