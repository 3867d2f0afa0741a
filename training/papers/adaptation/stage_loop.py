"""The training loop that all the paper's stages share."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ethoedge.core.progress import task
from ethoedge.training.network import Network
from ethoedge.training.papers.adaptation.batches import BATCH_SIZE, BatchSource

# The loss on a fresh batch, given the share of the stage that is done.
StepLoss = Callable[[float], Tensor]

_LEAST_EPOCH_STEPS = 10  # The paper's epochs had thousands of steps; early stopping needs a few.
_MOST_GRADIENT_NORM = 1.0
_VALIDATION_BATCH = 2048


@dataclass(frozen=True, kw_only=True)
class StageSchedule:
    """How long and how fast one stage learns."""

    title: str  # of its progress bar
    learning_rate: float
    epochs: int
    patience: int  # epochs without a better validation loss, after which it stops
    weight_decay: float = 0.0  # With none, AdamW is plain Adam.
    warm_up_share: float = 0.0  # of the steps

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate at `step` (from 0) of `steps`: a linear warm-up, under a cosine that falls to zero."""
        warmth = min(1, (step + 1) / (self.warm_up_share * steps)) if self.warm_up_share else 1
        return self.learning_rate * warmth * (1 + math.cos(math.pi * step / steps)) / 2


class _EarlyStopping:
    """Keeps the weights that had the lowest validation loss."""

    def __init__(self, network: Network, validation: BatchSource, patience: int) -> None:
        self._network = network
        self._validation = validation
        self._patience = patience
        self._best_loss = math.inf
        self._best_weights: dict[str, Tensor] | None = None
        self._epochs_since_best = 0

    def end_epoch(self) -> None:
        """Validate the network as it is now."""
        self._network.eval()
        with torch.no_grad():
            batches = zip(*(values.split(_VALIDATION_BATCH) for values in self._validation.inputs))
            logits = torch.cat([logits_of(self._network, list(batch)) for batch in batches])
        loss = float(self._validation.loss(logits, self._validation.targets))
        if loss < self._best_loss:
            self._best_loss = loss
            self._best_weights = copy.deepcopy(self._network.state_dict())
            self._epochs_since_best = 0
        else:
            self._epochs_since_best += 1

    @property
    def out_of_patience(self) -> bool:
        """Whether the stage should stop."""
        return self._epochs_since_best >= self._patience

    def restore_best(self) -> None:
        """Put the best weights back into the network."""
        if self._best_weights is not None:
            self._network.load_state_dict(self._best_weights)


def logits_of(network: Network, inputs: list[Tensor]) -> Tensor:
    """(rows, classes) from `network` for a batch of its `inputs`."""
    logits, _ = network(*inputs)
    return logits


def run_stage(
    network: Network,
    loss: StepLoss,
    schedule: StageSchedule,
    *,
    trained: nn.Module,
    epoch_rows: int,
    validation: BatchSource | None,
    step_cap: int | None,
) -> Network:
    """Minimise a loss, and return the network at its lowest validation loss.

    Args:
        network: Changed in place.
        loss: Called once a step.
        schedule: The rate and length.
        trained: The modules that learn: a part of the network, all of it, or it and others.
        epoch_rows: How many windows make an epoch.
        validation: With None or no windows, every step is taken and the last weights are kept.
        step_cap: Squeezes the schedule into at most this many steps.
    """
    epoch_steps = max(_LEAST_EPOCH_STEPS, math.ceil(epoch_rows / BATCH_SIZE))
    steps = schedule.epochs * epoch_steps
    if step_cap:
        steps = min(steps, step_cap)
    optimiser = torch.optim.AdamW(
        trained.parameters(), lr=schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    stopping = _EarlyStopping(network, validation, schedule.patience) if validation else None
    with task(schedule.title, steps) as progress:
        for step in range(steps):
            for group in optimiser.param_groups:
                group["lr"] = schedule.rate_at(step, steps)
            trained.train()
            optimiser.zero_grad()
            loss(step / steps).backward()
            nn.utils.clip_grad_norm_(trained.parameters(), _MOST_GRADIENT_NORM)
            optimiser.step()
            progress.advance()
            ends_epoch = (step + 1) % epoch_steps == 0 or step + 1 == steps
            if stopping and ends_epoch:
                stopping.end_epoch()
                if stopping.out_of_patience:
                    break
    if stopping:
        stopping.restore_best()
    return network.eval()
