"""How long a call takes on this box."""

import statistics
import time
from collections.abc import Callable
from typing import Any

_LEAST_CALLS = 5


def seconds_per_call(function: Callable[..., Any], *arguments: Any, seconds: float = 0.3) -> float:
    """The median time of several calls, after one to warm up.

    Args:
        function: What to time.
        *arguments: Given to every call.
        seconds: How long to go on calling. A slow function is still called a few times.
    """
    function(*arguments)
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < _LEAST_CALLS or time.perf_counter() < deadline:
        began = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - began)
    return statistics.median(durations)
