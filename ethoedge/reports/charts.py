"""Figures and self-contained HTML pages. Users' text stays text in both."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c6d31", "#7f7f7f", "#6a3d9a", "#b2df8a", "#f0e442")
HIGHLIGHT = "#d7191c"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def figure(width: float, height: float, layout: Literal["constrained"] | None = "constrained") -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):
        yield Figure((width, height), layout=layout)


def inline(page: "Figure") -> str:
    page.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def render(title: str, sections: list[dict[str, Any]]) -> str:
    """Each section may have a `heading`, `text` (paragraphs), `images` ((alt, source) pairs), `table` and `code`."""
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    pages.filters["cell"] = lambda value: "" if value is None else f"{value:.3g}" if isinstance(value, float) else value
    return pages.get_template("page.html").render(title=title, sections=sections)
