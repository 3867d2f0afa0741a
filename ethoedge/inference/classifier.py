"""A bundle at work: windows in, behaviours and novelty out. Files and the daemon both come through here."""

from typing import NamedTuple

import numpy as np

from ethoedge.core.errors import UserError
from ethoedge.discovery.records import make_records
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.inputs import Inputs
from ethoedge.inference.labels import as_text, decide, probabilities
from ethoedge.inference.runtimes import RUNTIMES, choose_runtime, open_runtime
from ethoedge.inference.taught_head import TaughtHead
from ethoedge.signals.faults import SOUND, defused, find_faults
from ethoedge.signals.features import Motion

_BATCH_SAMPLES = 10_000  # Larger batches are quicker, and take memory that a gateway may not have.
_TEST_TOLERANCE = 0.1  # Integer kernels round differently on each processor; broken ones are wrong by far more.


class Classification(NamedTuple):
    """What a bundle makes of some windows. Each array is (windows,) unless it says otherwise."""

    chances: np.ndarray  # (windows, bundle.names)
    behaviour: np.ndarray  # text; empty where the sensor is at fault
    confidence: np.ndarray
    novelty: np.ndarray
    fault: np.ndarray  # codes for signals.faults.FAULTS
    activity: np.ndarray  # ODBA, in g
    descriptors: np.ndarray  # (windows, descriptors)

    def records(self, bundle: Bundle, windows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The same windows as discovery keeps them.

        Args:
            bundle: The one that classified them.
            windows: (windows, channels, samples).
            starts: (windows,) seconds.
        """
        return make_records(bundle.signal, windows, self.descriptors, self.novelty, starts)


class Classifier:
    """Runs a bundle. It refuses a runtime that gets the bundle's test vectors wrong.

    Args:
        bundle: What to run.
        runtime: A name in RUNTIMES; by default the first that is installed and can run the bundle.
        batch_samples: About how many samples of windows to work on at once.

    Attributes:
        runtime: The name of the one in use.
        test_error: By what share its logits for the test vectors differ from those at export.
    """

    def __init__(self, bundle: Bundle, runtime: str | None = None, batch_samples: int = _BATCH_SAMPLES) -> None:
        self.bundle = bundle
        self.runtime = choose_runtime(list(bundle.networks), runtime)
        network_format = RUNTIMES[self.runtime].format
        self._network = open_runtime(self.runtime, bundle.networks[network_format])
        self._inputs = Inputs(bundle.manifest.inputs)
        self._batch_size = max(1, batch_samples // bundle.signal.window)
        trained_points = len(bundle.trained_reference.labels)
        is_taught = len(bundle.reference.labels) > trained_points
        self._taught = TaughtHead(bundle.reference, trained_points) if is_taught else None

        expected = bundle.expected[network_format]
        logits = self._logits(Motion(bundle.signal, bundle.examples.astype(np.float32)))
        self.test_error = float(np.linalg.norm(logits - expected) / np.linalg.norm(expected))
        if not self.test_error <= _TEST_TOLERANCE:  # NaN fails too.
            raise UserError(
                f"{self.runtime} gets the bundle's test vectors wrong by {self.test_error:.0%}; "
                "upgrade it, or export in another --format or --precision"
            )

    def __call__(self, windows: np.ndarray, resolution: np.ndarray | None = None) -> Classification:
        """Classify `windows`, (windows, channels, samples) float32, at least one. `resolution`: see `find_faults`."""
        fault = find_faults(self.bundle.signal, windows, resolution)
        if len(windows) <= self._batch_size:
            return self._classify(windows, fault)
        parts = [slice(start, start + self._batch_size) for start in range(0, len(windows), self._batch_size)]
        batches = [self._classify(windows[part], fault[part]) for part in parts]
        return Classification._make(np.concatenate(field) for field in zip(*batches))

    def _logits(self, motion: Motion) -> np.ndarray:
        logits, _embeddings = self._network(self._inputs(motion))
        return logits

    def _classify(self, windows: np.ndarray, fault: np.ndarray) -> Classification:
        bundle = self.bundle
        multi_label = bundle.manifest.multi_label
        motion = Motion(bundle.signal, defused(windows, fault))
        descriptors = bundle.reference.complete(motion.descriptors())

        chances = probabilities(self._logits(motion), multi_label)
        if self._taught:
            new_classes = len(bundle.names) - chances.shape[1]
            chances = np.concatenate([chances, np.zeros((len(chances), new_classes), chances.dtype)], axis=1)
            self._taught.overrule(chances, descriptors)
        behaviour = as_text(decide(chances, multi_label), bundle.names)
        confidence = chances.max(axis=1)
        novelty = bundle.reference.novelty(bundle.reference.embed(descriptors))

        faulty = fault != SOUND
        if faulty.any():
            behaviour[faulty] = ""
            confidence[faulty] = 0
            novelty[faulty] = 0
        return Classification(
            chances=chances,
            behaviour=behaviour,
            confidence=confidence,
            novelty=novelty,
            fault=fault,
            activity=motion.activity(),
            descriptors=descriptors,
        )
