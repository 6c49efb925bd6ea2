import resource

import psutil
import pytest

from claifo_sb3.common import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step\n",
            {
                "job/step/memory.max": "max\n",
                "job/memory.max": "1000\n",
                "job/memory.current": "700\n",
                "job/memory.stat": "anon 500\ninactive_file 200\n",
            },
        ),
        (
            "4:memory:/docker/abc\n3:cpu,cpuacct:/\n",
            {
                "memory/memory.limit_in_bytes": "1000\n",
                "memory/memory.usage_in_bytes": "700\n",
                "memory/memory.stat": "inactive_file 5\ntotal_inactive_file 200\n",
            },
        ),
    ],
    ids=["cgroup v2", "cgroup v1"],
)
def test_available_memory_follows_cgroup_limit_excluding_page_cache(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert memory.get_available_memory() == 500


def test_available_memory_follows_address_space_limit():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    try:
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**8, limits[1]))
        available = memory.get_available_memory()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert available == pytest.approx(10**8, rel=0.05)
