"""The adaptation paper's stages that train the whole network, with the settings of its Table 6.

Each returns a new network, and draws from torch's global generator.
"""

import copy

import torch
from torch import Tensor, nn

from ethoedge.training.fitting import device
from ethoedge.training.network import Network
from ethoedge.training.papers.adaptation.batches import BATCH_SIZE, BatchSource, Domains
from ethoedge.training.papers.adaptation.losses import ALIGNMENTS, EncodedBatches
from ethoedge.training.papers.adaptation.stage_loop import StageSchedule, StepLoss, logits_of, run_stage

TRANSFER = StageSchedule(
    title="Transfer", learning_rate=5e-4, epochs=120, patience=20, weight_decay=5e-4, warm_up_share=0.05
)
ALIGNMENT = StageSchedule(title="Alignment", learning_rate=1e-4, epochs=60, patience=7)
FINE_TUNING = StageSchedule(title="Fine-tuning", learning_rate=1e-3, epochs=20, patience=7)  # ours; it has none

_TRANSFER_INPUT_NOISE = 0.3  # standard deviations
_CRITIC_WIDTH = 128
_CRITIC_DROPOUT = 0.5


def working_copy(network: Network) -> Network:
    """A copy of `network` on the device, which a stage may change."""
    return copy.deepcopy(network).to(device())


def supervised_loss_on(network: Network, data: BatchSource, noise: float = 0.0) -> StepLoss:
    """The focal loss on random batches.

    Args:
        network: What is trained.
        data: Where the batches come from.
        noise: The standard deviation of what is added to the inputs.
    """

    def loss(progress: float) -> Tensor:
        batch = data.draw()
        noisy = [values + noise * torch.randn_like(values) for values in batch.inputs]
        return data.loss(logits_of(network, noisy), batch.targets)

    return loss


def transfer(network: Network, source: BatchSource, validation: BatchSource, step_cap: int | None) -> Network:
    """The first stage, which sees only the source.

    Args:
        network: With new weights.
        source: The source's training windows.
        validation: The source's validation windows, for early stopping.
        step_cap: The most steps to take; None for the whole schedule.
    """
    network = working_copy(network)
    loss = supervised_loss_on(network, source, _TRANSFER_INPUT_NOISE)
    return run_stage(
        network, loss, TRANSFER, trained=network, epoch_rows=len(source), validation=validation, step_cap=step_cap
    )


def fine_tune(network: Network, domains: Domains) -> Network:
    """Train `network` further on the labelled target windows of `domains` alone."""
    network = working_copy(network)
    return run_stage(
        network,
        supervised_loss_on(network, domains.target),
        FINE_TUNING,
        trained=network,
        epoch_rows=len(domains.target),
        validation=domains.target_validation,
        step_cap=domains.step_cap,
    )


def _new_critic(network: Network, loss_name: str) -> nn.Module:
    """The domain discriminator: one logit a row, for "this is the source"."""
    width = network.head.in_features
    if loss_name == "cdan":  # It sees the embedding once for each class.
        width *= network.head.out_features
    layers = nn.Linear(width, _CRITIC_WIDTH), nn.ReLU(), nn.Dropout(_CRITIC_DROPOUT), nn.Linear(_CRITIC_WIDTH, 1)
    return nn.Sequential(*layers).to(device())


def align(network: Network, domains: Domains, loss_name: str, target_weight: float) -> Network:
    """Learn from both species, under a loss that draws them together (equations 9 and 11).

    Where the target's labels count, the source keeps a head of its own, so single and multiple labels mix either way.

    Args:
        network: The source network.
        domains: Both species.
        loss_name: A key of `ALIGNMENTS`.
        target_weight: Of the loss on the target's labels. At 0 they do not decide when to stop either.
    """
    network = working_copy(network)
    supervised = target_weight > 0 and len(domains.target) > 0
    source_head = copy.deepcopy(network.head) if supervised else network.head
    critic = _new_critic(network, loss_name)

    def loss(progress: float) -> Tensor:
        batches = {"source": domains.source.draw(), "pool": domains.pool.draw()}
        if supervised:
            batches["target"] = domains.target.draw()
        # One pass for all, so that batch normalisation treats the species alike.
        joined = [torch.cat(parts) for parts in zip(*(batch.inputs for batch in batches.values()))]
        embeddings = dict(zip(batches, network.embed(*joined).split(BATCH_SIZE)))
        logits = {name: network.head(network.dropout(embedding)) for name, embedding in embeddings.items()}

        source_logits = source_head(network.dropout(embeddings["source"]))
        total = domains.source.loss(source_logits, batches["source"].targets)
        if supervised:
            total = total + target_weight * domains.target.loss(logits["target"], batches["target"].targets)
        encoded = EncodedBatches(
            source=embeddings["source"],
            target=embeddings["pool"],
            source_logits=logits["source"],
            target_logits=logits["pool"],
            multi_label=domains.pool.multi_label,
            critic=critic,
            progress=progress,
        )
        return total + ALIGNMENTS[loss_name](encoded)

    return run_stage(
        network,
        loss,
        ALIGNMENT,
        trained=nn.ModuleList([network, source_head, critic]),
        epoch_rows=len(domains.source),
        validation=domains.target_validation if supervised else None,
        step_cap=domains.step_cap,
    )
