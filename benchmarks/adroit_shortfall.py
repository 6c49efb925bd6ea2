"""Counts how trained Adroit policies fail: python benchmarks/adroit_shortfall.py RUN_DIRECTORY..."""

import argparse
from collections import Counter
from pathlib import Path

import gymnasium as gym

from claifo_sb3 import CLAIfO
from claifo_sb3.experiments.report import Row, find_results, format_markdown_table
from claifo_sb3.experiments.run_directory import RunDirectory

EPISODES = 50
SUCCESS, UNDONE, NEVER, DROPPED = OUTCOMES = ("success", "done, then undone", "never done", "dropped")


def classify_episode(env: gym.Env, model: CLAIfO, seed: int) -> str:
    observation, _ = env.reset(seed=seed)
    successes, terminated, truncated = [], False, False
    while not (terminated or truncated):
        observation, _, terminated, truncated, info = env.step(model.predict(observation, deterministic=True)[0])
        successes.append(info["is_success"])
    return DROPPED if terminated else SUCCESS if successes[-1] else UNDONE if any(successes) else NEVER


def build_run_row(run: RunDirectory) -> Row:
    model = run.load_model()
    with gym.make(run.config.env_id, **run.env_kwargs | run.config.eval_env_kwargs) as env:
        counts = Counter(classify_episode(env, model, 9000 + seed) for seed in range(EPISODES))
    return {"run": run.config.name, "seed": run.seed} | {name: counts[name] for name in OUTCOMES}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="directories of finished `claifo train adroit/...` runs")
    table = format_markdown_table(
        [build_run_row(RunDirectory(result.parent)) for result in find_results(parser.parse_args().runs)]
    )
    (Path(__file__).parent / "results" / "adroit-shortfall.md").write_text(table)
    print(table)
