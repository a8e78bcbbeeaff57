import errno
import importlib.util
import sys

import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCPUCodegen


@pytest.fixture
def doubling(tmp_path, monkeypatch):
    """A function that gives the compiled function afresh, as a new process would find it."""
    (tmp_path / "doubling.py").write_text(
        "from milpipe.compiled import compiled\n@compiled\ndef twice(x): return 2 * x\n"
    )

    def imported():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        monkeypatch.setitem(sys.modules, "doubling", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["doubling"])
        return sys.modules["doubling"].twice

    return imported


def test_processes_that_compile_at_once_do_not_share_a_file(doubling, monkeypatch):
    with monkeypatch.context() as racing:
        racing.setattr(IndexDataCacheFile, "_load_index", lambda file: {})  # neither has seen the other's entry yet
        doubling()(1)
        doubling()(1.25)
    twice = doubling()
    assert (twice(3), twice(1.25)) == (6, 2.5)
    assert sum(twice.stats.cache_hits.values()) == 2


def test_each_type_of_processor_has_files_of_its_own(doubling, tmp_path, monkeypatch):
    doubling()(1)
    monkeypatch.setattr(JITCPUCodegen, "magic_tuple", lambda codegen: ("another", "processor", ""))
    twice = doubling()
    assert twice(1) == 2
    assert not twice.stats.cache_hits
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.nbc"))) == 2


def test_a_full_disk_does_not_stop_the_computation(doubling, monkeypatch):
    def refuse(file, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert doubling()(4) == 8
