"""What a simulated season does to a gateway: the bytes that its three receivers hand over, and its troubles."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
from damage import DAMAGES
from season_tags import SeasonTag, season_herd

from ethoedge.firmware_bridge.frames import SYNC

DAY_S = 86_400
SPELL_EVERY_S = 3 * 3600
SPELL_S = 90  # The tags are in range for this long at a time,
_LONG_SPELL_S = 600  # and now and then for this long.
_LONG_SPELL_EVERY = 80
LATEST_S = 60


class SeasonReceiver(NamedTuple):
    """How one receiver passes frames on."""

    lag: float  # seconds
    loss: float  # a share


RECEIVERS = (SeasonReceiver(0.01, loss=0.10), SeasonReceiver(0.3, loss=0.03), SeasonReceiver(7.0, loss=0.02))
_JITTER_S = 0.04
_READ_EVERY_S = 0.05
# Shares of frames. The first two strike on the air, and so at every receiver.
_UNHEARD = 0.004
_LATE = 0.002
_REPEATED = 0.01
_SPOILT = 0.005
_AFTER_NOISE = 0.01
_MOST_NOISE_BYTES = 200

_REBOOTS = 0.03  # of tags, in each spell
_CLOCK_ERRORS_S = (40 * DAY_S, 0, -3600, 0, 5, 0, -3, 0)
_OUTAGES = ((0,), (0, 1), (2,), (1,), (0, 1, 2))  # the receivers that each takes down
_TROUBLES = ("clock", "full disk", "damage", "clock", "restart", "broker", "damage", "full disk, then stop", "", "")
_BACKLOG_AT_DAMAGE_S = 10


class Delivery(NamedTuple):
    """Bytes that a receiver hands over. Times here are true seconds since the season began."""

    at: float
    port: int
    data: bytes
    tag: SeasonTag | None = None  # None unless they are a whole frame
    frame: int = 0


class Incident(NamedTuple):
    """Something that befalls the gateway, a receiver or a tag."""

    at: float
    kind: str
    detail: tuple = ()

    def __str__(self) -> str:
        return " ".join(map(str, (self.kind, *self.detail)))


class SeasonWorld:
    """Makes the season, a spell at a time.

    Attributes:
        incidents: All so far.
        injected: How often each kind of trouble has come.
    """

    def __init__(self, tags: int, protocol: str, seed: int) -> None:
        """Begin with this many `tags`, which speak `protocol`. The `seed` draws all that happens."""
        self._rng = np.random.default_rng(seed)
        self.protocol = protocol
        self.tags = season_herd(tags, protocol, self._rng)
        self.incidents: list[Incident] = []
        self.injected: Counter[str] = Counter()
        self._troubles = itertools.cycle(_TROUBLES)
        self._clock_errors = itertools.cycle(_CLOCK_ERRORS_S)
        self._outages = itertools.cycle(_OUTAGES)
        self._damages = itertools.cycle(DAMAGES)

    def spell(self, number: int) -> list[Delivery | Incident]:
        """All that happens in the spell with this `number`, in order."""
        start = number * SPELL_EVERY_S + 10.0
        end = start + (_LONG_SPELL_S if number % _LONG_SPELL_EVERY == _LONG_SPELL_EVERY - 1 else SPELL_S)
        incidents = self._trouble(start + self._rng.uniform(15, 45))
        if number % 2:
            incidents += self._outage(start + self._rng.uniform(-5, 50))
        deliveries = []
        sure_to_reboot = self.tags[number % len(self.tags)]
        for tag in self.tags:
            wakes = start + self._rng.uniform(0, 5 + 15 * tag.bursts)
            sent = {}
            if tag is sure_to_reboot or self._rng.random() < _REBOOTS:
                dies = self._rng.uniform(wakes, end)
                sent = tag.send(wakes, dies, self.protocol)
                tag.reboot(dies + self._rng.uniform(0.5, 8))
                incidents.append(Incident(dies, "reboot", (tag.name,)))
                wakes = dies + 8.5
            for frame, data in (sent | tag.send(wakes, end, self.protocol)).items():
                deliveries += self._deliveries(tag, frame, data)
        self.incidents += incidents
        self.injected.update(incident.kind for incident in incidents)
        return sorted([*deliveries, *incidents], key=lambda happening: happening.at)

    def _trouble(self, at: float) -> list[Incident]:
        def restart(moment: float) -> list[Incident]:
            return [Incident(moment, "stop"), Incident(moment + self._rng.uniform(3, 15), "start")]

        def broker_away(seconds: float) -> list[Incident]:
            return [Incident(at, "broker away"), Incident(at + seconds, "broker back")]

        full_disk = [Incident(at + 5, "disk full"), Incident(at + 20, "disk freed")]
        match next(self._troubles):
            case "clock":
                return [Incident(at, "clock error", (next(self._clock_errors),))]
            case "full disk":
                return full_disk + broker_away(10 if self._rng.random() < 0.5 else 3600)
            case "full disk, then stop":
                return full_disk + restart(at + 20.01) + broker_away(40)
            case "damage":
                stop = at + _BACKLOG_AT_DAMAGE_S
                return [*restart(stop), Incident(stop + 1, "damage", next(self._damages)), *broker_away(30)]
            case "restart":
                return restart(at)
            case "broker":
                return broker_away(2 * 3600)
        return []

    def _outage(self, at: float) -> list[Incident]:
        ports = next(self._outages)
        seconds = 5 if len(ports) == len(RECEIVERS) else self._rng.uniform(10, 40)
        return [Incident(at, "receivers down", ports), Incident(at + seconds, "receivers up", ports)]

    def _strikes(self, kind: str, share: float) -> bool:
        struck = self._rng.random() < share
        if struck:
            self.injected[kind] += 1
        return struck

    def _deliveries(self, tag: SeasonTag, frame: int, data: bytes) -> list[Delivery]:
        rng = self._rng
        if self._strikes("unheard frame", _UNHEARD):
            return []
        sent = tag.frames[frame].end
        if self._strikes("late frame", _LATE):
            sent += rng.uniform(1, LATEST_S - RECEIVERS[-1].lag)
        deliveries = []
        for port, receiver in enumerate(RECEIVERS):
            if self._strikes("missed frame", receiver.loss):
                continue
            at = _next_read(sent + receiver.lag + rng.random() * _JITTER_S)
            if self._strikes("noise", _AFTER_NOISE):
                deliveries.append(Delivery(at, port, self._noise()))
            if self._strikes("spoilt frame", _SPOILT):
                deliveries.append(Delivery(at, port, self._spoilt(data)))
                continue
            deliveries.append(Delivery(at, port, data, tag, frame))
            if self._strikes("repeated frame", _REPEATED):
                again = max(at, _next_read(tag.frames[frame].end + rng.uniform(0, LATEST_S)))
                deliveries.append(Delivery(again, port, data, tag, frame))
        return deliveries

    def _noise(self) -> bytes:
        rng = self._rng
        garbage = rng.bytes(rng.integers(1, _MOST_NOISE_BYTES))
        if self.protocol == "csv":
            return garbage + f"\nc{rng.bytes(2).hex()},{rng.integers(1 << 30)},0.1,0.2,0.9\n".encode()
        return (SYNC if rng.random() < 0.3 else b"") + garbage

    def _spoilt(self, data: bytes) -> bytes:
        """Cut short, or with a bit flipped. Text has no checksum, so it is only cut, and within its first line."""
        if self.protocol == "csv":
            return data[: self._rng.integers(1, data.index(b",") + 3)] + b"\n"
        place = self._rng.integers(1, len(data))
        if self._rng.random() < 0.5:
            return data[:place]
        flipped = bytearray(data)
        flipped[place] ^= 1 << self._rng.integers(8)
        return bytes(flipped)


def _next_read(moment: float) -> float:
    return (moment // _READ_EVERY_S + 1) * _READ_EVERY_S
