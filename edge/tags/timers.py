"""When one tag's summary, health and saving are next due."""

from typing import NamedTuple

_HEALTH_INTERVAL_S = 300.0
_SAVE_INTERVAL_S = 1800.0  # A tag's memory is about 100 kB, and an SD card wears.


class HealthGist(NamedTuple):
    """The part of a tag's health whose change is told at once."""

    faults: list[str]
    has_problem: bool


class TagTimers:
    """Times are by `time.monotonic()`.

    Attributes:
        has_unsaved: Whether the tag has given windows since it was last saved.
    """

    __slots__ = ("_health_gist", "_health_told", "_saved", "_summarised", "has_unsaved")

    def __init__(self, now: float) -> None:
        self.has_unsaved = False
        self._summarised = now
        self._saved = now
        self._health_told = 0.0
        self._health_gist: HealthGist | None = None

    def summary_is_due(self, now: float, interval: float) -> bool:
        """Whether, at `now`, the last timed summary is `interval` seconds old."""
        return now - self._summarised >= interval

    def note_summary(self, now: float) -> None:
        """A timed summary was sent at `now`."""
        self._summarised = now

    def health_is_due(self, now: float, gist: HealthGist, available: bool) -> bool:
        """Whether the tag's health should be told.

        Args:
            now: The time.
            gist: Its health now. A change is due at once.
            available: Whether the tag is. Only then is unchanged health repeated.
        """
        return gist != self._health_gist or (available and now - self._health_told >= _HEALTH_INTERVAL_S)

    def note_health(self, now: float, gist: HealthGist) -> None:
        """Health with this `gist` was told at `now`."""
        self._health_told = now
        self._health_gist = gist

    def note_windows(self) -> None:
        """There is something new to save."""
        self.has_unsaved = True

    def save_is_due(self, now: float) -> bool:
        """Whether, at `now`, there is something to save and the last try is old enough."""
        return self.has_unsaved and now - self._saved >= _SAVE_INTERVAL_S

    def note_save(self, now: float, succeeded: bool) -> None:
        """Saving was tried at `now`. Unless it `succeeded`, it is tried again after the usual interval."""
        self._saved = now
        self.has_unsaved = not succeeded
