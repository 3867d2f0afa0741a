"""What discovery keeps of a window. It depends on the signal alone, so it outlives any one bundle.

Records are rows of a numpy structured array. They are stored as they are, so a change needs a new format version.
"""

from functools import cache

import numpy as np

from ethoedge.discovery.reference import Reference
from ethoedge.signals.features import describe
from ethoedge.signals.spec import SignalSpec

_LARGEST_HALF_FLOAT = 6e4


@cache
def record_type(spec: SignalSpec) -> np.dtype:
    """The type of a record of a window in `spec`."""
    window_shape = (len(spec.channels), spec.window)
    descriptor_count = describe(spec, np.ones((1, *window_shape), np.float32)).shape[1]
    return np.dtype(
        [
            ("start", "<f8"),  # seconds
            ("serial", "<i8"),  # the window's place in its tag's stream; the tag's memory sets it
            ("recording", "<i4"),  # its recording's place in `Findings.recordings`; 0 where there are no files
            ("novelty", "<f2"),
            ("claimed", "?"),  # whether a candidate or a lesson has taken it
            ("spare", "u1"),  # Padding that numpy added itself would be stored uninitialised.
            ("descriptors", "<f2", (descriptor_count,)),
            ("window", "<f2", window_shape),
        ]
    )


def make_records(
    spec: SignalSpec, windows: np.ndarray, descriptors: np.ndarray, novelty: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Records, (windows,), from their parts.

    Args:
        spec: The windows' signal.
        windows: (windows, channels, samples).
        descriptors: (windows, descriptors), with no NaN.
        novelty: (windows,), from 0 to 1.
        starts: (windows,) seconds.
    """
    records = np.zeros(len(windows), record_type(spec))
    records["start"] = starts
    records["novelty"] = novelty
    records["descriptors"] = descriptors
    records["window"] = np.clip(windows, -_LARGEST_HALF_FLOAT, _LARGEST_HALF_FLOAT)
    return records


def as_records(spec: SignalSpec, reference: Reference, windows: np.ndarray) -> np.ndarray:
    """Records for windows that have only an order: they are timed end to end from 0.

    Args:
        spec: The windows' signal.
        reference: What their novelty is measured against.
        windows: (windows, channels, samples).
    """
    descriptors = reference.complete(describe(spec, windows.astype(np.float32)))
    return make_records(
        spec,
        windows,
        descriptors=descriptors,
        novelty=reference.novelty(reference.embed(descriptors)),
        starts=np.arange(len(windows)) * spec.seconds,
    )
