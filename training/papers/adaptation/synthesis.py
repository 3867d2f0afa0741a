"""The adaptation paper's synthetic rows for small classes: MLSMOTE for multiple labels, and a GAN for single ones."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor, nn

from ethoedge.training.fitting import device, on_device
from ethoedge.training.papers.adaptation.balancing import shortfall

_SMOTE_NEIGHBOURS = 5

# The GAN's settings are those of the paper's section 2.3.
GAN_STEPS = 800
_NOISE_VALUES = 32
_HIDDEN_WIDTH = 128
_LEAK = 0.2
_CRITIC_DROPOUT = 0.2
_GAN_BATCH = 256
_CRITIC_UPDATES = 5  # for each of the generator's
_PENALTY_WEIGHT = 10.0
_LEARNING_RATE = 1e-4
_ADAM_BETAS = (0.0, 0.9)


class SyntheticRows(NamedTuple):
    """Made-up training rows."""

    vectors: np.ndarray  # (rows, values)
    targets: np.ndarray  # (rows, classes)


def mlsmote(vectors: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> SyntheticRows:
    """Interpolate between a minority label's neighbours, and give each new row their majority labels (Charte, 2015).

    Args:
        vectors: (rows, values), all real.
        targets: (rows, classes).
        rng: Chooses the rows, their partners and the points between.
    """
    made_vectors = [vectors[:0]]
    made_targets = [targets[:0]]
    for has_label, count in zip(targets.T, shortfall(targets)):
        if not count:
            continue
        own = vectors[has_label]
        origins = own[rng.integers(len(own), size=count)]
        search = NearestNeighbors(n_neighbors=min(1 + _SMOTE_NEIGHBOURS, len(own))).fit(own)
        near = search.kneighbors(origins, return_distance=False)  # (count, neighbours); the first is the row itself
        partners = own[near[np.arange(count), rng.integers(1, near.shape[1], count)]]
        made_vectors.append(origins + rng.random((count, 1), np.float32) * (partners - origins))
        made_targets.append(targets[has_label][near].mean(1) > 0.5)
    return SyntheticRows(vectors=np.concatenate(made_vectors), targets=np.concatenate(made_targets))


def _perceptron(inputs: int, outputs: int, dropout: float) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (inputs, _HIDDEN_WIDTH):
        layers += [nn.Linear(width, _HIDDEN_WIDTH), nn.LeakyReLU(_LEAK), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(_HIDDEN_WIDTH, outputs)).to(device())


def _adam(network: nn.Module) -> torch.optim.Adam:
    return torch.optim.Adam(network.parameters(), lr=_LEARNING_RATE, betas=_ADAM_BETAS, fused=True)


class _ConditionalGan:
    """A generator and a critic. Both also see each row's `classes`, as (rows, classes) of zeros and ones."""

    def __init__(self, values: int, classes: int) -> None:
        self._generator = _perceptron(_NOISE_VALUES + classes, values, dropout=0.0)
        self._critic = _perceptron(values + classes, 1, dropout=_CRITIC_DROPOUT)
        self._generator_optimiser = _adam(self._generator)
        self._critic_optimiser = _adam(self._critic)

    def generate(self, classes: Tensor) -> Tensor:
        """A new row for each row of `classes`."""
        noise = torch.randn(len(classes), _NOISE_VALUES, device=classes.device)
        return self._generator(torch.cat([noise, classes], 1))

    def _realness(self, vectors: Tensor, classes: Tensor) -> Tensor:
        return self._critic(torch.cat([vectors, classes], 1))

    def train_critic(self, real: Tensor, classes: Tensor) -> None:
        """One step to rate `real` rows above generated ones of the same `classes`, with a slope of one between."""
        fake = self.generate(classes).detach()
        between = torch.lerp(real, fake, torch.rand(len(real), 1, device=real.device)).requires_grad_()
        on_real = self._realness(real, classes)
        on_fake = self._realness(fake, classes)
        on_between = self._realness(between, classes)
        (gradient,) = torch.autograd.grad(on_between.sum(), between, create_graph=True)
        slope = gradient.norm(dim=1)
        self._critic_optimiser.zero_grad()
        loss = on_fake.mean() - on_real.mean() + _PENALTY_WEIGHT * (slope - 1).square().mean()
        loss.backward()
        self._critic_optimiser.step()

    def train_generator(self, classes: Tensor) -> None:
        """One step to make rows of `classes` that the critic rates higher."""
        self._generator_optimiser.zero_grad()
        loss = -self._realness(self.generate(classes), classes).mean()
        loss.backward()
        self._generator_optimiser.step()


def cwgan_gp(vectors: np.ndarray, targets: np.ndarray, steps: int) -> SyntheticRows:
    """Minority rows from a class-conditional Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017).

    Args:
        vectors: (rows, values), all real.
        targets: (rows, classes), with one label a row.
        steps: Of the generator. The draws come from torch's global generator.
    """
    wanted = np.repeat(np.eye(targets.shape[1], dtype=bool), shortfall(targets), axis=0)  # the new rows' targets
    if not len(wanted):
        return SyntheticRows(vectors=vectors[:0], targets=wanted)
    in_minority = targets[:, wanted.any(0)].any(1)
    real, real_classes, wanted_classes = on_device(vectors[in_minority], targets[in_minority], wanted)
    gan = _ConditionalGan(values=vectors.shape[1], classes=targets.shape[1])
    for _ in range(steps):
        batches = torch.randint(len(real), (_CRITIC_UPDATES, _GAN_BATCH), device=real.device)
        for rows in batches:
            gan.train_critic(real[rows], real_classes[rows])
        gan.train_generator(real_classes[batches[-1]])
    return SyntheticRows(vectors=gan.generate(wanted_classes).detach().cpu().numpy(), targets=wanted)
