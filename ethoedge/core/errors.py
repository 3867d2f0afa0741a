"""The one exception that users see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause and the mend."""


@contextmanager
def naming(path: Path, line: int | None = None) -> Iterator[None]:
    """Say in any `UserError` of the block that it is about the file at `path`, and which `line` of it."""
    try:
        yield
    except UserError as error:
        place = f"{path}, line {line}" if line else path
        raise UserError(f"{place}: {error}") from None
