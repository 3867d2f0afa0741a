"""What discovery keeps of a window. It depends on the signal alone, so it outlives any one bundle."""

from functools import cache

import numpy as np

from ethoedge.discovery.reference import Reference
from ethoedge.signals.features import describe
from ethoedge.signals.spec import SignalSpec


@cache
def record_type(spec: SignalSpec) -> np.dtype:
    width = describe(spec, np.ones((1, len(spec.channels), spec.window), np.float32)).shape[1]
    return np.dtype(
        [
            ("start", "<f8"),
            ("serial", "<i8"),
            ("recording", "<i4"),
            ("novelty", "<f2"),
            ("claimed", "?"),
            ("spare", "u1"),  # Padding that numpy added itself would be stored uninitialised.
            ("descriptors", "<f2", (width,)),
            ("window", "<f2", (len(spec.channels), spec.window)),
        ]
    )


def make_records(
    spec: SignalSpec, windows: np.ndarray, descriptors: np.ndarray, novelty: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    records = np.zeros(len(windows), record_type(spec))
    records["start"], records["novelty"], records["descriptors"] = starts, novelty, descriptors
    records["window"] = np.clip(windows, -6e4, 6e4)
    return records


def as_records(spec: SignalSpec, reference: Reference, windows: np.ndarray) -> np.ndarray:
    """Records for windows that have only an order."""
    descriptors = reference.complete(describe(spec, windows.astype(np.float32)))
    novelty = reference.novelty(reference.embed(descriptors))
    return make_records(spec, windows, descriptors, novelty, np.arange(len(windows)) * spec.seconds)
