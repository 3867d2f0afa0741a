"""What is worked out for each window of an archive: its behaviour for `classify`, or its record for `discover`."""

import threading
from typing import NamedTuple, Protocol

import numpy as np

from ethoedge.discovery.records import as_records, record_type
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.classifier import Classifier
from ethoedge.signals.faults import defused, find_faults
from ethoedge.signals.windows import Windows

BEHAVIOUR_ROW = np.dtype(
    [
        ("start", "f8"),
        ("behaviour", "i4"),  # one of the scorer's `behaviour_codes`
        ("confidence", "f4"),
        ("novelty", "f4"),
        ("first", "?"),  # whether the window opens its stretch
    ]
)
NO_BEHAVIOUR = ""  # what the classifier calls a window with a sensor fault
_NETWORK_BATCH_SAMPLES = 45_000  # A workstation has the memory for larger batches than a gateway.


class ScoredWindows(NamedTuple):
    """A scorer's results for one batch."""

    rows: np.ndarray  # (windows,) of the scorer's `row_type`
    faults: np.ndarray  # (windows,) positions in FAULTS; 0 is sound


class WindowScorer(Protocol):
    """Turns windows into rows of a fixed size. Several threads call one scorer at once."""

    row_type: np.dtype
    keeps_faulty_windows: bool  # whether the rows of windows with a sensor fault are worth keeping
    behaviour_codes: dict[str, int]  # each behaviour that its rows have named so far, in the order of the codes

    def score(self, windows: Windows) -> ScoredWindows:
        """A row and a fault for each of the `windows`."""


class BehaviourScorer:
    """Runs the bundle's network. Every window keeps its row, so that the table shows where the sensor failed."""

    row_type = BEHAVIOUR_ROW
    keeps_faulty_windows = True

    def __init__(self, bundle: Bundle) -> None:
        self._classifier = Classifier(bundle, batch_samples=_NETWORK_BATCH_SAMPLES)
        # Codes are given as names turn up, since with several labels a window any mix of classes is a name.
        self.behaviour_codes = {NO_BEHAVIOUR: 0}
        self._codes_lock = threading.Lock()

    def score(self, windows: Windows) -> ScoredWindows:
        """A BEHAVIOUR_ROW and a fault for each of the `windows`."""
        classified = self._classifier(windows.values, windows.resolution)
        rows = np.empty(len(windows), BEHAVIOUR_ROW)
        rows["start"] = windows.start
        rows["behaviour"] = self._codes_of(classified.behaviour)
        rows["confidence"] = classified.confidence
        rows["novelty"] = classified.novelty
        rows["first"] = windows.first
        return ScoredWindows(rows=rows, faults=classified.fault)

    def _codes_of(self, names: np.ndarray) -> list[int]:
        codes = self.behaviour_codes
        with self._codes_lock:
            return [codes.setdefault(name, len(codes)) for name in names]


class RecordScorer:
    """Makes discovery's records, which need no network. A faulty window must not become a candidate, so it goes."""

    keeps_faulty_windows = False

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self.row_type = record_type(bundle.signal)
        self.behaviour_codes: dict[str, int] = {}

    def score(self, windows: Windows) -> ScoredWindows:
        """A record and a fault for each of the `windows`."""
        signal = self._bundle.signal
        faults = find_faults(signal, windows.values, windows.resolution)
        records = as_records(signal, self._bundle.reference, defused(windows.values, faults))
        records["start"] = windows.start
        return ScoredWindows(rows=records, faults=faults)
