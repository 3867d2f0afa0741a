"""Samples as arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Samples(NamedTuple):
    """Some rows of one series."""

    times: np.ndarray  # (samples,) seconds
    values: np.ndarray  # (samples, channels) in each sensor's own unit; NaN where there is no reading
    labels: np.ndarray  # (samples,) codes into the series' `label_names`

    def take(self, rows: np.ndarray | slice) -> "Samples":
        """The samples at `rows`: a mask, positions or a slice."""
        return Samples(times=self.times[rows], values=self.values[rows], labels=self.labels[rows])

    def merged_with(self, others: "Samples") -> "Samples":
        """These samples, which are in time order, with each of `others` put before the first that is no earlier."""
        places = np.searchsorted(self.times, others.times)
        return Samples(
            times=np.insert(self.times, places, others.times),
            values=np.insert(self.values, places, others.values, axis=0),
            labels=np.insert(self.labels, places, others.labels),
        )

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        """The samples of `parts`, at least one, end to end."""
        if len(parts) == 1:
            return parts[0]
        return Samples(
            times=np.concatenate([part.times for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            labels=np.concatenate([part.labels for part in parts]),
        )
