"""Each real Ray cluster runs in a subprocess, because Ray reads its environment variables on import."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from support import run_python, write_config

from claifo_sb3.cli import main
from claifo_sb3.experiments import launcher, ray_adapter

RAY_VARIABLES = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_worker_niceness": "0"}
# Ray takes most of a minute to detect a dead node by default.
RAY_VARIABLES |= {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "1000"}


@pytest.fixture
def started_jobs(in_tmp, monkeypatch):
    """Replace Ray by direct calls, and collect each job with the value of CUDA_VISIBLE_DEVICES that it sees."""
    jobs, ray = [], mock.MagicMock()
    ray.cluster_resources.return_value = {"CPU": 8, "GPU": 1}
    ray.remote.return_value = lambda function: mock.Mock(remote=lambda *args: function(*args) or object())
    ray.wait.side_effect = lambda tasks: (tasks[:1], tasks[1:])
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(ray_adapter, "disable_usage_process", mock.MagicMock())
    monkeypatch.setattr(launcher, "run_job", lambda job: jobs.append((job, os.environ["CUDA_VISIBLE_DEVICES"])))
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES="0"):
        yield jobs


@pytest.mark.parametrize(
    ("flags", "uses_gpu"), [([], False), (["--gpus-per-run", "0.5"], True), (["--device=cuda"], True)]
)
def test_sweep_uses_gpu_only_on_request(flags, uses_gpu, started_jobs):
    main(["sweep", "dot", *flags])
    ((job, visible_devices),) = started_jobs
    assert visible_devices == ("0" if uses_gpu else "")
    assert ("--device cpu" in " ".join(job.zoo_arguments)) != uses_gpu


def test_sweep_expands_config_group(started_jobs):
    main(["sweep", "compare", "--seeds", "4", "5"])
    assert (
        len(started_jobs) == 20 and started_jobs[1][0].directory == Path("runs/compare/full-defaults/seed-5").absolute()
    )


@pytest.mark.slow
def test_local_sweep_stays_on_loopback_reports_failures_and_skips_finished_runs(in_tmp, capsys):
    write_config("good.yml")
    write_config("bad.yml", expert_videos="missing")
    run_python(
        """
import ipaddress, os, psutil, pytest
from claifo_sb3.cli import main
from claifo_sb3.experiments import ray_adapter
start_ray, listening = ray_adapter.start_ray, []
def start_and_inspect(*arguments):
    ray = start_ray(*arguments)
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        assert not any("UsageStatsHead" in word for word in process.cmdline()[1:] if word.startswith("--"))
        listening.extend(c.laddr.ip for c in process.net_connections("tcp") if c.status == "LISTEN")
    assert not ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    return ray
ray_adapter.start_ray = start_and_inspect
with pytest.raises(SystemExit, match="1 of 2 runs failed"):
    main(["sweep", "good.yml", "bad.yml", "--seeds", "3", "--cpus", "1"])
assert listening and all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening), listening
assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
"""
    )
    assert json.loads((in_tmp / "runs/good/seed-3/result.json").read_text())["finished"]
    main(["sweep", "good.yml", "--seeds", "3"])
    assert "0 runs to do" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="other settings"):
        main(["sweep", "good.yml", "--seeds", "3", "--n-timesteps", "500"])
    with pytest.raises(SystemExit, match="other settings"):
        main(["sweep", write_config("good.yml", tau=0.5), "--seeds", "3"])


@pytest.mark.slow
@pytest.mark.extended
def test_cluster_sweep_shares_gpu_and_resumes_after_node_failure(in_tmp):
    write_config("a.yml", n_timesteps=1200)
    run_python(
        """
import pathlib, threading, time
from ray.cluster_utils import Cluster
from claifo_sb3.cli import main
node_options = {"node_ip_address": "127.0.0.1", "num_cpus": 2, "object_store_memory": 10**8}
from claifo_sb3.experiments.ray_adapter import disable_usage_process
with disable_usage_process():
    cluster = Cluster(initialize_head=True, head_node_args=node_options | {"include_dashboard": False})
# Ray only counts GPUs. Both runs need the failing node's GPU, until a new node adds another.
failing_node = cluster.add_node(num_gpus=1, **node_options)
flags = ["--address", cluster.address, "--gpus-per-run", "0.5", "--checkpoint-seconds", "0.5", "--eval-freq", "400"]
sweep = threading.Thread(target=main, args=(["sweep", "a.yml", "--seeds", "0", "1", *flags, "--device", "cpu"],))
try:
    sweep.start()
    while sweep.is_alive() and len(list(pathlib.Path("runs").glob("a/*/checkpoint.zip"))) < 2:
        time.sleep(0.05)
    cluster.remove_node(failing_node, allow_graceful=False)
    cluster.add_node(wait=False, num_gpus=1, **node_options)
    sweep.join()
finally:
    cluster.shutdown()
""",
        **RAY_VARIABLES,
    )
    for seed in (0, 1):
        result = json.loads((in_tmp / f"runs/a/seed-{seed}/result.json").read_text())
        assert result["finished"] and [entry["step"] for entry in result["evaluations"]] == [400, 800, 1200]
        assert "Resuming from" in (in_tmp / f"runs/a/seed-{seed}/output.log").read_text()
