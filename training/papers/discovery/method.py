"""The discovery paper's method: embed, cluster with one free cluster, and judge that cluster on a t-SNE plane."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.manifold import TSNE

from ethoedge.analysis.window_set import WindowSet
from ethoedge.core.errors import UserError
from ethoedge.core.progress import task
from ethoedge.discovery.candidates import Candidate
from ethoedge.discovery.tag_searches import CandidateGrowth
from ethoedge.inference.bundle import Bundle
from ethoedge.inference.inputs import Inputs
from ethoedge.inference.runtimes import RUNTIMES, choose_runtime, open_runtime
from ethoedge.signals.features import Motion
from ethoedge.signals.spec import SignalSpec
from ethoedge.training.encoders import PAPER_TCN
from ethoedge.training.fitting import device, on_device, prepare, seeded
from ethoedge.training.model import Model
from ethoedge.training.network import Network
from ethoedge.training.papers.discovery.clustering import guided_k_means
from ethoedge.training.papers.discovery.containment import kde_containment
from ethoedge.training.supervised import PAPER_TCN_INPUTS, Recipe, assemble, fit_model, paper_tcn_architecture

THRESHOLD = 0.3  # A free cluster whose containment is below this is a new behaviour.
BLOCK = 100  # windows that are judged together
_LEARNING_RATE = 3e-4
_PERPLEXITY = 30
_LEAST_FREE_POINTS = 2  # for a density

# From (windows, channels, samples) to (windows, dimensions).
Embedder = Callable[[np.ndarray], np.ndarray]


def train_encoder(data: WindowSet, encoder: str, epochs: int, seed: int) -> Model:
    """Train the network whose outputs are clustered.

    Args:
        data: Labelled windows of the known classes.
        encoder: The paper's TCN gets whole-set batches, plain cross-entropy and no augmentation. Any other encoder
            trains as in `train`.
        epochs: For another encoder, its steps.
        seed: For the first weights and the dropout.
    """
    if encoder != PAPER_TCN:
        return fit_model(data, Recipe(encoder=encoder, seed=seed, steps=epochs))
    with seeded(seed), task("Training the paper's TCN", epochs) as progress:
        inputs = prepare(data.spec, PAPER_TCN_INPUTS, data.values)
        network = Network(paper_tcn_architecture(inputs, len(data.classes))).to(device())
        windows, targets = on_device(*inputs, data.targets)
        optimiser = torch.optim.AdamW(network.parameters(), lr=_LEARNING_RATE)
        for _ in range(epochs):
            optimiser.zero_grad()
            logits, _embeddings = network(windows)
            torch.nn.functional.cross_entropy(logits, targets).backward()
            optimiser.step()
            progress.advance()
    return assemble(data, network, PAPER_TCN_INPUTS, multi_label=False, method="discovery paper", epochs=epochs)


def halves(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A (windows,) mask of half of each class in `labels`, rounded up, that `rng` draws."""
    chosen = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        chosen[rows[: math.ceil(len(rows) / 2)]] = True
    return chosen


@dataclass
class PoolDecision:
    """What the method makes of a pool of unlabelled points."""

    clusters: np.ndarray  # (pool,)
    free: np.ndarray  # (pool,): whether each point is in the free cluster
    containment: float  # of the free cluster, with the class that gives the highest
    nearest: int  # that class
    plane: np.ndarray  # (labelled points + pool, 2): t-SNE of the labelled points, then the pool


def decide_pool(labelled: np.ndarray, labels: np.ndarray, pool: np.ndarray, seed: int) -> PoolDecision:
    """Cluster a pool, and measure how far a known class contains the free cluster.

    Args:
        labelled: (labelled points, dimensions).
        labels: (labelled points,): their classes, counted from 0.
        pool: (pool, dimensions).
        seed: For the clustering, t-SNE and the containment's samples.
    """
    classes = labels.max() + 1
    with seeded(seed) as rng:
        clusters = guided_k_means(labelled, labels, pool, rng)
        free = clusters == classes
        points = np.vstack([labelled, pool])
        plane = TSNE(perplexity=min(_PERPLEXITY, len(points) - 1), random_state=seed).fit_transform(points)
        if free.sum() < _LEAST_FREE_POINTS:
            return PoolDecision(clusters=clusters, free=free, containment=1.0, nearest=0, plane=plane)
        labelled_on_plane = plane[: len(labelled)]
        pool_on_plane = plane[len(labelled) :]
        each_class = [labelled_on_plane[labels == label] for label in range(classes)]
        scores = kde_containment(pool_on_plane[free], each_class, seed)
    return PoolDecision(
        clusters=clusters, free=free, containment=float(scores.max()), nearest=int(scores.argmax()), plane=plane
    )


class BlockwiseDiscovery:
    """The paper's deployment: each block of a tag's windows joins the unlabelled known windows, and is judged afresh.

    A candidate's members are the records as they were given, with whatever `serial` they had.

    Attributes:
        animals: Who wears each tag now.
    """

    def __init__(
        self, spec: SignalSpec, embed: Embedder, known: WindowSet, labelled: np.ndarray, threshold: float = THRESHOLD
    ) -> None:
        """Embed the known windows.

        Args:
            spec: The signal of all windows.
            embed: Makes the points that are clustered.
            known: Windows of the known classes.
            labelled: (known windows,): whether each keeps its label. The rest join every block's pool.
            threshold: The containment below which the free cluster is a candidate.
        """
        self.animals: dict[str, str | None] = {}
        self._spec = spec
        self._embed = embed
        self._class_names = known.classes
        self._threshold = threshold
        points = embed(known.values)
        self._labelled_points = points[labelled]
        self._labels = known.labels[labelled]
        self._known_pool = points[~labelled]
        self._waiting: dict[str, np.ndarray] = {}  # each tag's records that do not yet fill a block

    @classmethod
    def for_bundle(cls, bundle: Bundle, model: Model | None) -> "BlockwiseDiscovery":
        """The method on the logits of a bundle's network.

        Args:
            bundle: Its examples are the known windows, unless there is a model.
            model: The one that the bundle was exported from, whose sample has many more known windows.
        """
        embed = _logits_of(bundle)
        if model is None:
            known = WindowSet.of(bundle.signal, bundle.manifest.classes, bundle.examples, bundle.example_labels)
        elif model.description.signal == bundle.signal and model.description.classes == bundle.manifest.classes:
            known = model.sample[model.sample.labelled]
        else:
            raise UserError("--model is not the model that this bundle was exported from")
        return cls(bundle.signal, embed, known, labelled=halves(known.labels, np.random.default_rng(0)))

    def observe(self, tag: str, records: np.ndarray) -> list[CandidateGrowth]:
        """Take the next `records` of a `tag`, and judge each block that they complete."""
        earlier = self._waiting.get(tag, records[:0])
        waiting = np.concatenate([earlier, records], dtype=records.dtype)
        grown = []
        while len(waiting) >= BLOCK:
            grown += self._judge(tag, waiting[:BLOCK])
            waiting = waiting[BLOCK:]
        self._waiting[tag] = waiting
        return grown

    def release(self, tag: str) -> list[CandidateGrowth]:
        """Finish with a `tag`, judging its last records as a short block."""
        rest = self._waiting.pop(tag, None)
        if rest is None or not len(rest):
            return []
        return self._judge(tag, rest)

    def _judge(self, tag: str, block: np.ndarray) -> list[CandidateGrowth]:
        pool = np.vstack([self._known_pool, self._embed(block["window"].astype(np.float32))])
        decision = decide_pool(self._labelled_points, self._labels, pool, seed=0)
        members = block[decision.free[len(self._known_pool) :]]
        if decision.containment >= self._threshold or not len(members):
            return []
        candidate = Candidate.open(self._spec, tag, members)
        candidate.add(tag, self.animals.get(tag), members)
        candidate.containment = round(decision.containment, 3)
        candidate.nearest = self._class_names[decision.nearest]
        return [CandidateGrowth(candidate=candidate, tag=tag, members=members)]


def _logits_of(bundle: Bundle) -> Embedder:
    runtime = choose_runtime(list(bundle.networks))
    run = open_runtime(runtime, bundle.networks[RUNTIMES[runtime].format])
    to_inputs = Inputs(bundle.manifest.inputs)

    def embed(windows: np.ndarray) -> np.ndarray:
        logits, _embeddings = run(to_inputs(Motion(bundle.signal, windows.astype(np.float32))))
        return logits

    return embed
