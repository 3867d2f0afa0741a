"""When the herd is surveyed. A survey is slow, so it runs a step at a time between batches."""

import time

from ethoedge.discovery.herd import HerdDiscovery
from ethoedge.discovery.steps import Steps

_ROUTINE_SHARE = 0.2  # A survey is due when this share of all windows is new, so surveys grow ever rarer.
# When a lead waits to be judged or a tag has gone quiet, this share or this many windows a tag are enough.
_PROMPTED_SHARE = 0.01
_PROMPTED_WINDOWS = 20
_REST_RATIO = 30  # of the time between surveys to the time that one takes
_FREE_SECONDS = 2.0  # of surveying, before the rests begin: a small herd should not wait for its first list


class SurveyRunner:
    """Starts surveys of the herd in `discovery` when they are due, and steps through them."""

    def __init__(self, discovery: HerdDiscovery) -> None:
        self._discovery = discovery
        self._steps: Steps[None] | None = None
        self._prompted = False
        self._started = time.monotonic()
        self._seconds_spent = 0.0

    @property
    def is_running(self) -> bool:
        """Whether a survey has begun and not ended."""
        return self._steps is not None

    def prompt(self) -> None:
        """There is a reason not to wait for the routine survey."""
        self._prompted = True

    def start_if_due(self, resting: bool = True) -> None:
        """Begin a survey if enough is new. With `resting`, surveys take only a small share of the processor."""
        if self.is_running:
            return
        share = self._discovery.unsurveyed_share
        new_per_tag = self._discovery.unsurveyed_windows / max(len(self._discovery.sample.windows_by_tag), 1)
        enough_when_prompted = share >= _PROMPTED_SHARE or new_per_tag >= _PROMPTED_WINDOWS
        if share < _ROUTINE_SHARE and not (self._prompted and enough_when_prompted):
            return
        allowed_seconds = _FREE_SECONDS + (time.monotonic() - self._started) / _REST_RATIO
        if self._discovery.can_survey and not (resting and self._seconds_spent > allowed_seconds):
            self._steps = self._discovery.survey()
            self._prompted = False

    def step(self) -> bool:
        """Do a few milliseconds of the running survey, and say whether that ended it."""
        assert self._steps is not None
        began = time.process_time()
        try:
            next(self._steps)
        except StopIteration:
            self._steps = None
        self._seconds_spent += time.process_time() - began
        return self._steps is None
