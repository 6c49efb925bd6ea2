"""Training a state expert on a task's own reward, with sb3-contrib's TQC."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from sb3_contrib import TQC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from torch import nn

from claifo_sb3.envs import make_state_env
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experts.network import StateExpert
from claifo_sb3.wrappers import ActionRepeat
from claifo_sb3.wrappers.images import has_image
from claifo_sb3.wrappers.validation import require_positive_int

_STEPS_BETWEEN_EVALUATIONS = 10_000


def train_expert(
    task: str,
    steps: int,
    action_repeat: int | None = None,
    seed: int = 0,
    report: Callable[[str], None] = print,
    max_episode_steps: int | None = None,
    **task_kwargs: Any,
) -> StateExpert:
    """Train for ``steps`` agent steps and return the actor that evaluated best."""
    repeat = action_repeat or get_default_action_repeat(task)

    def make_training_env() -> gym.Env:
        env = make_state_env(task, max_episode_steps and max_episode_steps * repeat, **task_kwargs)
        if not isinstance(env.action_space, gym.spaces.Box):
            raise ValueError(f"TQC needs Box actions, and {task} has {env.action_space}. Pass your own expert.")
        if has_image(env.observation_space):
            raise ValueError(f"{task} observes pixels, so no state expert can be trained. Pass your own expert.")
        return Monitor(ActionRepeat(gym.wrappers.FlattenObservation(env), repeat))

    model = TQC(
        "MlpPolicy",
        make_training_env(),
        learning_rate=1e-3,
        buffer_size=require_positive_int("steps", steps),
        learning_starts=min(2000, steps // 5),
        gamma=0.98,
        tau=0.02,
        n_steps=3,
        train_freq=2,
        ent_coef="auto_0.1",
        top_quantiles_to_drop_per_net=1,
        policy_kwargs={"net_arch": [256, 256], "n_quantiles": 10, "optimizer_kwargs": {"fused": True}},
        seed=seed,
    )
    evaluation_env, snapshots = make_training_env(), []
    evaluation_env.reset(seed=seed + 1)
    while model.num_timesteps < steps:
        model.learn(min(_STEPS_BETWEEN_EVALUATIONS, steps - model.num_timesteps), reset_num_timesteps=False)
        score, _ = evaluate_policy(model, evaluation_env, n_eval_episodes=10)
        report(f"Training the expert: {model.num_timesteps} steps, return {score:.1f}")
        linear = [layer for layer in (*model.actor.latent_pi, model.actor.mu) if isinstance(layer, nn.Linear)]
        layers = [(layer.weight.numpy(force=True).copy(), layer.bias.numpy(force=True).copy()) for layer in linear]
        snapshots.append((score, StateExpert(layers, repeat)))
    return max(snapshots, key=lambda snapshot: snapshot[0])[1]
