"""The adaptation paper's training stages, with the settings of its Table 6."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from torch import Tensor, nn

from ethoedge.core.progress import task
from ethoedge.inference.labels import decide, probabilities
from ethoedge.training.fitting import device, on_device
from ethoedge.training.network import Network
from ethoedge.training.papers.adaptation.losses import ALIGNMENTS, Pair, focal

BATCH = 128
_INPUT_NOISE, _RARE_WEIGHT, _CLIP = 0.3, 0.5, 1.0
_LEAST_EPOCH_STEPS = 10  # The paper's epochs had thousands of steps; early stopping needs a few.
_PSEUDO_PER_CLASS, _PSEUDO_THRESHOLDS = 10, (0.6, 0.95)


class Schedule(NamedTuple):
    name: str
    learning_rate: float
    epochs: int
    patience: int
    weight_decay: float = 0.0
    warm_up: float = 0.0


TRANSFER = Schedule("Transfer", 5e-4, 120, 20, 5e-4, 0.05)
ALIGNMENT = Schedule("Alignment", 1e-4, 60, 7)
SELF_TRAINING = Schedule("D-PST", 1e-5, 10, 7)
FINE_TUNING = Schedule("Fine-tuning", 1e-3, 20, 7)
HEAD = Schedule("Head", 1e-2, 20, 20)


class Labelled:
    """Inputs and targets, moved to the device once."""

    def __init__(self, inputs: list[np.ndarray], targets: np.ndarray, multi_label: bool) -> None:
        *self.inputs, self.targets = on_device(*inputs, targets)
        self.multi_label = multi_label
        rarity = np.maximum(targets.sum(0), 1) ** -_RARE_WEIGHT
        (self.weights,) = on_device(rarity / (rarity[targets.any(0)].mean() if targets.any() else 1))

    def __len__(self) -> int:
        return len(self.targets)

    def batch(self) -> tuple[list[Tensor], Tensor]:
        rows = torch.randint(len(self), (BATCH,), device=self.targets.device)
        return [values[rows] for values in self.inputs], self.targets[rows]

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return focal(logits, targets, self.weights, self.multi_label)


@dataclass
class Domains:
    source: Labelled
    source_validation: Labelled
    target: Labelled
    target_validation: Labelled
    pool: Labelled  # the target's training windows, labels masked
    step_cap: int | None = None


def run_stage(
    network: Network,
    trained: nn.Module,
    loss: Callable[[float], Tensor],
    schedule: Schedule,
    rows: int,
    validation: Labelled | None,
    step_cap: int | None,
) -> Network:
    """Minimise `loss(progress)` over `trained`, and keep the network of the best validation loss."""
    per_epoch = max(_LEAST_EPOCH_STEPS, math.ceil(rows / BATCH))
    total = min(schedule.epochs * per_epoch, step_cap or 1 << 62)
    optimiser = torch.optim.AdamW(
        trained.parameters(), schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    best, best_state, stale = math.inf, None, 0
    with task(schedule.name, total) as progress:
        for step in range(total):
            warmth = min(1, (step + 1) / (schedule.warm_up * total)) if schedule.warm_up else 1
            optimiser.param_groups[0]["lr"] = (
                schedule.learning_rate * warmth * (1 + math.cos(math.pi * step / total)) / 2
            )
            trained.train()
            optimiser.zero_grad()
            loss(step / total).backward()
            nn.utils.clip_grad_norm_(trained.parameters(), _CLIP)
            optimiser.step()
            progress.advance()
            if validation and ((step + 1) % per_epoch == 0 or step + 1 == total):
                with torch.no_grad():
                    batches = zip(*(values.split(2048) for values in validation.inputs))
                    logits = torch.cat([network.eval()(*batch)[0] for batch in batches])
                if (score := float(validation.loss(logits, validation.targets))) < best:
                    best, best_state, stale = score, copy.deepcopy(network.state_dict()), 0
                elif (stale := stale + 1) >= schedule.patience:
                    break
    if best_state:
        network.load_state_dict(best_state)
    return network.eval()


def _supervised(network: Network, data: Labelled, noise: float = 0.0) -> Callable[[float], Tensor]:
    def loss(progress: float) -> Tensor:
        inputs, targets = data.batch()
        return data.loss(network(*(values + noise * torch.randn_like(values) for values in inputs))[0], targets)

    return loss


def transfer(network: Network, source: Labelled, validation: Labelled, step_cap: int | None) -> Network:
    network = copy.deepcopy(network).to(device())
    return run_stage(
        network, network, _supervised(network, source, _INPUT_NOISE), TRANSFER, len(source), validation, step_cap
    )


def fine_tune(network: Network, domains: Domains) -> Network:
    network, target = copy.deepcopy(network).to(device()), domains.target
    loss = _supervised(network, target)
    return run_stage(network, network, loss, FINE_TUNING, len(target), domains.target_validation, domains.step_cap)


def align(network: Network, domains: Domains, method: str, target_weight: float) -> Network:
    """Equations 9 and 11. The source keeps a head of its own, so single and multiple labels mix either way."""
    network = copy.deepcopy(network).to(device())
    supervised = bool(target_weight and len(domains.target))
    source_head = copy.deepcopy(network.head) if supervised else network.head
    width = network.head.in_features * (network.head.out_features if method == "cdan" else 1)
    critic = nn.Sequential(nn.Linear(width, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 1)).to(device())

    def loss(progress: float) -> Tensor:
        batches = [data.batch() for data in (domains.source, domains.pool, domains.target)[: 2 + supervised]]
        embeddings = network.embed(*map(torch.cat, zip(*(inputs for inputs, _ in batches)))).split(BATCH)
        logits = [network.head(network.dropout(embedding)) for embedding in embeddings]
        total = domains.source.loss(source_head(network.dropout(embeddings[0])), batches[0][1])
        if supervised:
            total = total + target_weight * domains.target.loss(logits[2], batches[2][1])
        pair = Pair(embeddings[0], embeddings[1], logits[0], logits[1], domains.target.multi_label, critic, progress)
        return total + ALIGNMENTS[method](pair)

    validation = domains.target_validation if supervised else None
    everything = nn.ModuleList([network, source_head, critic])
    return run_stage(network, everything, loss, ALIGNMENT, len(domains.source), validation, domains.step_cap)


def pick_pseudo_labels(chances: np.ndarray) -> np.ndarray:
    """D-PST's rows: each class's most confident, under a cap, with a higher threshold the commoner it is."""
    predicted, confidence = chances.argmax(1), chances.max(1)
    counts = np.bincount(predicted)
    passing = confidence >= np.interp(counts / counts.max(), (0, 1), _PSEUDO_THRESHOLDS)[predicted]
    ranked = np.argsort(-confidence, kind="stable")
    return np.concatenate(
        [ranked[(passing & (predicted == c))[ranked]][:_PSEUDO_PER_CLASS] for c in range(len(counts))]
    )


def self_train(network: Network, domains: Domains) -> Network:
    """D-PST: label once, then refine with no domain loss."""
    network, multi_label = copy.deepcopy(network).to(device()), domains.target.multi_label
    chances = probabilities(network.infer(domains.pool.inputs)[0], multi_label)
    if not len(rows := pick_pseudo_labels(chances)):
        return network
    inputs = [values[rows].cpu().numpy() for values in domains.pool.inputs]
    pseudo = Labelled(inputs, decide(chances[rows], multi_label), multi_label)
    loss = _supervised(network, pseudo)
    return run_stage(network, network, loss, SELF_TRAINING, len(rows), domains.target_validation, domains.step_cap)


def k_means_head(network: Network, domains: Domains, seed: int) -> Network:
    """Cluster the pool, match clusters to classes one to one, and retrain only the head."""
    network = copy.deepcopy(network).to(device())
    logits, embeddings = network.infer(domains.pool.inputs)
    classes = logits.shape[1]
    clusters = KMeans(min(classes, len(embeddings)), n_init=3, random_state=seed).fit(embeddings)
    # The network's own predictions break ties, and stand in where there are no labels.
    votes = np.eye(classes)[clusters.labels_].T @ decide(logits, False) / (len(logits) + 1)
    if len(domains.target):
        votes += (
            np.eye(classes)[clusters.predict(network.infer(domains.target.inputs)[1])].T
            @ domains.target.targets.cpu().numpy()
        )
    matched = linear_sum_assignment(votes, maximize=True)[1]
    pseudo = Labelled([embeddings], np.eye(classes, dtype=bool)[matched[clusters.labels_]], domains.target.multi_label)

    def loss(progress: float) -> Tensor:
        (embedding,), targets = pseudo.batch()
        return pseudo.loss(network.head(embedding), targets)

    return run_stage(network, network.head, loss, HEAD, len(pseudo), None, domains.step_cap)


def nearest_centroid_head(network: Network, domains: Domains) -> Network:
    """Centroids come from the target's labels, or from the pool's predictions for a class with none."""
    network = copy.deepcopy(network).to(device())
    logits, embeddings = network.infer(domains.pool.inputs)
    chances = probabilities(logits, domains.target.multi_label)
    centroids = chances.T @ embeddings / (chances.sum(0)[:, None] + 1e-9)
    if len(domains.target):
        targets, labelled = domains.target.targets.cpu().numpy(), network.infer(domains.target.inputs)[1]
        centroids[targets.any(0)] = (targets.T @ labelled / np.maximum(targets.sum(0), 1)[:, None])[targets.any(0)]
    spread, middle = embeddings.var(0).sum() / 4, embeddings.mean(0)
    weight = (centroids - middle) / spread  # -|z - c|² / 2 is linear in z, less a term that all classes share.
    bias = (np.square(middle).sum() - np.square(centroids).sum(1)) / 2 / spread
    network.head.load_state_dict(dict(zip(("weight", "bias"), on_device(weight, bias))))
    return network
