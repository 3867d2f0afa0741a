"""How long a call takes on this box."""

import statistics
import time
from collections.abc import Callable
from typing import Any


def seconds_per_call(function: Callable[..., Any], *arguments: Any, seconds: float = 0.3) -> float:
    """The median over at least five calls, after one to warm up."""
    function(*arguments)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (began := time.perf_counter()) < deadline or len(times) < 5:
        function(*arguments)
        times.append(time.perf_counter() - began)
    return statistics.median(times)
