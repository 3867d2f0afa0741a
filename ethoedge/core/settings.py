"""Settings from options or a TOML file, checked against their type. An error names the key."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import read_text

_T = TypeVar("_T")


def settings(values: dict, kind: type[_T]) -> _T:
    try:
        return msgspec.convert({key: value for key, value in values.items() if value is not None}, kind)
    except msgspec.ValidationError as error:
        raise UserError(str(error).replace("`$.", "`")) from None


def load_settings(path: Path, kind: type[_T]) -> _T:
    text = read_text(path)
    try:
        return settings(tomllib.loads(text), kind)
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from None
