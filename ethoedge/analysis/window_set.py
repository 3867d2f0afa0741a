"""Windows with their labels and animals, held in memory for training and scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ethoedge.signals.spec import SignalSpec

_ARRAYS = ("values", "targets", "animal", "series", "start", "purity", "tiled", "first")


@dataclass
class WindowSet:
    spec: SignalSpec
    classes: list[str]
    animals: list[str]
    values: np.ndarray  # an animal after another, each in time order
    targets: np.ndarray  # (windows, classes); no class set is unlabelled
    animal: np.ndarray
    series: np.ndarray  # the position of the window's series in its study
    start: np.ndarray
    purity: np.ndarray  # the share of samples that carry the window's label
    tiled: np.ndarray  # whether `classify` cuts this window too, as opposed to an overlap for training
    first: np.ndarray

    @classmethod
    def of(cls, spec: SignalSpec, classes: list[str], values: np.ndarray, labels: np.ndarray) -> "WindowSet":
        """Bare windows with a class each, as if from one animal."""
        zeros, ones = np.zeros(len(values), int), np.ones(len(values), bool)
        targets = labels[:, None] == np.arange(len(classes))
        return cls(
            spec, classes, [""], values.astype(np.float32), targets, zeros, zeros, zeros * 1.0, ones * 1.0, ones, ones
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "WindowSet":
        return replace(self, **{name: getattr(self, name)[rows] for name in _ARRAYS})

    @property
    def labelled(self) -> np.ndarray:
        """Windows with the same labels throughout: the only ones that are trained on or scored."""
        return self.targets.any(1) & (self.purity == 1)

    @property
    def multi_label(self) -> bool:
        return bool((self.targets[self.labelled].sum(1) > 1).any())

    @property
    def labels(self) -> np.ndarray:
        """One class a window (its rarest, where it has several), or -1."""
        rarity = 1 / np.maximum(self.targets.sum(0), 1)
        return (
            np.where(self.labelled, (self.targets * rarity).argmax(1), -1) if self.classes else np.full(len(self), -1)
        )

    def with_classes(self, classes: Sequence[str]) -> "WindowSet":
        """The same windows under another list of classes. Labels outside it become unlabelled."""
        columns = {name.casefold(): at for at, name in enumerate(self.classes)}
        padded = np.pad(self.targets, ((0, 0), (0, 1)))
        return replace(self, classes=list(classes), targets=padded[:, [columns.get(c.casefold(), -1) for c in classes]])

    def with_shown_classes(self) -> "WindowSet":
        shown = self.targets[self.labelled].any(0)
        return self.with_classes([name for name, present in zip(self.classes, shown) if present])

    def labelled_only_at(self, rows: np.ndarray) -> "WindowSet":
        targets = np.zeros_like(self.targets)
        targets[rows] = self.targets[rows]
        return replace(self, targets=targets)

    def without_class(self, name: str) -> "WindowSet":
        """As if the behaviour had never been recorded."""
        return self[~self.targets[:, self.classes.index(name)]].with_classes([c for c in self.classes if c != name])
