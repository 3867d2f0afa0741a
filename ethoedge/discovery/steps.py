"""Slow work as a generator that yields every few milliseconds, so that a gateway can classify in between."""

from collections.abc import Generator
from typing import TypeVar

_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]


def run_to_end(steps: Steps[_Result]) -> _Result:
    """Do all the `steps` at once, and give their result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
