import copy
import math

import numpy as np
import pytest
import torch

from ethoedge.training.encoders import AttentionPooling
from ethoedge.training.fitting import fit, new_network, supervised_loss
from ethoedge.training.layers import Convolution, Dropout
from ethoedge.training.network import Architecture

TWO_BRANCHES = Architecture(encoder="tcn", channels=3, steps=20, features=5, classes=3, width=8)


def normal(*shape):
    return torch.as_tensor(np.random.default_rng(0).standard_normal(shape, np.float32))


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 1, 1), (5, 2, 1), (3, 1, 2), (5, 3, 2)])
def test_the_training_convolution_is_the_plain_one(kernel, stride, dilation):
    quick = Convolution(4, 6, kernel=kernel, stride=stride, dilation=dilation)
    plain = torch.nn.Sequential(*copy.deepcopy(list(quick)))
    signal = normal(9, 4, 21)
    quick_steps = quick(signal)
    plain_steps = plain(signal)
    assert quick_steps.shape == (9, 6, math.ceil(21 / stride))
    torch.testing.assert_close(quick_steps, plain_steps)
    torch.testing.assert_close(quick.state_dict(), plain.state_dict())  # with the running statistics

    quick_steps.square().mean().backward()
    plain_steps.square().mean().backward()
    torch.testing.assert_close(quick[0].weight.grad, plain[0].weight.grad)


def test_dropout_keeps_the_mean_and_rests_outside_training():
    dropout = Dropout(0.2)
    dropout.generator = torch.Generator().manual_seed(0)
    ones = torch.ones(20_000)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == [0, 1.25]
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert torch.equal(dropout.eval()(ones), ones)


def test_attention_weighs_steps_by_the_softmax_of_their_scores():
    pooling = AttentionPooling(2)
    pooling.score.load_state_dict({"weight": torch.tensor([[math.log(3), 0]]), "bias": torch.zeros(1)})
    steps = torch.tensor([[[1.0, 4], [0, 8]]])  # Their weights are 3/4 and 1/4.
    torch.testing.assert_close(pooling(steps), torch.tensor([[0.75, 5]]))


def test_the_logits_are_the_mean_of_the_branches():
    network = new_network(TWO_BRANCHES, seed=0).eval()
    signal = normal(7, 3, 20)
    features = normal(7, 5)
    from_signal, from_features = network.branch_logits(signal, features)
    logits, _ = network(signal, features)
    torch.testing.assert_close((from_signal + from_features) / 2, logits)

    same_signal, other_features = network.branch_logits(signal, -features)
    assert torch.equal(same_signal, from_signal)
    assert not torch.equal(other_features, from_features)


def test_a_copy_with_other_classes_keeps_the_logits_of_those_it_continues():
    network = new_network(TWO_BRANCHES, seed=0)
    inputs = [normal(1500, 3, 20), normal(1500, 5)]  # more than one batch
    before = network.infer(inputs).logits
    after = network.with_classes([2, -1, 0]).infer(inputs).logits
    assert after.shape == (1500, 3)
    np.testing.assert_allclose(after[:, [0, 2]], before[:, [2, 0]], atol=1e-6)
    assert not np.allclose(after[:, 1], before[:, 2])


def test_the_loss_of_one_label_spreads_a_tenth_over_the_classes():
    logits = torch.tensor([[0.8, 0.2]]).log()
    loss = supervised_loss(logits, torch.tensor([[1.0, 0]]), multi_label=False)
    assert loss.item() == pytest.approx(-0.95 * math.log(0.8) - 0.05 * math.log(0.2))


def test_the_loss_of_several_labels_smooths_each_yes_and_no():
    logits = torch.tensor([[0.8, 0.4]]).logit()
    loss = supervised_loss(logits, torch.tensor([[1.0, 0]]), multi_label=True)
    of_yes = -0.975 * math.log(0.8) - 0.025 * math.log(0.2)
    of_no = -0.025 * math.log(0.4) - 0.975 * math.log(0.6)
    assert loss.item() == pytest.approx((of_yes + of_no) / 2)


def test_fitting_teaches_each_branch_to_classify_alone():
    labels = np.arange(300) % 3
    targets = labels[:, None] == np.arange(3)
    signal = normal(300, 3, 20) + torch.as_tensor(targets)[:, :, None]
    features = normal(300, 5) + 4 * torch.as_tensor(labels[:, None] == np.arange(5))
    network = new_network(TWO_BRANCHES, seed=0)
    fit(network, [signal.numpy(), features.numpy()], targets, multi_label=False, steps=80, seed=0)
    for logits in network.cpu().branch_logits(signal, features):
        assert (logits.argmax(dim=1).numpy() == labels).mean() > 0.9
