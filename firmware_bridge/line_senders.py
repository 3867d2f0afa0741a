"""The tags that send lines on one port, and which of them a damaged line belongs to."""

from dataclasses import dataclass, field

from ethoedge.firmware_bridge.decoding import MAX_TAG_BYTES
from ethoedge.firmware_bridge.line_forms import LineForm
from ethoedge.firmware_bridge.line_parser import Row

_LINES_TO_BE_KNOWN = 3  # Noise seldom makes the same id this often in a short time.
_LEAST_PATIENCE_LINES = 100
_TURNS_TO_BE_SURE = 16  # Two tags in random order keep so many once in 65,000 times.
_MOST_SENDERS = 20_000  # Noise can invent names without end.


@dataclass(slots=True)
class LineRun:
    """Consecutive samples of one tag, on their way to becoming a batch."""

    tag: str | None
    fresh: bool
    lost: int
    rate_hz: float | None
    rows: list[Row] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class LineSender:
    """Where one tag's lines stand."""

    name: str | None
    port_breaks: int  # the port's count of breaks that end every stretch, as it was at this tag's last line
    port_losses: int  # the same for damaged lines that showed no owner
    fresh: bool = True
    lost: int = 0
    samples: int = 0  # since the port opened
    run: LineRun | None = None  # the one that its next sample may join
    usual: LineForm | None = None  # of its samples
    pieces: Row | None = None  # a sample that waits for more lines
    doubtful: list[Row] = field(default_factory=list)  # lines that would be samples if their captions were usual
    doubtful_form: LineForm | None = None
    paragraph: int = -1  # how many empty lines had come before its last sample
    in_paragraph: int = 0  # its samples since the last of those
    close_lines: int = 0  # how many it has sent in close succession, until it is known
    last_line: int = 0
    follower: str | None = None  # the tag whose line came after its last one
    times_followed: int = 0  # how often in a row that has been so

    def interrupt(self) -> None:
        """End its stretch."""
        self.fresh = True
        self.run = None
        self.pieces = None


class LineSenders:
    """The senders on a port, in bounded memory. Those that have sent several lines in close succession are known.

    Args:
        width: How many values a line has.
        tag_position: Which of them is the tag; None where the port has only one sender.
    """

    def __init__(self, width: int, tag_position: int | None) -> None:
        self._width = width
        self._tag_position = tag_position
        self.by_name: dict[str | None, LineSender] = {}
        self.known: dict[str, LineSender] = {}
        self._latest: LineSender | None = None

    def add(self, sender: LineSender) -> None:
        """Remember a new `sender`. To make room, the half that has sent the fewest samples is forgotten."""
        if len(self.by_name) >= _MOST_SENDERS:
            by_samples = sorted(self.by_name.values(), key=lambda other: other.samples)
            for forgotten in by_samples[: _MOST_SENDERS // 2]:
                del self.by_name[forgotten.name]
                self.known.pop(forgotten.name or "", None)
        self.by_name[sender.name] = sender

    def give_turn(self, sender: LineSender) -> None:
        """Note that the latest line is from `sender`, which is known."""
        latest, self._latest = self._latest, sender
        if latest is None:
            return
        if latest.follower == sender.name:
            latest.times_followed += 1
        else:
            latest.follower = sender.name
            latest.times_followed = 0

    def hear_stranger(self, sender: LineSender, line_number: int) -> bool:
        """Count the line `line_number` from a `sender` that is not known. Say if it comes out of the blue."""
        assert sender.name is not None
        if line_number - sender.last_line > _LEAST_PATIENCE_LINES + 2 * len(self.by_name):
            sender.close_lines = 0
        sender.last_line = line_number
        sender.close_lines += 1
        if sender.close_lines >= _LINES_TO_BE_KNOWN:
            self.known[sender.name] = sender
        return sender.close_lines == 1

    def cut_to(self, name: str) -> list[LineSender]:
        """The known tags whose lines, if cut or run together, would seem to come from a tag called `name`."""
        owners = self._ending_with(name)
        for last in self._at_end_of(name):
            firsts = self._starting_with(name.removesuffix(last.name or ""))
            if firsts:
                owners += [*firsts, last]
        return owners

    def shown_by(self, values: list[str]) -> list[LineSender]:
        """The known tags that a damaged line with these `values` may belong to. Empty if it may be anyone's."""
        position = self._tag_position
        if position is None or len(values) <= position:
            return []
        name = values[position]
        if len(values) == position + 1 < self._width:  # The cut may be within the id.
            return self._narrowed_by_turn(self._starting_with(name))
        if name in self.known:
            firsts = [self.known[name]]
        elif len(values) >= self._width:
            firsts = self.cut_to(name)
        else:  # With values missing too, the name is more likely the end of a reading.
            return []
        # Any reading may end in the digits of an id, so such an id counts only where a second line would have it.
        second_position = len(values) - self._width + position
        seconds = [
            sender
            for place, value in enumerate(values[position + 1 :], position + 1)
            for sender in self._at_end_of(value)
            if place == second_position or not (sender.name or "").isdigit()
        ]
        most_values = self._width * (1 + len(seconds))
        return firsts + seconds if firsts and len(values) <= most_values else []

    def _narrowed_by_turn(self, suspects: list[LineSender]) -> list[LineSender]:
        """The one of `suspects` whose turn it is, if the tags keep strictly to turns. Otherwise all of them."""
        latest = self._latest
        if latest and latest.times_followed >= _TURNS_TO_BE_SURE:
            due = self.known.get(latest.follower or "")
            if due in suspects:
                assert due is not None
                self._latest = due
                return [due]
        return suspects

    def _starting_with(self, text: str) -> list[LineSender]:
        return [sender for name, sender in self.known.items() if text and name.startswith(text)]

    def _ending_with(self, text: str) -> list[LineSender]:
        return [sender for name, sender in self.known.items() if text and name.endswith(text)]

    def _at_end_of(self, text: str) -> list[LineSender]:
        ends = (text[start:] for start in range(max(0, len(text) - MAX_TAG_BYTES), len(text)))
        return [self.known[end] for end in ends if end in self.known]
