"""Float32 bags are multiplied in float32, and give the kernels of float64 to within 1e-5."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from milpipe import Bags, BagScaler, Dataset, InputError, fit_model, load_model
from milpipe.kernels import EMDKernel, GraphKernel, Level2Kernel, MiGraphKernel, SetKernel
from milpipe.kernels.compute.pairwise import Pairwise
from milpipe.kernels.compute.points import Points, origin_of
from milpipe.kernels.tables.per_instance import MeanSimilarityTable, NearestTable

KERNELS = [SetKernel(), SetKernel(normalization="featurespace"), Level2Kernel(gamma2=64), MiGraphKernel(), EMDKernel()]
TEXTURES = ["normal", "shifted", "two values", "clusters", "two far clusters", "near copies", "outlier", "tiny", "huge"]


def instances(texture, n, width, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, width))
    if texture == "shifted":
        x += 1000
    elif texture == "two values":  # equal products make the rounding errors add up
        x = 0.1 * (random.random((40, width)) < 0.5)[np.arange(n) % 40] + 0.1 * (random.random((n, width)) < 0.04)
    elif texture == "clusters":
        x += (
            random.choice([2, 3, 1000], (40, 1))[np.arange(n) % 40] * random.normal(size=(40, width))[np.arange(n) % 40]
        )
    elif texture == "two far clusters":
        x += 1e4 * random.integers(2, size=(n, 1))
    elif texture == "near copies":
        x[1::3] = x[::3][: len(x[1::3])] * (1 + 1e-6 * random.integers(2, size=(len(x[1::3]), 1)))
    elif texture == "outlier":
        x *= 1e-24
        x[n // 2] = 1
    return (x * {"tiny": 1e-25, "huge": 1e25}.get(texture, 1)).astype(np.float32)


def bags_of(texture, width=64, sizes=(1, 2, 400, 7, 1, 30, 90, 5, 300), seed=0):
    return Bags(instances(texture, sum(sizes), width, seed), np.cumsum([0, *sizes]))


def widened(bags):
    return Bags(bags.instances.astype(np.float64), bags.offsets)


@pytest.fixture
def precisions(monkeypatch):
    """Whether each `Pairwise` made during the test multiplies in float32."""
    found, original = [], Pairwise.__init__

    def recording(self, a, b):
        original(self, a, b)
        found.append(self.is_float32)

    monkeypatch.setattr(Pairwise, "__init__", recording)
    return found


@given(st.sampled_from(TEXTURES), st.sampled_from([16, 100, 700]), st.integers(0, 10**6), st.booleans())
def test_every_squared_distance_is_within_its_tolerance(texture, width, seed, is_mixed):
    x = instances(texture, 200, width, seed)
    origin = origin_of(Bags(x, [0, len(x)]), np.arange(1))
    a, b = Points.of(x, origin, 1e-5), Points.of(x[50:], origin, 0.0 if is_mixed else 1e-5)
    found = Pairwise(a, b).squared_distances(slice(None), slice(None))
    assert_allclose(found, cdist(x, x[50:], "sqeuclidean"), rtol=1e-5)


@pytest.mark.parametrize("texture", TEXTURES)
@pytest.mark.parametrize("kernel", [*KERNELS, GraphKernel(max_edges=50)], ids=repr)
def test_kernels_match_float64(kernel, texture):
    bags = bags_of(texture)
    expected, found = kernel(widened(bags)), kernel(bags)
    assert_allclose(found, expected, rtol=0, atol=1e-5)
    assert_array_equal(found, found.T)
    assert_allclose(kernel(bags[:4], bags), expected[:4], rtol=0, atol=1e-5)
    assert_allclose(kernel.replaced(dtype="float64")(bags), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("texture", ["normal", "two values", "clusters", "near copies"])
@pytest.mark.parametrize("kernel", [SetKernel(), Level2Kernel()], ids=repr)
@pytest.mark.parametrize("size", [1, 60])
def test_every_bandwidth_matches_float64(kernel, texture, size):
    bags, gammas = bags_of(texture, 300, [size] * (240 // size)), [2.0**power for power in range(-24, 12)]
    assert_allclose(kernel.at_bandwidths(bags, gammas), kernel.at_bandwidths(widened(bags), gammas), rtol=0, atol=1e-5)


def test_the_polynomial_kernel_and_the_tables_by_instance_match_float64(precisions):
    bags, kernel = bags_of("normal"), SetKernel(instance_kernel="poly")
    found = [table(dtype="auto").between(bags, bags, None, [0.01]) for table in (NearestTable, MeanSimilarityTable)]
    polynomial = kernel(bags)
    assert precisions == [True] * 3
    assert_allclose(polynomial, kernel(widened(bags)), rtol=1e-5)
    for table, values in zip((NearestTable, MeanSimilarityTable), found, strict=True):
        assert_allclose(values, table().between(bags, bags, None, [0.01]), rtol=1e-5)


@pytest.mark.parametrize(
    ("texture", "expected"),
    [(texture, texture not in ("two far clusters", "outlier", "tiny", "huge")) for texture in TEXTURES],
)
def test_float32_is_used_unless_it_would_lose_many_distances(precisions, texture, expected):
    SetKernel()(bags_of(texture))
    assert precisions == [expected]


def test_only_narrow_bags_are_multiplied_in_float32(precisions):
    bags = bags_of("normal")
    SetKernel()([bag.astype(np.float16) for bag in bags])
    SetKernel()(widened(bags))
    SetKernel(dtype="float64")(bags)
    assert precisions == [True, False, False]


@pytest.mark.parametrize("kernel", [*KERNELS, GraphKernel()], ids=repr)
def test_the_dtype_is_checked_and_is_part_of_a_tables_identity(kernel):
    auto, exact = (kernel.replaced(gamma=1.0, dtype=dtype).layer().table for dtype in ("auto", "float64"))
    assert auto != exact and auto.identity() != exact.identity()
    with pytest.raises(InputError, match="Unknown dtype 'double'"):
        kernel.replaced(dtype="double").check_params()


def test_the_scaler_keeps_dense_bags_narrow():
    bags = bags_of("shifted")
    narrow, wide = (BagScaler(dtype=dtype).fit_transform(bags).instances for dtype in ("auto", "float64"))
    assert (narrow.dtype, wide.dtype) == (np.float32, np.float64)
    assert_array_equal(narrow, wide.astype(np.float32))
    assert BagScaler().fit_transform(Bags(sparse.csr_array(bags.instances), bags.offsets)).instances.dtype == np.float64


def test_a_scaled_value_beyond_float32_is_clipped():
    scaler = BagScaler().fit([np.float32([[0], [1e-42]])])
    assert scaler.transform([np.float32([[1]])]).instances == np.finfo(np.float32).max


def test_a_fit_multiplies_in_float32_and_a_model_without_the_parameter_does_not(precisions, tmp_path):
    bags, y = bags_of("shifted", sizes=[10] * 30), np.arange(30) % 2
    method = {"name": "NSK", "search": {"C": [1.0]}, "params": {"tol": 1e-8}}
    model = fit_model(Dataset(bags, y), method)
    scores = model.bag_table(bags)["score"]
    assert precisions and all(precisions)
    assert_allclose(scores, fit_model(Dataset(widened(bags), y), method).bag_table(widened(bags))["score"], atol=1e-5)

    del model.scaler.dtype, model.model.kernel.dtype
    model.save(tmp_path / "older.model")
    precisions.clear()
    older = load_model(tmp_path / "older.model")
    assert_allclose(older.bag_table(bags)["score"], scores, atol=1e-5)
    assert precisions and not any(precisions)
    assert older.scaler.transform(bags).instances.dtype == np.float64
