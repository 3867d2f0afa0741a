"""Whether one tag is there, judged by how long it has been silent."""

import math
import statistics

_DAY_S = 86400
_SHORTEST_PAUSE_S = 2.0  # A shorter break is a lost frame, and not the time between bursts.
_PAUSES_KEPT = 5
_PAUSES_MISSED = 3  # A burst tag has fallen silent when this many of its usual pauses pass.
_FIRST_PAUSE_FACTOR = 30  # Until its second burst, a tag's pause is unknown; by default it is given half an hour.
_PHANTOM_S = 600.0


class Presence:
    """Times are by `time.monotonic()`, unless they are said to be UTC.

    Attributes:
        published: Whether anything has been said of it. Line noise can invent a tag, so a new one starts without.
        available: Whether it has given a window since it last fell silent.
        last_seen: When it was last heard, as its health tells it, in UTC seconds.
    """

    __slots__ = ("_pauses", "_quiet_noticed", "_sampled", "_silent_days", "available", "last_seen", "published")

    def __init__(self) -> None:
        self.published = False
        self.available = False
        self.last_seen = 0.0
        self._sampled = -math.inf  # when samples last came
        self._pauses: tuple[float, ...] = ()  # the latest, in seconds
        self._quiet_noticed = False
        self._silent_days = 0.0  # before this run

    def restore(self, last_seen: float, now: float, retire_days: float) -> None:
        """Take over from an earlier run. The gateway may have been the one that was away, so the tag gets a day more.

        Args:
            last_seen: When that run last heard it, in UTC seconds.
            now: In UTC seconds.
            retire_days: The silence after which a tag is forgotten.
        """
        self.published = True
        self.last_seen = last_seen
        self._silent_days = min(max(0, now - last_seen) / _DAY_S, retire_days - 1)

    def note_samples(self, arrival: float, fresh: bool) -> None:
        """Samples came at `arrival`. If they are `fresh`, they open a stretch, and the time before them was a pause."""
        pause = arrival - self._sampled
        if fresh and _SHORTEST_PAUSE_S < pause < math.inf:
            self._pauses = (*self._pauses, pause)[-_PAUSES_KEPT:]
        self._sampled = arrival
        self._quiet_noticed = False

    def note_last_seen(self, last_seen: float) -> None:
        """The tag was last heard at `last_seen`, in UTC seconds."""
        self.last_seen = last_seen

    def publish(self) -> None:
        """The tag is real, though it may never give a window."""
        self.published = True

    def find(self) -> None:
        """The tag has given a window."""
        self.published = True
        self.available = True
        self._silent_days = 0.0

    def lose(self) -> None:
        """The tag has fallen silent, or the gateway is stopping."""
        self.available = False

    def _longest_usual_silence(self) -> float:
        return _PAUSES_MISSED * statistics.median_high(self._pauses) if self._pauses else 0.0

    def has_just_gone_quiet(self, silence: float) -> bool:
        """Whether `silence`, in seconds, is more than a pause. It is true only once, until samples come again."""
        if self._quiet_noticed or silence <= max(_SHORTEST_PAUSE_S, self._longest_usual_silence()):
            return False
        self._quiet_noticed = True
        return True

    def is_overdue(self, now: float, least_seconds: float, sends_timed_bursts: bool) -> bool:
        """Whether an available tag has sent no samples for so long that it no longer is.

        Args:
            now: The time.
            least_seconds: The silence that any tag is allowed.
            sends_timed_bursts: Whether long pauses are to be expected of it.
        """
        if not self.available:
            return False
        if sends_timed_bursts and not self._pauses:
            patience = _FIRST_PAUSE_FACTOR * least_seconds
        else:
            patience = max(least_seconds, self._longest_usual_silence())
        return now - self._sampled > patience

    def is_gone(self, silence: float, retire_days: float) -> bool:
        """Whether to forget a tag after `silence` seconds in this run. A real one is given `retire_days` in all."""
        if not self.published and silence > _PHANTOM_S:
            return True
        return self._silent_days + silence / _DAY_S > retire_days
