"""The cache by itself."""

import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from milpipe import Bags
from milpipe.cache import Cache, current_cache, size_of, using
from milpipe.memory import IDLE_BYTES, FoldMemory


def cache_of(capacity):
    return Cache(IDLE_BYTES + 2 * capacity)


def block(n_bytes):
    return np.zeros(n_bytes, np.uint8)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(1, 12)), max_size=40))
def test_it_holds_the_most_recently_used_entries_that_fit(requests):
    cache, expected = cache_of(10), []
    sections = cache.section(), cache.section()
    for owner, size in requests:
        assert len(sections[owner].get(size, partial(block, size))) == size
        expected = [held for held in expected if held != (owner, size)] + [(owner, size)]
        while len(expected) > 1 and sum(size for _, size in expected) > 10:
            del expected[0]
        assert {held for held in requests if held[1] in sections[held[0]]} == set(expected)
        assert cache.n_bytes == sum(size for _, size in expected)


def test_layers_are_made_and_dropped_in_groups_that_fit():
    section = cache_of(10).section()
    passes = []

    def make(gammas):
        passes.append(gammas)
        return np.repeat(np.array(gammas, np.uint8)[:, None], 3, axis=1)

    for gamma in (1, 2, 4, 3, 5, 9, 2):
        assert section.get_layer("table", gamma, [1, 2, 3, 4, 5], 3, make).tolist() == [gamma] * 3
    assert passes == [[1, 2], [3, 4], [5], [9], [1, 2]]


def test_only_the_latest_of_a_kind_stay():
    inputs = cache_of(0).inputs
    for key in "abac":
        inputs.get(key, lambda: block(100), kind="letter", keep=2)
    assert [key in inputs for key in "abc"] == [True, False, True]


def test_a_section_is_freed_with_its_owner():
    cache = cache_of(100)
    section = cache.section()
    value = weakref.ref(section.get("a", lambda: block(5)))
    assert value() is not None
    del section
    assert value() is None and cache.n_bytes == 0


def test_a_running_fold_takes_its_room_from_the_cache():
    cache = cache_of(100)
    section = cache.section()
    for key in range(10):
        section.get(key, lambda: block(10))
    cache.reserve(FoldMemory(working=150, cached=10))
    assert cache.capacity == cache.n_bytes == 30
    cache.reserve(FoldMemory(working=0, cached=0))
    assert cache.capacity == 100


def test_threads_make_a_value_once():
    shared, calls = cache_of(50).section(), []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.get("slow", lambda: calls.append(time.sleep(0.02))), range(4)))
    assert len(calls) == 1


def test_threads_that_evict_each_other_get_their_own_values():
    cache = cache_of(50)
    sections = [cache.section() for _ in range(4)] * 2

    def sizes_from(section):
        return [len(section.get(size % 30, partial(block, size % 30))) for size in range(300)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(sizes_from, sections)) == [list(range(30)) * 10] * 8
    assert 0 < cache.n_bytes <= 50


def test_sizes_count_each_array_once_wherever_it_is():
    rows, matrix = np.zeros((10, 3)), sparse.eye_array(4, format="csr")
    bags = Bags(rows, [0, 10])
    assert size_of({"a": [rows, (bags, None)]}) == rows.nbytes + bags.offsets.nbytes + bags.ids.nbytes
    assert size_of(matrix) == matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes


def test_no_cache_is_current_unless_one_is_in_use():
    assert current_cache() is not current_cache()
    with using(cache := cache_of(1)):
        assert current_cache() is cache
    assert current_cache() is not cache
