"""Shows where trained walkers lose return: python benchmarks/walker_shortfall.py RUN_DIRECTORY..."""

import argparse
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np

from claifo_sb3 import make_env
from claifo_sb3.envs import make_state_env
from claifo_sb3.experiments.report import Row, find_results, format_markdown_table
from claifo_sb3.experiments.run_directory import RunDirectory
from claifo_sb3.experts.policies import load_expert, make_policy

TASK, EPISODES, MAX_RETURN = "walker-walk", 10, 1000
STANDING_HEIGHT = 1.0  # meters; a walking torso is at about 1.25


def run_episode(env: gym.Env, policy: Callable, seed: int) -> np.ndarray:
    """Each step's reward, torso height and speed."""
    (observation, _), physics = env.reset(seed=seed), env.get_wrapper_attr("physics")
    steps, truncated = [], False
    while not truncated:
        observation, reward, _, truncated, _ = env.step(policy(observation))
        steps.append((reward, physics.torso_height(), physics.horizontal_velocity()))
    return np.array(steps).T


def measure_shortfall(env: gym.Env, policy: Callable) -> Row:
    rewards, heights, speeds = np.stack([run_episode(env, policy, 9000 + seed) for seed in range(EPISODES)], 1)
    max_reward = MAX_RETURN / rewards.shape[1]
    lost = max_reward - rewards
    # Every episode starts with a drop from standing height, so height alone cannot say that the walker is up.
    started = np.logical_or.accumulate(rewards > 0.9 * max_reward, axis=1)
    upright = started & (heights > STANDING_HEIGHT)
    phases = {"lost starting": ~started, "lost in falls": started & ~upright, "lost upright": upright}
    row = {name: float(lost[steps].sum() / EPISODES) for name, steps in phases.items()}
    return {"return": float(rewards.sum() / EPISODES)} | row | {"speed, m/s": float(speeds[upright].mean())}


def build_run_row(run: RunDirectory) -> Row:
    model = run.load_model()
    with make_env(TASK, **run.env_kwargs) as env:
        measured = measure_shortfall(env, lambda observation: model.predict(observation, deterministic=True)[0])
    return {"run": run.config.name, "seed": run.seed} | measured


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="directories of finished `claifo train walker-...` runs")
    results = find_results(parser.parse_args().runs)
    with make_state_env(TASK) as state_env:
        policy = make_policy(load_expert(TASK), state_env)
        expert_row = {"run": "the expert", "seed": None} | measure_shortfall(state_env, policy)
    table = format_markdown_table([expert_row, *(build_run_row(RunDirectory(result.parent)) for result in results)])
    (Path(__file__).parent / "results" / "walker-shortfall.md").write_text(table)
    print(table)
