"""The memory that this process can still allocate."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
# By controller name, which is empty in cgroup v2: the limit's file, the usage's file and the page cache's statistic.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def get_available_memory() -> int:
    """Available bytes under the tightest limit: the host's, a container's or job's cgroup, or ``ulimit -v``."""
    available = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            available.append(limit - process.memory_info().vms)
        available += _read_cgroup_headroom()
    return max(min(available), 0)


def _read_cgroup_headroom() -> Iterator[int]:
    """The unused bytes of this process's memory cgroup and of each ancestor that sets a limit."""
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.is_file() else []:
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, cache_key = _CGROUP_FILES[controller]
        group = Path(name.lstrip("/"))
        for directory in (CGROUP_ROOT / controller / ancestor for ancestor in (group, *group.parents)):
            if (directory / limit_file).is_file() and (limit := (directory / limit_file).read_text()).strip() != "max":
                # Usage includes the page cache, which the kernel reclaims before it enforces the limit.
                stat_file = directory / "memory.stat"
                statistics = dict(map(str.split, stat_file.read_text().splitlines())) if stat_file.is_file() else {}
                yield int(limit) - int((directory / usage_file).read_text()) + int(statistics.get(cache_key, 0))
