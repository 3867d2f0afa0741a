"""One way of writing a network. A format offers several, and export keeps the first that passes."""

from typing import NamedTuple


class NetworkVariant(NamedTuple):
    """A network's file, and how it was made."""

    recipe: str  # as the report names it
    network: bytes
    int8_weights: float  # the share of all stored numbers, biases and scales included
    int8_arithmetic: bool  # whether it also computes in int8 throughout
