"""Small models and videos that many tests share."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import yaml

from claifo_sb3 import CLAIfO, DisentanGAIL, DrQv2, LAIfO, PatchAIL, make_env
from claifo_sb3.envs.dot import steer_to_goal
from claifo_sb3.experts import record_episodes

ROOT = Path(__file__).parent.parent
ALGORITHMS = [CLAIfO, LAIfO, PatchAIL, DisentanGAIL, DrQv2]
TINY = {
    "learning_starts": 40,
    "batch_size": 8,
    "expert_batch_size": 8,
    "buffer_size": 1000,
    "discriminator_arch": [16],
    "policy_kwargs": {"net_arch": [16]},
    "augmentation": "brightness",  # skips alignment
}
#: Enough to learn the dot tasks.
QUICK = {"learning_starts": 400, "noise_schedule": (1.0, 0.2, 2000), "full_rate_updates": 300, "train_freq": 2}


@functools.cache
def record_dot_videos(appearance="full", task="dot-reach", goal=None, episodes=12, size=None):
    expert = (
        "random" if goal == "random" else None if goal is None else lambda state: steer_to_goal(state, np.array(goal))
    )
    return [episode.frames for episode in record_episodes(task, episodes, appearance, expert, size, seed=100)]


def get_video_arguments(algorithm, appearance="full", **options):
    return {
        name: record_dot_videos(appearance, goal="random" if name == "prior_videos" else None, **options)
        for name in algorithm.video_arguments
    }


def make_tiny_model(algorithm=CLAIfO, env=None, policy="CnnPolicy", **kwargs):
    arguments = TINY | {"seed": 0, "device": "cpu"} | get_video_arguments(algorithm) | kwargs
    return algorithm(policy, make_env("dot-reach") if env is None else env, **arguments)


def write_config(path, env="claifo/dot-reach-v0", **settings):
    entry = TINY | {"n_timesteps": 120, "expert_videos": {"appearance": "full", "episodes": 4}} | settings
    Path(path).write_text(yaml.safe_dump({env: entry}))
    return str(path)


def flatten_weights(model):
    return torch.cat([p.detach().flatten() for part in (model.policy, model.objectives) for p in part.parameters()])


def evaluate_episodes(model, task="dot-reach", episodes=10):
    """Each episode's true return, length, and whether it terminated."""
    env, results = make_env(task), []
    for seed in range(episodes):
        (observation, _), total, length, terminated, truncated = env.reset(seed=500 + seed), 0, 0, False, False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(model.predict(observation, deterministic=True)[0])
            total, length = total + reward, length + 1
        results.append((total, length, terminated))
    return np.array(results, float).T


def run_python(code, **variables):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")} | variables
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done
