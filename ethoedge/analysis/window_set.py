"""Windows with their labels and animals, held in memory for training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ethoedge.signals.spec import SignalSpec

UNLABELLED = -1  # in `WindowSet.labels`


@dataclass
class WindowSet:
    """Windows, an animal after another, each in time order. Index it with a mask or row numbers to take some."""

    spec: SignalSpec
    classes: list[str]
    animals: list[str]
    values: np.ndarray  # (windows, channels, samples), float32
    targets: np.ndarray  # (windows, classes) mask; a window with no class is unlabelled
    animal: np.ndarray  # (windows,) positions in `animals`
    series: np.ndarray  # (windows,) positions of the windows' series in their study
    start: np.ndarray  # (windows,) seconds, on the series' own clock
    purity: np.ndarray  # (windows,): the share of samples that carry the window's label
    tiled: np.ndarray  # (windows,) mask: `classify` cuts this window too, so it is no overlap for training
    first: np.ndarray  # (windows,) mask: the window opens its stretch

    @classmethod
    def of(cls, spec: SignalSpec, classes: list[str], values: np.ndarray, labels: np.ndarray) -> "WindowSet":
        """Bare windows with a class each, as if from one animal.

        Args:
            spec: The windows' signal.
            classes: The names of the classes.
            values: (windows, channels, samples).
            labels: (windows,) positions in `classes`, or UNLABELLED.
        """
        count = len(values)
        return cls(
            spec=spec,
            classes=classes,
            animals=[""],
            values=values.astype(np.float32),
            targets=labels[:, None] == np.arange(len(classes)),
            animal=np.zeros(count, int),
            series=np.zeros(count, int),
            start=np.zeros(count),
            purity=np.ones(count),
            tiled=np.ones(count, bool),
            first=np.ones(count, bool),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "WindowSet":
        return replace(
            self,
            values=self.values[rows],
            targets=self.targets[rows],
            animal=self.animal[rows],
            series=self.series[rows],
            start=self.start[rows],
            purity=self.purity[rows],
            tiled=self.tiled[rows],
            first=self.first[rows],
        )

    @property
    def labelled(self) -> np.ndarray:
        """A (windows,) mask of those with the same labels throughout: the only ones that are trained on or scored."""
        return self.targets.any(axis=1) & (self.purity == 1)

    @property
    def multi_label(self) -> bool:
        """Whether any labelled window has several classes."""
        classes_per_window = self.targets[self.labelled].sum(axis=1)
        return bool((classes_per_window > 1).any())

    @property
    def labels(self) -> np.ndarray:
        """(windows,): one class for each labelled window (its rarest, where it has several), or UNLABELLED."""
        if not self.classes:
            return np.full(len(self), UNLABELLED)
        rarity = 1 / np.maximum(self.targets.sum(axis=0), 1)
        rarest = (self.targets * rarity).argmax(axis=1)
        return np.where(self.labelled, rarest, UNLABELLED)

    def with_classes(self, classes: Sequence[str]) -> "WindowSet":
        """The same windows under other `classes`, matched in any letter case. Labels outside them are dropped."""
        column_by_key = {name.casefold(): column for column, name in enumerate(self.classes)}
        empty_column = len(self.classes)
        with_empty_column = np.pad(self.targets, ((0, 0), (0, 1)))
        columns = [column_by_key.get(name.casefold(), empty_column) for name in classes]
        return replace(self, classes=list(classes), targets=with_empty_column[:, columns])

    def with_shown_classes(self) -> "WindowSet":
        """The same windows, without the classes that no labelled window has."""
        shown = self.targets[self.labelled].any(axis=0)
        return self.with_classes([name for name, is_shown in zip(self.classes, shown) if is_shown])

    def labelled_only_at(self, rows: np.ndarray) -> "WindowSet":
        """The same windows, with labels only at `rows`, which are row numbers or a mask."""
        targets = np.zeros_like(self.targets)
        targets[rows] = self.targets[rows]
        return replace(self, targets=targets)

    def without_class(self, name: str) -> "WindowSet":
        """As if the behaviour called `name` had never been recorded: its windows go, and so does its class."""
        shows_it = self.targets[:, self.classes.index(name)]
        return self[~shows_it].with_classes([other for other in self.classes if other != name])
