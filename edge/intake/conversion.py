"""From one tag's units and axes to the model's."""

import numpy as np

from ethoedge.edge.config import TagSettings
from ethoedge.edge.intake.port import Port
from ethoedge.firmware_bridge.decoding import Batch
from ethoedge.signals.mounting import axis_matrix, turn_samples
from ethoedge.signals.units import unit_conversion


class TagConversion:
    """For one tag, as one port gives its samples."""

    __slots__ = ("_axes", "_units")

    def __init__(self, port: Port, own: TagSettings) -> None:
        """The tag's `own` settings win over those of its `port`."""
        self._units = ""
        if not port.decoder.scaled:
            self._units = ",".join(units for units in (port.settings.units, own.units) if units)
        axes = own.axes or port.settings.axes
        self._axes = axis_matrix(axes) if axes else None  # (3, 3)

    def values_of(self, batch: Batch) -> np.ndarray:
        """The converted (samples, channels) values of `batch`, whose own array may be reused."""
        values = batch.values
        if self._units:
            conversion = unit_conversion(self._units, batch.channels)
            values = (values - conversion.zero) * conversion.gain
        if self._axes is not None:
            turn_samples(batch.channels, values, self._axes)
        return values
