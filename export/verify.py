"""Run an exported network in its own runtime, and compare it with torch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ethoedge.analysis.scores import macro_f1
from ethoedge.inference.labels import decide, probabilities
from ethoedge.inference.runtimes import Runtime
from ethoedge.training.fitting import prepare
from ethoedge.training.model import Model

# Half the promised 0.01, since these windows come from animals that training saw.
MAX_F1_LOSS = 0.005
_LEAST_AGREEMENT, _LEAST_STRONG_AGREEMENT = 0.985, 0.9
_MAX_EMBEDDING_ERROR = 0.08
_NEAR_TIE = 0.02
_STRONG_GAIN = 4.0


class Verdict(NamedTuple):
    problem: str | None
    agreement: float = 0.0
    macro_f1_before: float = 0.0
    macro_f1_after: float = 0.0


def amplified(model: Model, windows: np.ndarray, gain: float) -> np.ndarray:
    stronger, motion = windows.copy(), windows[:, : model.description.signal.motion_channels]
    mean = motion.mean(2, keepdims=True)
    stronger[:, : motion.shape[1]] = mean + (motion - mean) * gain
    return stronger


@dataclass
class Examination:
    """Real windows that calibration did not use, and what torch makes of them."""

    model: Model
    windows: np.ndarray
    targets: np.ndarray

    def __post_init__(self) -> None:
        about = self.model.description
        liveliest = np.argsort(self.windows[:, 0].std(1))[-200:]
        self.inputs = prepare(about.signal, about.inputs, self.windows)
        self._strong = prepare(about.signal, about.inputs, amplified(self.model, self.windows[liveliest], _STRONG_GAIN))
        self._logits, self._embeddings = self.model.network.infer(self.inputs)
        self._strong_logits = self.model.network.infer(self._strong)[0]

    def _labels(self, logits: np.ndarray) -> np.ndarray:
        multi_label = self.model.description.multi_label
        return decide(probabilities(logits, multi_label), multi_label)

    def _agreement(self, logits: np.ndarray, expected: np.ndarray) -> float:
        """Where torch all but ties, either answer agrees."""
        chances = [probabilities(values, self.model.description.multi_label) for values in (logits, expected)]
        close = np.abs(chances[0] - chances[1]).max(1) < _NEAR_TIE
        return float(((self._labels(logits) == self._labels(expected)).all(1) | close).mean())

    def judge(self, run: Runtime) -> Verdict:
        logits, embeddings = run(self.inputs)
        strong = run(self._strong)[0]
        if not (np.isfinite(logits).all() and np.isfinite(strong).all()):
            return Verdict("it returns values that are not numbers")

        first = [values[:1] for values in self.inputs]
        alone = run(first)[0]
        run([values[-1:] for values in self._strong])
        batched = run([np.concatenate([one, many[-7:]]) for one, many in zip(first, self._strong)])[0][:1]
        labelled = self.targets.any(1)
        before, after = (macro_f1(self.targets[labelled], self._labels(z)[labelled]) for z in (self._logits, logits))
        agreement, strong_agreement = (
            self._agreement(logits, self._logits),
            self._agreement(strong, self._strong_logits),
        )
        drift = float(np.linalg.norm(embeddings - self._embeddings) / np.linalg.norm(self._embeddings))
        # If only near ties changed side, a fall in F1 is the chance of a small class, not the network's fault.
        loses_f1 = before - after > MAX_F1_LOSS and agreement < 1
        failures = {
            "its output depends on earlier calls": not np.allclose(run(first)[0], alone, atol=1e-4),
            "its output depends on the batch": not np.allclose(batched, alone, atol=1e-3),
            f"it gives torch's label on only {agreement:.1%} of windows": agreement < _LEAST_AGREEMENT,
            f"its macro-F1 falls from {before:.3f} to {after:.3f}": loses_f1,
            f"its embeddings are {drift:.0%} off": not drift <= _MAX_EMBEDDING_ERROR,
            f"it gives torch's label on only {strong_agreement:.0%} of very strong movements": (
                strong_agreement < _LEAST_STRONG_AGREEMENT
            ),
        }
        same = float((self._labels(logits) == self._labels(self._logits)).all(1).mean())
        return Verdict(next((problem for problem, failed in failures.items() if failed), None), same, before, after)
