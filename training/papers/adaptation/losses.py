"""Each adaptation method's own small loss. Equation numbers are the adaptation paper's."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_GAMMA_BCE, _GAMMA_CE, _BCE_SMOOTHING = 2.0, 1.5, 0.05
ENTROPY_WEIGHT = 0.01
_CONFIDENT = 0.9


def focal(logits: Tensor, targets: Tensor, weights: Tensor, multi_label: bool) -> Tensor:
    """Equations 7 and 8, with a weight for each class."""
    if multi_label:
        smoothed = targets * (1 - _BCE_SMOOTHING) + _BCE_SMOOTHING / 2
        surprise = functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="none")
        right = torch.lerp(1 - logits.sigmoid(), logits.sigmoid(), targets)
        return (weights * (1 - right) ** _GAMMA_BCE * surprise).mean()
    log_right = (functional.log_softmax(logits, 1) * targets).sum(1)
    return -((targets @ weights) * (1 - log_right.exp()).clamp(min=1e-6) ** _GAMMA_CE * log_right).mean()


def chances(logits: Tensor, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(1)


def reversal_strength(progress: float) -> float:
    """Equation 13, with a ceiling of one."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The identity going forward, and times -strength going back (equation 12)."""
    return values.detach() * (1 + strength) - values * strength


class Pair(NamedTuple):
    """A source batch and an unlabelled target batch, through the shared encoder."""

    source: Tensor
    target: Tensor
    source_logits: Tensor  # both from the target's head
    target_logits: Tensor
    multi_label: bool
    critic: nn.Module
    progress: float


def _adversarial(pair: Pair, source: Tensor, target: Tensor) -> Tensor:
    guesses = pair.critic(reverse_gradient(torch.cat([source, target]), reversal_strength(pair.progress)))[:, 0]
    is_source = (torch.arange(len(guesses), device=guesses.device) < len(source)).float()
    return functional.binary_cross_entropy_with_logits(guesses, is_source)


def entropy(pair: Pair) -> Tensor:
    """Grandvalet and Bengio, 2004."""
    shares = chances(pair.target_logits, pair.multi_label).clamp(1e-6, 1 - 1e-6)
    both_ways = shares * shares.log() + pair.multi_label * (1 - shares) * (1 - shares).log()
    return -both_ways.sum(1).mean()


def dann(pair: Pair) -> Tensor:
    """Ganin et al., 2016, with the entropy term of the paper's Table 6."""
    return _adversarial(pair, pair.source, pair.target) + ENTROPY_WEIGHT * entropy(pair)


def cdan(pair: Pair) -> Tensor:
    """Long et al., 2018: the critic sees embeddings conditioned on predictions."""
    source, target = (
        (chances(logits, pair.multi_label).detach()[:, :, None] * embedding[:, None]).flatten(1)
        for logits, embedding in ((pair.source_logits, pair.source), (pair.target_logits, pair.target))
    )
    return _adversarial(pair, source, target)


def coral(pair: Pair) -> Tensor:
    """Sun and Saenko, 2016: match the embeddings' covariances."""
    return (pair.source.T.cov() - pair.target.T.cov()).square().mean() / 4


def pseudo_label_dann(pair: Pair) -> Tensor:
    """DANN, and self-training on confident predictions (Lee, 2013)."""
    best = chances(pair.target_logits, pair.multi_label).amax(1)
    return dann(pair) - 0.1 * (best.clamp(min=1e-6).log() * (best.detach() > _CONFIDENT)).mean()


ALIGNMENTS: dict[str, Callable[[Pair], Tensor]] = {
    "dann": dann,
    "cdan": cdan,
    "coral": coral,
    "pseudo-dann": pseudo_label_dann,
    "entropy": lambda pair: 0.1 * entropy(pair),
}
