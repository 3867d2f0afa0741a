"""From one tag's samples to the windows that the bundle takes."""

import numpy as np

from ethoedge.edge.intake.source import TagSamples
from ethoedge.signals.spec import SignalSpec
from ethoedge.signals.windows import Windower, Windows

_Columns = slice | list[int]


class TagCutter:
    """Picks the bundle's channels from what a tag sends, and cuts them into windows.

    Attributes:
        channels: What the tag sends, as `expect` was last told.
    """

    __slots__ = ("_columns", "_places", "_windower", "channels", "spec")

    def __init__(self, spec: SignalSpec) -> None:
        self.spec = spec
        self.channels: tuple[str, ...] = ()
        self._windower: Windower | None = None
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
        if samples.fresh and self._windower:
            found.append(self._windower.end())
        if len(samples.times):
            found.append(self._push(samples))
        if samples.ends and self._windower:
            found.append(self._windower.end())
        return [windows for windows in found if windows is not None]

    def _push(self, samples: TagSamples) -> Windows | None:
        rate_hz = samples.source.rate.hz
        assert rate_hz
        if self._windower is None or self._windower.source_hz != rate_hz:
            self._windower = Windower(self.spec, rate_hz)
        if self._columns is None:
            return None
        values = samples.values[:, self._columns]
        if self._places is not None:  # An intermittent sensor that the tag lacks never has a fix.
            padded = np.full((len(values), len(self.spec.channels)), np.nan, values.dtype)
            padded[:, self._places] = values
            values = padded
        return self._windower.push(samples.times, values)


def _columns_of(names: list[str], channels: tuple[str, ...]) -> _Columns:
    """Where the names are among the channels: as a slice if they come first, since a slice copies nothing."""
    positions = [channels.index(name) for name in names]
    if positions == list(range(len(positions))):
        return slice(len(positions))
    return positions
