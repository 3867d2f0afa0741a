"""From lines to runs of samples: joining a sample's lines, passing over others, and judging what breaks a stretch."""

import math
import re

from ethoedge.firmware_bridge.captions import AXES, Wording, split_numbers
from ethoedge.firmware_bridge.line_forms import PLAIN, LineForm, LineRole
from ethoedge.firmware_bridge.line_parser import MAX_LINE_BYTES, LineParser, Row
from ethoedge.firmware_bridge.line_senders import LineRun, LineSender, LineSenders

_RATE_LINE = re.compile(rb" *# *rate *= *(\d+\.?\d*) *")
_LEAST_RATE_HZ = 0.5
_MOST_RATE_HZ = 10_000
_COMMENT = re.compile(rb" *(?:#|//)(?:[ #A-Za-z]|$)")
_PROSE = re.compile(rb" *[A-Za-z[<*=-][ -~]*")
_LONG_WORD = re.compile(rb"[A-Za-z]{3,}")
_RULE = re.compile(rb" *[-=*_.]{3,} *")

_LINES_TO_BE_USUAL = 3  # So many in a row with the same captions are neither damage nor kinds that take turns.
_TIMES_TO_BE_HABIT = 3
_HABIT_SAMPLES = 2000  # A remark that comes less often than this may mean a reboot.
_MOST_HABITS = 256
_MOST_ASIDES = 30  # More than this with no sample, and they are all that the port has, which is a fault.

_JOINED = LineForm(LineRole.SAMPLE, Wording(captions=b"\n"), is_named=True)


class SampleGatherer:
    """Takes a port's lines one by one, through `parser`. Each line has `width` values.

    Attributes:
        runs: The samples so far, until `take_runs` is called.
        valid: How many samples there have been.
        invalid: How many lines have been thrown away.
    """

    def __init__(self, parser: LineParser, width: int) -> None:
        self._parser = parser
        self._width = width
        self.runs: list[LineRun] = []
        self.valid = 0
        self.invalid = 0
        self._breaks = 0  # of every tag's stretch
        self._losses = 0  # damaged lines that showed no owner
        self._paragraph = 0  # empty lines
        self.restart()

    def restart(self) -> None:
        """Forget all that the port's lines have shown, since another sketch may now be sending them."""
        self._senders = LineSenders(self._width, self._parser.tag_position)
        self._last_tag: str | None = None
        self._rate_hz: float | None = None
        self._heading = b""
        self._headed_values = 0  # how many more the heading stands for
        self._asides = 0  # since the last sample
        self._habits: dict[bytes, tuple[int, int]] = {}  # for a remark's captions: how often, and `valid` the last time
        self._longest_in_paragraph = 0  # samples of one tag since the last empty line
        self._is_spaced = False  # whether an empty line follows each sample

    @property
    def expects_plain(self) -> bool:
        """Whether plain lines would all be samples, so that they can be read in bulk and given to `take_plain`."""
        if self._parser.has_tags or self._headed_values > 0 or self._is_spaced:
            return False
        sender = self._senders.by_name.get(None)
        return sender is None or (sender.usual is PLAIN and not sender.doubtful and sender.pieces is None)

    def take_plain(self, count: int) -> LineRun:
        """Account for `count` plain lines that were read in bulk, and give their run, without rows."""
        sender = self._sender(None)
        sender.usual = PLAIN
        self._count_in_paragraph(sender, count)
        run = self._open_run(sender)
        self._count_samples(sender, count)
        return run

    def take_runs(self) -> list[LineRun]:
        """The runs so far. Later samples go into new ones."""
        runs, self.runs = self.runs, []
        for run in runs:
            if sender := self._senders.by_name.get(run.tag):
                sender.run = None
        return runs

    def take_empty_line(self) -> bool:
        """Take an empty line, and say whether it ends a burst. One that follows every sample does not."""
        self._headed_values = 0
        longest, self._longest_in_paragraph = self._longest_in_paragraph, 0
        if not longest:
            return False
        self._paragraph += 1
        if self._is_spaced:
            ends = longest > 2  # One empty line may have been lost.
            self._is_spaced = not ends
        else:
            self._is_spaced = longest == 1
            # A lone plain line may be the last of a burst, but sketches with captions seldom send bursts.
            last = self._senders.by_name.get(self._last_tag)
            ends = longest > 1 or last is None or last.usual is PLAIN
        self._breaks += ends
        return ends

    def take_damage(self) -> None:
        """Take a damaged line that may have been anyone's."""
        self.invalid += 1
        self._headed_values = 0
        if self._parser.clock:  # With times, the gap shows which tag lost a line.
            if last := self._senders.by_name.get(self._last_tag):
                last.pieces = None
        else:
            self._breaks += 1
            self._losses += 1

    def take_line(self, line: bytes) -> None:
        """Take one `line`, which is not empty."""
        if len(line) > MAX_LINE_BYTES:
            self.take_damage()
            return
        form, tag, row = self._parser.parse_line(line)
        if self._headed_values > 0 and not form.wording.mentions:
            form, tag, row = self._parser.parse_line(self._heading + line)
            self._headed_values -= len(form.wording.values) or len(AXES)
        else:
            self._headed_values = 0

        if form.role is LineRole.SAMPLE:
            sender = self._sender(tag)
            if sender.pieces is not None:
                self._take_damage_of([sender])
            self._take_sample(sender, form, row)
        elif form.role is LineRole.PIECE:
            self._take_piece(tag or self._last_tag, row)
        elif not self._take_comment(line):
            self._take_other_line(line, form)

    def _sender(self, tag: str | None) -> LineSender:
        """The sender of the latest line, up to date with the port's breaks."""
        self._last_tag = tag
        sender = self._senders.by_name.get(tag)
        if sender is None:
            sender = LineSender(tag, port_breaks=self._breaks, port_losses=self._losses)
            self._senders.add(sender)
        elif sender.port_breaks != self._breaks:
            sender.port_breaks = self._breaks
            self._interrupt(sender)
            if sender.port_losses != self._losses:
                sender.port_losses = self._losses
                sender.lost += 1
        if tag is not None and not self._parser.clock:
            if tag in self._senders.known:
                self._senders.give_turn(sender)
            elif self._senders.hear_stranger(sender, self.valid + self.invalid):
                self._break(self._senders.cut_to(tag))
        return sender

    def _take_sample(self, sender: LineSender, form: LineForm, row: Row) -> None:
        """Take a line that has a sample's values. Only its captions can show that they are something else."""
        usual = sender.usual
        if usual is form or (usual is not None and usual.wording.captions == form.wording.captions):
            if sender.doubtful:
                self._drop_doubtful(sender)
            self._count_in_paragraph(sender, 1)
            self._add_row(sender, row)
            return

        if sender.doubtful_form and sender.doubtful_form.wording.captions != form.wording.captions:
            self._drop_doubtful(sender)
        if usual is None or form.is_named:
            self._count_in_paragraph(sender, 1)
        sender.doubtful.append(row)
        sender.doubtful_form = form
        is_first_plain = usual is None and form is PLAIN
        is_first_named = form.is_named and sender.samples < _LINES_TO_BE_USUAL
        if is_first_plain or is_first_named or len(sender.doubtful) >= _LINES_TO_BE_USUAL:
            sender.usual = form
            sender.interrupt()
            for doubted in sender.doubtful:
                self._add_row(sender, doubted)
            sender.doubtful = []
            sender.doubtful_form = None

    def _drop_doubtful(self, sender: LineSender) -> None:
        form, sender.doubtful_form = sender.doubtful_form, None
        doubtful, sender.doubtful = sender.doubtful, []
        for _ in doubtful:
            assert form is not None
            if self._is_foreign(form.wording.captions, sender) and self._is_habit(form.wording.captions):
                self._take_aside()
            else:
                self._take_damage_of([sender])

    def _take_piece(self, tag: str | None, row: Row) -> None:
        if tag is None and self._parser.has_tags:
            self.take_damage()
            return
        sender = self._sender(tag)
        needed = self._parser.needed_positions
        given = [position for position in needed if not math.isnan(row[position])]
        clock_position = self._parser.position.get(self._parser.clock or "")
        repeats = [] if sender.pieces is None else [at for at in given if not math.isnan(sender.pieces[at])]
        if repeats and (repeats != [clock_position] or given == repeats):  # Each line of a sample may have a time.
            self._take_damage_of([sender])
            sender.pieces = None

        if sender.pieces is not None:
            row = [new if math.isnan(old) else old for old, new in zip(sender.pieces, row)]
        elif not self._parser.opens_sample(given):
            if not sender.fresh:
                self._take_damage_of([sender])
            else:
                self._take_aside()
            return
        sender.pieces = row
        if self._parser.is_sample(row):
            sender.pieces = None
            self._take_sample(sender, _JOINED, row)
        elif sender.samples == 0:
            self._take_aside()  # The rest may never come.

    def _take_comment(self, line: bytes) -> bool:
        """Take `line` if it is a comment, and say whether it was. One may announce the rate."""
        announced = _RATE_LINE.fullmatch(line)
        if announced and _LEAST_RATE_HZ <= float(announced[1]) <= _MOST_RATE_HZ:
            self._rate_hz = float(announced[1])
            return True
        if _COMMENT.match(line) or _RULE.fullmatch(line):
            self._take_aside()
            return True
        return False

    def _take_other_line(self, line: bytes, form: LineForm) -> None:
        if form.role is LineRole.UNREADABLE:
            self._take_unreadable(line, form.wording)
            return
        if form.role is LineRole.HEADING and not self._parser.has_tags:
            self._heading = line + b" "
            self._headed_values = len(AXES)
        self._take_aside()

    def _take_unreadable(self, line: bytes, wording: Wording) -> None:
        shape, _ = split_numbers(line)
        owners = self._senders.shown_by([value.decode(errors="replace") for value in _values_in(line, wording)])
        last = self._senders.by_name.get(self._last_tag)
        is_remark = _PROSE.fullmatch(line) and self._is_foreign(line, last) and not self._parser.ends_in_sample(shape)
        if is_remark and self._is_habit(shape):
            self._take_aside()
        elif owners:
            self._take_damage_of(owners)
        elif is_remark and self._parser.has_tags:  # It is the base station's own.
            self.invalid += 1
        else:
            self.take_damage()

    def _is_foreign(self, text: bytes, sender: LineSender | None) -> bool:
        """Whether `text` has a word that is no part of a sample's line, so that it is not one cut short."""
        usual_text = b""
        if sender is not None:
            usual_text = (sender.name or "").encode() + b" " + (sender.usual.wording.captions if sender.usual else b"")
        return any(word not in usual_text for word in _LONG_WORD.findall(text))

    def _is_habit(self, remark: bytes) -> bool:
        """Count `remark`, and say whether the sketch keeps printing it between samples."""
        times, last_seen = self._habits.pop(remark, (0, self.valid))
        if self.valid - last_seen > _HABIT_SAMPLES:
            times = 0
        if len(self._habits) >= _MOST_HABITS:
            del self._habits[next(iter(self._habits))]
        self._habits[remark] = (times + 1, self.valid)
        return times + 1 >= _TIMES_TO_BE_HABIT

    def _take_aside(self) -> None:
        self._asides += 1
        if self._asides > _MOST_ASIDES:
            self.invalid += 1

    def _take_damage_of(self, owners: list[LineSender]) -> None:
        self.invalid += 1
        self._break(owners)

    def _break(self, owners: list[LineSender]) -> None:
        for sender in set(owners):
            sender.pieces = None
            if not self._parser.clock:
                self._interrupt(sender)
                sender.lost += 1

    def _interrupt(self, sender: LineSender) -> None:
        sender.interrupt()
        self.invalid += len(sender.doubtful)
        sender.doubtful = []
        sender.doubtful_form = None

    def _count_in_paragraph(self, sender: LineSender, count: int) -> None:
        if sender.paragraph != self._paragraph:
            sender.paragraph = self._paragraph
            sender.in_paragraph = 0
        sender.in_paragraph += count
        if sender.in_paragraph > self._longest_in_paragraph:
            self._longest_in_paragraph = sender.in_paragraph

    def _add_row(self, sender: LineSender, row: Row) -> None:
        if sender.run is None or sender.run.rate_hz != self._rate_hz:
            sender.run = self._open_run(sender)
            self.runs.append(sender.run)
        sender.run.rows.append(row)
        self._count_samples(sender, 1)

    def _count_samples(self, sender: LineSender, count: int) -> None:
        sender.samples += count
        self.valid += count
        self._asides = 0

    def _open_run(self, sender: LineSender) -> LineRun:
        # What came before a tag's first sample was the port opening, or the board booting.
        lost = sender.lost if sender.samples else 0
        run = LineRun(sender.name, fresh=sender.fresh, lost=lost, rate_hz=self._rate_hz)
        sender.fresh = False
        sender.lost = 0
        return run


def _values_in(line: bytes, wording: Wording) -> list[bytes]:
    """What stands where a damaged `line` should have its values, without the captions of its tag."""
    cells = [cell.strip() for cell in line.rstrip(b", ").split(b",")]
    if len(cells) == 1 and not line.endswith(b","):
        cells = [word for word in line.split() if not word.endswith((b":", b"="))]
    if wording.tag is not None:
        name = wording.tag.filled(split_numbers(line)[1])
        cells = [name if cell.endswith((b":" + name, b"=" + name, b" " + name)) else cell for cell in cells]
    return [*cells, b""] if line.endswith(b",") and len(cells) == 1 else cells
