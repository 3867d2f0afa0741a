"""Each adaptation method's own small loss. Equation numbers are the adaptation paper's."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

# From the paper's Table 6.
_GAMMA_BCE = 2.0
_GAMMA_CE = 1.5
_BCE_SMOOTHING = 0.05
_DANN_ENTROPY_WEIGHT = 0.01
# Ours: the paper names these baselines without their settings.
_LONE_ENTROPY_WEIGHT = 0.1
_PSEUDO_LABEL_WEIGHT = 0.1
_PSEUDO_LABEL_CONFIDENCE = 0.9

_REVERSAL_STEEPNESS = 10
_TINY = 1e-6  # keeps logarithms and their slopes finite


def focal(logits: Tensor, targets: Tensor, weights: Tensor, multi_label: bool) -> Tensor:
    """The classification loss, which heeds easy windows less.

    Args:
        logits: (rows, classes).
        targets: (rows, classes) of zeros and ones.
        weights: (classes,).
        multi_label: Chooses binary cross-entropy (equation 7) over categorical (equation 8).
    """
    if multi_label:
        return _focal_binary(logits, targets, weights)
    return _focal_categorical(logits, targets, weights)


def _focal_binary(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    smoothed = targets * (1 - _BCE_SMOOTHING) + _BCE_SMOOTHING / 2
    surprise = functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="none")
    chance_of_truth = torch.lerp(1 - logits.sigmoid(), logits.sigmoid(), targets)
    return (weights * (1 - chance_of_truth) ** _GAMMA_BCE * surprise).mean()


def _focal_categorical(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    log_chance_of_truth = (functional.log_softmax(logits, 1) * targets).sum(1)
    row_weights = targets @ weights
    focus = (1 - log_chance_of_truth.exp()).clamp(min=_TINY) ** _GAMMA_CE
    return -(row_weights * focus * log_chance_of_truth).mean()


def _chances(logits: Tensor, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(1)


def reversal_strength(progress: float) -> float:
    """Equation 13, with a ceiling of one. `progress` runs from 0 to 1 through the stage."""
    return 2 / (1 + math.exp(-_REVERSAL_STEEPNESS * progress)) - 1


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """`values` going forward, and their gradient times minus `strength` going back (equation 12)."""
    return values.detach() * (1 + strength) - values * strength


@dataclass(frozen=True, kw_only=True)
class EncodedBatches:
    """A source batch and an unlabelled target batch, through the shared encoder."""

    source: Tensor  # (rows, embedding)
    target: Tensor
    source_logits: Tensor  # (rows, classes); both are from the target's head
    target_logits: Tensor
    multi_label: bool  # of that head
    critic: nn.Module  # gives (rows, 1) logits that a row is the source's
    progress: float  # from 0 to 1 through the stage


def _domain_loss(batches: EncodedBatches, source: Tensor, target: Tensor) -> Tensor:
    """Equation 10: the critic learns to tell the species apart, and the encoder to hinder it."""
    both = reverse_gradient(torch.cat([source, target]), reversal_strength(batches.progress))
    guesses = batches.critic(both).squeeze(1)
    is_source = (torch.arange(len(guesses), device=guesses.device) < len(source)).float()
    return functional.binary_cross_entropy_with_logits(guesses, is_source)


def entropy(batches: EncodedBatches) -> Tensor:
    """The mean entropy of the predictions for the target in `batches`, in nats (Grandvalet and Bengio, 2004)."""
    chances = _chances(batches.target_logits, batches.multi_label).clamp(_TINY, 1 - _TINY)
    terms = chances * chances.log()
    if batches.multi_label:  # Each class is a yes or a no of its own.
        terms = terms + (1 - chances) * (1 - chances).log()
    return -terms.sum(1).mean()


def entropy_minimisation(batches: EncodedBatches) -> Tensor:
    """The entropy of `batches` as the only link between the species."""
    return _LONE_ENTROPY_WEIGHT * entropy(batches)


def dann(batches: EncodedBatches) -> Tensor:
    """The critic sees the embeddings of `batches` (Ganin et al., 2016). The entropy term is from Table 6."""
    return _domain_loss(batches, batches.source, batches.target) + _DANN_ENTROPY_WEIGHT * entropy(batches)


def _conditioned(embeddings: Tensor, logits: Tensor, multi_label: bool) -> Tensor:
    """Each row's outer product of chances and embedding, as (rows, classes x embedding)."""
    return (_chances(logits, multi_label).detach()[:, :, None] * embeddings[:, None]).flatten(1)


def cdan(batches: EncodedBatches) -> Tensor:
    """The critic sees the embeddings of `batches` conditioned on their predictions (Long et al., 2018)."""
    source = _conditioned(batches.source, batches.source_logits, batches.multi_label)
    target = _conditioned(batches.target, batches.target_logits, batches.multi_label)
    return _domain_loss(batches, source, target)


def coral(batches: EncodedBatches) -> Tensor:
    """The squared distance between the two covariances in `batches`, over 4d² (Sun and Saenko, 2016)."""
    return (batches.source.T.cov() - batches.target.T.cov()).square().mean() / 4


def pseudo_label_dann(batches: EncodedBatches) -> Tensor:
    """DANN, and self-training on the confident predictions for the target in `batches` (Lee, 2013)."""
    confidence = _chances(batches.target_logits, batches.multi_label).amax(1)
    adversarial = dann(batches)
    log_confidence = confidence.clamp(min=_TINY).log()
    counted = torch.where(confidence > _PSEUDO_LABEL_CONFIDENCE, log_confidence, 0.0)
    return adversarial - _PSEUDO_LABEL_WEIGHT * counted.mean()


ALIGNMENTS: dict[str, Callable[[EncodedBatches], Tensor]] = {
    "dann": dann,
    "cdan": cdan,
    "coral": coral,
    "pseudo-dann": pseudo_label_dann,
    "entropy": entropy_minimisation,
}
