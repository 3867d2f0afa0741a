"""Why a tag whose bytes arrive gives no windows, or far fewer than it should."""

from ethoedge.edge.intake.reception import Reception
from ethoedge.edge.intake.source import TagSamples

_JUDGED_WINDOWS = 10  # The yield is judged each time that this many windows' worth of samples has come.
_LEAST_YIELD = 0.5
_TELLING_LOSS = 0.001
_JUDGED_REPEATS = 200  # frames or lines


class Shortfall:
    """Holds a tag's windows against its samples.

    Attributes:
        problem: The cause, with its mend; None while there is no shortfall.
    """

    __slots__ = ("_counted", "_ended", "_repeats", "_seconds", "_stretches", "_windows", "problem")

    def __init__(self) -> None:
        self.problem: str | None = None
        self._seconds = 0.0
        self._stretches = 0
        self._ended = 0  # stretches that the tag itself, or a silence, has ended
        self._windows = 0
        self._counted = (0, 0)  # frames received and lost, at the last judgement
        self._repeats = (0, 0)  # frames received and repeated, when something new last came

    def note(self, samples: TagSamples, windows: int, window_seconds: float) -> None:
        """Count what has come, and what it gave.

        Args:
            samples: The tag's next samples.
            windows: How many they completed.
            window_seconds: The length of one.
        """
        self._windows += windows
        self._stretches += samples.fresh
        self._ended += samples.ends
        if not samples.rate_hz:
            return
        self._seconds += len(samples.times) / samples.rate_hz
        if self._seconds < _JUDGED_WINDOWS * window_seconds:
            return
        reception = samples.source.reception
        is_short = self._windows * window_seconds < _LEAST_YIELD * self._seconds
        self.problem = self._cause(reception, window_seconds) if is_short else None
        self._counted = (reception.received, reception.lost)
        self._seconds = 0.0
        self._stretches = self._ended = self._windows = 0

    def _cause(self, reception: Reception, window_seconds: float) -> str:
        received = reception.received - self._counted[0]
        lost = reception.lost - self._counted[1]
        loss = lost / max(received + lost, 1)
        stretch_seconds = self._seconds / max(self._stretches, 1)
        finding = f"its samples come in stretches of {stretch_seconds:.2g} s, and a window needs {window_seconds:g} s"
        if 2 * self._ended >= self._stretches:
            return f"{finding}: it pauses or ends its bursts too soon; lengthen them, or raise silence_seconds"
        if loss > _TELLING_LOSS:
            return f"{finding}: {loss:.1%} of its frames or lines are lost; mend the link, or add a receiver"
        return f"{finding}: its times or its rate keep jumping; check that the rate it states is the true one"

    def only_repeats(self, reception: Reception) -> bool:
        """Whether `reception` has counted many repeats since it last counted anything new."""
        if reception.received != self._repeats[0]:
            self._repeats = (reception.received, reception.repeated)
        return reception.repeated - self._repeats[1] >= _JUDGED_REPEATS
