"""What loggers write above their rows, or in a file beside them."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.dates import zone_in
from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import read_text
from ethoedge.recordings.headers import TablePlan, match_header, no_header_error
from ethoedge.recordings.layouts import BEBE
from ethoedge.recordings.options import ReadOptions
from ethoedge.signals.sensors import ACCELERATION

_BETWEEN = r"[\"',;\t ]+"  # a key and its value


class Preamble(NamedTuple):
    """A logger that is known by the lines above its rows."""

    name: str
    mark: str  # a pattern that its first line has
    header: tuple[str, ...]  # of its first columns, where it writes none
    heed: Callable[[str, TablePlan], None]  # puts what those lines say in a plan


def _stated(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.IGNORECASE | re.MULTILINE)
    return match[1].strip() if match else ""


def _heed_actigraph(text: str, plan: TablePlan) -> None:
    epoch = _stated(r"Epoch Period \S+ ([\d:]+)", text)
    if epoch.strip("0:"):  # Raw samples have an epoch of 00:00:00.
        raise UserError(f"it holds activity counts for epochs of {epoch}, not raw samples; export RAW from ActiLife")
    rate = _stated(r"at (\d+) Hz", text)
    plan.rate = float(rate) if rate else None
    plan.start = " ".join([_stated(r"Start Date ([\d/.-]+)", text), _stated(r"Start Time ([\d:]+)", text)]).strip()
    date_format = _stated(r"date format (\S+)", text).lower()  # such as m/d/yyyy
    plan.date_order = "".join(letters[0] for letters in re.findall("d+|m+|y+", date_format))
    plan.serial_number = _stated(r"Serial Number: (\w+)", text)


def _heed_geneactiv(text: str, plan: TablePlan) -> None:
    plan.seconds_ahead_of_utc = zone_in(_stated(r"^\W?Time Zone(.*)", text))
    plan.animal = _stated(rf"^\W?Subject Code{_BETWEEN}([^\",;\t\n\0]*)", text)


def _heed_gulf_coast(text: str, plan: TablePlan) -> None:
    plan.start = re.sub(_BETWEEN, " ", _stated(rf"Start_time{_BETWEEN}([\d/-]+{_BETWEEN}[\d:.]+)", text))
    for sensor, unit in (("Accel", "g"), ("Gyro", "dps")):
        counts = _stated(rf"^;{sensor}, *[\d.]+, *([\d.]+), *[\d.]+, *{unit}\b", text)
        plan.units += f",{counts}/{unit}" if counts else ""


PREAMBLES = (
    Preamble("ActiGraph", "created by actigraph", ACCELERATION.channels, _heed_actigraph),
    Preamble(
        "GENEActiv",
        rf"device type{_BETWEEN}geneactiv",
        ("time", *ACCELERATION.channels, "light", "button", "temperature"),
        _heed_geneactiv,
    ),
    Preamble("Gulf Coast Data Concepts", r"^\W?;title,", (), _heed_gulf_coast),
)


def find_preamble(lines: list[str]) -> Preamble | None:
    """The logger that a file's first `lines` name."""
    first_lines = [line for line in lines if line.strip(",;\t ")][:3]
    for preamble in PREAMBLES:
        if any(re.search(preamble.mark, line, re.IGNORECASE) for line in first_lines):
            return preamble
    return None


def bebe_plan(path: Path, options: ReadOptions) -> TablePlan | None:
    """BEBE's clips have no header. A file beside the folder of `path` names the columns, which `options` may choose."""
    folder = path.absolute().parent
    metadata_path = folder.parent / "dataset_metadata.yaml"
    if folder.name != "clip_data" or not metadata_path.exists():
        return None
    import yaml

    try:
        metadata = yaml.safe_load(read_text(metadata_path))
        header = [str(name) for name in metadata["clip_column_names"]]
        # Label 0 is "unknown".
        labels = {str(number): str(name) if number else "" for number, name in enumerate(metadata["label_names"])}
        rate = float(metadata["sr"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{metadata_path} needs sr, clip_column_names and label_names ({type(error).__name__})"
        ) from None
    plan = match_header(header, path, replace(options, rate=rate), BEBE)
    if plan is None:
        raise no_header_error(header, options)
    return replace(plan, rate=rate, label_by_number=labels)
