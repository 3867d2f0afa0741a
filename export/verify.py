"""Run an exported network in its own runtime, and compare it with torch."""

from typing import NamedTuple

import numpy as np

from ethoedge.analysis.scores import macro_f1
from ethoedge.inference.labels import decide, probabilities
from ethoedge.inference.runtimes import Runtime
from ethoedge.signals.variation import amplified
from ethoedge.training.fitting import prepare
from ethoedge.training.model import Model

_LEAST_AGREEMENT = 0.985
_MAX_F1_LOSS = 0.005  # Half the promised 0.01, since these windows come from animals that training saw.
_MAX_EMBEDDING_ERROR = 0.08  # relative to the size of torch's embeddings
_NEAR_TIE = 0.02  # If no class's chance moves by this much, a changed label is only a near tie that changed side.

# The liveliest windows are also tried far stronger, which shows int8 ranges that are too tight.
_STRONG_WINDOWS = 200
_STRONG_GAIN = 4.0
_LEAST_STRONG_AGREEMENT = 0.9

# How far a window's logits may move when it is run again, or beside other windows.
_REPEAT_TOLERANCE = 1e-4
_BATCH_TOLERANCE = 1e-3  # A batch may take kernels that round differently.
_BATCH_COMPANIONS = 7


class Verdict(NamedTuple):
    """What an examination found."""

    problems: list[str]  # the most basic first; none if the network passes
    agreement: float = 0.0  # the share of windows that get torch's label, with no allowance for near ties
    macro_f1_before: float = 0.0  # torch's
    macro_f1_after: float = 0.0


class Examination:
    """Real windows that calibration did not use, and what torch makes of them.

    Args:
        model: What the exported networks come from.
        windows: (windows, channels, samples).
        targets: A (windows, classes) mask of their labels; an unlabelled window has none set.

    Attributes:
        inputs: The network's inputs for `windows`.
    """

    def __init__(self, model: Model, windows: np.ndarray, targets: np.ndarray) -> None:
        description = model.description
        self._multi_label = description.multi_label
        self._targets = targets
        self.inputs = prepare(description.signal, description.inputs, windows)
        self._torch_logits, self._torch_embeddings = model.network.infer(self.inputs)

        liveliness = windows[:, 0].std(axis=1)  # Every signal's first channel is an axis of acceleration.
        liveliest = windows[np.argsort(liveliness)[-_STRONG_WINDOWS:]]
        strong = amplified(description.signal, liveliest, _STRONG_GAIN)
        self._strong_inputs = prepare(description.signal, description.inputs, strong)
        self._torch_strong_logits, _ = model.network.infer(self._strong_inputs)

    def judge(self, run: Runtime) -> Verdict:
        """Put `run`, an exported network in its runtime, through every check."""
        logits, embeddings = run(self.inputs)
        strong_logits, _ = run(self._strong_inputs)
        if not (np.isfinite(logits).all() and np.isfinite(strong_logits).all()):
            return Verdict(problems=["it returns values that are not numbers"])
        problems = self._leaks_between_windows(run)

        agreement = self._agreement(logits, self._torch_logits)
        if agreement < _LEAST_AGREEMENT:
            problems.append(f"it gives torch's label on only {agreement:.1%} of windows")

        f1_before = self._macro_f1(self._torch_logits)
        f1_after = self._macro_f1(logits)
        # If only near ties changed side, a fall in F1 is the chance of a small class, not the network's fault.
        if f1_before - f1_after > _MAX_F1_LOSS and agreement < 1:
            problems.append(f"its macro-F1 falls from {f1_before:.3f} to {f1_after:.3f}")

        error = float(np.linalg.norm(embeddings - self._torch_embeddings) / np.linalg.norm(self._torch_embeddings))
        if not error <= _MAX_EMBEDDING_ERROR:  # NaN fails this too.
            problems.append(f"its embeddings are {error:.0%} off")

        strong_agreement = self._agreement(strong_logits, self._torch_strong_logits)
        if strong_agreement < _LEAST_STRONG_AGREEMENT:
            problems.append(f"it gives torch's label on only {strong_agreement:.0%} of very strong movements")

        return Verdict(
            problems=problems,
            agreement=float(self._same_labels(logits, self._torch_logits).mean()),
            macro_f1_before=f1_before,
            macro_f1_after=f1_after,
        )

    def _leaks_between_windows(self, run: Runtime) -> list[str]:
        """Run one window alone, then beside the strongest windows, then alone again after them."""
        window = [values[:1] for values in self.inputs]
        strongest = [values[-1:] for values in self._strong_inputs]
        batch = [np.concatenate([own, strong[-_BATCH_COMPANIONS:]]) for own, strong in zip(window, self._strong_inputs)]
        alone, _ = run(window)
        run(strongest)
        batched, _ = run(batch)
        again, _ = run(window)

        problems = []
        if not np.allclose(again, alone, atol=_REPEAT_TOLERANCE):
            problems.append("its output depends on earlier calls")
        if not np.allclose(batched[:1], alone, atol=_BATCH_TOLERANCE):
            problems.append("its output depends on the batch")
        return problems

    def _labels(self, logits: np.ndarray) -> np.ndarray:
        """A (windows, classes) mask."""
        return decide(probabilities(logits, self._multi_label), self._multi_label)

    def _same_labels(self, logits: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """A (windows,) mask."""
        return (self._labels(logits) == self._labels(expected)).all(axis=1)

    def _agreement(self, logits: np.ndarray, expected: np.ndarray) -> float:
        """The share of windows with the expected labels. Where torch all but ties, either answer agrees."""
        moves = np.abs(probabilities(logits, self._multi_label) - probabilities(expected, self._multi_label))
        barely_moved = moves.max(axis=1) < _NEAR_TIE
        return float((self._same_labels(logits, expected) | barely_moved).mean())

    def _macro_f1(self, logits: np.ndarray) -> float:
        labelled = self._targets.any(axis=1)
        return macro_f1(self._targets[labelled], self._labels(logits)[labelled])
