"""The discovery paper's method: semi-supervised k-means with a free cluster, t-SNE, and KDE containment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.manifold import TSNE
from sklearn.neighbors import KernelDensity

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.herd import CandidateGrowth
from ethoedge.discovery.neighbours import squared_distances
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.inputs import Inputs, InputSpec
from ethoedge.inference.runtimes import RUNTIMES, choose_runtime, open_runtime
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.fitting import device, on_device, prepare, seeded
from ethoedge.training.model import Model
from ethoedge.training.network import Network, architecture_for
from ethoedge.training.supervised import PAPER_TCN, Recipe, assemble, fit_model

THRESHOLD, BLOCK, EPOCHS = 0.3, 100, 2000
_HDR_MASS, _MONTE_CARLO, _PERPLEXITY, _LEARNING_RATE = 0.95, 2000, 30, 3e-4
_STARTS = 3


def train_encoder(data: WindowSet, encoder: str, epochs: int, seed: int) -> Model:
    """The paper's TCN: whole-set batches, plain cross-entropy, no augmentation. Other encoders train as in `train`."""
    if encoder != "paper-tcn":
        return fit_model(data, Recipe(encoder, seed, epochs))
    with seeded(seed), task("Training the paper's TCN", epochs) as progress:
        arrays = prepare(data.spec, InputSpec("clipped"), data.values)
        network = Network(architecture_for(encoder, arrays, len(data.classes), **PAPER_TCN)).to(device())
        windows, targets = on_device(arrays[0], data.targets)
        optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
        for _ in range(epochs):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(windows)[0], targets).backward()
            optimiser.step()
            progress.advance()
    return assemble(data, network, InputSpec("clipped"), False, method="discovery paper", epochs=epochs)


def guided_k_means(labelled: np.ndarray, labels: np.ndarray, pool: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The pool's clusters. Labelled points stay with their class; the last cluster is free (Vaze et al., 2022)."""
    known = labels.max() + 1
    held = np.eye(known + 1, dtype=np.float32)[labels]
    means = (held.T @ labelled / np.maximum(held.sum(0), 1)[:, None])[:known]
    best = (math.inf, np.zeros(len(pool), int))
    for _ in range(_STARTS):
        spread = squared_distances(pool, means).min(1).astype(float) + 1e-12  # k-means++ from the class means
        centres, clusters = np.vstack([means, pool[rng.choice(len(pool), p=spread / spread.sum())]]), None
        for _ in range(100):
            distances = squared_distances(pool, centres)
            if clusters is not None and (distances.argmin(1) == clusters).all():
                break
            clusters = distances.argmin(1)
            members = np.vstack([held, np.eye(known + 1, dtype=np.float32)[clusters]])
            sizes = members.sum(0)[:, None]
            centres = np.where(sizes > 0, members.T @ np.vstack([labelled, pool]) / np.maximum(sizes, 1), centres)
        assert clusters is not None
        inertia = float(distances.min(1).sum() + np.square(labelled - centres[labels]).sum())
        best = min(best, (inertia, clusters), key=lambda trial: trial[0])
    return best[1]


class _Region:
    """A KDE, samples from it, and the density that bounds its highest-density region."""

    def __init__(self, points: np.ndarray, seed: int) -> None:
        self._density = KernelDensity(bandwidth="silverman").fit(points)
        self.samples = self._density.sample(_MONTE_CARLO, random_state=seed)
        self._level = np.quantile(self._density.score_samples(self.samples), 1 - _HDR_MASS)

    def holds(self, other: "_Region") -> float:
        return min(1.0, float((self._density.score_samples(other.samples) >= self._level).mean()) / _HDR_MASS)


def kde_containment(cluster: np.ndarray, classes: Sequence[np.ndarray], seed: int = 0) -> np.ndarray:
    """With each class, the larger of the two directions."""
    found = _Region(cluster, seed)
    regions = [_Region(points, seed) if len(points) else None for points in classes]
    return np.array([max(found.holds(known), known.holds(found)) if known else 0.0 for known in regions])


@dataclass
class Decision:
    clusters: np.ndarray  # of the pool
    free: np.ndarray  # a mask of the pool
    containment: float
    nearest: int
    plane: np.ndarray  # t-SNE of the labelled points, then the pool


def decide_block(labelled: np.ndarray, labels: np.ndarray, pool: np.ndarray, seed: int) -> Decision:
    with seeded(seed) as rng:
        clusters = guided_k_means(labelled, labels, pool, rng)
        everything, free = np.vstack([labelled, pool]), clusters > labels.max()
        plane = TSNE(perplexity=min(_PERPLEXITY, len(everything) - 1), random_state=seed).fit_transform(everything)
        if free.sum() < 2:
            return Decision(clusters, free, 1.0, 0, plane)
        known = [plane[: len(labels)][labels == label] for label in range(labels.max() + 1)]
        scores = kde_containment(plane[len(labels) :][free], known, seed)
    return Decision(clusters, free, float(scores.max()), int(scores.argmax()), plane)


def halves(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of a random half of each class."""
    first = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        first[rows[: -(-len(rows) // 2)]] = True
    return first


class BlockwiseDiscovery:
    """The paper's deployment: each block of 100 joins the unlabelled known windows, and is judged afresh."""

    def __init__(
        self,
        spec: SignalSpec,
        embed: Callable[[np.ndarray], np.ndarray],
        known: WindowSet,
        labelled: np.ndarray,
        threshold: float = THRESHOLD,
    ) -> None:
        self.animals: dict[str, str | None] = {}
        self._spec, self._embed, self._names, self._threshold = spec, embed, known.classes, threshold
        points = embed(known.values)
        self._labelled, self._labels, self._known_pool = points[labelled], known.labels[labelled], points[~labelled]
        self._waiting: dict[str, np.ndarray] = {}

    @classmethod
    def for_bundle(cls, bundle: Bundle, model: Model | None) -> "BlockwiseDiscovery":
        """The known windows are the model's sample, or without it the bundle's examples."""
        runtime = choose_runtime(list(bundle.networks))
        run, inputs = open_runtime(runtime, bundle.networks[RUNTIMES[runtime][0]]), Inputs(bundle.manifest.inputs)
        if model and (model.description.signal, model.description.classes) != (bundle.signal, bundle.manifest.classes):
            raise UserError("--model is not the model that this bundle was exported from")
        known = (
            model.sample[model.sample.labelled]
            if model
            else WindowSet.of(bundle.signal, bundle.manifest.classes, bundle.examples, bundle.example_labels)
        )

        def logits(windows: np.ndarray) -> np.ndarray:
            return run(inputs(Motion(bundle.signal, windows.astype(np.float32))))[0]

        return cls(bundle.signal, logits, known, halves(known.labels, np.random.default_rng(0)))

    def observe(self, tag: str, records: np.ndarray) -> list[CandidateGrowth]:
        waiting = np.concatenate([self._waiting.get(tag, records[:0]), records], dtype=records.dtype)
        whole = len(waiting) // BLOCK * BLOCK
        self._waiting[tag] = waiting[whole:]
        return [growth for at in range(0, whole, BLOCK) for growth in self._judge(tag, waiting[at : at + BLOCK])]

    def release(self, tag: str) -> list[CandidateGrowth]:
        rest = self._waiting.pop(tag, None)
        return self._judge(tag, rest) if rest is not None and len(rest) else []

    def _judge(self, tag: str, block: np.ndarray) -> list[CandidateGrowth]:
        pool = np.vstack([self._known_pool, self._embed(block["window"].astype(np.float32))])
        decision = decide_block(self._labelled, self._labels, pool, 0)
        members = block[decision.free[len(self._known_pool) :]]
        if decision.containment >= self._threshold or not len(members):
            return []
        candidate = Candidate.open(self._spec, tag, members)
        candidate.add(tag, self.animals.get(tag), members)
        candidate.containment, candidate.nearest = round(decision.containment, 3), self._names[decision.nearest]
        return [CandidateGrowth(candidate, tag, members)]
