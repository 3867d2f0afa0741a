"""From a network's logits to labels."""

import numpy as np

from ethoedge.core.text_tables import LABEL_JOINER


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    if multi_label:
        return 0.5 + 0.5 * np.tanh(logits / 2)
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    return exponentials / exponentials.sum(1, keepdims=True)


def decide(chances: np.ndarray, multi_label: bool) -> np.ndarray:
    """A (windows, classes) mask: the likeliest class, and with multiple labels all that are likelier than not."""
    chosen = chances > 0.5 if multi_label else np.zeros(chances.shape, bool)
    chosen[np.arange(len(chances)), chances.argmax(1)] = True
    return chosen


def as_text(chosen: np.ndarray, names: list[str]) -> np.ndarray:
    text = np.array(names, object)[chosen.argmax(1)]
    for row in np.flatnonzero(chosen.sum(1) > 1):
        text[row] = LABEL_JOINER.join(sorted(names[at] for at in np.flatnonzero(chosen[row])))
    return text
