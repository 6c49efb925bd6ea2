"""Evaluates the bundled experts and a random policy on unused seeds: python benchmarks/experts.py"""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from claifo_sb3.wrappers import ActionRepeat

from claifo_sb3.envs import make_state_env
from claifo_sb3.envs.tasks import get_default_action_repeat
from claifo_sb3.experiments.report import format_markdown_table
from claifo_sb3.experts import list_bundled_experts, load_expert, make_policy

RESULTS_DIRECTORY = Path(__file__).parent / "results"
EXPERT_EPISODE_COUNT, METAWORLD_EPISODE_COUNT, RANDOM_EPISODE_COUNT = 30, 20, 10


def run_episodes(env: gym.Env, expert: Any, action_repeat: int, episode_count: int) -> tuple[list[float], float | None]:
    """The episodes' returns, and the success rate if the task reports one."""
    policy, env = make_policy(expert, env), ActionRepeat(env, action_repeat)
    env.action_space.seed(0)
    returns, successes = [], []
    for seed in range(9000, 9000 + episode_count):
        (state, _), episode_return, done = env.reset(seed=seed), 0.0, False
        while not done:
            state, reward, terminated, truncated, info = env.step(policy(state))
            episode_return, done = episode_return + float(reward), terminated or truncated
        returns.append(episode_return)
        successes += [info["is_success"]] if "is_success" in info else []
    return returns, float(np.mean(successes)) if successes else None


def evaluate_expert(task: str) -> dict[str, Any]:
    expert = load_expert(task)
    with make_state_env(task, **({"reward": "paper"} if task.startswith("adroit") else {})) as env:
        returns, success = run_episodes(env, expert, getattr(expert, "action_repeat", 1), EXPERT_EPISODE_COUNT)
        random_returns, _ = run_episodes(env, "random", get_default_action_repeat(task), RANDOM_EPISODE_COUNT)
    row = {"task": task, "return": float(np.mean(returns)), "standard deviation": float(np.std(returns))}
    return row | {"success": success, "random policy's return": float(np.mean(random_returns))}


def evaluate_metaworld_experts(tasks: list[str]) -> list[dict[str, str]]:
    """One row for each success rate, which lists the tasks that have it."""
    names: dict[float, list[str]] = {}
    for task in tasks:
        with make_state_env(task) as env:
            _, success = run_episodes(env, load_expert(task), 1, METAWORLD_EPISODE_COUNT)
        names.setdefault(success or 0.0, []).append(task.removeprefix("metaworld-"))
    return [{"success": f"{rate:.2f}", "tasks": ", ".join(names[rate])} for rate in sorted(names, reverse=True)]


def main() -> None:
    tasks = sorted((task for task in list_bundled_experts() if not task.startswith("dot-")), key=str.lower)
    metaworld_tasks = [task for task in tasks if task.startswith("metaworld-")]
    tables = {
        "experts": [evaluate_expert(task) for task in tasks if task not in metaworld_tasks],
        "experts-metaworld": evaluate_metaworld_experts(metaworld_tasks),
    }
    for name, rows in tables.items():
        table = format_markdown_table(rows)
        (RESULTS_DIRECTORY / f"{name}.md").write_text(table)
        print(table)


if __name__ == "__main__":
    main()
