"""Settings from options or a TOML file, checked against their type. An error names the key."""

import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec

from ethoedge.core.errors import UserError
from ethoedge.core.text_tables import read_text

_Settings = TypeVar("_Settings")


def settings(values: dict, kind: type[_Settings]) -> _Settings:
    """Check values, and build settings from them.

    Args:
        values: By key. None means that the user gave none, so the default stands.
        kind: The struct or dataclass to build.
    """
    given = {key: value for key, value in values.items() if value is not None}
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        # msgspec writes a key as `$.broker.port`, and users know it as `broker.port`.
        raise UserError(str(error).replace("`$.", "`")) from None


def load_settings(path: Path, kind: type[_Settings]) -> _Settings:
    """Read the TOML file at `path` as settings of the type `kind`."""
    text = read_text(path)
    try:
        return settings(tomllib.loads(text), kind)
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from None
