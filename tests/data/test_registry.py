"""Datasets by name, and downloads from a loopback server."""

import hashlib
import threading
import tracemalloc
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from scipy import io, sparse

from milpipe import BagScaler, InputError, load_dataset, read_bags
from milpipe.data.named import registry
from milpipe.data.named.download import RemoteFile
from milpipe.data.named.recipes import build
from milpipe.data.source import DataSource
from milpipe.errors import Unavailable
from milpipe.kernels import SetKernel
from milpipe.locations import cache_folder

PUBLISHED = [name for name, entry in registry.entries().items() if entry.family not in ("sival", "scenes")]


def test_the_registry_lists_the_thesis_datasets():
    assert (len(PUBLISHED), len(registry.entries())) == (41, 56)
    assert len(registry.expand("Newsgroups")) == 20 and len(registry.expand("birdsong")) == 13


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_dataset_equals_its_independent_conversion(name, outside):
    dataset = load_dataset(name)
    birdsong = name.startswith("birdsong")
    reference = dict(np.load(outside / "reference" / f"{'birdsong' if birdsong else name}.npz"))
    if birdsong:
        column = int(name[-2:]) - 1
        reference |= {"y": reference["Y"][:, column], "instance_y": reference["instance_y"][:, column]}
    if name in ("elephant", "fox", "tiger"):  # the reference is sorted by bag and feature number
        dataset = dataset.take(np.argsort(dataset.bags.ids.astype(int)))
        instances = dataset.bags.instances[:, np.argsort(np.array(dataset.feature_names, int))]
    else:
        instances = dataset.bags.instances
    if "X" in reference:
        assert np.array_equal(instances, reference["X"])
    else:
        parts = tuple(reference[f"X_{part}"] for part in ("data", "indices", "indptr"))
        assert sparse.issparse(instances) and (instances != sparse.csr_array(parts, reference["X_shape"])).nnz == 0
    assert np.array_equal(dataset.bags.owners, reference["bag"])
    assert np.array_equal(dataset.y, reference["y"])
    assert np.array_equal(dataset.instance_y, reference.get("instance_y"))


def test_ohsumed_stays_sparse_through_scaling_and_a_kernel(outside):
    bags = load_dataset("ohsumed1").bags
    SetKernel(gamma=1e-4)(bags[:2])  # compiling is not what is measured
    tracemalloc.start()
    scaled = BagScaler().fit_transform(bags)
    gram = SetKernel(gamma=1e-4)(scaled)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scaled.instances.nnz == bags.instances.nnz and gram.shape == (400, 400)
    assert peak < bags.n_instances * bags.n_features * 8 / 4


def test_musk_is_bundled(monkeypatch):
    monkeypatch.delenv("MILPIPE_DATA", raising=False)
    for name, counts in (("MUSK1", (92, 476, 47)), ("musk2", (102, 6598, 39))):
        dataset = load_dataset(name)
        assert (len(dataset.bags), dataset.bags.n_instances, dataset.y.sum()) == counts


@pytest.mark.parametrize(
    ("name", "message"),
    [("elefant", "Did you mean 'elephant'"), ("field", "no known source"), ("sival", "sival01 to sival12")],
)
def test_a_name_that_cannot_load(name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(name)


def test_a_dataset_without_a_source_is_unavailable_in_a_study_too():
    source = DataSource(name="flower")
    for attempt in (source.files, source.load):
        with pytest.raises(Unavailable, match="no known source"):
            attempt()


def test_a_sival_pair_from_a_file_in_the_documented_layout(tmp_path):
    images = ["lab_Apple_001"] * 2 + ["lab_Banana_001"] + ["lab_CokeCan_002"] * 2
    path = cache_folder() / "sival.mat"
    path.parent.mkdir()
    io.savemat(
        path,
        {
            "X": np.arange(150.0).reshape(5, 30),
            "y": [0, 2, 1, 3, 0],
            "instance_ids": np.array([[image, str(row)] for row, image in enumerate(images)], object),
            "class_names": np.array(["banana", "apple", "cokecan"], object),
        },
    )
    file = RemoteFile("sival.mat", "", "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest())
    entry = replace(registry.entry("sival01"), files=(file,))
    with pytest.raises(InputError, match="gave 2 bags, where the registry expects 120"):
        build(entry)
    dataset = build(replace(entry, counts={}))
    assert (dataset.y.tolist(), dataset.instance_y.tolist()) == ([1, 0], [0, 1, 0, 0])
    assert dataset.bags.instances[:, 0].tolist() == [0, 30, 90, 120]


CONTENT = b"hello\n"
FILE = RemoteFile("toy/hello.txt", "", "sha256:" + hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def replies(monkeypatch):
    """What the server sends next; it always announces the whole of CONTENT. None is a 404."""
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = queue.pop(0)
            self.send_response(200 if body is not None and self.path == "/toy/hello.txt" else 404)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MILPIPE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield queue
        server.shutdown()


@pytest.mark.parametrize("checksum", [FILE.checksum, "git-blob:ce013625030ba8dba906f756967f9e9ca394464a"])
def test_a_file_is_downloaded_once_despite_a_dropped_connection(checksum, replies):
    replies += [CONTENT[:2], CONTENT, b"unused"]
    file = replace(FILE, checksum=checksum)
    assert file.fetch().read_bytes() == CONTENT
    assert file.fetch() == cache_folder() / "toy/hello.txt" and replies == [b"unused"]


@pytest.mark.parametrize(
    ("sent", "message"), [(b"he", "Connection broken"), (b"HELLO\n", "does not match"), (None, "404")]
)
def test_a_failed_download_leaves_nothing(sent, message, replies):
    replies += [sent] * 2
    with pytest.raises(Unavailable, match=message):
        FILE.fetch()
    assert not [path for path in cache_folder().rglob("*") if path.is_file()]


def test_a_mirror_may_be_a_folder(tmp_path):
    (tmp_path / "mirror/toy").mkdir(parents=True)
    (tmp_path / "mirror/toy/hello.txt").write_bytes(CONTENT)
    assert FILE.fetch().read_bytes() == CONTENT and FILE.local() == cache_folder() / FILE.name


def test_offline_the_message_says_which_file_goes_where(monkeypatch, tmp_path):
    monkeypatch.setenv("MILPIPE_DATA", str(tmp_path))
    with pytest.raises(InputError) as error:
        FILE.fetch()
    assert f"save it as {cache_folder() / 'toy/hello.txt'}, or as toy/hello.txt in" in str(error.value)
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/hello.txt").write_bytes(CONTENT)
    assert FILE.fetch() == tmp_path / "toy/hello.txt"
    (tmp_path / "toy/hello.txt").write_bytes(b"edited")
    with pytest.raises(InputError, match="does not have the checksum"):
        FILE.fetch()


def test_no_published_file_raises_a_question_or_gains_groups(outside):
    files = {path for name in PUBLISHED if "birdsong" not in name for path in registry.entry(name).fetch()[:1]}
    for path in [*files, *(outside / "reference").glob("*.npz")]:
        if path.suffix != ".mat":  # each takes a process of its own, and the archives hold the same bags
            assert read_bags(path).groups is None, path
