"""Figures and self-contained HTML pages. Users' text stays text in both.

matplotlib and jinja2 are imported where they are used, so that a command that draws nothing starts quickly.
"""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#7f7f7f", "#6a3d9a", "#b2df8a", "#f0e442")
HIGHLIGHT = "#d7191c"
_INLINE_DPI = 100
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A name may have dollar signs in it.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class PageImage(NamedTuple):
    """A picture on a page."""

    description: str  # for a reader who cannot see it
    source: str  # from `inline`


@dataclass
class PageSection:
    """One section of a page. Its parts appear in this order, and an empty one is left out."""

    heading: str = ""
    text: Sequence[str] = ()  # paragraphs
    images: Sequence[PageImage] = ()
    table: Sequence[Mapping[str, Any]] = ()  # rows, each with the same columns in the same order
    code: str = ""


def colour_of(number: int) -> str:
    """The colour of the class or line with this `number`. Past the last colour they come round again."""
    return COLOURS[number % len(COLOURS)]


@contextmanager
def figure(width: float, height: float, layout: Literal["constrained"] | None = "constrained") -> Iterator["Figure"]:
    """Yield an empty figure. Draw it and save it within the block, where our style holds.

    Args:
        width: Inches.
        height: Inches.
        layout: None where the caller places the axes itself.
    """
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        yield Figure((width, height), layout=layout)


def inline(page: "Figure") -> str:
    """The figure `page` as a PNG in a data URL, so that an HTML page needs no other file."""
    png = io.BytesIO()
    page.savefig(png, format="png", dpi=_INLINE_DPI)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def render(title: str, sections: Sequence[PageSection]) -> str:
    """The HTML of a whole page.

    Args:
        title: The page's heading.
        sections: In order.
    """
    import jinja2

    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["cell"] = _table_cell
    return templates.get_template("page.html").render(title=title, sections=sections)


def _table_cell(value: object) -> object:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.3g}"
    return value
