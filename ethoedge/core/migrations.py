"""From each stored format to the next. These name what was stored, and never use the program's own types."""

import io
import json
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import sqlite3


def _as_npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _with_format(document: bytes, version: int) -> bytes:
    return json.dumps(json.loads(document) | {"format": version}).encode()


def bundle_to_2(members: dict[str, bytes]) -> dict[str, bytes]:
    """The `members` with the reference's new parts. They are empty, since only the model has their windows."""
    descriptors = np.load(io.BytesIO(members["reference/descriptors.npy"]), allow_pickle=False)
    no_descriptors = _as_npy(descriptors[:0].astype(np.float16))
    return members | {
        "manifest.json": _with_format(members["manifest.json"], 2),
        "reference/transitions.npy": no_descriptors,
        "reference/more_descriptors.npy": no_descriptors,
        "reference/more_labels.npy": _as_npy(np.empty(0, np.int16)),
        "reference/unlabelled.npy": no_descriptors,
    }


def findings_to_2(document: bytes) -> bytes:
    """The `document` under its new version. What a survey would have measured is absent, and reads as null."""
    return _with_format(document, 2)


def state_to_2(database: "sqlite3.Connection") -> "sqlite3.Connection":
    """The `database` with a table for the herd's sample."""
    database.execute("CREATE TABLE sample (signal BLOB PRIMARY KEY, body BLOB)")
    return database
