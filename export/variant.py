"""One way of writing a network. Each format offers several, most compact first, and export keeps the first that passes."""

from typing import NamedTuple

INPUT_NAMES = ["signal", "features"]
SMALLEST_WEIGHT = 64  # A smaller tensor saves nothing as int8.


class Variant(NamedTuple):
    recipe: str
    network: bytes
    int8_weights: float
    int8_arithmetic: bool
