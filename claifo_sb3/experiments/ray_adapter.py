"""Starts Ray. Only this module patches Ray, whose minor version ``pyproject.toml`` pins for that reason."""

import contextlib
import os
from typing import Any
from unittest import mock


def disable_usage_process() -> contextlib.AbstractContextManager:
    """Prevent a new cluster from starting its usage process, which sends requests to cloud metadata servers.

    It sends them even with usage reporting and the dashboard disabled, and Ray has no setting for it.
    """
    return mock.patch("ray._private.node.Node.start_api_server")


def start_ray(address: str | None, cpu_count: int | None) -> Any:
    """Connect to the cluster at ``address``, or start one on loopback, and return the ``ray`` module."""
    # Ray reads these variables on import.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Under `uv run`, Ray would upload the working directory and build a new virtual environment for the workers.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    if address is None:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # binds the cluster to loopback only
        os.environ.setdefault("RAY_worker_niceness", "0")  # the default priority yields to any other busy process
    try:
        import ray
    except ImportError as error:
        raise ImportError("Sweeps need Ray. In the clone: uv pip install '.[sweep]'") from error
    if address is None:
        with disable_usage_process():
            ray.init("local", num_cpus=cpu_count, include_dashboard=False, _node_ip_address="127.0.0.1")
    else:
        ray.init(address)
    return ray
