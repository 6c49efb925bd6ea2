"""Cloning the actions that the inverse model infers from the videos."""

import math

import pytest
import torch
from support import make_tiny_model
from torch import nn

from claifo_sb3 import make_env
from claifo_sb3.learner.video_labeler import VideoLabeler

pytestmark = pytest.mark.usefixtures("brief_alignment")


def compute_losses(model):
    replay = model.replay_buffer
    batch = replay.sample_transitions(8), model.reward_learner.sample_videos(replay, 8), torch.tensor(0.0)
    return model.trainer.runner.update.compute_losses(*batch)


@torch.no_grad()
def set_outputs(network, outputs):
    weight, bias = network.get_layers()[-1]
    weight.zero_()
    bias.copy_(torch.tensor(outputs))


@pytest.mark.parametrize(
    ("options", "expected_weight"),
    [
        ({"augmentation": "auto"}, 0.3),
        ({"augmentation": "auto", "cloning_weight": 0}, 0),
        ({"augmentation": "color"}, 0),
        ({"augmentation": "color", "cloning_weight": 0.5}, 0.5),
    ],
)
def test_default_weight_needs_aligned_videos(options, expected_weight):
    model = make_tiny_model(precision="float32", **options).learn(48)
    set_outputs(model.policy.actor, 2.0)
    terms, _ = compute_losses(model)
    assert terms.get("residual", torch.zeros(())).item() == pytest.approx(expected_weight * 2**2)
    assert ("cloning" in terms) == (expected_weight > 0)


def test_untrained_cloned_network_adds_nothing_to_the_action():
    actor = make_tiny_model(augmentation="color").learn(48).policy.actor
    residual, cloned = actor(torch.randn(4, actor.weight0.shape[1]))
    assert residual.all() and not cloned.any()


def test_cloning_and_the_critics_train_different_networks_of_the_actor():
    model = make_tiny_model(cloning_weight=1).learn(48)
    terms, _ = compute_losses(model)
    for name, expected in (("actor", [True, False]), ("residual", [True, False]), ("cloning", [False, True])):
        (gradient,) = torch.autograd.grad(terms[name], model.policy.actor.weight0, retain_graph=True)
        assert gradient.flatten(1).any(1).tolist() == expected


def test_action_is_the_tanh_of_both_networks_sum():
    policy = make_tiny_model(cloning_weight=1).policy
    set_outputs(policy.actor, [[[0.2, -1.0]], [[0.3, 1.0]]])
    action = policy.compute_action(torch.zeros(1, policy.actor.weight0.shape[1]))
    assert action[0].tolist() == pytest.approx([math.tanh(0.5), 0])


def test_cloning_target_is_the_windows_first_action_within_bounds():
    model = make_tiny_model(cloning_weight=1, precision="float32").learn(48)
    set_outputs(model.objectives.inverse, [0.5, -3, 9, 9, 9, 9])
    set_outputs(model.policy.actor, [[[1.0, 1.0]], [[0.0, 0.0]]])
    assert compute_losses(model)[0]["cloning"].item() == pytest.approx((0.5**2 + 1) / 2)


def test_estimated_sensors_have_the_agents_units():
    """The sensors are a function of the latents, so the actor must get the true ones for the videos' latents."""
    torch.manual_seed(0)
    policy = make_tiny_model(env=make_env("dot-reach", sensors=[0, 1]), policy="MultiInputPolicy").policy
    labeler, latent_dim = VideoLabeler(policy, [32]), policy.encoder.latent_dim
    optimizer = torch.optim.Adam(labeler.parameters(), 1e-2)
    inverse_model = nn.Sequential(nn.Linear(2 * latent_dim, 2), nn.Unflatten(0, (1, -1)))
    offset, scale = torch.tensor([1000.0, -0.2]), torch.tensor([50.0, 0.05])
    for _ in range(150):
        agent, expert = torch.randn(2, 256, 2, 2).repeat(1, 1, 1, latent_dim // 2)
        labels = labeler(policy, inverse_model, agent, expert, offset + scale * agent[..., :2], torch.zeros(256, 2, 32))
        optimizer.zero_grad()
        labels.estimator_loss.backward()
        optimizer.step()
    sensors = labels.states[..., latent_dim : latent_dim + 2]
    assert ((sensors - offset) / scale - expert[:, 0, :2]).abs().mean() < 0.2


def test_cloning_without_inverse_model_is_refused():
    with pytest.raises(ValueError, match=r"cloning_weight=1 needs the inverse model.*inverse_weight"):
        make_tiny_model(cloning_weight=1, inverse_weight=0)
