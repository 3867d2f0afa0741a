"""A batch of windows after the network, in the forms that events and discovery need."""

from dataclasses import dataclass

import numpy as np

from ethoedge.edge.events import WINDOW_DECIMALS, Window
from ethoedge.inference.classifier import Classifier


@dataclass(slots=True)
class ClassifiedWindows:
    """Each field has an entry for every window. Lists are quicker than arrays for one tag's few."""

    windows: list[Window]
    faults: list[int]  # an index into FAULTS
    activity: list[float]  # ODBA, in g
    descriptors: np.ndarray  # (windows, descriptors)
    records: np.ndarray  # (windows,), as discovery keeps them

    def __getitem__(self, rows: slice) -> "ClassifiedWindows":
        return ClassifiedWindows(
            windows=self.windows[rows],
            faults=self.faults[rows],
            activity=self.activity[rows],
            descriptors=self.descriptors[rows],
            records=self.records[rows],
        )


def classify_windows(
    classifier: Classifier, values: np.ndarray, starts: np.ndarray, resolution: np.ndarray | None = None
) -> ClassifiedWindows:
    """Send windows through the network as one batch.

    Args:
        classifier: The running bundle.
        values: (windows, channels, samples).
        starts: (windows,) UTC seconds.
        resolution: As `Windows` has it.
    """
    bundle = classifier.bundle
    scores = classifier(values, resolution)
    numbers = np.array([starts, starts + bundle.signal.seconds, scores.confidence, scores.novelty])
    rounded = numbers.round(WINDOW_DECIMALS).T.tolist()
    windows = [
        Window(start=start, end=end, behaviour=behaviour, confidence=confidence, novelty=novelty)
        for behaviour, (start, end, confidence, novelty) in zip(scores.behaviour.tolist(), rounded)
    ]
    return ClassifiedWindows(
        windows=windows,
        faults=scores.fault.tolist(),
        activity=scores.activity.tolist(),
        descriptors=scores.descriptors,
        records=scores.records(bundle, values, starts),
    )
