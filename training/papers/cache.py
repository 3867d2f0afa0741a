"""Finished runs on disk, so that an interrupted experiment resumes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ethoedge.core.files import atomic_file
from ethoedge.recordings.finding import Data, find_files
from ethoedge.recordings.options import ReadOptions

_NAME_DIGITS = 20  # of the key's hash, in the name of a result's file


class FileStamp(NamedTuple):
    """Enough of a file to notice that it has changed, without reading it."""

    name: str
    size: int
    modified_ns: int


def fingerprint(data: Data) -> list[FileStamp]:
    """A stamp for each file of `data`, to put in a key."""
    stamps = []
    for path in find_files(data, ReadOptions()):
        status = path.stat()
        stamps.append(FileStamp(name=path.name, size=status.st_size, modified_ns=status.st_mtime_ns))
    return stamps


def remembered(folder: Path, key: object, compute: Callable[[], Any], result_type: Any = Any) -> Any:
    """A result that is computed only if no earlier run has left it. It always comes by way of JSON.

    Args:
        folder: Where results are kept.
        key: All that the result depends on, as values that JSON can hold.
        compute: Makes the result.
        result_type: What to decode it as. By default it is plain dicts and lists.
    """
    digest = hashlib.sha256(msgspec.json.encode(key, order="sorted")).hexdigest()
    path = folder / f"{digest[:_NAME_DIGITS]}.json"
    if not path.exists():
        result = msgspec.json.encode(compute())
        with atomic_file(path) as scratch:
            scratch.write_bytes(result)
    return msgspec.json.decode(path.read_bytes(), type=result_type)
