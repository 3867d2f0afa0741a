"""One tag, as the parts that each keep one side of its story."""

import math
import time

from ethoedge.edge.events import Window
from ethoedge.edge.intake.source import Source, TagSamples
from ethoedge.edge.tags.budget import RunningBudget
from ethoedge.edge.tags.cutting import TagCutter
from ethoedge.edge.tags.presence import Presence
from ethoedge.edge.tags.sensor_health import SensorHealth
from ethoedge.edge.tags.shortfall import Shortfall
from ethoedge.edge.tags.timers import HealthGist, TagTimers
from ethoedge.inference.bouts import CurrentBehaviour
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windows


class Tag:
    """Anyone may read a tag and its parts. Each of them alone writes its own attributes.

    Attributes:
        animal: Who wears it, by the deployments; None where they do not say.
        source: What the ports know of it; None for a tag from an earlier run that has not been heard in this one.
    """

    __slots__ = (
        "_cutter",
        "_late_until",
        "_shortfall",
        "animal",
        "budget",
        "current",
        "name",
        "presence",
        "sensor",
        "source",
        "timers",
    )

    def __init__(self, name: str, spec: SignalSpec, min_bout_seconds: float) -> None:
        """Start to follow a tag.

        Args:
            name: The tag's name.
            spec: The windows to cut.
            min_bout_seconds: How long a new behaviour must last to become the current one.
        """
        self.name = name
        self.animal: str | None = None
        self.source: Source | None = None
        self.sensor = SensorHealth()
        self.current = CurrentBehaviour(min_bout_seconds)
        self.budget = RunningBudget()
        self.presence = Presence()
        self.timers = TagTimers(time.monotonic())
        self._cutter = TagCutter(spec)
        self._shortfall = Shortfall()
        self._late_until = -math.inf  # Windows in hand that start by then have filled an old gap.

    @property
    def window_seconds(self) -> float:
        """The length of the windows that it cuts."""
        return self._cutter.spec.seconds

    @property
    def health_gist(self) -> HealthGist:
        """The part of its health whose change is told at once."""
        return HealthGist(faults=self.sensor.faults, has_problem=bool(self.sensor.problem))

    def use(self, spec: SignalSpec) -> None:
        """Cut the windows of another `spec` from now on. A part-filled window is lost."""
        self._cutter = TagCutter(spec)

    def put_on(self, animal: str | None) -> None:
        """From now on `animal` wears it, or None that is known."""
        self.animal = animal

    def cut(self, samples: TagSamples) -> list[Windows]:
        """Take its next `samples`, and give the windows that they complete."""
        self.source = samples.source
        if len(samples.times):
            self.presence.note_samples(samples.source.heard, samples.fresh and not samples.late)
            if samples.channels != self._cutter.channels:
                self._expect(samples.channels)
        completed = self._cutter.cut(samples)
        self._shortfall.note(samples, sum(map(len, completed)), self._cutter.spec.seconds)
        if completed and samples.late:
            self._late_until = max(self._late_until, completed[-1].start[-1] + self.window_seconds / 2)
        return completed

    def explain_silence(self, source: Source) -> None:
        """Put in its health what `source`, or too few windows, show to be wrong."""
        problem = source.problem or self._shortfall.problem
        if self._shortfall.only_repeats(source.reception):
            problem = "all that it now sends has come before; check for a receiver that keeps sending its buffer"
        self.sensor.stream_problem = problem
        if problem:
            self.presence.publish()  # It may never give a window.

    def _expect(self, channels: tuple[str, ...]) -> None:
        missing = self._cutter.expect(channels)
        self.sensor.note_channels(missing)
        if missing:
            self.presence.publish()  # It will give no window, and its health must say why.

    def follow(self, windows: list[Window], activity: list[float]) -> bool:
        """Take its next classified windows, and say whether the current behaviour has changed.

        Args:
            windows: At least one. The behaviour is empty where the sensor is at fault.
            activity: Each window's ODBA, in g.
        """
        seconds = self.window_seconds
        self.timers.note_windows()
        self.budget.add(windows, activity, seconds)
        before = self.current.behaviour
        for window in windows:
            if window.start > self._late_until:
                self.current.add_window(window.behaviour or None, window.start, seconds)
        self._late_until = -math.inf
        return self.current.behaviour != before
