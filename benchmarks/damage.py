"""What a failing card does to the databases of a stopped gateway."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

# Each is a file, and the manner of its damage.
DAMAGES = (
    ("outbox.db", "page of events"),
    ("state.db", "page"),
    ("outbox.db", "page"),
    ("state.db", "half"),
    ("outbox.db", "page of events"),
    ("outbox.db", "half"),
)
_PAGE_BYTES = 4096
_EVENT_START_BYTES = 60  # enough to hold its id


def damage_database(path: Path, manner: str, rng: np.random.Generator) -> None:
    """Spoil a file.

    Args:
        path: The database.
        manner: "half" cuts it short, "page" zeroes any page, and "page of events" one that holds a waiting event.
        rng: Draws the page.
    """
    content = path.read_bytes()
    if manner == "half":
        path.write_bytes(content[: len(content) // 2])
        return
    place = int(rng.integers(len(content)))
    if manner == "page of events":
        with closing(sqlite3.connect(path)) as outbox:
            payloads = outbox.execute("SELECT payload FROM events WHERE topic LIKE '%/behaviour'").fetchall()
        content = path.read_bytes()  # Closing has moved any journal into it.
        if payloads:
            (payload,) = payloads[rng.integers(len(payloads))]
            place = content.rindex(payload[:_EVENT_START_BYTES])
    start = place - place % _PAGE_BYTES
    path.write_bytes(content[:start] + bytes(_PAGE_BYTES) + content[start + _PAGE_BYTES :])
