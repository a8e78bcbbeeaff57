"""Where the memory budget comes from."""

import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

from milpipe import memory
from milpipe.threads import map_tiles


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("0::/", {"memory.max": "max", "memory.high": "max"}, []),
        ("0::/", {"memory.max": "500\n", "memory.high": "400\n"}, [400, 500]),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "700", "other/memory.max": "1"}, [700]),
        ("5:cpu:/x\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": "600"}, [600]),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": "800"}, [800]),
    ],
)
def test_control_groups_of_both_versions_count(tmp_path, memberships, files, expected):
    assert list(memory._cgroup_limits(tmp_path)) == []
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": memberships}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(memory._cgroup_limits(tmp_path)) == expected


@pytest.mark.parametrize(
    "variables",
    [{"MEM_PER_NODE": "600"}, {"MEM_PER_CPU": "200", "CPUS_ON_NODE": "3", "MEM_PER_NODE": "0"}],
)
def test_a_slurm_job_has_what_it_asked_for(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.process_limit.__wrapped__() == 600 * 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce this limit")
def test_ulimit_counts():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, -1))"
    code = f"from milpipe.memory import budget; {limit}; print(budget())"
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 2**30


def test_a_budget_only_falls_and_reaches_the_threads():
    with threadpool_limits(2), memory.limited_to(1000), memory.limited_to(2000):
        assert list(map_tiles(lambda _: memory.budget(), range(3))) == [1000] * 3
    assert memory.budget() == memory.process_limit()
