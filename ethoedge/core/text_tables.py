"""Small tables as people save them: any common separator or letter case, with a title above the header."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError, naming

SEPARATORS = (",", "\t", ";", "|")
MISSING = ("", "NA", "N/A", "#N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "None", "none", "-")
HEADER_SEARCH_LINES = 200
LABEL_JOINER = "|"  # between the labels of a sample that has several
LINE_END = re.compile(r"\r*\n|\r")

# Among more than these, a table's few accents are too little to go by.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_MOST_MESS = 0.5  # The library's own limit is for prose, and refuses some tables of numbers.
_MAX_MEBIBYTES = 256  # These tables are read whole.
_FORMULA_OPENERS = ("=", "+", "-", "@", "\t", "\r")
_BRACKETED = re.compile(r"\(.*?\)|\[.*?\]")
_NOT_LETTER_OR_DIGIT = re.compile(r"[^a-z0-9]")
_NARROWED = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}  # from full-width letters and signs
_PADDING = re.compile(r"\0|\x1b\[[\d;]*m")  # what fixed-width exports and terminals leave
_WHOLE_NUMBER_AS_FLOAT = re.compile(r"^(\d+)\.0$")


class DecodedText(NamedTuple):
    """Text, and how its bytes held it."""

    text: str
    encoding: str  # Python's name for it


class NumberedRow(NamedTuple):
    """One row under a table's header."""

    line: int  # in the file, counting from 1
    cells: dict[str, str]  # by role; "" where the value is missing


class TableHeader(NamedTuple):
    """The line that names a table's columns."""

    line: int  # counting from 1
    separator: str
    cells: list[str]
    column_by_role: dict[str, int]

    def name_of(self, role: str) -> str:
        """What the table calls the column with this `role`; "" if it has none."""
        return self.cells[self.column_by_role[role]] if role in self.column_by_role else ""


@lru_cache(maxsize=4096)
def plain_name(header: str) -> str:
    """A `header` without its case, punctuation or bracketed unit, so that `Acc.X` and `acc_x (g)` agree."""
    without_unit = _BRACKETED.sub("", header.translate(_NARROWED).lower())
    return _NOT_LETTER_OR_DIGIT.sub("", without_unit)


def tidy_name(cell: str) -> str:
    """One spelling for the name in a `cell`: composed accents, and an id that was saved as 320.0 as 320."""
    return unicodedata.normalize("NFC", _WHOLE_NUMBER_AS_FLOAT.sub(r"\1", _PADDING.sub("", cell)))


def name_key(name: str) -> str:
    """What the spellings of one `name` share, whatever their letter case or width, or a full stop at the end."""
    return name.translate(_NARROWED).casefold().removesuffix(".")


def spreadsheet_safe(text: str) -> str:
    """The `text`, behind an apostrophe if a spreadsheet would run it as a formula. A signed number needs none."""
    if text.startswith(_FORMULA_OPENERS) and not text[1:].isdigit():
        return f"'{text}"
    return text


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one `line`, cut at each unquoted `separator` and stripped; none if it cannot be CSV."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def locate(cells: Sequence[str], aliases: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The column of each role that a header has.

    Args:
        cells: The header.
        aliases: For each role, the names that its column may have. Earlier ones win.
    """
    names = [plain_name(cell) for cell in cells]
    column_by_role = {}
    for role, choices in aliases.items():
        name = _first_present(choices, names)
        if not name:
            continue
        column = names.index(name)
        if names.count(name) > 1:
            raise UserError(f"two columns are called {cells[column]!r}; rename one")
        column_by_role[role] = column
    return column_by_role


def _first_present(choices: Sequence[str], plain_names: list[str]) -> str | None:
    for choice in map(plain_name, choices):
        if choice in plain_names:
            return choice
    return None


def decode(data: bytes) -> DecodedText:
    """The text in `data`, without the byte-order mark that spreadsheets add."""
    from charset_normalizer import from_bytes  # A gateway with no table to read starts sooner without it.

    match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=_MOST_MESS).best()
    if match is None:
        raise UserError("it is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV UTF-8")
    return DecodedText(text=str(match), encoding=match.encoding)


def read_text(path: Path) -> str:
    """The whole of the small file at `path`, with plain line ends."""
    if path.stat().st_size > _MAX_MEBIBYTES * 2**20:
        raise UserError(f"{path} is over {_MAX_MEBIBYTES} MiB; is it the right file?")
    with naming(path):
        return LINE_END.sub("\n", decode(path.read_bytes()).text)


def named_rows(text: str, aliases: Mapping[str, Sequence[str]], required: set[str]) -> Iterator[NumberedRow] | None:
    """The rows under the first header that has the required roles, or None if no line is such a header.

    Blank lines, comments and repeats of the header are skipped.

    Args:
        text: The whole table.
        aliases: For each role, the names that its column may have. Earlier ones win.
        required: The roles that make a line the header.
    """
    header = find_header(text, aliases, required)
    return rows_under(header, text) if header else None


def find_header(text: str, aliases: Mapping[str, Sequence[str]], required: set[str]) -> TableHeader | None:
    """The header under which `named_rows` reads, for the same `text`, `aliases` and `required` roles."""
    for number, line in enumerate(text.split("\n", HEADER_SEARCH_LINES)[:HEADER_SEARCH_LINES], start=1):
        for separator in SEPARATORS:
            cells = split_line(line, separator)
            column_by_role = locate(cells, aliases)
            if required <= set(column_by_role):
                return TableHeader(line=number, separator=separator, cells=cells, column_by_role=column_by_role)
    return None


def rows_under(header: TableHeader, text: str) -> Iterator[NumberedRow]:
    """The rows of the table `text` that lie under its `header`."""
    body = "\n".join(text.split("\n")[header.line :])
    reader = csv.reader(io.StringIO(body), delimiter=header.separator, skipinitialspace=True)
    for row in reader:
        line = header.line + reader.line_num
        cells = [cell.strip() for cell in row]
        if any(cells[len(header.cells) :]):
            raise UserError(f"line {line} has more cells than the header")
        if not any(cells) or cells == header.cells or _is_comment(cells):
            continue
        yield NumberedRow(line, {role: _value(cells, column) for role, column in header.column_by_role.items()})


def read_named_table(
    path: Path, aliases: Mapping[str, Sequence[str]], required: set[str], columns_in_words: str
) -> tuple[TableHeader, list[NumberedRow]]:
    """The header and the rows of a small table. Errors name the file.

    Args:
        path: The file.
        aliases: The names that each role's column may have.
        required: The roles that the header must have.
        columns_in_words: What to ask for where there is no such header.
    """
    text = read_text(path)
    with naming(path):
        header = find_header(text, aliases, required)
        if header is None:
            raise UserError(f"it needs a header with {columns_in_words}")
        return header, list(rows_under(header, text))


def _is_comment(cells: list[str]) -> bool:
    """A row with more in it is data, for an animal may be called #7."""
    return cells[0].startswith("#") and not any(cells[1:])


def _value(cells: list[str], column: int) -> str:
    if column >= len(cells):
        return ""
    value = tidy_name(cells[column])
    return "" if value in MISSING else value
