"""From one tag's samples to the windows that the bundle takes."""

import time

import numpy as np

from ethoedge.edge.intake.source import TagSamples
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windower, Windows

_Columns = slice | list[int]


class _Lane:
    """Cuts one succession of stretches, and makes its windows' times UTC."""

    __slots__ = ("_may_lead", "_shift", "_spec", "_windower")

    def __init__(self, spec: SignalSpec) -> None:
        self._spec = spec
        self._windower: Windower | None = None
        self._shift = 0.0
        self._may_lead = False

    def push(self, samples: TagSamples, values: np.ndarray) -> Windows | None:
        """The windows that `samples` complete, whose `values` are in the bundle's channels."""
        if self._windower is None or self._windower.source_hz != samples.rate_hz:
            self._windower = Windower(self._spec, samples.rate_hz)
        self._shift = samples.shift
        self._may_lead = samples.may_lead
        return self._in_utc(self._windower.push(samples.times, values))

    def end(self) -> Windows | None:
        """End the stretch."""
        return self._in_utc(self._windower.end()) if self._windower else None

    def _in_utc(self, windows: Windows | None) -> Windows | None:
        if windows is None:
            return None
        shift = self._shift
        if not self._may_lead:
            # A fast clock, or a fit that is a little late, could end a window a moment after it has come.
            shift = min(shift, time.time() - self._spec.seconds - windows.start[-1])
        windows.start += shift
        return windows


class TagCutter:
    """Picks the bundle's channels from what a tag sends, and cuts them into windows.

    Attributes:
        channels: What the tag sends, as `expect` was last told.
    """

    __slots__ = ("_columns", "_lane", "_late_lane", "_places", "channels", "spec")

    def __init__(self, spec: SignalSpec) -> None:
        self.spec = spec
        self.channels: tuple[str, ...] = ()
        self._lane = _Lane(spec)
        self._late_lane = _Lane(spec)  # so that filling an old gap does not break the running stretch
        self._columns: _Columns | None = None  # the tag's columns to take; None while it lacks one that is needed
        self._places: _Columns | None = None  # where those go among the bundle's; None where they fill them all

    def expect(self, channels: tuple[str, ...]) -> list[str]:
        """Prepare for samples of these `channels`, and name those that the bundle needs and they lack."""
        self.channels = channels
        wanted = self.spec.channels
        missing = [name for name in self.spec.layout.continuous_channels if name not in channels]
        sent = [name for name in wanted if name in channels]
        self._columns = None if missing else _columns_of(sent, channels)
        self._places = None if len(sent) == len(wanted) else _columns_of(sent, wanted)
        return missing

    def cut(self, samples: TagSamples) -> list[Windows]:
        """The windows that `samples`, in the expected channels, complete."""
        found: list[Windows | None] = []
        lane = self._late_lane if samples.late else self._lane
        if samples.fresh:
            found.append(lane.end())
        if len(samples.times) and self._columns is not None:
            found.append(lane.push(samples, self._values_of(samples)))
        if samples.ends:
            found.append(lane.end())
        return [windows for windows in found if windows is not None]

    def _values_of(self, samples: TagSamples) -> np.ndarray:
        assert self._columns is not None
        values = samples.values[:, self._columns]
        if self._places is not None:  # An intermittent sensor that the tag lacks never has a fix.
            padded = np.full((len(values), len(self.spec.channels)), np.nan, values.dtype)
            padded[:, self._places] = values
            values = padded
        return values


def _columns_of(names: list[str], channels: tuple[str, ...]) -> _Columns:
    """Where the names are among the channels: as a slice if they come first, since a slice copies nothing."""
    positions = [channels.index(name) for name in names]
    if positions == list(range(len(positions))):
        return slice(len(positions))
    return positions
