"""Windows on the device, from which the paper's stages draw their batches."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ethoedge.training.fitting import on_device
from ethoedge.training.papers.adaptation.losses import focal
from ethoedge.training.papers.adaptation.preprocessing import NetworkExamples

BATCH_SIZE = 128
_RARITY_EXPONENT = 0.5  # Table 6's rare-class weight


class ExampleBatch(NamedTuple):
    """Rows drawn from a `BatchSource`."""

    inputs: list[Tensor]  # each of the network's inputs, (rows, ...)
    targets: Tensor  # (rows, classes)


class BatchSource:
    """Examples, moved to the device once, and the loss on them.

    Attributes:
        inputs: Each of the network's inputs, (windows, ...). Empty where there are no windows.
        targets: (windows, classes) of zeros and ones.
        multi_label: Whether a window may have several labels.
        class_weights: (classes,) for the loss, higher for rarer classes.
    """

    def __init__(self, examples: NetworkExamples, multi_label: bool) -> None:
        self.inputs = on_device(*examples.inputs)
        self.targets = on_device(examples.targets)[0]
        self.multi_label = multi_label
        self.class_weights = on_device(_rarity_weights(examples.targets))[0]

    def __len__(self) -> int:
        return len(self.targets)

    def scale_class_weights(self, factors: np.ndarray) -> None:
        """Multiply the loss's weights by `factors`, one a class."""
        self.class_weights = self.class_weights * on_device(factors)[0]

    def draw(self) -> ExampleBatch:
        """A random batch, with replacement, from torch's global generator."""
        rows = torch.randint(len(self), (BATCH_SIZE,), device=self.targets.device)
        return ExampleBatch(inputs=[values[rows] for values in self.inputs], targets=self.targets[rows])

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """The focal loss of `logits` against `targets`, both (rows, classes), under this set's class weights."""
        return focal(logits, targets, self.class_weights, self.multi_label)


def _rarity_weights(targets: np.ndarray) -> np.ndarray:
    """(classes,), with a mean of one over the classes that have windows."""
    rarity = np.maximum(targets.sum(0), 1) ** -_RARITY_EXPONENT
    shown = targets.any(0)
    return rarity / rarity[shown].mean() if shown.any() else rarity


@dataclass(frozen=True, kw_only=True)
class Domains:
    """What the stages after transfer learn from."""

    source: BatchSource
    target: BatchSource  # the target's labelled training windows; may be empty
    target_validation: BatchSource  # for early stopping; may be empty
    pool: BatchSource  # all the target's training windows, labels masked
    step_cap: int | None = None  # the most steps that a stage may take

    def without_target_labels(self) -> "Domains":
        """What an unsupervised method may see: no target label to train on, to vote with or to stop by."""
        classes = self.pool.targets.shape[1]
        nothing = BatchSource(NetworkExamples(inputs=[], targets=np.zeros((0, classes), bool)), self.pool.multi_label)
        return replace(self, target=nothing, target_validation=nothing)
