"""The HTML report of `train` and `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from ethoedge.analysis.scores import Scores
from ethoedge.reports.charts import PageImage, PageSection, figure, inline, render

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The size of a confusion matrix, in inches.
_NAMES_WIDTH = 2
_NAMES_HEIGHT = 1.6
_CELL_WIDTH = 0.5
_CELL_HEIGHT = 0.45
_LONGEST_SIDE = 16

_MOST_CLASSES_WITH_COUNTS = 30  # Past this the cells are too small to write in.
_DARK_SHARE = 0.5  # Past this a cell needs white text.


def scores_page(title: str, scores: Scores, notes: Sequence[str]) -> str:
    """The HTML of a page of scores.

    Args:
        title: The page's heading.
        scores: What to show.
        notes: Paragraphs to put first.
    """
    fields = msgspec.structs.asdict(scores)
    overall = {name: value for name, value in fields.items() if not isinstance(value, dict | list)}
    names = list(scores.classes)
    confusion = confusion_image(np.array(scores.confusion), true=names, predicted=names)
    sections = [
        PageSection(text=notes, table=[overall]),
        PageSection(heading="By behaviour", table=_table_by("behaviour", scores.classes)),
        PageSection(heading="Confusion matrix", images=[confusion]),
        PageSection(heading="By animal", table=_table_by("animal", scores.animals)),
    ]
    return render(title, sections)


def _table_by(first_column: str, score_by_name: Mapping[str, msgspec.Struct]) -> list[dict[str, Any]]:
    return [{first_column: name} | msgspec.structs.asdict(score) for name, score in score_by_name.items()]


def confusion_image(counts: np.ndarray, true: Sequence[str], predicted: Sequence[str], title: str = "") -> PageImage:
    """Draw a confusion matrix, with each cell shaded by its share of its row.

    Args:
        counts: (true, predicted) numbers of windows.
        true: The names of the rows.
        predicted: The names of the columns.
        title: Goes above the matrix.
    """
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    width = min(_NAMES_WIDTH + _CELL_WIDTH * len(predicted), _LONGEST_SIDE)
    height = min(_NAMES_HEIGHT + _CELL_HEIGHT * len(true), _LONGEST_SIDE)
    with figure(width, height) as page:
        axes = page.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        if len(true) <= _MOST_CLASSES_WITH_COUNTS:
            _write_counts(axes, counts, shares)
        axes.set_xticks(range(len(predicted)), predicted, rotation=45, ha="right")
        axes.set_yticks(range(len(true)), true)
        axes.set(xlabel="predicted", ylabel="labelled", title=title)
        return PageImage(description=f"Confusion matrix {title}", source=inline(page))


def _write_counts(axes: "Axes", counts: np.ndarray, shares: np.ndarray) -> None:
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > _DARK_SHARE else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
