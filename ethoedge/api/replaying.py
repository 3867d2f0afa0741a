"""Playing recordings into a port, to try a gateway without tags."""

from collections.abc import Callable, Sequence

from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.firmware_bridge.outlet import port_writer
from ethoedge.firmware_bridge.protocols import PROTOCOLS
from ethoedge.firmware_bridge.replay import past_epoch, play, transmissions
from ethoedge.recordings.finding import Data
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Series
from ethoedge.recordings.study import Study, read_study
from ethoedge.signals.sensors import ordered_channels

_ANIMALS_IN_A_MESSAGE = 12


def replay(
    data: Data,
    port: str,
    *,
    protocol: str,
    baud: int,
    speed: float,
    channels: Sequence[str] | None,
    animals: Sequence[str] | None,
    on_new_pty: Callable[[], None],
    read: ReadOptions,
) -> int:
    """Send recordings as their tags would have.

    Args:
        data: The recordings.
        port: A serial device or pyserial URL. If nothing is at this path, a pty is made there.
        protocol: One of `PROTOCOLS`.
        baud: The rate of a real serial port.
        speed: 1 is real time, and 0 is as fast as the port takes it.
        channels: Those to send; None sends all that the files share.
        animals: Those to play; None plays all.
        on_new_pty: Called once a pty has been made, before the wait for its reader.
        read: How to read the files.

    Returns:
        The number of samples sent.
    """
    if protocol not in PROTOCOLS:
        raise UserError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    study = read_study(data, read)
    chosen = _series_of(study, animals) if animals else study.series
    sent_channels = ordered_channels(channels or study.channels)
    stream = transmissions(chosen, protocol, sent_channels, past_epoch(chosen), states_rate=speed != 1)
    total = sum(series.rows for series in chosen)
    played = 0
    with port_writer(port, baud, on_new_pty) as write, task("Playing", total) as progress:
        for samples in play(stream, write, speed):
            played += samples
            progress.advance(samples)
    return played


def _series_of(study: Study, animals: Sequence[str]) -> list[Series]:
    unknown = sorted(set(animals) - set(study.animals))
    if unknown:
        present = ", ".join(study.animals[:_ANIMALS_IN_A_MESSAGE])
        raise UserError(f"there is no animal {unknown[0]!r}; the data have {present}")
    return [series for series in study.series if series.animal in animals]
