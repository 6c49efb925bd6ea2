"""Which gradients go where, and that the fast paths agree with the plain one."""

import dataclasses
import math

import pytest
import torch
from support import TINY, make_tiny_model, record_dot_videos
from torch.utils._python_dispatch import TorchDispatchMode

from claifo_sb3 import CLAIfO, DisentanGAIL, PatchAIL, make_env, presets
from claifo_sb3.imitation.disentangled_discriminator import DisentangledDiscriminator
from claifo_sb3.learner.loss_normalizer import LossNormalizer

SMALL_PAPER = presets.PAPER | {key: TINY[key] for key in ("learning_starts", "batch_size", "buffer_size")}


def make_update(**kwargs):
    model = make_tiny_model(**{"precision": "float32"} | kwargs).learn(48)
    batch = (
        model.replay_buffer.sample_transitions(8),
        model.reward_learner.sample_videos(model.replay_buffer, 8),
        torch.tensor(0.0),
    )
    return model, model.trainer.runner.update, batch


def find_trained_modules(model, loss):
    parts = dict(model.objectives.named_children()) | {
        n: getattr(model.policy, n) for n in ("encoder", "actor", "critic")
    }
    found = set()
    for name, part in parts.items():
        trained = [parameter for parameter in part.parameters() if parameter.requires_grad]
        if trained and any(
            g is not None and g.any() for g in torch.autograd.grad(loss, trained, allow_unused=True, retain_graph=True)
        ):
            found.add(name)
    return found


PAPER_ROUTES = {
    "contrastive": {"encoder"},
    "discriminator": {"discriminator"},
    "critic": {"critic", "encoder"},
    "actor": {"actor"},
}


@pytest.mark.parametrize(
    ("options", "changes"),
    [
        ({}, {}),
        ({"critic_trains_encoder": False}, {"critic": {"critic"}}),
        ({"contrastive_loss": "bilinear"}, {"contrastive": {"encoder", "representation"}}),
        ({"contrastive_loss": "byol"}, {"contrastive": {"encoder", "representation"}}),
        ({"contrastive_loss": None}, {"contrastive": None}),
        ({"inverse_weight": 1.0, "gradient_penalty": 1.0}, {"inverse": {"encoder", "inverse"}}),
        (
            {"inverse_weight": 1.0, "cloning_weight": 1.0},
            {"inverse": {"encoder", "inverse"}, "cloning": {"encoder", "actor"}, "residual": {"actor"}},
        ),
    ],
)
def test_loss_gradient_routing_matches_paper(options, changes):
    model, update, batch = make_update(**SMALL_PAPER | options)
    terms, _ = update.compute_losses(*batch)
    expected = {name: parts for name, parts in (PAPER_ROUTES | changes).items() if parts}
    assert {name: find_trained_modules(model, loss) for name, loss in terms.items()} == expected


def test_paper_preset_losses_match_equations():
    """With a fixed augmentation and no noise, written out pass by pass."""
    model, update, (agent, (expert,), no_noise) = make_update(**SMALL_PAPER | {"augmentation": lambda x: x / 2})
    policy, discriminator = model.policy, model.objectives.discriminator.net

    def phi(x):
        return policy.encoder.extractor(x / 255 - 0.5)

    def d(pairs):
        return discriminator(torch.cat([phi(pairs[:, 0].float()), phi(pairs[:, 1].float())], 1)).flatten().sigmoid()

    def q(critics, z, action):
        return critics(torch.cat([z, action], 1))[..., 0]

    z, z_next = phi(agent.stacks[:, 0] / 2), phi(agent.stacks[:, 1] / 2)
    y = -(1 - d(agent.stacks)).log() + 0.99 * torch.minimum(
        *q(policy.critic_target, z_next, policy.compute_action(z_next))
    )
    expected = {
        "discriminator": -d(expert.stacks).log().mean() - (1 - d(agent.stacks)).log().mean(),
        "critic": sum((value - y).square().mean() for value in q(policy.critic, z, agent.actions[:, 0])),
        "actor": -torch.minimum(*q(policy.critic, z, policy.compute_action(z))).mean(),
    }
    terms, _ = update.compute_losses(agent, [expert], no_noise)
    torch.testing.assert_close({name: terms[name] for name in expected}, expected, atol=1e-4, rtol=1e-4)

    slow, fast = policy.critic_target.weight0.clone(), policy.critic.weight0
    update.update_targets()
    torch.testing.assert_close(policy.critic_target.weight0, 0.99 * slow + 0.01 * fast)


@pytest.mark.parametrize(
    ("options", "odds", "value"), [({}, 3, 7.5), ({}, 0.25, 0.2 + 9 * 0.05), ({"absorbing": False}, 3, 0.75)]
)
def test_terminal_value_repeats_reward_scaled_by_odds(options, odds, value):
    model, update, (agent, videos, no_noise) = make_update(gamma=0.9, n_steps=1, **options)
    with torch.no_grad():
        model.objectives.discriminator.net.weight1.zero_()
        model.objectives.discriminator.net.bias1.fill_(math.log(odds))
    _, metrics = update.compute_losses(agent._replace(terminated=torch.ones(8)), videos, no_noise)
    assert metrics["train/q_value"].item() == pytest.approx(value, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"policy_flow": False}], ids=["default", "off"])
def test_training_and_acting_read_the_same_state(options):
    model, update, (agent, videos, no_noise) = make_update(augmentation="none", shift=0, **options)
    states = []
    model.policy.actor.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0]))
    update.compute_losses(agent, videos, no_noise)
    for stacks in (agent.stacks[:, 1], agent.stacks[:, 0]):
        model._compute_latest_actions(stacks.numpy())
    torch.testing.assert_close(states[:2], states[2:], atol=1e-4, rtol=1e-4)
    assert states[0][:, 50:].any() == (not options)


def test_update_reward_equals_reward_model_reward():
    model, update, (agent, videos, no_noise) = make_update(augmentation="none", shift=0)
    model.objectives.discriminator.flow_weight.fill_(1)
    _, metrics = update.compute_losses(agent, videos, no_noise)
    torch.testing.assert_close(
        metrics["train/imitation_reward"], model.reward_model.compute_rewards(*agent.stacks.unbind(1)).mean()
    )


def test_stored_pairs_get_the_rewards_of_their_stacks():
    model, _, (_, (pairs,), _) = make_update()
    model.objectives.discriminator.flow_weight.fill_(1)
    expected = model.reward_model.compute_rewards(*pairs.stacks.unbind(1))
    torch.testing.assert_close(model.reward_model.compute_stored_rewards(pairs), expected)


def test_paper_preset_has_published_network_shapes():
    policy = make_tiny_model(env=make_env("dot-reach", size=64), **SMALL_PAPER).policy
    assert policy.encoder.extractor.linear.weight.shape == (50, 20_000)
    assert [tuple(weight.shape) for weight, _ in policy.critic.get_layers()] == [
        (2, 52, 1024),
        (2, 1024, 1024),
        (2, 1024, 1),
    ]


def compute_gradients(model, losses, batch):
    model.optimizer.zero_grad(), model.encoder_optimizer.zero_grad()
    torch.manual_seed(0)
    losses(*batch)[0].backward()
    groups = model.optimizer.param_groups + model.encoder_optimizer.param_groups
    return torch.cat([p.grad.flatten() for group in groups for p in group["params"]])


def test_bfloat16_agrees_with_float32():
    model, update, batch = make_update()
    exact, fast = (
        compute_gradients(model, dataclasses.replace(update, dtype=t), batch) for t in (torch.float32, torch.bfloat16)
    )
    assert not torch.equal(exact, fast) and torch.cosine_similarity(exact, fast, 0) > 0.97


@pytest.mark.parametrize(
    "options",
    [
        {"augmentation": "auto"},
        {"augmentation": "auto", "task_reward_weight": 1.0},
        SMALL_PAPER | {"augmentation": "full"},
    ],
    ids=["defaults", "both rewards", "paper"],
)
@pytest.mark.slow
def test_compiled_update_is_one_static_graph_and_matches_eager(options):
    model, update, batch = make_update(**options)
    torch.compiler.reset()
    compiled = torch.compile(update.__call__, fullgraph=True, dynamic=False, backend="aot_eager")
    torch.testing.assert_close(
        compute_gradients(model, compiled, batch), compute_gradients(model, update, batch), atol=1e-4, rtol=1e-3
    )
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled(model.replay_buffer.sample_transitions(8), batch[1], torch.tensor(0.3))


@pytest.mark.parametrize("algorithm", [CLAIfO, PatchAIL, DisentanGAIL])
def test_update_has_no_host_synchronization(algorithm):
    """Any of these would stall a GPU, and break the capture of a CUDA graph."""
    model, update, batch = make_update(algorithm=algorithm, augmentation="color")
    seen = set()

    class OperatorRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.add(operator.__name__.split(".")[0])
            return operator(*args, **kwargs or {})

    with OperatorRecorder():
        update(*batch)[0].backward()
        model.encoder_optimizer.step()
        update.update_targets()
    assert "convolution_backward" in seen
    assert not seen & {"_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal", "lift_fresh"}


def test_compile_failure_falls_back_to_eager(monkeypatch):
    def broken(*_):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: broken)
    with pytest.warns(UserWarning, match="runs eagerly"):
        assert make_tiny_model(compile_update=True).learn(60)._n_updates > 1


def get_pixel_pairs(update, agent, videos):
    return [update.make_views(pairs.stacks, None, update.encoder).flatten(1, 2) for pairs in (agent, *videos)]


def test_disentangail_absorbing_reward_uses_noise_free_logit():
    model, update, (agent, videos, _) = make_update(algorithm=DisentanGAIL)
    discriminator = model.objectives.discriminator
    discriminator.net[-1].bias.data -= 3  # odds count only below 1
    output = discriminator(*get_pixel_pairs(update, agent, videos))
    logits = output.reward.tolist()
    assert max(logits) < 0
    assert output.absorbing_reward.tolist() == pytest.approx([x * (2 - math.exp(x)) for x in logits], rel=1e-5)


@pytest.mark.parametrize("constraint", ["main", "prior"])
@pytest.mark.slow
def test_disentangail_constraint_gradient_reduces_domain_information(constraint):
    model, update, (agent, videos, _) = make_update(algorithm=DisentanGAIL)
    discriminator, pairs = model.objectives.discriminator, get_pixel_pairs(update, agent, videos)
    pairs = [batch.repeat(4, 1, 1, 1) + offset for batch, offset in zip(pairs, (-2, 2, 2, -2), strict=True)]

    def train(module, get_loss, steps):
        optimizer = torch.optim.Adam(module.parameters(), 1e-2)
        for _ in range(steps):
            optimizer.zero_grad()
            output = discriminator(*pairs)
            get_loss(output).backward()
            optimizer.step()
        return output.metrics[f"discriminator/{constraint}_bits"].item()

    with torch.no_grad():  # separate the domains well above the sampling noise
        discriminator.preprocessor[-2].weight *= 20
    assert train(discriminator.information, lambda output: output.loss, 100) > 0.6
    assert (
        train(discriminator.preprocessor, lambda output: output.metrics[f"discriminator/{constraint}_bits"], 40) < 0.1
    )


@pytest.mark.parametrize(("bits", "beta"), [(1.0, 0.75), (0.7, 0.5), (0.1, 0.5 / 1.5)])
def test_disentangail_beta_follows_information_every_100_updates(bits, beta):
    discriminator = DisentangledDiscriminator((9, 16, 16), "logit")
    for _ in range(100):
        assert discriminator.beta == 0.5
        discriminator._adapt_beta(torch.tensor(bits))
    assert discriminator.beta == pytest.approx(beta)


def test_disentangail_update_trains_preprocessor_and_lambda():
    model = make_tiny_model(DisentanGAIL)
    discriminator = model.objectives.discriminator
    initial = discriminator.preprocessor[0].weight.clone()
    model.learn(60)
    assert not torch.equal(initial, discriminator.preprocessor[0].weight) and discriminator.log_lambda != 0


@pytest.mark.parametrize(
    ("options", "balanced"),
    [({}, False), ({"reward_form": "logit"}, True), ({"balance_critics": True}, True), (SMALL_PAPER, False)],
)
def test_critic_loss_is_normalized_for_unbounded_rewards(options, balanced):
    assert (make_tiny_model(**options).objectives.critic_normalizer is not None) == balanced


def test_critic_normalizer_follows_load_keywords_and_is_checkpointed(tmp_path):
    make_tiny_model().learn(48).save(tmp_path / "model")
    videos = {"env": make_env("dot-reach"), "expert_videos": record_dot_videos()}
    model = CLAIfO.load(tmp_path / "model", **videos, task_reward_weight=1.0).learn(80)
    model.save_checkpoint(tmp_path / "run")
    assert (
        CLAIfO.load(tmp_path / "run", **videos).objectives.critic_normalizer.mean
        == model.objectives.critic_normalizer.mean
        != 1
    )


@pytest.mark.parametrize("scale", [0.1, 100.0])
def test_loss_normalizer_output_is_independent_of_scale_and_linear_in_outliers(scale):
    normalizer = LossNormalizer()
    for _ in range(1000):
        typical = normalizer(torch.tensor(scale))
        normalizer.update_mean()
    assert [typical, normalizer(torch.tensor(40 * scale))] == pytest.approx([0.05, 2], rel=0.01)


def test_update_critic_term_is_normalized_with_large_task_rewards():
    model, update, (agent, videos, noise_std) = make_update(task_reward_weight=1.0)
    agent = agent._replace(task_return=torch.full((8,), 100.0))
    update.compute_losses(agent, videos, noise_std)
    for _ in range(1000):
        model.objectives.critic_normalizer.update_mean()
    terms, metrics = update.compute_losses(agent, videos, noise_std)
    assert metrics["train/critic_loss"] > 10_000 and terms["critic"].item() == pytest.approx(0.05, rel=0.01)
