"""The adaptation paper's last stages: D-PST, and the k-means and nearest-centroid heads. Each returns a new network."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from torch import Tensor

from ethoedge.inference.labels import decide, probabilities
from ethoedge.training.fitting import on_device
from ethoedge.training.network import Network
from ethoedge.training.papers.adaptation.batches import BatchSource, Domains
from ethoedge.training.papers.adaptation.preprocessing import NetworkExamples
from ethoedge.training.papers.adaptation.stage_loop import StageSchedule, run_stage
from ethoedge.training.papers.adaptation.stages import supervised_loss_on, working_copy

SELF_TRAINING = StageSchedule(title="D-PST", learning_rate=1e-5, epochs=10, patience=7)
K_MEANS_HEAD = StageSchedule(title="Head", learning_rate=1e-2, epochs=20, patience=20)  # ours; it gives none

_PSEUDO_LABELS_PER_CLASS = 10
_RAREST_THRESHOLD = 0.6  # the confidence that a pseudo-label needs, as its class's count nears zero
_COMMONEST_THRESHOLD = 0.95
_K_MEANS_STARTS = 3
_CENTROID_SHARPNESS = 4  # Logits are distances in units of the pool's variance over this.


def pick_pseudo_labels(chances: np.ndarray) -> np.ndarray:
    """D-PST's rows: each class's most confident, under a cap, with a higher threshold the commoner it is.

    Args:
        chances: (windows, classes) for the pool.
    """
    predicted = chances.argmax(1)
    confidence = chances.max(1)
    counts = np.bincount(predicted)
    thresholds = np.interp(counts / counts.max(), (0, 1), (_RAREST_THRESHOLD, _COMMONEST_THRESHOLD))
    ranked = np.argsort(-confidence, kind="stable")
    passing = ranked[confidence[ranked] >= thresholds[predicted[ranked]]]
    by_class = [passing[predicted[passing] == label][:_PSEUDO_LABELS_PER_CLASS] for label in range(len(counts))]
    return np.concatenate(by_class)


def self_train(network: Network, domains: Domains) -> Network:
    """D-PST: `network` labels the pool of `domains` once, and is refined with no domain loss."""
    network = working_copy(network)
    multi_label = domains.pool.multi_label
    logits, _ = network.infer(domains.pool.inputs)
    chances = probabilities(logits, multi_label)
    rows = pick_pseudo_labels(chances)
    if not len(rows):
        return network
    inputs = [values[rows].cpu().numpy() for values in domains.pool.inputs]
    pseudo = BatchSource(NetworkExamples(inputs=inputs, targets=decide(chances[rows], multi_label)), multi_label)
    return run_stage(
        network,
        supervised_loss_on(network, pseudo),
        SELF_TRAINING,
        trained=network,
        epoch_rows=len(pseudo),
        validation=domains.target_validation,
        step_cap=domains.step_cap,
    )


def k_means_head(network: Network, domains: Domains, seed: int) -> Network:
    """Cluster the pool, match clusters to classes one to one, and retrain only the head.

    Args:
        network: The network after DANN.
        domains: The pool, and any labelled target windows, which vote on each cluster's class.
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

    def loss(progress: float) -> Tensor:
        batch = pseudo.draw()
        return pseudo.loss(network.head(*batch.inputs), batch.targets)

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
    """Centroids come from the labels in `domains`, or from the predictions of `network` for a class with none."""
    network = working_copy(network)
    logits, embeddings = network.infer(domains.pool.inputs)
    chances = probabilities(logits, domains.pool.multi_label)
    centroids = chances.T @ embeddings / (chances.sum(0)[:, None] + 1e-9)  # (classes, embedding)
    if len(domains.target):
        targets = domains.target.targets.cpu().numpy()
        _, labelled = network.infer(domains.target.inputs)
        centroids[targets.any(0)] = (targets.T @ labelled / np.maximum(targets.sum(0), 1)[:, None])[targets.any(0)]

    # -|z - c|² / 2 is linear in z, less a term that all classes share. The pool's middle gets a logit of zero.
    spread = embeddings.var(0).sum() / _CENTROID_SHARPNESS
    middle = embeddings.mean(0)
    weight, bias = on_device(
        (centroids - middle) / spread, (np.square(middle).sum() - np.square(centroids).sum(1)) / 2 / spread
    )
    network.head.load_state_dict({"weight": weight, "bias": bias})
    return network
