"""Training sees all classes equally often. The unlabelled pool shows how common each really is."""

import numpy as np
import torch

from ethoedge.training.model import Model

_MOST_WINDOWS = 4000  # of the pool, evenly spaced
_SHARPENING = 1.5  # the exponent on chances that undoes label smoothing
_ROUNDS = 20
_LEAST_RATIO = 0.02  # so that no class is ruled out
_STRENGTH = 0.45  # At full strength, errors in the estimated shares cost more than the shares give.


def share_ratios(chances: np.ndarray) -> np.ndarray:
    """Each class's share of the windows over an even share, by expectation-maximisation.

    Args:
        chances: (windows, classes), from a classifier that takes the classes to be equally common.
    """
    classes = chances.shape[1]
    ratios = np.ones(classes)
    for _ in range(_ROUNDS):
        weighted = chances * ratios
        shares = (weighted / weighted.sum(1, keepdims=True)).mean(0)
        ratios = shares * classes + _LEAST_RATIO
    return ratios


def match_class_shares(model: Model, pool: np.ndarray) -> None:
    """Shift the head's bias towards the classes that are common in the pool.

    Args:
        model: Gives one label a window. It is changed in place.
        pool: (windows, channels, samples), unlabelled.
    """
    stride = len(pool) // _MOST_WINDOWS + 1
    chances = model.chances(pool[::stride]).astype(np.float64) ** _SHARPENING
    shift = _STRENGTH * np.log(share_ratios(chances))
    with torch.no_grad():
        model.network.head.bias.add_(torch.as_tensor(shift, dtype=torch.float32))
