"""Finished runs on disk, so that an interrupted experiment resumes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ethoedge.core.files import atomic_file
from ethoedge.recordings.options import ReadOptions
from ethoedge.recordings.study import Data, find_files


def fingerprint(data: Data) -> list[tuple[str, int, int]]:
    return [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in find_files(data, ReadOptions())]


def remembered(folder: Path, key: object, compute: Callable[[], Any]) -> Any:
    """`key` must hold all that the result depends on."""
    path = folder / f"{hashlib.sha256(msgspec.json.encode(key, order='sorted')).hexdigest()[:20]}.json"
    if not path.exists():
        result = msgspec.json.encode(compute())
        with atomic_file(path) as scratch:
            scratch.write_bytes(result)
    return msgspec.json.decode(path.read_bytes())
