"""The tags of a simulated season: what each one sends, and when each of its samples was truly taken."""

from bisect import bisect_right
from typing import Literal, NamedTuple

import numpy as np
from rig import EPOCH

from ethoedge.firmware_bridge.framed import encode_frame
from ethoedge.firmware_bridge.frames import BURST_END, UTC_TIME

RATE_HZ = 25
WINDOW = 50  # samples
AXES = ("ax", "ay", "az")
MOST_DRIFT = 0.05

TagClock = Literal["boot", "utc", "year 2000"]
_YEAR_2000 = 946_684_800.0
_BURST_S = 4
_BURST_EVERY_S = 30

# ax and ay go once round a circle in this many samples, so a window shows which samples it holds, even if resampled.
_TURN = 8192
_COUNTS_IN_G = 16384
_ANGLES = 2 * np.pi * np.arange(_TURN + WINDOW) / _TURN
_WOBBLE = 0.05 * np.sin(_ANGLES * _TURN / 16)
_COUNTS = np.rint(_COUNTS_IN_G * np.stack([np.cos(_ANGLES), np.sin(_ANGLES), 0.5 + _WOBBLE], axis=1)).astype(np.int16)
_VALUES_AS_TEXT = [",".join(f"{count / _COUNTS_IN_G:.5f}" for count in row) for row in _COUNTS.tolist()]


def places_in_turn(windows: np.ndarray) -> np.ndarray:
    """The (windows, samples) numbers of the samples in `windows`, less a whole number of turns."""
    angles = np.arctan2(windows[:, 1], windows[:, 0], dtype=np.float64)
    return np.unwrap(angles) * _TURN / (2 * np.pi)


class SentFrame(NamedTuple):
    """A frame, or as many timed lines. Times are true seconds since the season began."""

    first: int  # the number of its first sample, among all that the tag has sent
    start: float
    end: float  # when it was sent
    boot: int  # counts the tag's reboots
    stretch: int  # counts its pauses and reboots


class SeasonTag:
    """A tag whose samples and stamps both follow its own crystal.

    Attributes:
        frames: All that it has sent.
        deliveries: For each of those, when a running gateway was handed it whole, and in which run, earliest first.
    """

    def __init__(self, name: str, clock: TagClock, drift: float, bursts: bool, frame_size: int) -> None:
        """Make a tag that was switched on a little before the season.

        Args:
            name: Its id.
            clock: What its stamps count from.
            drift: The share by which its clock is fast.
            bursts: Whether it sends a few seconds now and then, or streams.
            frame_size: In samples.
        """
        self.name = name
        self.clock = clock
        self.drift = drift
        self.bursts = bursts
        self.frame_size = frame_size
        self.frames: list[SentFrame] = []
        self.deliveries: list[list[tuple[float, int]]] = []
        self._booted = -100.0
        self._boot = 0
        self._stretch = 0
        self._sequence = 0

    def __str__(self) -> str:
        return f"{self.name} ({self.clock} clock {self.drift:+.1%}, {'bursts' if self.bursts else 'streams'})"

    @property
    def period(self) -> float:
        """The true seconds between its samples."""
        return 1 / (RATE_HZ * (1 + self.drift))

    def reboot(self, moment: float) -> None:
        """Its sequence and its clock start again at this `moment`."""
        self._booted = moment
        self._boot += 1
        self._sequence = 0

    def send(self, start: float, end: float, protocol: str) -> dict[int, bytes]:
        """The bytes of each frame that it sends, by the frame's number.

        Args:
            start: When it wakes.
            end: When it sleeps.
            protocol: "framed" or "csv".
        """
        frame_seconds = self.frame_size * self.period
        if not self.bursts:
            return self._send_stretch(start, int((end - start) / frame_seconds), protocol)
        sent: dict[int, bytes] = {}
        count = _BURST_S * RATE_HZ // self.frame_size
        for burst_start in np.arange(start, end - count * frame_seconds, _BURST_EVERY_S).tolist():
            sent |= self._send_stretch(burst_start, count, protocol)
        return sent

    def _send_stretch(self, start: float, count: int, protocol: str) -> dict[int, bytes]:
        self._stretch += 1
        seconds = self.frame_size * self.period
        sent = {}
        for place in range(count):
            number = len(self.frames)
            begins = start + place * seconds
            frame = SentFrame(number * self.frame_size, begins, begins + seconds, self._boot, self._stretch)
            self.frames.append(frame)
            self.deliveries.append([])
            ends_burst = self.bursts and place == count - 1
            sent[number] = self._lines(frame) if protocol == "csv" else self._framed(frame, ends_burst)
            self._sequence += 1
        return sent

    def _stamp(self, moment: float) -> float:
        if self.clock == "utc":
            return EPOCH + moment
        since_boot = (moment - self._booted) * (1 + self.drift)
        return since_boot + (_YEAR_2000 if self.clock == "year 2000" else 0)

    def _framed(self, frame: SentFrame, ends_burst: bool) -> bytes:
        row = frame.first % _TURN
        return encode_frame(
            tag=self.name,
            sequence=self._sequence,
            time=self._stamp(frame.start),
            rate_hz=RATE_HZ,
            counts=_COUNTS[row : row + self.frame_size],
            channels=AXES,
            scales=(1 / _COUNTS_IN_G, 1.0),
            flags=(BURST_END if ends_burst else 0) | (0 if self.clock == "boot" else UTC_TIME),
        )

    def _lines(self, frame: SentFrame) -> bytes:
        row = frame.first % _TURN
        millis = round(self._stamp(frame.start) * 1000)
        values = _VALUES_AS_TEXT[row : row + self.frame_size]
        return "".join(f"{self.name},{millis + n * 1000 // RATE_HZ},{text}\n" for n, text in enumerate(values)).encode()

    def sample_at(self, place_in_turn: float, now: float) -> float:
        """The number of the latest sample at this `place_in_turn` that had been sent by `now`."""
        sent = bisect_right(self.frames, now, key=lambda frame: frame.end) * self.frame_size
        return sent - (sent - place_in_turn) % _TURN

    def frame_of(self, sample: float) -> int:
        """The number of the frame that holds `sample`."""
        return min(max(round(sample) // self.frame_size, 0), len(self.frames) - 1)

    def time_of(self, sample: float) -> float:
        """When `sample` was truly taken."""
        frame = self.frames[self.frame_of(sample)]
        return frame.start + (sample - frame.first) * self.period


def season_herd(count: int, protocol: str, rng: np.random.Generator) -> list[SeasonTag]:
    """A mixed herd. Its first two clocks are as fast and as slow as any.

    Args:
        count: How many tags.
        protocol: With "csv", all count from boot.
        rng: Draws the drifts.
    """
    tags = []
    for number in range(count):
        clock: TagClock = "boot"
        drift = rng.uniform(-MOST_DRIFT, MOST_DRIFT) if number % 2 else rng.normal(0, 1e-4)
        if number < 2:
            drift = (MOST_DRIFT, -MOST_DRIFT)[number]
        elif protocol == "framed" and number % 6 == 2:
            clock, drift = "utc", 0.0
        elif protocol == "framed" and number % 25 == 5:
            clock = "year 2000"
        frame_size = WINDOW if number % 7 == 6 else WINDOW // 2
        tags.append(SeasonTag(f"cow{number:02}", clock, drift, bursts=number % 5 >= 2, frame_size=frame_size))
    return tags
