"""From classified windows to bouts, for files and for the gateway."""

from typing import NamedTuple

import numpy as np

from ethoedge.signals.runs import find_runs


class Bouts(NamedTuple):
    """Spans of one behaviour, in time order. Each array is (rows,). A window is a bout with a count of 1."""

    start: np.ndarray
    end: np.ndarray
    behaviour: np.ndarray  # names or codes
    confidence: np.ndarray  # the mean over the bout's windows
    novelty: np.ndarray  # the highest of the bout's windows
    windows: np.ndarray  # how many


def merge_bouts(spans: Bouts, after_gap: np.ndarray) -> tuple[Bouts, np.ndarray]:
    """Join neighbours of one behaviour. Merging in parts, and then merging the results, gives the same bouts.

    Args:
        spans: Windows or shorter bouts, at least one.
        after_gap: (rows,): whether a gap, or the start of another recording, comes before each row.

    Returns:
        The bouts, and the row of `spans` with which each begins.
    """
    runs = find_runs(spans.behaviour, after_gap)
    windows = np.add.reduceat(spans.windows, runs.first)
    bouts = Bouts(
        start=spans.start[runs.first],
        end=spans.end[runs.last],
        behaviour=spans.behaviour[runs.first],
        confidence=np.add.reduceat(spans.confidence * spans.windows, runs.first) / windows,
        novelty=np.maximum.reduceat(spans.novelty, runs.first),
        windows=windows,
    )
    return bouts, runs.first


class CurrentBehaviour:
    """What an animal is doing now. A new behaviour takes over only once it has lasted a minimum bout.

    Attributes:
        behaviour: None until one has lasted long enough, and while there is none to tell.
        since: When that behaviour's bout began.
    """

    def __init__(self, min_bout_seconds: float) -> None:
        self._min_bout_seconds = min_bout_seconds
        self.behaviour: str | None = None
        self.since = 0.0
        # The run of like windows that ends with the latest one.
        self._latest: str | None = None
        self._latest_since = 0.0
        self._latest_seconds = 0.0

    def add_window(self, behaviour: str | None, start: float, seconds: float) -> None:
        """Take the next window.

        Args:
            behaviour: Its label, or None where the sensor is at fault.
            start: When it starts.
            seconds: How long it is.
        """
        if behaviour != self._latest or not self._latest_seconds:
            self._latest = behaviour
            self._latest_since = start
            self._latest_seconds = 0.0
        self._latest_seconds += seconds
        if behaviour != self.behaviour and self._latest_seconds >= self._min_bout_seconds:
            self.behaviour = behaviour
            self.since = self._latest_since

    def forget(self, now: float) -> None:
        """The tag has fallen silent or moved to another animal, so its behaviour is unknown from `now`."""
        self.behaviour = None
        self.since = now
        self._latest_seconds = 0.0
