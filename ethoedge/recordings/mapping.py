"""Mapping files, which merge, rename or drop labels."""

from collections.abc import Callable
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import named_rows, plain_name, read_text

PAPER_CLASSES = {
    "eating": "eating drinking breastfeeding grazing",
    "shaking": "shaking headshake scratchbiting",
    "stationary": "standing sitting panting rubbing scared lyingchest lying",
    "walking": "walking walkingnatural walkingrider pacing sniffing carryingobject synchronization",
    "trotting": "trotting trottingnatural trottingrider climbingup climbingdown",
    "running": "galloping running gallopingnatural gallopingrider runningnatural runningrider jumping playing",
}


def load_mapping(source: str | Path | None) -> Callable[[str], str]:
    """A function from a label to its class, or to "" to drop it. `paper` is the paper's six classes."""
    if source is None:
        return str
    if str(source) == "paper":
        classes = {label: name for name, labels in PAPER_CLASSES.items() for label in labels.split()}
        return lambda label: classes.get(plain_name(label), "")
    rows = named_rows(read_text(Path(source)), {"label": ("label",), "class": ("class",)}, {"label", "class"})
    if rows is None:
        raise UserError(f"{source} needs a header with label and class; an empty class drops the label")
    mapping: dict[str, str] = {}
    for line, row in rows:
        if mapping.setdefault(row["label"].casefold(), row["class"]) != row["class"]:
            raise UserError(f"{source}, line {line}: {row['label']!r} is mapped twice")
    return lambda label: mapping.get(label.casefold(), label)
