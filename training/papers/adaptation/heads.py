"""The adaptation paper's stages that change only the target's head: D-PST, k-means and nearest centroid.

Each returns a new network, whose encoder is the given one's.
"""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch.nn import functional

from ethoedge.inference.labels import decide, probabilities
from ethoedge.training.fitting import on_device
from ethoedge.training.network import Network
from ethoedge.training.papers.adaptation.batches import BatchSource, Domains
from ethoedge.training.papers.adaptation.preprocessing import NetworkExamples
from ethoedge.training.papers.adaptation.stage_loop import StageSchedule, run_stage
from ethoedge.training.papers.adaptation.stages import working_copy

SELF_TRAINING = StageSchedule(title="D-PST", learning_rate=1e-5, epochs=10, patience=7)
K_MEANS_HEAD = StageSchedule(title="Head", learning_rate=1e-2, epochs=20, patience=20)  # ours; it gives none

PSEUDO_LABELS = 10  # in all
_RAREST_THRESHOLD = 0.6  # the confidence that a pseudo-label needs, as its class's count nears zero
_COMMONEST_THRESHOLD = 0.95
_K_MEANS_STARTS = 3
_CENTROID_SHARPNESS = 4  # Logits are distances in units of the pool's variance over this.


def pick_pseudo_labels(chances: np.ndarray) -> np.ndarray:
    """D-PST's rows, the most confident first.

    The commoner a class is among the predictions, the more confidence it needs. None takes more than an even share
    of `PSEUDO_LABELS`, rounded up.

    Args:
        chances: (windows, classes) for the pool.
    """
    predicted = chances.argmax(1)
    confidence = chances.max(1)
    counts = np.bincount(predicted)
    thresholds = np.interp(counts / counts.max(), (0, 1), (_RAREST_THRESHOLD, _COMMONEST_THRESHOLD))
    ranked = np.argsort(-confidence, kind="stable")
    passing = ranked[confidence[ranked] >= thresholds[predicted[ranked]]]
    class_cap = math.ceil(PSEUDO_LABELS / chances.shape[1])
    by_class = [passing[predicted[passing] == label][:class_cap] for label in range(len(counts))]
    return passing[np.isin(passing, np.concatenate(by_class))][:PSEUDO_LABELS]


def self_train(network: Network, domains: Domains) -> Network:
    """D-PST: `network` labels a few windows of the pool of `domains`, once, and its head is refined on them."""
    network = working_copy(network)
    multi_label = domains.pool.multi_label
    logits, embeddings = network.infer(domains.pool.inputs)
    chances = probabilities(logits, multi_label)
    rows = pick_pseudo_labels(chances)
    if not len(rows):
        return network
    examples = NetworkExamples(inputs=[embeddings[rows]], targets=decide(chances[rows], multi_label))
    pseudo = BatchSource(examples, multi_label)
    head = nn.Sequential(network.dropout, network.head)

    def loss(progress: float) -> Tensor:
        batch = pseudo.draw()
        return pseudo.loss(head(*batch.inputs), batch.targets)

    return run_stage(
        network,
        loss,
        SELF_TRAINING,
        trained=head,
        epoch_rows=len(pseudo),
        validation=domains.target_validation,
        step_cap=domains.step_cap,
    )


def k_means_head(network: Network, domains: Domains, seed: int) -> Network:
    """Cluster the pool, match clusters to classes one to one, and retrain only the head.

    Args:
        network: The network after DANN.
        domains: The pool. Labelled target windows, if it has any, vote on each cluster's class (the paper's
            sparse-label setting); with none, the network's predictions do (its unsupervised one).
        seed: For k-means.
    """
    network = working_copy(network)
    logits, embeddings = network.infer(domains.pool.inputs)
    classes = logits.shape[1]
    one_hot = np.eye(classes)
    clusters = KMeans(min(classes, len(embeddings)), n_init=_K_MEANS_STARTS, random_state=seed).fit(embeddings)

    # (clusters, classes). The network's own predictions add up to less than one vote, so labels overrule them.
    votes = one_hot[clusters.labels_].T @ decide(logits, multi_label=False) / (len(logits) + 1)
    if len(domains.target):
        _, labelled_embeddings = network.infer(domains.target.inputs)
        votes += one_hot[clusters.predict(labelled_embeddings)].T @ domains.target.targets.cpu().numpy()
    _, class_of_cluster = linear_sum_assignment(votes, maximize=True)
    targets = one_hot[class_of_cluster[clusters.labels_]].astype(bool)
    pseudo = BatchSource(NetworkExamples(inputs=[embeddings], targets=targets), domains.pool.multi_label)
    cross_entropy = functional.binary_cross_entropy_with_logits if pseudo.multi_label else functional.cross_entropy

    def loss(progress: float) -> Tensor:
        batch = pseudo.draw()
        return cross_entropy(network.head(*batch.inputs), batch.targets)

    return run_stage(
        network,
        loss,
        K_MEANS_HEAD,
        trained=network.head,
        epoch_rows=len(pseudo),
        validation=None,
        step_cap=domains.step_cap,
    )


def nearest_centroid_head(network: Network, domains: Domains) -> Network:
    """Give each window the class of the nearest centroid. No label is used.

    Args:
        network: The source network. A class's centroid is the mean embedding, weighted by its chances of that class.
        domains: Only its pool is read.
    """
    network = working_copy(network)
    logits, embeddings = network.infer(domains.pool.inputs)
    chances = probabilities(logits, domains.pool.multi_label)
    centroids = chances.T @ embeddings / (chances.sum(0)[:, None] + 1e-9)  # (classes, embedding)

    # -|z - c|² / 2 is linear in z, less a term that all classes share. The pool's middle gets a logit of zero.
    spread = embeddings.var(0).sum() / _CENTROID_SHARPNESS
    middle = embeddings.mean(0)
    weight, bias = on_device(
        (centroids - middle) / spread, (np.square(middle).sum() - np.square(centroids).sum(1)) / 2 / spread
    )
    network.head.load_state_dict({"weight": weight, "bias": bias})
    return network
