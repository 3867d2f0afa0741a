"""What a captioned line is to a port with given columns: a sample, a piece of one, or something else."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ethoedge.firmware_bridge.captions import AXES, LineValue, Quantity, Wording
from ethoedge.signals.sensors import ACCELERATION, ROTATION

_QUANTITY_OF = {
    **dict.fromkeys(ACCELERATION.channels, Quantity.ACCELERATION),
    **dict.fromkeys(ROTATION.channels, Quantity.ROTATION),
}
_FITTING = {
    Quantity.ACCELERATION: (None, Quantity.ACCELERATION),
    Quantity.ROTATION: (None, Quantity.ROTATION, Quantity.ATTITUDE),
}


class LineRole(Enum):
    """What a line is to the samples."""

    SAMPLE = auto()
    PIECE = auto()  # of a sample that is spread over several lines
    HEADING = auto()  # such as `Accelerometer:`, for the lines that follow
    ASIDE = auto()  # a reading that the columns do not ask for
    UNREADABLE = auto()


@dataclass(slots=True, frozen=True)
class LineForm:
    """How to read every line of one shape."""

    role: LineRole
    wording: Wording
    cells: tuple[tuple[int, LineValue], ...] = ()  # each value that is read, after its position in a row
    is_named: bool = False  # whether it says itself that it has what the columns ask for


PLAIN = LineForm(LineRole.SAMPLE, Wording())


class ColumnFitter:
    """Fits the values of captioned lines to `columns`, of which `clock`, if any, has the times.

    A line may have any number of values in `widths`.
    """

    def __init__(self, columns: Sequence[str], clock: str | None, widths: set[int]) -> None:
        self._columns = list(columns)
        self._widths = widths
        self._positions: dict[Quantity, list[int]] = {}
        for position, name in enumerate(columns):
            if name in _QUANTITY_OF:
                self._positions.setdefault(_QUANTITY_OF[name], []).append(position)
        self.sensed = set(self._positions)
        if clock:
            self._positions[Quantity.TIME] = [self._columns.index(clock)]
        self._spare_positions = [position for position, name in enumerate(columns) if name not in _QUANTITY_OF]

    def form_of(self, wording: Wording) -> LineForm:
        """How to read lines with this `wording`."""
        if not wording.is_sound:
            return LineForm(LineRole.UNREADABLE, wording)
        values = [value for value in wording.values if value.text]
        if not values and len(wording.mentions) == 1 and wording.captions.endswith(b": "):
            return LineForm(LineRole.HEADING, wording)

        wanted = [value for value in values if value.quantity is None or value.quantity in self._positions]
        is_named = not wording.is_derived and any(value.quantity in self.sensed for value in values)
        for candidates in (values, wording.values, wanted):
            if self._fits_in_order(candidates, wording):
                return LineForm(LineRole.SAMPLE, wording, tuple(enumerate(candidates)), is_named)

        unnamed = [value for value in wanted if value.quantity is None and value.text == b"0"]
        is_about_others = wording.mentions - set(self._positions) and not wording.mentions & self.sensed
        if wording.is_derived or (is_about_others and len(unnamed) <= len(self._spare_positions)):
            return LineForm(LineRole.ASIDE, wording)
        cells = self._placed_by_quantity(wanted)
        if not cells:
            return LineForm(LineRole.UNREADABLE, wording)
        return LineForm(LineRole.PIECE, wording, tuple(sorted(cells.items())), is_named=True)

    def _fits_in_order(self, values: list[LineValue], wording: Wording) -> bool:
        if len(values) not in self._widths:
            return False
        for name, value in zip(self._columns, values):
            if name == "tag" and value is not wording.tag:
                return False
            if name in _QUANTITY_OF and (value.text != b"0" or value.quantity not in _FITTING[_QUANTITY_OF[name]]):
                return False
        return True

    def _placed_by_quantity(self, values: list[LineValue]) -> dict[int, LineValue]:
        """Each value by its position in a row. Nothing, unless all of them find a place."""
        cells: dict[int, LineValue] = {}
        for quantity, positions in self._positions.items():
            own = [value for value in values if value.quantity is quantity]
            if len(own) == len(positions):
                cells.update(zip(positions, own))
            elif len(own) == 1 and own[0].axis is not None and len(positions) == len(AXES):
                cells[positions[own[0].axis]] = own[0]
            elif own:
                return {}
        unnamed = [value for value in values if value.quantity is None]
        free_positions = [position for position in self._spare_positions if position not in cells]
        if not cells or len(unnamed) > len(free_positions):
            return {}
        return cells | dict(zip(free_positions, unnamed))
