import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from milpipe import make_method
from milpipe.bags import Bags, offsets_from_sizes
from milpipe.kernels import Level2Kernel, MiGraphKernel, SetKernel
from milpipe.kernels.compute.points import origin_of
from milpipe.kernels.cuda.host import OnHost
from milpipe.kernels.tables import base as tables
from milpipe.kernels.tables.means import MeanTable
from milpipe.kernels.tables.per_instance import MeanSimilarityTable, NearestTable
from milpipe.testing import check_estimator

pytestmark = pytest.mark.usefixtures("gpu")
SIZES = [1, 2, 700, 1, 1, 33, 129, 128, 5, 260]
GAMMAS = [2.0**power for power in range(-18, 16)] + [0.3, 0.07, 11.0, 1e9]


def uneven(kind, sizes=SIZES, n_features=7, seed=0):
    random, n = np.random.default_rng(seed), sum(sizes)
    x = random.normal(size=(n, n_features))
    if kind == "far":
        x += 1e7 + 1e4 * (np.arange(n) % 3)[:, None]  # no one origin is near all three clusters
    elif kind == "near duplicates":
        x = 100 * x[random.integers(min(n, 9), size=n)] + 1e-5 * x * (np.arange(n) % 2)[:, None]
    elif kind == "sparse":
        x = sparse.csr_array(np.hstack([x * (x > 1), np.zeros((n, 50)), x[:, :1] > 2]))
    elif kind == "float32":
        x = (x + 1000).astype(np.float32)
    return Bags(x, offsets_from_sizes(sizes))


KINDS = ["plain", "far", "near duplicates", "sparse", "float32"]


def by_definition(bags, other, gammas):
    """The set kernel, the mean similarities and the least squared distances."""
    squared = cdist(*(sparse.csr_array(side.instances).toarray() for side in (bags, other)), "sqeuclidean")
    means = np.array([np.add.reduceat(np.exp(-g * squared), bags.offsets[:-1]) / bags.sizes[:, None] for g in gammas])
    kernel = np.add.reduceat(means, other.offsets[:-1], axis=2) / other.sizes
    return kernel, means, np.minimum.reduceat(squared, bags.offsets[:-1])[None]


def on_the_gpu(bags, other, gammas):
    origin, kinds = origin_of(other, np.arange(len(other))), (MeanTable, MeanSimilarityTable, NearestTable)
    return [kind(device="cuda").between(bags, other, origin, gammas) for kind in kinds]


@pytest.mark.parametrize("square", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_tables_match_their_definitions(blocks, kind, square):
    bags = uneven(kind)
    other = bags if square else bags[[9, 0, 6, 3]]
    found = on_the_gpu(bags, other, GAMMAS)
    for ours, expected in zip(found, by_definition(bags, other, GAMMAS), strict=True):
        assert_allclose(ours, expected, rtol=1e-7, atol=1e-30)
    assert not square or np.array_equal(found[0], found[0].transpose(0, 2, 1))


@given(*[st.lists(st.sampled_from([1, 1, 2, 3, 31, 151]), min_size=1, max_size=12)] * 2, st.integers(1, 40))
def test_any_sizes(blocks, sizes, other_sizes, n_features):
    bags, other = uneven("plain", sizes, n_features), uneven("plain", other_sizes, n_features, seed=1)
    for side in (bags, other):
        for ours, expected in zip(on_the_gpu(bags, side, [0.05]), by_definition(bags, side, [0.05]), strict=True):
            assert_allclose(ours, expected, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "kernel",
    [
        SetKernel(),
        SetKernel(0.3, normalization="featurespace", p=2),
        SetKernel(instance_kernel="linear"),
        SetKernel(0.3, instance_kernel="poly", normalization="none"),
        Level2Kernel(),
        MiGraphKernel(),
    ],
    ids=repr,
)
def test_kernels_match_the_cpu(blocks, kernel, kind):
    bags, on_gpu = uneven(kind), kernel.replaced(device="cuda")
    assert_allclose(on_gpu(bags), kernel(bags), rtol=1e-7, atol=1e-12)
    assert_allclose(on_gpu(bags[4:7], bags), kernel(bags[4:7], bags), rtol=1e-7, atol=1e-12)


def test_sparse_bags_meet_dense_ones_and_may_be_very_wide_or_empty():
    bags = uneven("sparse")
    dense = Bags(bags.instances.toarray() + 1, bags.offsets)
    wide = Bags(sparse.random_array((300, 10**6), density=1e-5, rng=0, format="csr"), [0, 100, 101, 300])
    empty = Bags(sparse.csr_array((5, 9)), [0, 2, 5])
    for sides in [(bags, dense), (dense, bags), (wide, wide), (empty, empty)]:
        assert_allclose(SetKernel(0.2, device="cuda")(*sides), SetKernel(0.2)(*sides), rtol=1e-9)


def test_many_bags_of_one():
    bags = uneven("plain", [1] * 9000 + [3])
    assert_allclose(SetKernel(0.2, device="cuda")(bags), SetKernel(0.2)(bags), rtol=1e-9)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
@pytest.mark.parametrize("n_features", [97, 512, 2048])
def test_split_products_are_within_the_promised_error(gpu, blocks, monkeypatch, n_features, scale):
    monkeypatch.setattr(gpu, "_SPLIT_PAIRS", 0)
    monkeypatch.setattr(gpu, "_MOST_CANCELLED", 1)
    random = np.random.default_rng(0)
    x = random.normal(size=(600, n_features))
    x[300:] = x[:300] + np.geomspace(1e-6, 3, 300)[:, None] * x[300:]  # pairs at every distance, for every γ
    x[7] *= 1e6
    bags = Bags((x + 1e3) * scale, offsets_from_sizes([1] * 590 + [10]))
    gammas = [2.0**power / scale**2 for power in range(-16, 24, 2)]
    assert gpu.Tiles(*[OnHost.of(bags, None)] * 2, may_split=True).is_split
    found = SetKernel(device="cuda").at_bandwidths(bags, gammas)
    assert_allclose(found, by_definition(bags, bags, gammas)[0], rtol=0, atol=1e-5)


def test_products_are_split_only_where_few_distances_cancel(gpu):
    for kind, expected in [("float32", True), ("far", False), ("near duplicates", False)]:
        bags = uneven(kind, [1000] * 40, 128)
        side = OnHost.of(bags, origin_of(bags, np.arange(40)))
        assert gpu.Tiles(side, side, may_split=True).is_split == expected


def test_input_on_disk_and_larger_than_the_gpus_memory(gpu, tmp_path, monkeypatch):
    import cupy

    for name, value in {"BLOCK_ROWS": 1024, "PANEL_ROWS": 2048}.items():
        monkeypatch.setattr(gpu, name, value)
    in_memory = uneven("float32", [30_000, 1, 9000, 2000] * 3, 256)
    np.save(tmp_path / "x.npy", in_memory.instances)
    bags = Bags(np.load(tmp_path / "x.npy", mmap_mode="r"), in_memory.offsets)
    pool, kernel = cupy.cuda.MemoryPool(), SetKernel(2.0**-9, device="cuda")
    pool.set_limit(size=in_memory.instances.nbytes // 2)
    with cupy.cuda.using_allocator(pool.malloc):
        found = kernel(bags)
        assert_array_equal(kernel(bags), found)
    some = [1, 3, 10, 11]
    assert_allclose(found[np.ix_(some, some)], SetKernel(2.0**-9)(in_memory[some]), atol=1e-6)


@pytest.mark.parametrize("name", ["NSK", "Level-2", "miGraph", "MILES", "MILES-L1", "MInD", "YARDS"])
def test_models_keep_the_contract_and_predict_without_the_gpu(name, monkeypatch):
    check_estimator(make_method(name, device="cuda"))
    bags, y = uneven("plain"), np.arange(len(SIZES)) % 2
    strict = {"tol": 1e-9} if "tol" in make_method(name).get_params() else {}
    model = make_method(name, device="cuda", **strict).fit(bags, y)
    scores = model.decision_function(bags)
    assert_allclose(scores, make_method(name, **strict).fit(bags, y).decision_function(bags), atol=1e-6)
    monkeypatch.setattr(tables, "has_gpu", lambda: False)
    monkeypatch.delattr("milpipe.kernels.cuda.device.gpu_count")
    assert_allclose(pickle.loads(pickle.dumps(model)).decision_function(bags), scores, atol=1e-8)
