"""From a network's logits to labels. Each array is (windows, classes)."""

import numpy as np

from ethoedge.core.text_tables import LABEL_JOINER


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    """The softmax of `logits`; or, if `multi_label`, each one's sigmoid."""
    if multi_label:
        return 0.5 + 0.5 * np.tanh(logits / 2)  # the sigmoid, in a form that cannot overflow
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)


def decide(chances: np.ndarray, multi_label: bool) -> np.ndarray:
    """A mask of the likeliest class in `chances` and, if `multi_label`, of all that are likelier than not."""
    chosen = chances > 0.5 if multi_label else np.zeros(chances.shape, bool)
    chosen[np.arange(len(chances)), chances.argmax(axis=1)] = True
    return chosen


def as_text(chosen: np.ndarray, names: list[str]) -> np.ndarray:
    """(windows,) strings: the `names` of the classes in the mask `chosen`, joined where there are several."""
    text = np.array(names, object)[chosen.argmax(axis=1)]
    for row in np.flatnonzero(chosen.sum(axis=1) > 1):
        text[row] = LABEL_JOINER.join(sorted(names[label] for label in np.flatnonzero(chosen[row])))
    return text
