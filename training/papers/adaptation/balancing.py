"""The adaptation paper's cleaning and class balancing, on vectors with (rows, classes) targets."""

import numpy as np
import torch
from imblearn.under_sampling import EditedNearestNeighbours, TomekLinks
from scipy.stats import chi2
from sklearn.cluster import MiniBatchKMeans
from sklearn.covariance import LedoitWolf
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import NearestNeighbors
from sklearn.random_projection import SparseRandomProjection
from torch import nn

from ethoedge.training.fitting import device, on_device

MAX_SYNTHETIC = 0.2
GAN_STEPS = 800
_PROTECTED = 20  # A class this small is never cleaned: its neighbours are bound to outvote it.
_PROJECTED, _OUTLIER_LEVEL = 10, 0.999
_NOISE, _HIDDEN, _GAN_BATCH, _CRITIC_UPDATES, _PENALTY = 32, 128, 256, 5, 10.0
_MAX_CENTRES = 512


def label_sets(targets: np.ndarray) -> np.ndarray:
    return np.unique(targets, axis=0, return_inverse=True)[1].ravel()


def _sparing(kept: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Keep all of a class that would be left too small."""
    return kept | (np.bincount(sets, kept)[sets] < _PROTECTED)


def mahalanobis_inliers(vectors: np.ndarray, targets: np.ndarray, seed: int) -> np.ndarray:
    sets, kept = label_sets(targets), np.ones(len(vectors), bool)
    projected = SparseRandomProjection(min(_PROJECTED, vectors.shape[1]), random_state=seed).fit_transform(vectors)
    for rows in (sets == number for number in np.flatnonzero(np.bincount(sets) > _PROTECTED)):
        kept[rows] = LedoitWolf().fit(projected[rows]).mahalanobis(projected[rows]) <= chi2.ppf(
            _OUTLIER_LEVEL, projected.shape[1]
        )
    return _sparing(kept, sets)


def _kept_by(sampler: EditedNearestNeighbours | TomekLinks, vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    sets = label_sets(targets)
    if sets.max() == 0 or len(sets) <= _PROTECTED:
        return np.ones(len(sets), bool)
    sampler.fit_resample(vectors, sets)
    return _sparing(np.isin(np.arange(len(sets)), sampler.sample_indices_), sets)


def edited_neighbours(vectors: np.ndarray, targets: np.ndarray, seed: int = 0) -> np.ndarray:
    return _kept_by(EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode"), vectors, targets)


def without_tomek_links(vectors: np.ndarray, targets: np.ndarray, seed: int = 0) -> np.ndarray:
    return _kept_by(TomekLinks(sampling_strategy="all"), vectors, targets)


def class_target(targets: np.ndarray) -> int:
    counts = targets.sum(0)
    return round(float(np.exp(np.log(counts[counts > 0]).mean())))


def shortfall(targets: np.ndarray) -> np.ndarray:
    """How many synthetic rows each class may get."""
    counts = targets.sum(0)
    return np.clip(class_target(targets) - counts, 0, MAX_SYNTHETIC * counts).astype(int)


def prototypes(vectors: np.ndarray, targets: np.ndarray, goal: int, seed: int) -> np.ndarray:
    """Shrink each label set whose rarest label passes the goal to the real rows nearest its k-means centres."""
    sets, counts, kept = label_sets(targets), targets.sum(0), []
    for number in range(sets.max() + 1):
        rows = np.flatnonzero(sets == number)
        wanted = max(1, round(len(rows) * goal / counts[targets[rows[0]]].min()))
        if wanted >= len(rows):
            kept.append(rows)
            continue
        # k-means is quadratic when k grows with the rows, so a large class is clustered in random parts.
        for part in np.array_split(np.random.default_rng(seed).permutation(rows), -(-wanted // _MAX_CENTRES)):
            means = MiniBatchKMeans(max(1, wanted * len(part) // len(rows)), init="random", n_init=1, random_state=seed)
            kept.append(part[pairwise_distances_argmin(means.fit(vectors[part]).cluster_centers_, vectors[part])])
    return np.unique(np.concatenate(kept))


def mlsmote(vectors: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate between a minority label's neighbours, and give each new row their majority labels (Charte, 2015)."""
    made, labels = [vectors[:0]], [targets[:0]]
    for rows, count in zip(targets.T, shortfall(targets)):
        if count:
            own, own_targets = vectors[rows], targets[rows]
            seeds = rng.integers(len(own), size=count)
            near = NearestNeighbors(n_neighbors=min(6, len(own))).fit(own).kneighbors(own[seeds], return_distance=False)
            partners = near[np.arange(count), rng.integers(1, near.shape[1], count)]
            made.append(own[seeds] + rng.random((count, 1), np.float32) * (own[partners] - own[seeds]))
            labels.append(own_targets[near].mean(1) > 0.5)
    return np.concatenate(made), np.concatenate(labels)


def _perceptron(inputs: int, outputs: int, dropout: float) -> nn.Module:
    hidden = [(nn.Linear(size, _HIDDEN), nn.LeakyReLU(0.2), nn.Dropout(dropout)) for size in (inputs, _HIDDEN)]
    return nn.Sequential(*hidden[0], *hidden[1], nn.Linear(_HIDDEN, outputs)).to(device())


def cwgan_gp(vectors: np.ndarray, targets: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Minority rows from a class-conditional Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017)."""
    wanted = np.repeat(np.eye(targets.shape[1], dtype=bool), shortfall(targets), axis=0)
    if not len(wanted):
        return vectors[:0], wanted
    minority = targets[:, wanted.any(0)].any(1)
    real, conditions, asked = on_device(vectors[minority], targets[minority], wanted)
    generator = _perceptron(_NOISE + targets.shape[1], vectors.shape[1], 0.0)
    critic = _perceptron(vectors.shape[1] + targets.shape[1], 1, 0.2)
    for_generator, for_critic = (
        torch.optim.Adam(n.parameters(), 1e-4, (0.0, 0.9), fused=True) for n in (generator, critic)
    )

    def generate(classes: torch.Tensor) -> torch.Tensor:
        return generator(torch.cat([torch.randn(len(classes), _NOISE, device=real.device), classes], 1))

    for _ in range(steps):
        for rows in torch.randint(len(real), (_CRITIC_UPDATES, _GAN_BATCH), device=real.device):
            true, classes = real[rows], conditions[rows]
            fake = generate(classes).detach()
            between = torch.lerp(true, fake, torch.rand(_GAN_BATCH, 1, device=real.device)).requires_grad_()
            on_true, on_fake, on_between = (critic(torch.cat([batch, classes], 1)) for batch in (true, fake, between))
            slope = torch.autograd.grad(on_between.sum(), between, create_graph=True)[0].norm(dim=1)
            for_critic.zero_grad()
            (on_fake.mean() - on_true.mean() + _PENALTY * (slope - 1).square().mean()).backward()
            for_critic.step()
        for_generator.zero_grad()
        (-critic(torch.cat([generate(classes), classes], 1)).mean()).backward()
        for_generator.step()
    return generate(asked).detach().cpu().numpy(), wanted
