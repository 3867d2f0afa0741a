"""One way of writing a network. A format offers several, and export keeps the first that passes."""

from typing import NamedTuple

INPUT_NAMES = ["signal", "features"]
SMALLEST_WEIGHT = 64  # A smaller tensor saves nothing as int8.


class NetworkVariant(NamedTuple):
    recipe: str
    network: bytes
    int8_weights: float
    int8_arithmetic: bool
