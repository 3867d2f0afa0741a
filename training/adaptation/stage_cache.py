"""Slow work that several runs have in common, such as the source's preprocessing and network."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ethoedge.training.fitting import seeded

_Result = TypeVar("_Result")


class StageCache:
    """Results in memory. Each is made from a freshly seeded generator, so it is the same whoever asks first."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def get(self, key: Hashable, seed: int, make: Callable[[], _Result]) -> _Result:
        """The result under a key, made now if it is missing.

        Args:
            key: All that the result depends on and that differs between the runs that share this cache.
            seed: For torch's generator while `make` runs.
            make: Runs with the generator held, so it must wait for nothing that another thread may be making.
        """
        if key not in self._results:
            with seeded(seed):
                if key not in self._results:  # Another thread may have made it while this one waited.
                    self._results[key] = make()
        return self._results[key]
