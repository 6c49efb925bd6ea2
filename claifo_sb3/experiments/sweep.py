"""Trains every configuration with every seed on Ray. Each run is one resumable task."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path

from claifo_sb3.experiments import ray_adapter
from claifo_sb3.experiments.config import Job, find_config, list_bundled_configs, load_config, parse_zoo_flags
from claifo_sb3.experiments.run_directory import LOG_FILENAME, RunDirectory

_MAX_RETRIES = 5


def run_sweep_job(job: Job, working_directory: str, hide_gpus: bool = False) -> None:
    """Train or resume one run in this process, with its standard output in the run directory."""
    if hide_gpus:  # Ray leaves every GPU visible to a task that requests none
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from claifo_sb3.experiments.launcher import run_job  # imports torch, which must see that variable

    assert job.directory is not None
    directory = RunDirectory(job.directory)
    # A worker of a lost node can hold the lock for a moment, or finish the run without reporting it.
    with directory.lock(blocking=True):
        if directory.is_finished():
            return
        with (
            contextlib.chdir(working_directory),
            (job.directory / LOG_FILENAME).open("a", buffering=1, encoding="utf-8") as log,
            contextlib.redirect_stdout(log),
        ):
            run_job(job)


def _expand_config_groups(names: Sequence[str]) -> list[str]:
    """Replace each directory of bundled configurations, such as ``suite``, with the configurations in it."""
    bundled_names = list_bundled_configs()
    expanded_names: list[str] = []
    for name in names:
        members = [bundled for bundled in bundled_names if bundled.startswith(f"{name.rstrip('/')}/")]
        expanded_names += members if members and not Path(name).is_file() else [name]
    return list(dict.fromkeys(expanded_names))


def plan_sweep(
    config_names: Sequence[str],
    seeds: Sequence[int],
    output_directory: Path,
    zoo_arguments: list[str],
    checkpoint_seconds: float,
) -> list[Job]:
    """Validate every configuration, and return the jobs that have not finished."""
    configs = {name: load_config(name) for name in _expand_config_groups(config_names)}
    if len({config.name for config in configs.values()}) < len(configs):
        raise ValueError("Two configurations have the same name, so their runs would share a directory. Rename one.")
    jobs = []
    for name, config in configs.items():
        for seed in dict.fromkeys(seeds):
            directory = RunDirectory(output_directory.absolute() / config.name / f"seed-{seed}")
            if directory.command_path.is_file() and (
                directory.command["config"] != json.loads(json.dumps(dataclasses.asdict(config)))
                or parse_zoo_flags(directory.command["zoo_arguments"]) != parse_zoo_flags(zoo_arguments)
            ):
                raise ValueError(f"{directory.path} holds a run with other settings. Pass another --out, or remove it.")
            if not directory.is_finished():
                arguments = [*zoo_arguments, "--seed", str(seed)]
                jobs.append(
                    Job(config, arguments, directory.path, checkpoint_seconds, str(find_config(name).absolute()))
                )
    return jobs


def run_sweep(
    jobs: list[Job], address: str | None = None, cpus: int | None = None, cpus_per_run: int = 1, gpus_per_run: float = 0
) -> list[Job]:
    """Run the jobs, and return those that failed.

    :param address: An existing cluster, whose nodes share the output directory. By default a local one is started.
    :param cpus: The number of cores that the local cluster may use.
    :param gpus_per_run: A fraction lets several runs share a GPU. With 0, runs use the CPU unless they have
        ``--device`` among their arguments.
    """
    if not jobs:
        return []
    ray = ray_adapter.start_ray(address, cpus)
    failed_jobs = []
    try:
        for resource, requested in (("CPU", cpus_per_run), ("GPU", gpus_per_run)):
            if address is None and requested > (available := ray.cluster_resources().get(resource, 0)):
                raise ValueError(f"Each run requests {requested} {resource}, but this machine has {available:g}.")
        # max_calls=1 frees each run's memory by ending its process. Ray retries a task only if its worker dies.
        options = {"num_cpus": cpus_per_run, "num_gpus": gpus_per_run, "max_retries": _MAX_RETRIES, "max_calls": 1}
        remote_function = ray.remote(**options)(run_sweep_job)
        running_jobs = {}
        for job in jobs:
            has_device = any(argument.partition("=")[0] == "--device" for argument in job.zoo_arguments)
            hide_gpus = gpus_per_run == 0 and not has_device
            arguments = ["--num-threads", str(cpus_per_run), *["--device", "cpu"] * hide_gpus, *job.zoo_arguments]
            task = remote_function.remote(dataclasses.replace(job, zoo_arguments=arguments), os.getcwd(), hide_gpus)
            running_jobs[task] = job
        while running_jobs:
            (task,), _ = ray.wait(list(running_jobs))
            job = running_jobs.pop(task)
            try:
                ray.get(task)
                print(f"Finished {job.directory} ({len(running_jobs)} remaining)")
            except ray.exceptions.RayError as error:
                print(f"Failed {job.directory}: {error}")
                failed_jobs.append(job)
    finally:
        ray.shutdown()
    return failed_jobs
