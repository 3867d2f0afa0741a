"""The words in a line of serial text: which are captions and units, and what they say that each value measures."""

import re
from dataclasses import dataclass, field
from enum import Enum

AXES = (b"x", b"y", b"z")

_ISO_TIME = rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[:\d.]*(?:Z|[-+]\d\d:?\d\d)?"
_NUMBER = re.compile(rb"(?=[-+.\d])(" + _ISO_TIME + rb"|[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")

# The patterns below read a line's shape, in which every number is a 0.
_TOKEN = re.compile(
    rb"(?P<gap>[ ,]+)|(?P<mark>[][(){}\"'])|(?P<colon>[:=])|(?P<number>0(?![0.]))"
    rb"|(?P<word>[A-Za-z_%>$*/\x80-\xff-][^][(){}\"' ,:=\x00-\x1f\x7f]*)"
)
_TAG = re.compile(
    rb"""[ ,{"]* (?: (?:tag|id|node|name|mac|addr|address|device|animal|collar) (?:[ _]?id)? "?[ ]*[:=][ "]* )?
    (?P<name> [^,:="]*[^,:=" ] (?=[ ]*,) | [^,"\ ]*[^,:"\ ] ) :?""",
    re.IGNORECASE | re.VERBOSE,
)
_BEFORE_COLON = re.compile(rb"[])\"' ]*[:=]")
_CELL_END = re.compile(rb"[\"} ]*(?:,|$)")
_PART_OF_WORD = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # `rawAccX` has three.
_AXIS_CAPTION = re.compile(rb"[xyz]0?(?:[:=]0)?", re.IGNORECASE)


class Quantity(Enum):
    """What a caption or a unit says that a value is."""

    ACCELERATION = "acceleration"
    ROTATION = "rotation"
    ATTITUDE = "attitude"  # Sketches give these names to rates of turn too.
    TIME = "time"
    OTHER = "something else"


_NAMES = {
    Quantity.ACCELERATION: re.compile(rb"(?:acc|accl|acc?el[a-z]*|acl?|a)[xyz]?"),
    Quantity.ROTATION: re.compile(rb"(?:g[yi]ro[a-z]*|gyr?|rot|rotation[a-z]*|angular|omega|g)[xyz]?"),
    Quantity.ATTITUDE: re.compile(rb"yaw|pitch|roll|ypr"),
    Quantity.TIME: re.compile(rb"time|timestamp|millis"),
    Quantity.OTHER: re.compile(
        rb"(?:mag|magn[a-z]*|m|compass|angles?|orient[a-z]*|euler|quat[a-z]*|grav|gravity)[xyz]?"
        rb"|heading|te?mp|temperat[a-z]*|thermometer|pressure|humidity|altitude|bat|batt[a-z]*"
    ),
}
_UNITS = {
    Quantity.ACCELERATION: re.compile(rb"m/s(?:\^?0|\xc2?\xb2|/s|s)|m?g"),
    Quantity.ROTATION: re.compile(rb"(?:rad|radians|deg|degrees|\xc2?\xb0)/(?:s|sec|second)|m?dps|rps"),
    Quantity.OTHER: re.compile(rb"(?:u|\xc2?\xb5)t(?:esla)?|gauss|hpa|(?:deg|\xc2?\xb0|\*)[cf]"),
}
_G_FORCE = re.compile(rb"\bg[-_ ]?force", re.IGNORECASE)
_G_ALONE = re.compile(rb"g[xyz]?", re.IGNORECASE)  # the gyroscope, unless a unit says otherwise
_NOT_A_READING = {b"offset", b"offsets", b"bias", b"range", b"angle", b"angles"}  # as in `Accel offsets:`
_DERIVED = {b"lin", b"linear", b"world"}  # as in `Linear acceleration:`, which lacks gravity


@dataclass(slots=True)
class LineValue:
    """One value in lines of some shape."""

    text: bytes  # as in the shape; empty for a blank cell
    first_number: int  # how many of the line's numbers come before it
    quantity: Quantity | None = None
    axis: int | None = None
    is_vague: bool = False  # whether a unit may overrule its caption

    def filled(self, numbers: list[bytes]) -> bytes:
        """Its text in the line that has these `numbers`."""
        text, *rest = self.text.split(b"0")
        return text + b"".join(number + after for number, after in zip(numbers[self.first_number :], rest))


@dataclass(slots=True)
class Wording:
    """What lines of one shape say."""

    values: list[LineValue] = field(default_factory=list)
    tag: LineValue | None = None  # It is among the values too.
    captions: bytes = b""  # all but the values and the gaps
    mentions: set[Quantity] = field(default_factory=set)
    is_derived: bool = False
    is_sound: bool = True  # False if it has stray bytes, or a unit that belies a caption


def split_numbers(line: bytes) -> tuple[bytes, list[bytes]]:
    """The shape of `line`, which has a 0 for each number or ISO time, and those numbers."""
    parts = _NUMBER.split(line)
    return b"0".join(parts[::2]), parts[1::2]


def quantities_named(caption: bytes) -> set[Quantity]:
    """What the words and units of `caption` speak of."""
    named = set()
    words = _G_FORCE.sub(b"acceleration", caption).split()
    for word in words:
        unit = _quantity_of_unit(word)
        if unit and (len(word) > 1 or word != words[0]):  # A leading G is the gyroscope.
            named.add(unit)
            continue
        parts = [part.lower() for part in _PART_OF_WORD.findall(word)]
        if _NOT_A_READING.intersection(parts):
            return {Quantity.OTHER}
        for place, part in enumerate(parts):
            if len(part) > 1 or place == 0 or b"/" in word:  # The last letters of `x_g` and `cowA` name nothing.
                named.update(quantity for quantity, names in _NAMES.items() if names.fullmatch(part))
    return named


def _quantity_of_unit(word: bytes) -> Quantity | None:
    return next((quantity for quantity, units in _UNITS.items() if units.fullmatch(word.lower())), None)


def read_wording(shape: bytes, tag_position: int | None) -> Wording:
    """Tell values from captions in `shape`. The value at `tag_position`, if that is given, is a tag's id."""
    return _ShapeReader(shape, tag_position).read()


class _ShapeReader:
    def __init__(self, shape: bytes, tag_position: int | None) -> None:
        self._shape = shape
        self._tag_position = tag_position
        self._wording = Wording()
        self._caption: list[bytes] = []  # the words since the last value
        self._group: list[LineValue] = []  # the latest values that share a caption, as X, Y and Z do
        self._last_token = ""  # gaps and marks aside

    def read(self) -> Wording:
        wording = self._wording
        at = 0
        while at < len(self._shape):
            if sum(bool(value.text) for value in wording.values) == self._tag_position:
                at = self._take_tag(at)
                continue
            token = _TOKEN.match(self._shape, at)
            if token is None:
                wording.is_sound = False
                at += 1
                continue
            self._take_token(token)
            at = token.end()
        wording.mentions |= quantities_named(b" ".join(self._caption))
        return wording

    def _take_tag(self, at: int) -> int:
        """Take the id at `at`, whatever is in it, and say where it ends. A line may start with a caption instead."""
        self._tag_position = None
        found = _TAG.match(self._shape, at)
        if found is None:
            return at
        name = found["name"]
        stands_alone = self._shape.startswith(b",", found.end("name")) and b":0" not in name
        is_named_as_tag = any(mark in self._shape[at : found.start("name")] for mark in (b":", b"="))
        is_caption = _AXIS_CAPTION.fullmatch(name) or (len(name) > 2 and quantities_named(name.split(b":")[0]))
        if is_caption and not stands_alone and not is_named_as_tag and name.count(b":") < 2:
            return at
        self._wording.tag = self._add_value(name, found.start("name"))
        return found.end()

    def _take_token(self, token: re.Match[bytes]) -> None:
        text = token[0]
        if token.lastgroup == "gap":
            if b"," in text and self._last_token == "colon":
                self._add_value(b"", token.start())
                self._last_token = "gap"
            for _ in range(text.count(b",") - 1):
                self._add_value(b"", token.start())
            return
        if token.lastgroup == "number":
            self._take_number(token.start())
        elif token.lastgroup == "word" and self._is_value(token):
            self._add_value(text, token.start())
            self._caption = []
        else:
            self._wording.captions += text + b" "
            if token.lastgroup == "word":
                self._take_word(token)
        if token.lastgroup != "mark":
            self._last_token = token.lastgroup or ""

    def _is_value(self, word: re.Match[bytes]) -> bool:
        """Whether a word is a value, as in `state: OK` or `,OK,`."""
        before = self._shape[: word.start()].rstrip(b' "')
        fills_cell = before[-1:] in (b"", b",", b":", b"=") and _CELL_END.match(self._shape, word.end())
        return bool(fills_cell) and not _quantity_of_unit(word[0]) and not quantities_named(word[0])

    def _take_word(self, word: re.Match[bytes]) -> None:
        unit = _quantity_of_unit(word[0])
        if unit is None or self._last_token != "number" or _BEFORE_COLON.match(self._shape, word.end()):
            self._caption.append(word[0])
            return
        self._wording.mentions.add(unit)
        # A unit after Z stands for X and Y too.
        is_triple = len(self._group) == len(AXES)
        for value in self._group if is_triple else self._group[-1:]:
            self._wording.is_sound &= value.quantity in (None, unit) or self._group[0].is_vague
            value.quantity = unit

    def _take_number(self, at: int) -> None:
        value = self._add_value(b"0", at)
        caption = b" ".join(self._caption)
        self._caption = []
        parts = [part.lower() for part in _PART_OF_WORD.findall(caption) if part.lower() != b"axis"]
        named = quantities_named(caption)
        value.is_vague = bool(_G_ALONE.fullmatch(caption)) or named == {Quantity.ATTITUDE}
        self._wording.mentions |= named
        self._wording.is_derived |= bool(_DERIVED.intersection(parts))
        value.axis = next((AXES.index(part[-1:]) for part in parts if _ends_in_axis(part)), None)

        if named or value.axis == 0 or not all(part in AXES for part in parts):
            value.quantity = named.pop() if len(named) == 1 else None  # `a/g:` does not say which is which.
            self._group = [value]
            return
        shared = self._group[0].quantity if self._group else None
        if shared and (shared is Quantity.TIME or len(self._group) == len(AXES)):
            self._group = []
        else:
            value.quantity = shared
        self._group = [*self._group, value][-len(AXES) :]

    def _add_value(self, text: bytes, at: int) -> LineValue:
        value = LineValue(text, first_number=self._shape.count(b"0", 0, at))
        self._wording.values.append(value)
        return value


def _ends_in_axis(part: bytes) -> bool:
    """Whether `part` of a caption is like `x`, `ax` or `accelx`."""
    return part in AXES or (part[-1:] in AXES and any(names.fullmatch(part[:-1]) for names in _NAMES.values()))
