"""Small tables as people save them: any common separator or letter case, with a title above the header."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ethoedge.core.errors import UserError

SEPARATORS = (",", "\t", ";", "|")
MISSING = ("", "NA", "N/A", "#N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "none", "-")
HEADER_SEARCH_LINES = 200
LABEL_JOINER = "|"  # between the labels of a sample that has several
_MAX_BYTES = 256 << 20


def plain_name(header: str) -> str:
    """A header without its case, punctuation or bracketed unit, so that `Acc.X` and `acc_x (g)` agree."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r"\(.*?\)|\[.*?\]", "", header.lower()))


def tidy_name(cell: str) -> str:
    """One spelling for a name: composed accents, and an id that was saved as 320.0 as 320."""
    return unicodedata.normalize("NFC", re.sub(r"^(\d+)\.0$", r"\1", cell))


def spreadsheet_safe(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not text[1:].isdigit() else text


def split_line(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def locate(cells: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The column of each role that the header has; a role's earlier aliases win."""
    names = [plain_name(cell) for cell in cells]
    found = {}
    for role, choices in aliases.items():
        if name := next((name for name in map(plain_name, choices) if name in names), None):
            if names.count(name) > 1:
                raise UserError(f"two columns are called {cells[names.index(name)]!r}; rename one")
            found[role] = names.index(name)
    return found


def read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is over {_MAX_BYTES >> 20} MiB; is it the right file?")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None


def named_rows(
    text: str, aliases: Mapping[str, Sequence[str]], required: set[str]
) -> Iterator[tuple[int, dict[str, str]]] | None:
    """(line number, cells by role) for the rows under the first header that has the required roles."""
    lines = text.split("\n")
    for number, line in enumerate(lines[:HEADER_SEARCH_LINES], 1):
        for separator in SEPARATORS:
            header = split_line(line, separator)
            if required <= set(columns := locate(header, aliases)):
                return _rows("\n".join(lines[number:]), number, separator, header, columns)
    return None


def _rows(
    body: str, offset: int, separator: str, header: list[str], columns: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise UserError(f"line {offset + reader.line_num} has more cells than the header")
        if any(cells) and cells != header and not (cells[0].startswith("#") and not any(cells[1:])):
            named = {role: tidy_name(cells[at]) if at < len(cells) else "" for role, at in columns.items()}
            yield offset + reader.line_num, {role: "" if cell in MISSING else cell for role, cell in named.items()}
