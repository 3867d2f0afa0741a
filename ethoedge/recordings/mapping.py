"""Mapping files, which merge, rename or drop labels."""

from collections.abc import Callable
from pathlib import Path

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import name_key, named_rows, plain_name, read_text

# The adaptation paper's six classes, each with its data sets' labels as `plain_name` spells them.
_PAPER_CLASSES = {
    "eating": "eating drinking breastfeeding grazing",
    "shaking": "shaking headshake scratchbiting",
    "stationary": "standing sitting panting rubbing scared lyingchest lying",
    "walking": "walking walkingnatural walkingrider pacing sniffing carryingobject synchronization",
    "trotting": "trotting trottingnatural trottingrider climbingup climbingdown",
    "running": "galloping running gallopingnatural gallopingrider runningnatural runningrider jumping playing",
}
_PAPER_CLASS_OF = {label: name for name, labels in _PAPER_CLASSES.items() for label in labels.split()}
_COLUMNS = {"label": ("label",), "class": ("class",)}


def load_mapping(source: str | Path | None) -> Callable[[str], str]:
    """A function from a label to its class, or to "" where the label is dropped.

    Args:
        source: A table of label and class, which keeps the labels that it does not list; "paper" for the adaptation
            paper's six classes, which drops all others; or None to keep every label.
    """
    if source is None:
        return _unchanged
    if str(source) == "paper":
        return _paper_class
    class_of = _read_mapping(source)
    return lambda label: class_of.get(name_key(label), label)


def _unchanged(label: str) -> str:
    return label


def _paper_class(label: str) -> str:
    return _PAPER_CLASS_OF.get(plain_name(label), "")


def _read_mapping(source: str | Path) -> dict[str, str]:
    """Classes by label, in folded case."""
    rows = named_rows(read_text(Path(source)), _COLUMNS, set(_COLUMNS))
    if rows is None:
        raise UserError(f"{source} needs a header with label and class; an empty class drops the label")
    class_of: dict[str, str] = {}
    for line, row in rows:
        label = name_key(row["label"])
        if label in class_of and class_of[label] != row["class"]:
            raise UserError(f"{source}, line {line}: {row['label']!r} is mapped twice")
        class_of[label] = row["class"]
    return class_of
