"""Waits that grow while something keeps failing."""

import random


class Backoff:
    """Each wait is about twice the last, from `shortest` to `longest` seconds.

    Up to a third is taken off at random, so that gateways that lost one broker together do not return together.
    """

    def __init__(self, shortest: float, longest: float) -> None:
        self._shortest = shortest
        self._longest = longest
        self._next = shortest

    def next_wait(self) -> float:
        """In seconds."""
        wait = self._next
        self._next = min(2 * wait, self._longest)
        return wait * random.uniform(2 / 3, 1)

    def reset(self) -> None:
        """Start again from the shortest."""
        self._next = self._shortest
