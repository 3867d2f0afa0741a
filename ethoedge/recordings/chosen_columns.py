"""What --columns says."""

import re
from functools import lru_cache
from typing import NamedTuple

from ethoedge.core.errors import UserError
from ethoedge.recordings.layouts import LABEL_ROLES, ROLES
from ethoedge.signals.sensors import CHANNELS

_SKIPPING = ("", "-", "skip")
# A header may hold a comma itself.
_BETWEEN_PAIRS = re.compile(r",(?=\s*\w+\s*=)|,\s*$")


class ChosenColumns(NamedTuple):
    """Columns by header or by position; neither where the user chose none."""

    headers: dict[str, str]  # by role
    positions: tuple[str, ...]  # the role of each column; "" skips one
    left_out: frozenset[str]  # roles
    negated: frozenset[str]  # channels


@lru_cache
def chosen_columns(text: str) -> ChosenColumns:
    """Read the option's `text`: `role=Header` pairs, where `label=a+b` joins columns, or a role for each column."""
    if "=" in text:
        return _by_header(text)
    cells = [cell.strip().lower() for cell in text.split(",")] if text.strip() else []
    negated = frozenset(cell[1:] for cell in cells if cell[:1] == "-" and cell[1:] in CHANNELS)
    roles = tuple("" if cell in _SKIPPING else cell.removeprefix("-") for cell in cells)
    for role in filter(None, roles):
        if role not in ROLES:
            raise UserError(f"--columns: unknown role {role!r}; choose from {', '.join(ROLES)}, or - to skip")
        if roles.count(role) > 1:
            raise UserError(f"--columns names {role} twice")
    return ChosenColumns(headers={}, positions=roles, left_out=frozenset(), negated=negated)


def _by_header(text: str) -> ChosenColumns:
    headers: dict[str, str] = {}
    left_out = set()
    negated = set()
    for pair in filter(str.strip, _BETWEEN_PAIRS.split(text)):
        role, _, header = (part.strip() for part in pair.partition("="))
        role = role.lower()
        if role not in ROLES or not header:
            raise UserError(f"--columns: {pair!r} is not role=Header with a role among {', '.join(ROLES)}")
        if role in headers or role in left_out:
            raise UserError(f"--columns names {role} twice")
        if header == "-":
            left_out.add(role)
        elif role == "label":
            if header.count("+") >= len(LABEL_ROLES):
                raise UserError(f"--columns joins at most {len(LABEL_ROLES)} label columns")
            headers |= dict(zip(LABEL_ROLES, header.split("+")))
        else:
            if role in CHANNELS and header.startswith("-"):
                negated.add(role)
            headers[role] = header.removeprefix("-").strip().strip("\"'")
    return ChosenColumns(headers=headers, positions=(), left_out=frozenset(left_out), negated=frozenset(negated))
