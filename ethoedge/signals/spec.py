"""What a model's signal is: its channels, rate and window."""

import msgspec
import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.signals.sensors import CHANNELS, ChannelLayout, Sensor, layout_of, ordered_channels

MIN_WINDOW = 8  # samples
MAX_WINDOW = 4096
MAX_RATE_HZ = 10_000.0


class SignalSpec(msgspec.Struct, frozen=True):
    """The windows that a model takes: float32 arrays of (windows, channels, samples), in each sensor's own unit.

    An intermittent channel is constant within a window, and NaN where it has no fix.
    """

    channels: tuple[str, ...]
    rate_hz: float
    window: int  # samples

    def __post_init__(self) -> None:
        if self.channels != ordered_channels(self.channels):
            raise UserError(f"channels must be in the order {', '.join(CHANNELS)}")
        check_rate(self.rate_hz)
        if not MIN_WINDOW <= self.window <= MAX_WINDOW:
            raise UserError(
                f"a window of {self.window} samples is outside {MIN_WINDOW} to {MAX_WINDOW}; change --window or --rate"
            )

    @property
    def seconds(self) -> float:
        """The length of a window."""
        return self.window / self.rate_hz

    @property
    def layout(self) -> ChannelLayout:
        """Where each sensor lies among the channels."""
        return layout_of(self.channels)

    def axes(self, windows: np.ndarray, sensor: Sensor) -> np.ndarray:
        """One sensor's readings as (windows, its channels, samples), with zeros for the channels that this spec lacks.

        Args:
            windows: (windows, channels, samples) in this spec.
            sensor: The sensor to take.
        """
        layout = self.layout
        present = windows[:, layout.positions(sensor)]
        if present.shape[1] == len(sensor.channels):
            return present
        padded = np.zeros((len(windows), len(sensor.channels), self.window), np.float32)
        padded[:, [name in self.channels for name in sensor.channels]] = present
        return padded


def check_rate(rate_hz: float) -> None:
    """Refuse a sample rate, `rate_hz`, that no tag has."""
    if not 0 < rate_hz <= MAX_RATE_HZ:
        raise UserError(f"a rate of {rate_hz:g} Hz is outside 0 to {MAX_RATE_HZ:g} Hz")
