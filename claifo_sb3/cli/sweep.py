"""``claifo sweep``."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "claifo sweep",
        allow_abbrev=False,
        description="Train every configuration with every seed, on Ray. Repeating the command resumes unfinished runs.",
        epilog="Other flags go to RL Zoo, such as --eval-freq 10000.",
    )
    parser.add_argument("configs", nargs="+", help="YAML files, bundled configurations or groups of them")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--address", help="an existing Ray cluster; by default a local one is started")
    parser.add_argument("--cpus", type=int, help="cores for the local cluster; by default all")
    parser.add_argument("--cpus-per-run", type=int, default=1)
    parser.add_argument("--gpus-per-run", type=float, default=0, help="0.25 puts four runs on each GPU")
    parser.add_argument("--checkpoint-seconds", type=float, default=300)
    options, zoo_arguments = parser.parse_known_args(arguments)
    if {"-params", "--hyperparams"} & set(zoo_arguments):
        parser.error("a sweep's settings belong in its YAML files, not in --hyperparams")

    from claifo_sb3.experiments.sweep import plan_sweep, run_sweep

    jobs = plan_sweep(options.configs, options.seeds, options.out, zoo_arguments, options.checkpoint_seconds)
    print(f"{len(jobs)} runs to do.")
    if failed_jobs := run_sweep(jobs, options.address, options.cpus, options.cpus_per_run, options.gpus_per_run):
        raise SystemExit(f"{len(failed_jobs)} of {len(jobs)} runs failed. Repeat the command to resume them.")
