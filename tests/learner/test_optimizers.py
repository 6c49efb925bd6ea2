import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.torch_layers import FlattenExtractor
from support import make_tiny_model

from claifo_sb3.common.muon import Muon, orthogonalize


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 12), st.sampled_from([1e-6, 1, 1e4]))
def test_orthogonalize_preserves_singular_vectors_and_equalizes_values(seed, rows, columns, scale):
    torch.manual_seed(seed)
    left, _, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    result = left.T @ orthogonalize(scale * left * torch.logspace(0, -1, len(right)) @ right) @ right.T
    assert result.diag().min() > 0.6 and result.diag().max() < 1.3
    torch.testing.assert_close(result, result.diag().diag(), atol=1e-2, rtol=0)


def test_muon_matches_torch_on_flattened_convolution():
    torch.manual_seed(0)
    actual, expected = torch.nn.Parameter(torch.zeros(4, 3, 2, 2)), torch.nn.Parameter(torch.zeros(4, 12))
    optimizers = Muon([actual]), torch.optim.Muon([expected], lr=0.1, weight_decay=0, momentum=0.9, ns_steps=3)
    optimizers[0].param_groups[0]["lr"] = 0.1
    for _ in range(3):
        expected.grad = torch.randn(4, 12)
        actual.grad = expected.grad.clone().view_as(actual)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(actual.flatten(1), expected, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("options", "matrices"),
    [
        ({}, 3),
        ({"encoder_learning_rate": None}, 0),
        ({"policy_kwargs": {"features_extractor_class": FlattenExtractor}}, 0),
    ],
)
def test_each_parameter_has_one_optimizer(options, matrices):
    model = make_tiny_model(**options)
    groups = model.optimizer.param_groups + model.encoder_optimizer.param_groups
    trained = [p for part in (model.policy, model.objectives) for p in part.parameters() if p.requires_grad]
    assert sorted(id(p) for group in groups for p in group["params"]) == sorted(map(id, trained))
    assert len(groups[-1]["params"]) == matrices


@pytest.mark.parametrize(("full_rate_updates", "factor"), [(None, 1), (100, 1), (5, 5 / 20), (1, 0.1)])
def test_learning_rates_decay_to_a_tenth(full_rate_updates, factor):
    model = make_tiny_model(full_rate_updates=full_rate_updates, discriminator_learning_rate=0.005).learn(124)
    assert model._n_updates == 21
    rates = [group["lr"] for group in model.optimizer.param_groups + model.encoder_optimizer.param_groups]
    assert rates == pytest.approx([factor * rate for rate in (1e-3, 0.005, 0.02)])


@pytest.mark.parametrize("averaging", [0, 1])
def test_predict_uses_averaged_weights(averaging):
    model, seen = make_tiny_model(averaging=averaging).learn(40), []
    for _ in range(5):
        model.learn(4, reset_num_timesteps=False)
        seen.append(model.policy.actor.weight0.detach().clone())
    assert model._n_updates == 5
    expected = torch.stack(seen).mean(0) if averaging else seen[-1]
    torch.testing.assert_close(model.policy.averaged[1].weight0, expected)
    observations = model.env.reset()
    gap = abs(model.predict(observations)[0] - model._compute_latest_actions(observations)).max()
    assert gap > 1e-3 if averaging else gap < 1e-6
