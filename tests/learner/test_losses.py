"""Each loss against its equation, worked out here in plain Python."""

import math

import pytest
import torch
from torch import tensor

from claifo_sb3.learner import losses
from claifo_sb3.learner.mlp import EnsembleMLP


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.mark.parametrize("eta", [1.0, 0.3])
def test_info_nce(eta):
    views = [(1.0, 0.0), (0.0, 2.0), (-1.0, 3.0), (3.0, 4.0), (-1.0, 1.0), (0.5, -2.0)]

    def affinity(i, k):
        (a, b), (c, d) = views[i], views[k]
        return math.exp((a * c + b * d) / math.hypot(a, b) / math.hypot(c, d) / eta)

    terms = [-math.log(affinity(i, (i + 3) % 6) / sum(affinity(i, k) for k in range(6) if k != i)) for i in range(6)]
    assert losses.compute_info_nce_loss(tensor(views[:3]), tensor(views[3:]), eta) == pytest.approx(
        sum(terms) / 6, rel=1e-5
    )


def test_bilinear_loss_stops_gradient_of_positives():
    anchors, positives = torch.eye(2, requires_grad=True), tensor([[1.0, 0.0], [1.0, 1.0]], requires_grad=True)
    loss = losses.compute_bilinear_nce_loss(
        anchors, positives, tensor([[1.0, 2.0], [0.0, 3.0]])
    )  # logits [[1, 3], [0, 3]]
    assert loss.item() == pytest.approx((math.log(1 + math.e**2) + math.log(1 + math.e**-3)) / 2)
    loss.backward()
    assert positives.grad is None and anchors.grad.any()


def test_byol():
    assert losses.compute_byol_loss(tensor([[1.0, 0], [1, 1]]), tensor([[0, 5.0], [2, 2]])) == pytest.approx(1)


def test_discriminator_loss_and_rewards():
    expected = -(math.log(sigmoid(2)) + math.log(sigmoid(-1))) / 2 - math.log(1 - sigmoid(0.5))
    assert losses.compute_discriminator_loss(tensor([2.0, -1.0]), tensor([0.5])) == pytest.approx(expected)
    for logit in (-1.5, 0.7):
        rewards = {name: float(form(tensor(logit))) for name, form in losses.REWARDS.items()}
        d = sigmoid(logit)
        assert rewards == pytest.approx({"sigmoid": d, "log": -math.log(1 - d), "binary": round(d), "logit": logit})


@pytest.mark.parametrize("form", losses.PENALTIES)
def test_penalties_and_their_gradients_match_autograd(form):
    torch.manual_seed(0)
    net, points = EnsembleMLP(4, [8, 8], 1), torch.randn(5, 4, requires_grad=True)
    output = net(points).sigmoid() if form == "probability" else net(points)
    lengths = torch.autograd.grad(output.sum(), points, create_graph=True)[0].norm(dim=1)
    expected = (lengths - int(form == "probability")).square().mean()
    actual = losses.PENALTIES[form](*net.compute_value_and_gradient(points))
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(x, list(net.parameters()), materialize_grads=True) for x in (actual, expected)]
    torch.testing.assert_close(*gradients)


def test_absorbing_reward_scales_with_odds_below_one():
    logits = tensor([3.0, 1.0, 0.25, 0.25]).log()
    kept = losses.compute_absorbing_reward(tensor([0.75, 0.5, 0.2, -0.2]), logits)
    assert kept.tolist() == pytest.approx([0.75, 0.5, 0.05, -0.35])  # a negative reward is reduced too


def test_critic_and_actor_losses():
    next_values = tensor([[10.0, 4.0, 7.0], [8.0, 6.0, 9.0]])
    target = losses.compute_critic_target(
        tensor([1.0, 2.0, 3.0]), tensor(0.5), tensor([0.0, 0.0, 1.0]), next_values, 2.0
    )
    assert target.tolist() == pytest.approx([1 + 4, 2 + 2, 3 + 0.5 * 2])
    values = tensor([[5.0, 4.0, 7.0], [4.0, 6.0, 4.0]])
    assert losses.compute_critic_loss(values, target) == pytest.approx(9 / 3 + (1 + 4) / 3)
    assert losses.compute_actor_loss(values) == pytest.approx(-4)


def test_action_noise_is_clipped_with_straight_through_gradient():
    action = tensor([0.0, 0.95]).repeat(500, 1).requires_grad_()
    noisy = losses.add_clipped_noise(action, tensor(5.0), 0.3)
    assert noisy[:, 0].abs().max().item() == pytest.approx(0.3) and 0.999 < noisy[:, 1].max() < 1
    assert torch.autograd.grad(noisy.sum(), action)[0].eq(1).all()


def test_patch_divergence():
    row, expert = [0.2, 0.6], [0.7, 0.1]  # the expert's are the means of its two rows
    expected = sum(p / 0.8 * math.log(p / q) for p, q in zip(row, expert, strict=True))
    actual = losses.compute_patch_divergence(tensor([row]).logit(), tensor([[0.8, 0.1], [0.6, 0.1]]).logit())
    assert actual.item() == pytest.approx(expected, rel=1e-5)


def test_mutual_information_is_one_bit_for_a_perfect_statistic():
    bits = losses.estimate_mutual_information(torch.zeros(1, 4), tensor([[0.0, -50.0, 0.0, -50.0]]))
    assert bits.item() == pytest.approx(1)
