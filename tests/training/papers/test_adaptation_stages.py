"""The adaptation paper's stages, on three blobs in eight dimensions."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from ethoedge.inference.inputs import as_sequence
from ethoedge.inference.labels import probabilities
from ethoedge.training.fitting import seeded
from ethoedge.training.network import Architecture, Network
from ethoedge.training.papers.adaptation import heads, losses, stages
from ethoedge.training.papers.adaptation.batches import BatchSource, Domains
from ethoedge.training.papers.adaptation.preprocessing import NetworkExamples
from ethoedge.training.papers.adaptation.stage_loop import StageSchedule, run_stage

LABELS = np.arange(300) % 3
SHIFT = 1.5  # between the species, where a test has one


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


def test_rare_classes_weigh_more_by_the_root_of_their_rarity():
    targets = np.repeat(np.eye(3, dtype=bool), [16, 4, 0], axis=0)
    data = BatchSource(NetworkExamples(inputs=[], targets=targets), multi_label=False)
    assert data.class_weights[:2].tolist() == pytest.approx([2 / 3, 4 / 3])


def test_the_learning_rate_warms_up_and_falls_along_a_cosine():
    schedule = StageSchedule(title="", learning_rate=2.0, epochs=1, patience=1, warm_up_share=0.1)
    assert [schedule.rate_at(step, 60) for step in (0, 20, 30, 40)] == pytest.approx([1 / 3, 1.5, 1, 0.5])


def test_a_stage_stops_when_validation_worsens_and_keeps_its_best_epoch():
    network = new_network()
    wrong_labels = blobs(2, labels=(LABELS + 1) % 3)  # The more it learns, the worse these fare.
    learn = stages.supervised_loss_on(network, blobs(0))
    biases = []

    def loss(progress):
        biases.append(network.head.bias.tolist())
        return learn(progress)

    schedule = StageSchedule(title="", learning_rate=0.01, epochs=50, patience=3)
    run_stage(network, loss, schedule, trained=network, epoch_rows=1, validation=wrong_labels, step_cap=None)
    assert len(biases) == 40  # the best epoch and three more, of ten steps each
    assert network.head.bias.tolist() == biases[10]


def test_transfer_learns_the_source(trained):
    assert accuracy(trained, blobs(4)) > 0.98 > accuracy(new_network(), blobs(4))


@pytest.fixture
def quick_stages(monkeypatch):
    """At the paper's rates, these stages need thousands of steps to show."""
    monkeypatch.setattr(stages, "ALIGNMENT", replace(stages.ALIGNMENT, learning_rate=1e-2))
    monkeypatch.setattr(stages, "FINE_TUNING", replace(stages.FINE_TUNING, learning_rate=1e-2))


def test_fine_tuning_and_dann_learn_what_only_the_targets_labels_say(trained, quick_stages):
    renamed = (LABELS + 1) % 3
    domains = domains_of(labels=renamed)
    assert accuracy(stages.fine_tune(trained, domains), blobs(4), renamed) > 0.95
    assert accuracy(stages.align(trained, domains, "dann", 0.2), blobs(4), renamed) > 0.95
    assert accuracy(stages.align(trained, domains, "dann", 0.0), blobs(4)) > 0.95


@pytest.fixture(scope="module")
def aligned_by(trained):
    """Gives the network after an alignment with no target labels. The one called "nothing" has no loss of its own."""

    @cache
    def align(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(losses.ALIGNMENTS, "nothing", lambda batches: 0.0)
            patch.setattr(stages, "ALIGNMENT", replace(stages.ALIGNMENT, learning_rate=2e-3))
            with seeded(0):
                return stages.align(trained, domains_of(shift=SHIFT, step_cap=100), name, target_weight=0.0)

    return align


def gap_between_covariances(network, domains):
    _, source = network.infer(domains.source.inputs)
    _, target = network.infer(domains.pool.inputs)
    return np.linalg.norm(np.cov(source.T) - np.cov(target.T))


def doubt(network, domains):
    return 1 - chances_of(network, domains.pool).max(1).mean()


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("dann", gap_between_covariances),
        ("cdan", gap_between_covariances),
        ("pseudo-dann", gap_between_covariances),
        ("coral", gap_between_covariances),
        ("entropy", doubt),
    ],
)
def test_each_alignment_does_what_training_without_it_does_not(aligned_by, name, measure):
    domains = domains_of(shift=SHIFT)
    assert measure(aligned_by(name), domains) < 0.7 * measure(aligned_by("nothing"), domains)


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
