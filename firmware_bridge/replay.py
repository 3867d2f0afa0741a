"""Play recordings into a port as tags would: what is sent when, and keeping to that time."""

import heapq
import logging
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, pairwise
from typing import TYPE_CHECKING, NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.firmware_bridge import frames, witmotion
from ethoedge.firmware_bridge.packets import as_framed, as_lines, as_witmotion, cut_packets
from ethoedge.signals.sensors import SENSOR_OF, SPEED, ChannelLayout, layout_of

if TYPE_CHECKING:
    from ethoedge.recordings.series import Series

log = logging.getLogger("ethoedge")

# The channels that each binary protocol has fields for. Lines take any.
_CARRIED = {"framed": frames.AXES + SPEED.channels, "witmotion": witmotion.AXES}

_PAUSE_SECONDS = 0.25  # between stretches: waiting out a logger's real gaps would take weeks
_WITMOTION_SILENCE_SECONDS = 1.5  # Only silence can end a stretch there, and that cannot be sped up.
_UNDATED_GAP_SECONDS = 1  # between recordings that have no date, so that they do not read as one stretch
_ON_TIME_SECONDS = 0.002  # too short to sleep for
_WRITE_BYTES = 4096  # What is due together is gathered up to this, since a write costs more than a packet.


class Transmission(NamedTuple):
    """One packet on the wire. Transmissions sort by `due`."""

    due: float  # seconds of playing time
    data: bytes
    samples: int
    silence: float = 0.0  # real seconds to wait after it, at any speed


def transmissions(
    all_series: Sequence["Series"], protocol: str, channels: tuple[str, ...], epoch: float, states_rate: bool = False
) -> Iterator[Transmission]:
    """What tags would send. `framed` plays every animal at once; the others carry no id, so animals follow one another.

    Args:
        all_series: The recordings, each animal's in the order to play them.
        protocol: One of `PROTOCOLS`.
        channels: Those to send, in the table's order. A continuous one that the protocol cannot carry is refused. An
            intermittent one is left out with a warning, as if the tag had no fix.
        epoch: When, in UTC seconds, an animal's first undated recording is said to start.
        states_rate: Whether text says its rate, which a gateway cannot measure unless it is played in real time.
    """
    _check_carried(protocol, channels)
    layout = layout_of(channels)
    if protocol != "framed":
        return _from_one_tag(all_series, protocol, layout, epoch, states_rate)
    series_by_animal: dict[str, list[Series]] = {}
    for series in all_series:
        series_by_animal.setdefault(series.animal, []).append(series)
    tags = [_from_one_tag(own, protocol, layout, epoch, states_rate) for own in series_by_animal.values()]
    return heapq.merge(*tags)


def _check_carried(protocol: str, channels: tuple[str, ...]) -> None:
    carried = _CARRIED.get(protocol, channels)
    left_out = [name for name in channels if name not in carried]
    if not left_out:
        return
    problem = f"the {protocol} protocol cannot carry {', '.join(left_out)}"
    if any(SENSOR_OF[name].is_continuous for name in left_out):
        rest = ",".join(name for name in channels if name in carried)
        raise UserError(f"{problem}; use --protocol csv, or --channels {rest}")
    log.warning("%s, so that is left out", problem)


def past_epoch(all_series: Sequence["Series"]) -> float:
    """A start for the undated recordings of `all_series`, from which none reaches the future however fast it plays."""
    seconds: Counter[str] = Counter()
    for series in all_series:
        seconds[series.animal] += _undated_seconds(series)
    return float(int(time.time()) - max(seconds.values(), default=0))


def _undated_seconds(series: "Series") -> int:
    return math.ceil(series.end - series.start) + _UNDATED_GAP_SECONDS


def time_shifts(own: Sequence["Series"], epoch: float) -> Iterator[float]:
    """The seconds to add to the times of each series: none to a dated one, while undated ones follow one another.

    Args:
        own: One animal's series.
        epoch: When, in UTC seconds, the first is said to start if it is undated.
    """
    next_start = epoch
    for series in own:
        yield next_start - series.start if series.clock == "relative" else 0.0
        next_start += _undated_seconds(series)


def _from_one_tag(
    own: Sequence["Series"], protocol: str, layout: ChannelLayout, epoch: float, states_rate: bool
) -> Iterator[Transmission]:
    due = 0.0
    # A gateway would take a second playing with the same numbers for a repeat of the first.
    sequence_numbers = count(random.randrange(frames.SEQUENCE_NUMBERS))
    closing_silence = _WITMOTION_SILENCE_SECONDS if protocol == "witmotion" else 0.0
    for series, shift in zip(own, time_shifts(own, epoch)):
        if states_rate and protocol == "csv":
            yield Transmission(due=due, data=f"# rate={series.rate_hz:g}\n".encode(), samples=0)
        for packets in cut_packets(series, layout):
            if protocol == "framed":
                encoded = as_framed(packets, series, sequence_numbers, shift)
            elif protocol == "csv":
                encoded = as_lines(packets)
            else:
                encoded = as_witmotion(packets)
            for data, samples, ends in zip(encoded, packets.sizes.tolist(), packets.ends_stretch.tolist()):
                due += samples / series.rate_hz  # A tag sends a packet once it has taken the last sample.
                yield Transmission(due=due, data=data, samples=samples, silence=closing_silence if ends else 0.0)
                if ends:
                    due += _PAUSE_SECONDS


def play(stream: Iterator[Transmission], write: Callable[[bytes], object], speed: float) -> Iterator[int]:
    """Write each transmission when it is due, and after each write yield the number of samples in it.

    Args:
        stream: In the order that they are due.
        write: Takes the bytes.
        speed: 1 is real time; 0 is as fast as `write` goes.
    """
    began = time.monotonic()

    def seconds_until(transmission: Transmission) -> float:
        return began + transmission.due / speed - time.monotonic() if speed else 0.0

    unwritten = bytearray()
    samples = 0
    the_end = Transmission(due=math.inf, data=b"", samples=0)
    for current, following in pairwise(chain(stream, [the_end])):
        wait = seconds_until(current)
        if wait > _ON_TIME_SECONDS:
            time.sleep(wait)
        unwritten += current.data
        samples += current.samples
        pause_follows = current.silence or following is the_end or seconds_until(following) > _ON_TIME_SECONDS
        if pause_follows or len(unwritten) >= _WRITE_BYTES:
            write(bytes(unwritten))
            if current.silence:
                time.sleep(current.silence)
                began += current.silence
            yield samples
            unwritten.clear()
            samples = 0
