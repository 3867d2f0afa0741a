"""Rounds of frames with one fault in each, and what a gateway owes for them."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from damage import DAMAGES, damage_database
from fault_site import FaultSite
from rig import example_samples, frames, wait_for

from ethoedge.firmware_bridge.outlet import Pty
from ethoedge.inference.bundle import Bundle

WINDOWS_A_ROUND = 40
FRAMES_A_WINDOW = 2
_FRAMES_A_ROUND = WINDOWS_A_ROUND * FRAMES_A_WINDOW
SLOTS_A_ROUND = _FRAMES_A_ROUND + 10  # A slot is the time of one frame. The tag pauses between rounds.
_LAST_STRUCK = _FRAMES_A_ROUND - 10
_REBOOT_SLOTS = 4
_MOST_NOISE_BYTES = 2000
_LONGEST_PAUSE_S = 0.004  # between frames
_MOST_LAG = 7  # frames
_RECEIVER_LOSS = 0.1
_FALSE_IDS = 2100  # more than there is room for tags
_WINDOWS_OF_A_NEW_TAG = 6
_WRONG_TIMES = (946_684_800.0, 4_102_444_800.0)  # the years 2000 and 2100
_SETTLING_S = 15  # longer than a gateway waits for a missing frame
_RECONNECTING_S = 90
_UNDELAYED_S = 15


@dataclass
class FaultRound:
    """A round of the tag "cow", and what must come of it."""

    number: int
    fault: str
    struck: int  # the place of the frame at which the fault strikes
    frames: list[bytes] = field(default_factory=list)
    owed: int = WINDOWS_A_ROUND
    damaged: bool = False  # whether the struck frame never arrived whole
    other_tags: dict[str, int] = field(default_factory=dict)  # the windows owed for each
    delayed: bool = False  # whether its windows waited behind a refused topic
    at_risk: set[str] = field(default_factory=set)  # the events that were in a file when it was damaged
    status: dict = field(default_factory=dict)  # the daemon's, after that damage

    @property
    def first_slot(self) -> int:
        """That of its first frame."""
        return self.number * SLOTS_A_ROUND


class FaultyTag:
    """Sends rounds to a site, as a tag with UTC sends the samples that it has stored.

    Attributes:
        faults: What sends a round with each kind of fault.
        rounds: Those sent so far.
    """

    def __init__(self, site: FaultSite, bundle: Bundle, rounds: int, rng: np.random.Generator) -> None:
        """Prepare to send.

        Args:
            site: Where to.
            bundle: The one that the daemon runs.
            rounds: How many there will be, all of which must lie in the past.
            rng: Draws the faults' moments.
        """
        self._site = site
        self._rig = site.rig
        self._bundle = bundle
        self._rng = rng
        self._frame_size = bundle.signal.window // FRAMES_A_WINDOW
        self._slot_seconds = self._frame_size / bundle.signal.rate_hz
        self._origin = round(time.time() - (rounds + 1) * SLOTS_A_ROUND * self._slot_seconds)
        self._sequence = 0
        self.rounds: list[FaultRound] = []
        self.faults: dict[str, Callable[[FaultRound], None]] = {
            "kill": self._kill,
            "broker restart": self._restart_broker,
            "unplug": self._unplug,
            "noise": self._add_noise,
            "second receiver": self._hear_twice,
            "late frame": self._delay_frame,
            "reboot": self._reboot,
            "wrong time": self._misdate_frame,
            "false ids": self._invent_ids,
            "full disk": self._fill_disk,
            "damage": self._damage,
            "refused topic": self._refuse_topic,
        }

    def slot_of(self, window: dict) -> float:
        """The slot in which a `window` starts; a whole number if its time is right."""
        return (window["start"] - self._origin) / self._slot_seconds

    def send_round(self, fault: str) -> None:
        """Send a round of frames, with `fault` striking at one of them."""
        self._site.revive()
        this = FaultRound(len(self.rounds), fault, struck=int(self._rng.integers(1, _LAST_STRUCK)))
        this.frames = self._frames("cow", this.first_slot, self._sequence)
        self._sequence += _FRAMES_A_ROUND
        self.faults[fault](this)
        self._site.outbox.stored()
        self.rounds.append(this)

    def _frames(self, tag: str, slot: float, sequence: int) -> list[bytes]:
        samples = example_samples(self._bundle, WINDOWS_A_ROUND, seed=len(self.rounds))
        origin = self._origin + (slot - sequence) * self._slot_seconds
        return list(frames(self._bundle, tag, samples, self._frame_size, first=sequence, origin=origin))

    def _send(self, batch: Iterable[bytes], pty: Pty | None = None) -> None:
        for data in batch:
            (pty or self._rig.pty).write(data)
            time.sleep(self._rng.random() * _LONGEST_PAUSE_S)

    def _is_over(self, round_: FaultRound, windows: Iterable[dict]) -> bool:
        """Whether the last window of a round is among these."""
        near_end = round_.first_slot + _FRAMES_A_ROUND - FRAMES_A_WINDOW - 1.5
        return any(near_end < self.slot_of(window) < round_.first_slot + SLOTS_A_ROUND for window in windows)

    def _wait_until_stored(self, round_: FaultRound) -> None:
        def is_stored() -> bool:
            events = self._site.outbox.stored().values()
            stored = [window for event in events if event["tag"] == "cow" for window in event.get("windows", ())]
            if not round_.other_tags.keys() <= {event["tag"] for event in events}:
                return False
            return self._is_over(round_, stored) or self._is_over(round_, self._rig.heard.windows("cow"))

        with suppress(TimeoutError):
            wait_for(is_stored, _SETTLING_S)

    def _start_and_hear_status(self) -> dict:
        """Start the daemon, and give its status; empty if none comes."""
        now = time.time()
        self._site.start()
        with suppress(TimeoutError):
            wait_for(lambda: self._rig.heard.last("/status").get("time", 0) > now, _RECONNECTING_S)
            self._site.let_read()  # A change is told at once.
            return self._rig.heard.last("/status")
        return {}

    def _kill(self, this: FaultRound) -> None:
        if self.rounds:  # The batch in hand may be lost, so it must be of this round alone.
            self._wait_until_stored(self.rounds[-1])
        self._send(this.frames[: this.struck])
        self._rig.daemon.kill()
        self._site.start()
        self._send(this.frames[this.struck :])
        this.owed = (_FRAMES_A_ROUND - this.struck) // FRAMES_A_WINDOW

    def _restart_broker(self, this: FaultRound) -> None:
        self._send(this.frames[: this.struck])
        with self._site.broker_away():
            self._send(this.frames[this.struck :])

    def _unplug(self, this: FaultRound) -> None:
        self._site.let_read()  # What the pty still holds goes with it.
        frame = this.frames[this.struck]
        self._send([*this.frames[: this.struck], frame[: len(frame) // 2]])
        self._rig.replug()
        self._rig.pty.wait_for_reader(30)
        self._send(this.frames[this.struck + 1 :])
        this.damaged = True
        this.owed = (_FRAMES_A_ROUND - this.struck - 1) // FRAMES_A_WINDOW

    def _add_noise(self, this: FaultRound) -> None:
        """Random bytes, and then a frame with one bit flipped."""
        flipped = bytearray(this.frames[this.struck])
        flipped[self._rng.integers(len(flipped))] ^= 1 << self._rng.integers(8)
        this.frames[this.struck] = self._rng.bytes(self._rng.integers(_MOST_NOISE_BYTES)) + flipped
        self._send(this.frames)
        this.damaged = True
        this.owed -= 1

    def _hear_twice(self, this: FaultRound) -> None:
        """Each receiver misses frames that the other has. The second lags, and at the end repeats old frames."""
        second = self._site.second_receiver
        lag = int(self._rng.integers(1, _MOST_LAG + 1))
        luck = self._rng.random(_FRAMES_A_ROUND)
        luck[: 2 * _MOST_LAG] = 0.5  # Both have shown that they hear the tag before either misses a frame.
        for place in range(_FRAMES_A_ROUND + lag):
            if place == 2 * _MOST_LAG:
                self._site.let_read()
            if place < _FRAMES_A_ROUND and luck[place] > _RECEIVER_LOSS:
                self._send([this.frames[place]])
            if place >= lag and luck[place - lag] < 1 - _RECEIVER_LOSS:
                self._send([this.frames[place - lag]], second)
        self._send(this.frames[: this.struck], second)

    def _delay_frame(self, this: FaultRound) -> None:
        late = this.frames.pop(this.struck)
        this.frames.insert(this.struck + int(self._rng.integers(1, 60)), late)
        self._send(this.frames)
        this.owed -= 1

    def _reboot(self, this: FaultRound) -> None:
        left = _FRAMES_A_ROUND - this.struck
        after = self._frames("cow", this.first_slot + this.struck + _REBOOT_SLOTS, sequence=0)[:left]
        self._send([*this.frames[: this.struck], *after])
        self._sequence = left
        this.owed -= this.struck % FRAMES_A_WINDOW

    def _misdate_frame(self, this: FaultRound) -> None:
        slot = (self._rng.choice(_WRONG_TIMES) - self._origin) / self._slot_seconds
        this.frames[this.struck] = self._frames("cow", slot, self._sequence - _FRAMES_A_ROUND)[this.struck]
        self._send(this.frames)
        this.owed -= 1

    def _invent_ids(self, this: FaultRound) -> None:
        """Lines whose ids noise has made up, and then the lines of a real new tag."""
        name = f"calf{this.number}"
        samples = example_samples(self._bundle, _WINDOWS_OF_A_NEW_TAG).tolist()
        values = [",".join(f"{value:.4f}" for value in sample) for sample in samples]
        lines = [f"x{self._rng.bytes(4).hex()},{millis},{values[0]}\n" for millis in range(_FALSE_IDS)]
        lines += [f"{name},{n * 1000 / self._bundle.signal.rate_hz:.0f},{text}\n" for n, text in enumerate(values)]
        self._send(["".join(lines).encode()], self._site.text_port)
        self._send(this.frames)
        self._site.let_read()
        this.other_tags[name] = _WINDOWS_OF_A_NEW_TAG - 1

    def _fill_disk(self, this: FaultRound) -> None:
        """The broker is away, and the disk is full and then freed. Half the time the daemon is then stopped."""
        with self._site.broker_away():
            self._send(this.frames[: this.struck])
            with self._site.full_disk():
                self._send(this.frames[this.struck :])
                self._site.let_read()
            if self._count_of(this.fault) % 2 == 0:
                self._site.stop()
                self._site.start()

    def _count_of(self, fault: str) -> int:
        return sum(earlier.fault == fault for earlier in self.rounds)

    def _damage(self, this: FaultRound) -> None:
        """Events wait for the broker, and a database is damaged between two runs."""
        name, manner = DAMAGES[self._count_of(this.fault) % len(DAMAGES)]
        with self._site.broker_away():
            self._send(this.frames)
            self._site.let_read()
            self._site.stop()
        if name == "outbox.db":
            this.at_risk = self._site.outbox.waiting_ids()
            self._site.outbox.end()
        damage_database(self._site.state / name, manner, self._rng)
        this.status = self._start_and_hear_status()

    def _refuse_topic(self, this: FaultRound) -> None:
        """Another tag's windows are refused. They must hold up nothing, and arrive once they are allowed."""
        name = f"goat{this.number}"
        if self.rounds:  # so that a delay is not a lost connection's, or an earlier round's
            with suppress(TimeoutError):
                wait_for(lambda: self._is_over(self.rounds[-1], self._rig.heard.windows("cow")), _RECONNECTING_S)
        with self._site.refusing(f"ethoedge/test/tag/{name}/behaviour"):
            self._send(self._frames(name, this.first_slot, sequence=0))
            self._send(this.frames)
            try:
                wait_for(lambda: self._is_over(this, self._rig.heard.windows("cow")), _UNDELAYED_S)
            except TimeoutError:
                this.delayed = True
        this.other_tags[name] = WINDOWS_A_ROUND
