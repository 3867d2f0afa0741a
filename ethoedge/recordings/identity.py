"""Whose a file is, where its rows do not say: by the user's pattern, or else by its name."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import tidy_name

_FIELDS = ("animal", "recording", "label")
_PATTERN_PARTS = re.compile(r"(\{.*?\}|\*\*/|\*|\?)")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*?", "?": "[^/]"}
_ENDING = re.compile(r"\.[a-z][a-z0-9]{0,6}(?:\.gz)?$", re.IGNORECASE)
_DATE_NAME = re.compile(r"(?:\d{1,4}[-_.]\d{1,2}[-_.]\d{2,4}|20\d\d[01]\d[0-3]\d)(?:[-_. t][-_.\d]+)?", re.IGNORECASE)


class PathFacts(NamedTuple):
    """What a path says. Each is empty where the pattern has no such field."""

    animal: str = ""
    recording: str = ""
    label: str = ""


class GuessedAnimal(NamedTuple):
    """A file that does not say whose it is."""

    path: Path
    animal: str  # its name, or its logger's serial number


def name_of(path: Path) -> str:
    """The name of the file at `path` without its ending: cow.1 for cow.1.csv.gz."""
    return tidy_name(_ENDING.sub("", path.name))


def facts_in(path: Path, pattern: str) -> PathFacts:
    """Read the end of a `path` by a `pattern`, in which each field and `*` takes as little as it can."""
    if not pattern:
        return PathFacts()
    whole_path = Path(os.path.abspath(path)).as_posix()
    match = _as_regex(pattern).search(whole_path)
    if not match:
        raise UserError(f"its path does not fit --pattern {pattern!r}")
    return PathFacts(**{field: tidy_name(text) for field, text in match.groupdict().items()})


@lru_cache
def _as_regex(pattern: str) -> re.Pattern[str]:
    fields: list[str] = []
    regex = ""
    for part in _PATTERN_PARTS.split(pattern.replace("\\", "/").removeprefix("./").lstrip("/")):
        field = part[1:-1].strip().lower() if part.startswith("{") else None
        if field is None:
            regex += _WILDCARDS.get(part) or re.escape(part)
        elif field in _FIELDS:
            regex += f"(?P={field})" if field in fields else f"(?P<{field}>[^/]+?)"
            fields.append(field)
        else:
            fields.clear()
            break
    if not fields:
        raise UserError("--pattern takes {animal}, {recording}, {label} and *, and needs one of the first three")
    return re.compile(rf"/{regex}(?:\.gz)?$", re.IGNORECASE)


def refuse_doubtful_guesses(guesses: Sequence[GuessedAnimal]) -> None:
    """Stop where `guesses` could make two animals one, or the days of one animal into several."""
    first_by_animal: dict[str, GuessedAnimal] = {}
    for guess in guesses:
        first = first_by_animal.setdefault(guess.animal.casefold(), guess)
        if first is not guess and _place(first.path) != _place(guess.path):
            raise UserError(
                f"{first.path} and {guess.path} name no animal, and would both be {guess.animal}; say whose they are "
                "with --pattern, such as '{animal}/{recording}.csv' for a folder an animal, or '{animal}.csv'"
            )
    dated = [guess.path for guess in guesses if _DATE_NAME.fullmatch(guess.animal)]
    if len(dated) > 1:
        raise UserError(
            f"{dated[0]} and {dated[1]} name no animal, and are called after dates; say whose they are with --pattern, "
            "such as '{animal}/{recording}.csv' for a folder an animal, or '{animal}.csv'"
        )


def _place(path: Path) -> tuple[Path, str]:
    """The same for one table in two formats."""
    return path.resolve().parent, name_of(path)
