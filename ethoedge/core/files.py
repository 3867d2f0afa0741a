"""Writes that leave either the old content or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ethoedge.core.errors import UserError


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{secrets.token_hex(4)}.{path.name}")


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block succeeds."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a folder or a device; name a file to write")
    scratch = _beside(path)
    try:
        yield scratch
        _sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def require_replaceable(folder: Path, own_files: set[str]) -> None:
    """Refuse a folder that holds anything but the files that we write there."""
    if folder.exists() and not (folder.is_dir() and {entry.name for entry in folder.iterdir()} <= own_files):
        raise UserError(f"{folder} exists and holds other things; name a new folder")


@contextmanager
def atomic_folder(folder: Path, own_files: set[str]) -> Iterator[Path]:
    """Yield a scratch folder that replaces `folder` when the block succeeds."""
    require_replaceable(folder, own_files)
    folder = folder.resolve()
    scratch, old = _beside(folder), _beside(folder)
    scratch.mkdir()
    try:
        yield scratch
        for file in scratch.iterdir():
            _sync(file)
        if folder.exists():
            folder.rename(old)
        scratch.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def refuse_overwriting(output: Path, inputs: list[Path]) -> None:
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise UserError(f"{output} is one of the inputs; name another file to write")
