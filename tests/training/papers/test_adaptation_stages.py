"""The adaptation paper's stages, on three blobs in eight dimensions."""

import copy

import numpy as np
import pytest
import torch

from ethoedge.inference.inputs import as_sequence
from ethoedge.inference.labels import probabilities
from ethoedge.training.fitting import seeded
from ethoedge.training.network import Architecture, Network
from ethoedge.training.papers.adaptation import heads, stages
from ethoedge.training.papers.adaptation.batches import BatchSource, Domains
from ethoedge.training.papers.adaptation.preprocessing import NetworkExamples

LABELS = np.arange(300) % 3


def blobs(seed, *, shift=0.0, labels=LABELS):
    """Blob n lies along axis n. `shift` moves all three along the last axes, as another species might."""
    vectors = 3 * np.eye(8)[LABELS] + np.random.default_rng(seed).normal(0, 0.4, (len(LABELS), 8))
    vectors[:, 5:] += shift
    examples = NetworkExamples(inputs=[as_sequence(vectors)], targets=labels[:, None] == np.arange(3))
    return BatchSource(examples, multi_label=False)


def domains_of(*, shift=0.0, labels=LABELS, step_cap=60):
    return Domains(
        source=blobs(0),
        target=blobs(1, shift=shift, labels=labels),
        target_validation=blobs(2, shift=shift, labels=labels),
        pool=blobs(1, shift=shift, labels=np.full(len(LABELS), -1)),
        step_cap=step_cap,
    )


def new_network():
    return Network(Architecture(encoder="cnn1d", channels=8, steps=1, features=0, classes=3, width=16, stem=False))


def chances_of(network, data):
    logits, _ = network.infer(data.inputs)
    return probabilities(logits, False)


def accuracy(network, data, labels=LABELS):
    return (chances_of(network, data).argmax(1) == labels).mean()


def changed_weights(before, after):
    return {name for name, tensor in before.state_dict().items() if not torch.equal(tensor, after.state_dict()[name])}


@pytest.fixture(autouse=True)
def _seeded():
    with seeded(0):
        yield


@pytest.fixture(scope="module")
def trained():
    with seeded(0):
        return stages.transfer(new_network(), blobs(0), blobs(3), step_cap=300)


@pytest.fixture(scope="module")
def biased(trained):
    """Its embeddings are sound, but its head calls four in ten windows of the second class the first."""
    network = copy.deepcopy(trained)
    logits, _ = network.infer(blobs(1).inputs)
    leads = (logits[:, 1] - logits[:, 0])[LABELS == 1]
    network.head.bias.data[1] -= float(np.quantile(leads, 0.4))
    assert accuracy(network, blobs(4)) < 0.9
    return network


def test_dpst_changes_the_head_and_nothing_else(trained):
    refined = heads.self_train(trained, domains_of().without_target_labels())
    assert changed_weights(trained, refined) == {"head.weight", "head.bias"}


def test_dpst_grows_surer_of_its_pseudo_labels(trained):
    domains = domains_of().without_target_labels()
    before = chances_of(trained, domains.pool)
    rows = heads.pick_pseudo_labels(before)
    after = chances_of(heads.self_train(trained, domains), domains.pool)
    assert len(rows) > 0
    assert (after[rows, before[rows].argmax(1)] > before[rows].max(1)).all()


def test_dpst_takes_ten_windows_in_all_and_caps_each_class():
    # Three classes with six windows each, so the cap is four. The third class is the least confident.
    confidence = np.linspace(0.999, 0.96, 18)
    chances = np.where(np.repeat(np.eye(3), 6, axis=0), confidence[:, None], 0.0)
    assert heads.pick_pseudo_labels(chances).tolist() == [0, 1, 2, 3, 6, 7, 8, 9, 12, 13]


def test_dpst_asks_more_confidence_of_a_commoner_class():
    # With counts of 8 and 4, the thresholds are 0.95 and halfway from 0.6 to that: 0.775.
    common = [[0.96, 0.04]] + [[0.94, 0.06]] * 7
    rare = [[0.23, 0.77], [0.22, 0.78], [0.1, 0.9], [0.4, 0.6]]
    assert heads.pick_pseudo_labels(np.array(common + rare)).tolist() == [0, 10, 9]


def test_the_k_means_head_mends_a_biased_head_without_labels(biased):
    mended = heads.k_means_head(biased, domains_of().without_target_labels(), seed=0)
    assert accuracy(mended, blobs(4)) > 0.98
    assert changed_weights(biased, mended) == {"head.weight", "head.bias"}


def test_labels_name_the_k_means_clusters_where_they_are_allowed(trained):
    renamed = (LABELS + 1) % 3
    network = heads.k_means_head(trained, domains_of(labels=renamed, step_cap=None), seed=0)
    assert accuracy(network, blobs(4), renamed) > 0.98


def test_the_centroid_head_picks_the_nearest_centroid_and_heeds_no_label(biased):
    domains = domains_of(labels=(LABELS + 1) % 3)
    mended = heads.nearest_centroid_head(biased, domains)
    _, embeddings = biased.infer(domains.pool.inputs)
    centroids = [np.average(embeddings, 0, weights) for weights in chances_of(biased, domains.pool).T]
    nearest = [np.argmin([np.linalg.norm(point - centroid) for centroid in centroids]) for point in embeddings]
    assert chances_of(mended, domains.pool).argmax(1).tolist() == nearest
    assert accuracy(mended, blobs(4)) > 0.98
