"""Writes that leave either the old content or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ethoedge.core.errors import UserError

_RANDOM_NAME_BYTES = 4


def _hidden_path_beside(path: Path) -> Path:
    """In the same folder, since a rename is atomic only within one file system, and with the same suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{secrets.token_hex(_RANDOM_NAME_BYTES)}.{path.name}")


def _flush_to_disk(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` when the block succeeds."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a folder or a device; name a file to write")
    scratch = _hidden_path_beside(path)
    try:
        yield scratch
        _flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def require_replaceable(folder: Path, own_files: set[str]) -> None:
    """Refuse a `folder` that holds anything but `own_files`, the names of the files that we write there."""
    if not folder.exists():
        return
    if not folder.is_dir() or any(entry.name not in own_files for entry in folder.iterdir()):
        raise UserError(f"{folder} exists and holds other things; name a new folder")


@contextmanager
def atomic_folder(folder: Path, own_files: set[str]) -> Iterator[Path]:
    """Yield a scratch folder that takes the place of another when the block succeeds.

    Args:
        folder: The folder to make or replace. A link is followed, and stays a link.
        own_files: The names of the files that we write. A folder that holds any other is refused.
    """
    require_replaceable(folder, own_files)
    folder = folder.resolve()
    scratch = _hidden_path_beside(folder)
    set_aside = _hidden_path_beside(folder)
    scratch.mkdir()
    try:
        yield scratch
        for file in scratch.iterdir():
            _flush_to_disk(file)
        if folder.exists():
            folder.rename(set_aside)  # A rename cannot replace a folder that holds files.
        scratch.rename(folder)
        shutil.rmtree(set_aside, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
