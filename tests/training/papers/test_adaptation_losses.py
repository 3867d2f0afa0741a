"""Each loss against its formula, worked out with plain arithmetic."""

from math import exp, log

import numpy as np
import pytest
import torch
from torch import nn

from ethoedge.training.papers.adaptation import losses

SOURCE = [[1.0, 2.0], [0.0, -1.0], [2.0, 2.0]]
TARGET = [[0.5, 0.0], [-1.5, 1.0], [1.0, -1.0]]
SOURCE_CHANCES = [[0.5, 0.5], [0.25, 0.75], [0.8, 0.2]]
TARGET_CHANCES = [[0.95, 0.05], [0.4, 0.6], [0.11, 0.89]]
CRITIC_WEIGHTS = [0.5, -1.0, 2.0, 0.25]
STRENGTH = 0.761594  # of the reversal at a progress of 0.2, which is tanh(1)


def sigmoid(value):
    return 1 / (1 + exp(-value))


def batches(*, critic_inputs=2, multi_label=False):
    critic = nn.Linear(critic_inputs, 1, bias=False)
    critic.weight.data = torch.tensor([CRITIC_WEIGHTS[:critic_inputs]])
    as_logits = torch.logit if multi_label else torch.log
    return losses.EncodedBatches(
        source=torch.tensor(SOURCE, requires_grad=True),
        target=torch.tensor(TARGET, requires_grad=True),
        source_logits=as_logits(torch.tensor(SOURCE_CHANCES)),
        target_logits=as_logits(torch.tensor(TARGET_CHANCES)).requires_grad_(),
        multi_label=multi_label,
        critic=critic,
        progress=0.2,
    )


def chance_of_source(row):
    return sigmoid(sum(weight * value for weight, value in zip(CRITIC_WEIGHTS, row)))


def domain_loss(source, target):
    surprises = [-log(chance_of_source(row)) for row in source] + [-log(1 - chance_of_source(row)) for row in target]
    return np.mean(surprises)


def target_entropy():
    return np.mean([-sum(chance * log(chance) for chance in row) for row in TARGET_CHANCES])


def value_of(name, encoded):
    return losses.ALIGNMENTS[name](encoded).item()


def test_focal_cross_entropy():
    logits = torch.tensor([[0.7, 0.2, 0.1], [0.5, 0.25, 0.25]]).log()
    targets = torch.tensor([[1.0, 0, 0], [0, 0, 1]])
    expected = (2 * 0.3**1.5 * -log(0.7) + 0.5 * 0.75**1.5 * -log(0.25)) / 2
    assert losses.focal(logits, targets, torch.tensor([2, 9, 0.5]), False).item() == pytest.approx(expected)


def test_focal_binary_cross_entropy_with_smoothed_labels():
    logits = torch.tensor([[0.8, 0.3]]).logit()
    present = 2 * 0.2**2 * -(0.975 * log(0.8) + 0.025 * log(0.2))
    absent = 0.5 * 0.3**2 * -(0.025 * log(0.3) + 0.975 * log(0.7))
    found = losses.focal(logits, torch.tensor([[1.0, 0]]), torch.tensor([2, 0.5]), True)
    assert found.item() == pytest.approx((present + absent) / 2, rel=1e-5)


def test_gradient_reversal_changes_only_the_gradient():
    values = torch.tensor([3.0, -2.0], requires_grad=True)
    passed = losses.reverse_gradient(values, 0.25)
    (passed * torch.tensor([1, 4])).sum().backward()
    assert passed.tolist() == [3, -2]
    assert values.grad.tolist() == [-0.25, -1]


@pytest.mark.parametrize(("progress", "strength"), [(0, 0), (0.1, 0.462117), (0.2, STRENGTH), (1, 0.999909)])
def test_the_reversal_grows_from_nothing_to_one(progress, strength):
    assert losses.reversal_strength(progress) == pytest.approx(strength, abs=1e-6)


def test_entropy():
    assert losses.entropy(batches()).item() == pytest.approx(target_entropy(), rel=1e-5)
    assert value_of("entropy", batches()) == pytest.approx(0.1 * target_entropy(), rel=1e-5)


def test_entropy_of_multiple_labels_counts_each_yes_and_no():
    # Each row's two chances add up to one, so each class alone has the whole row's entropy.
    assert losses.entropy(batches(multi_label=True)).item() == pytest.approx(2 * target_entropy(), rel=1e-5)


def test_dann():
    expected = domain_loss(SOURCE, TARGET) + 0.01 * target_entropy()
    assert value_of("dann", batches()) == pytest.approx(expected, rel=1e-5)


def test_dann_teaches_the_critic_and_pushes_the_encoder_the_other_way():
    encoded = batches()
    losses.dann(encoded).backward()
    errors = np.array([chance_of_source(row) - 1 for row in SOURCE] + [chance_of_source(row) for row in TARGET]) / 6
    on_embeddings = torch.cat([encoded.source.grad, encoded.target.grad]).numpy()
    assert encoded.critic.weight.grad[0].numpy() == pytest.approx(errors @ np.array(SOURCE + TARGET), rel=1e-4)
    assert on_embeddings == pytest.approx(-STRENGTH * np.outer(errors, CRITIC_WEIGHTS[:2]), rel=1e-4)


def test_cdan_shows_the_critic_each_embedding_times_each_chance():
    def conditioned(embeddings, chances):
        return [[chance * value for chance in row for value in point] for point, row in zip(embeddings, chances)]

    expected = domain_loss(conditioned(SOURCE, SOURCE_CHANCES), conditioned(TARGET, TARGET_CHANCES))
    encoded = batches(critic_inputs=4)
    assert value_of("cdan", encoded) == pytest.approx(expected, rel=1e-5)
    losses.cdan(encoded).backward()
    assert encoded.target_logits.grad is None


def test_coral():
    # The covariances are [[1, 1.5], [1.5, 3]] and [[1.75, -1.25], [-1.25, 1]].
    squared_distance = 0.75**2 + 2 * 2.75**2 + 2**2
    assert value_of("coral", batches()) == pytest.approx(squared_distance / (4 * 2**2))


def test_the_pseudo_label_loss_counts_only_confident_rows():
    expected = domain_loss(SOURCE, TARGET) + 0.01 * target_entropy() + 0.1 * -log(0.95) / 3
    assert value_of("pseudo-dann", batches()) == pytest.approx(expected, rel=1e-5)
