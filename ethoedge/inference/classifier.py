"""A bundle at work: windows in, behaviours and novelty out. Files and the daemon both come through here."""

from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.discovery.records import make_records
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.inputs import Inputs
from ethoedge.inference.labels import as_text, decide, probabilities
from ethoedge.inference.lessons import TaughtHead
from ethoedge.inference.runtimes import RUNTIMES, choose_runtime, open_runtime
from ethoedge.signals.faults import defused, find_faults
from ethoedge.signals.features import Motion

_BATCH_SAMPLES = 10_000  # Larger batches are quicker, and take memory that a gateway may not have.
_TEST_TOLERANCE = 0.1  # Integer kernels round differently on each processor; broken ones are wrong by far more.


class Classification(NamedTuple):
    chances: np.ndarray  # (windows, bundle.names)
    behaviour: np.ndarray  # text; empty where the sensor is at fault
    confidence: np.ndarray
    novelty: np.ndarray
    fault: np.ndarray
    activity: np.ndarray
    descriptors: np.ndarray

    def records(self, bundle: Bundle, windows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return make_records(bundle.signal, windows, self.descriptors, self.novelty, starts)


class Classifier:
    def __init__(self, bundle: Bundle, runtime: str | None = None, batch_samples: int = _BATCH_SAMPLES) -> None:
        """Refuses a runtime that gets the bundle's test vectors wrong."""
        self.bundle = bundle
        self.runtime = choose_runtime(list(bundle.networks), runtime)
        kind = RUNTIMES[self.runtime][0]
        self._run, self._inputs = open_runtime(self.runtime, bundle.networks[kind]), Inputs(bundle.manifest.inputs)
        self._batch = max(1, batch_samples // bundle.signal.window)
        trained = len(bundle.trained_reference.labels)
        self._taught = TaughtHead(bundle.reference, trained) if len(bundle.reference.labels) > trained else None

        expected = bundle.expected[kind]
        logits = self._run(self._inputs(Motion(bundle.signal, bundle.examples.astype(np.float32))))[0]
        self.test_error = float(np.linalg.norm(logits - expected) / np.linalg.norm(expected))
        if not self.test_error <= _TEST_TOLERANCE:
            raise UserError(
                f"{self.runtime} gets the bundle's test vectors wrong by {self.test_error:.0%}; "
                "upgrade it, or export in another --format or --precision"
            )

    def __call__(self, windows: np.ndarray) -> Classification:
        parts = [self._score(windows[at : at + self._batch]) for at in range(0, len(windows), self._batch)]
        chances, novelty, fault, activity, descriptors = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))
        )
        behaviour = as_text(decide(chances, self.bundle.manifest.multi_label), self.bundle.names)
        confidence = chances.max(1)
        if (faulty := fault > 0).any():
            behaviour[faulty], confidence[faulty], novelty[faulty] = "", 0, 0
        return Classification(chances, behaviour, confidence, novelty, fault, activity, descriptors)

    def _score(self, windows: np.ndarray) -> tuple[np.ndarray, ...]:
        bundle = self.bundle
        fault = find_faults(bundle.signal, windows)
        motion = Motion(bundle.signal, defused(windows, fault))
        chances = probabilities(self._run(self._inputs(motion))[0], bundle.manifest.multi_label)
        descriptors = bundle.reference.complete(motion.descriptors())
        points = bundle.reference.embed(descriptors)
        if self._taught:
            chances = self._with_taught(chances, self._taught(descriptors), self._taught.labels)
        return chances, bundle.reference.novelty(points), fault, motion.activity(), descriptors

    def _with_taught(self, chances: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A taught behaviour wins where its score passes one half; elsewhere the network's choice stands."""
        chances = np.pad(chances, ((0, 0), (0, len(self.bundle.names) - chances.shape[1])))
        rows = np.flatnonzero((best := scores.max(1)) > 0.5)
        chances[rows] *= 1 - best[rows, None]
        chances[rows, labels[scores[rows].argmax(1)]] += best[rows]
        return chances
