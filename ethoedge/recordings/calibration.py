"""Each tag's own scale and mounting."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError, naming
from ethoedge.core.text_tables import find_header, name_key, read_text, rows_under
from ethoedge.recordings.chosen_columns import chosen_columns
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.series import Correction, Series
from ethoedge.signals.mounting import axis_matrix
from ethoedge.signals.sensors import CHANNELS, layout_of
from ethoedge.signals.units import unit_conversion

_COLUMNS = {
    "tag": ("tag", "tag-id", "tag-local-identifier"),
    "animal": ("animal", "animal-id", "individual-local-identifier"),
    "units": ("units",),
    "axes": ("axes",),
    **{channel: (channel,) for channel in CHANNELS},
}
_BETWEEN_ITEMS = re.compile(r"[\s,;]+")  # With spaces, a cell needs no quotes.


class TagCalibration(NamedTuple):
    """One row of the table. Each is written as for its option, or is empty."""

    units: str = ""
    axes: str = ""


Calibrations = dict[tuple[str, str], TagCalibration]  # by tag and animal in folded case, either of which may be ""


def read_calibrations(path: Path) -> Calibrations:
    """Read the table at `path`, of tag or animal, units and axes. A column such as `az` gives that channel's units."""
    text = read_text(path)
    with naming(path):
        header = find_header(text, _COLUMNS, {"tag"}) or find_header(text, _COLUMNS, {"animal"})
        if header is None or not set(header.column_by_role) - {"tag", "animal"}:
            raise UserError("it needs a header with tag or animal, and units or axes")
        rows = list(rows_under(header, text))
    calibrations: Calibrations = {}
    for line, row in rows:
        units = [
            *_BETWEEN_ITEMS.split(row.get("units", "")),
            *(f"{name}:{row[name]}" for name in CHANNELS if row.get(name)),
        ]
        own = TagCalibration(units=",".join(filter(None, units)), axes=_BETWEEN_ITEMS.sub(",", row.get("axes", "")))
        key = (name_key(row.get("tag", "")), name_key(row.get("animal", "")))
        with naming(path, line):
            if not any(key) or calibrations.setdefault(key, own) != own:
                raise UserError("each row needs a tag or an animal of its own")
            unit_conversion(own.units, CHANNELS)
            if own.axes:
                axis_matrix(own.axes)
    return calibrations


def calibrate(all_series: Sequence[Series], unscaled_files: set[Path], options: ReadOptions, notes: list[str]) -> None:
    """Set the `correction` of each series. An animal's row wins over its tag's, and that over the options.

    Args:
        all_series: After deployments.
        unscaled_files: Those that hold raw counts, with nothing yet to give their scale.
        options: Its `calibration` and `axes`, and the columns that it negates.
        notes: Is told of tags that the table lacks.
    """
    calibrations = read_calibrations(options.calibration) if options.calibration else {}
    negated = chosen_columns(options.columns).negated
    without_row: list[str] = []
    for series in all_series:
        tag, animal = name_key(series.tag), name_key(series.animal)
        own = [calibrations[key] for key in [(tag, ""), ("", animal), (tag, animal)] if key in calibrations]
        if not own:
            without_row.append(series.tag)
        units = ",".join(row.units for row in own if row.units)
        if series.path in unscaled_files and not units:
            raise UserError(
                f"{series.path}: tag {series.tag} has raw counts with no scale; give its calibration, "
                "as in --units 512/g@2048, or each tag's with --calibration"
            )
        axes = next((row.axes for row in reversed(own) if row.axes), options.axes)
        if units or axes or negated:
            series.correction = _correction(series, units, axes, negated)
    if options.calibration and len(without_row) == len(all_series):
        raise UserError(f"{options.calibration} names no tag or animal of the data, such as {all_series[0].tag}")
    if options.calibration and without_row:
        notes.append(f"{options.calibration} has no row for {', '.join(dict.fromkeys(without_row))}")


def _correction(series: Series, units: str, axes: str, negated: frozenset[str]) -> Correction:
    layout = layout_of(series.channels)
    for sensor in layout.sensors:
        if axes and sensor.turns_with_tag and not layout.has_all_of(sensor):
            raise UserError(f"{series.path} lacks an axis of {sensor.name}, so --axes cannot turn it; use --columns")
    stored = unit_conversion(series.units, series.channels)
    wanted = unit_conversion(f"{series.units},{units}", series.channels)
    signs = np.array([-1 if name in negated else 1 for name in series.channels], np.float32)
    return Correction(
        gain=signs * wanted.gain / stored.gain,
        offset=signs * (stored.zero - wanted.zero) * wanted.gain,
        axes=axis_matrix(axes) if axes else None,
    )
