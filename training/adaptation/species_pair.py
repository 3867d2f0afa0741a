"""The data of one adaptation: a source species, and a target species with few labels."""

from dataclasses import dataclass

import numpy as np

from ethoedge.analysis.window_set import WindowSet
from ethoedge.training.papers.adaptation.splits import AnimalSplit

OWN_PCA_CHOICES = ("source", "target", "both")  # Any other value of `pca_on` stands for a third set.


@dataclass(frozen=True, eq=False)
class SpeciesPair:
    """Source and target under one signal spec and one list of classes. No method looks at the test animals."""

    source: AnimalSplit
    target: AnimalSplit
    third: WindowSet | None = None  # another species, only for fitting the PCA on

    @property
    def classes(self) -> list[str]:
        """The behaviours, in the order of every set's targets."""
        return self.target.train.classes

    @property
    def multi_label(self) -> bool:
        """Whether the adapted model may give a window several labels: as the target does, if it has any."""
        if self.target.train.labelled.any():
            return self.target.train.multi_label
        return self.source.train.multi_label

    @property
    def pca_sets(self) -> dict[str, list[WindowSet]]:
        """The training windows that each choice of PCA is fitted on."""
        sets = {
            "source": [self.source.train],
            "target": [self.target.train],
            "both": [self.source.train, self.target.train],
        }
        if self.third:
            sets["third"] = [self.third]
        return sets


def draw_labels(data: WindowSet, per_class: int, rng: np.random.Generator) -> WindowSet:
    """Keep the labels of a few random windows, and mask the rest.

    Args:
        data: The windows, all of which stay.
        per_class: The most windows of each class that keep their label.
        rng: Chooses them.
    """
    eligible = data.labelled & data.tiled
    drawn = [rng.permutation(np.flatnonzero(eligible & in_class))[:per_class] for in_class in data.targets.T]
    return data.labelled_only_at(np.concatenate(drawn))
