import io
import json
import sys
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier

from milpipe import InputError, make_method
from milpipe.learners.meta.calibration import CalibratedClassifier
from milpipe.models import fit_model, load_model
from milpipe.models.file.allowed import class_named, name_of
from milpipe.models.file.archive import DOCUMENT, from_bytes, sealed, to_bytes
from milpipe.models.file.encoding import Decoder
from milpipe.models.file.tags import TAGS_BY_MODULE
from milpipe.testing import check_saving

LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | arrays(scalar_dtypes(), array_shapes())
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def content(toy):
    return to_bytes(fit_model(toy.dataset("binary"), {"name": "NSK", "params": {"gamma": 1}}, folds=0))


def forged(content, document=lambda found: found, array=lambda found: found):
    """The file with its contents changed, and a checksum to match."""
    with ZipFile(io.BytesIO(content)) as archive:
        members = {DOCUMENT: json.dumps(document(json.loads(archive.read(DOCUMENT)))).encode()}
        for name in archive.namelist()[1:]:
            file = io.BytesIO()
            np.save(file, array(np.load(io.BytesIO(archive.read(name)))))
            members[name] = file.getvalue()
    return sealed(members)


@settings(max_examples=15)
@given(VALUES)
def test_values_come_back(value):
    found = from_bytes(to_bytes(value))
    assert_equal(found, value)
    assert type(found) is type(value)


def test_equal_arrays_are_stored_once():
    values = np.arange(10_000.0)
    content = to_bytes([values, values.copy(), values])
    assert len(content) < 1.1 * values.nbytes
    first, copy, same = from_bytes(content)
    assert first is same and not np.shares_memory(first, copy)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_random_generators_go_on_where_they_were(make):
    random = make(5)
    random.normal()
    assert_array_equal(from_bytes(to_bytes(random)).normal(size=3), random.normal(size=3))


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_array])
def test_sparse_matrices_keep_their_class(kind):
    found = from_bytes(to_bytes(kind(np.eye(2, 3))))
    assert type(found) is kind
    assert_array_equal(found.toarray(), np.eye(2, 3))


@pytest.mark.parametrize(
    "estimator",
    [
        "ensemble.RandomForestClassifier",
        "ensemble.GradientBoostingClassifier",
        "ensemble.HistGradientBoostingClassifier",
        "ensemble.AdaBoostClassifier",
        "linear_model.LogisticRegression",
        "linear_model.RidgeClassifier",
        "naive_bayes.GaussianNB",
        "svm.SVC",
    ],
)
def test_scikit_learn_models_are_saved(estimator):
    few = (
        {"estimator__max_iter" if "Hist" in estimator else "estimator__n_estimators": 3}
        if "ensemble" in estimator
        else {}
    )
    check_saving(make_method("SIL", estimator=f"sklearn.{estimator}", **few))


@given(st.data())
def test_any_damage_is_refused(content, data):
    place = data.draw(st.integers(0, len(content) - 1))
    flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
    for damaged in (flipped, content[:place], content + b"\n"):
        with pytest.raises(InputError, match="damaged"):
            from_bytes(damaged)


def test_other_files_are_named_as_such(tmp_path, content):
    (tmp_path / "table.csv").write_text("bag,x\n1,2\n")
    (tmp_path / "newer").write_bytes(forged(content, lambda found: found | {"format": 99}))
    (tmp_path / "list").write_bytes(to_bytes([1]))
    for name, message in {
        "table.csv": "not a milpipe model",
        "newer": "format 99",
        "list": "no model",
        "no": "no file",
    }.items():
        with pytest.raises(InputError, match=message):
            load_model(tmp_path / name)


@pytest.mark.parametrize(
    "path",
    [
        "this.Zen",
        "milpipe.learners.registry.InputError",
        "milpipe.kernels.tables.geometry.Geometry",
        "sklearn.utils.Bunch",
    ],
)
def test_unlisted_classes_are_neither_imported_nor_built(content, path):
    with pytest.raises(InputError, match=path):
        from_bytes(forged(content, lambda found: found | {"model": ["object", path, ["dict"]]}))
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["this.Zen", "this:s", "this.Zen+SMILe5"])
def test_a_class_that_an_estimator_only_names_needs_trust(name):
    with pytest.raises(InputError, match="trust="):
        from_bytes(to_bytes(CalibratedClassifier(name)))
    for harmless in ("NSK+SMILe2.5%", "milpipe.learners.KernelSVC"):
        assert from_bytes(to_bytes(CalibratedClassifier(harmless))).estimator == harmless


def test_a_file_has_no_say_in_what_is_trusted(content, tmp_path):
    replace(from_bytes(content), trust=("lab.Mine",)).save(tmp_path / "model")
    assert load_model(tmp_path / "model").trust == ()


def test_a_file_names_no_module_of_ours(content):
    with ZipFile(io.BytesIO(content)) as archive:
        assert b"milpipe." not in archive.read(DOCUMENT)


@pytest.mark.parametrize("tag", [entry.partition("=")[0] for line in TAGS_BY_MODULE.values() for entry in line.split()])
def test_every_tag_names_one_class(tag):
    assert name_of(class_named(tag, ()), ()) == tag


def test_pickled_arrays_are_refused(content):
    with pytest.raises(InputError, match="allow_pickle"):
        from_bytes(forged(content, array=lambda found: found.astype(object)))


@pytest.mark.parametrize(("field", "value"), [("left_child", 99), ("right_child", 0), ("feature", 2)])
def test_a_tree_that_points_outside_itself_is_refused(field, value):
    tree = DecisionTreeClassifier().fit([[0, 1], [1, 0]], [0, 1])
    assert_array_equal(from_bytes(to_bytes(tree)).predict([[0, 1], [1, 0]]), [0, 1])
    tree.tree_.__getstate__()["nodes"][field][0] = value
    with pytest.raises(InputError, match="points outside"):
        from_bytes(to_bytes(tree))


def test_sparse_indices_are_checked():
    content = to_bytes(sparse.csr_array(np.array([[0, 0, 0, 1.0]])))
    with pytest.raises(InputError, match="indices"):
        from_bytes(forged(content, array=lambda found: found * 9 if found.tolist() == [3] else found))


@dataclass
class Mine:
    weights: object


def test_own_classes_need_trust_on_both_sides(monkeypatch):
    monkeypatch.setattr(Mine, "__module__", "lab")
    monkeypatch.setitem(sys.modules, "lab", type(sys)("lab"))
    sys.modules["lab"].Mine = Mine
    content = to_bytes(Mine(3), ["lab.Mine"])
    assert from_bytes(content, ["lab.Mine"]) == Mine(3)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="damaged: ValueError"):
        patch.setattr(Mine, "check_loaded", lambda mine: [].index(mine.weights), raising=False)
        from_bytes(content, ["lab.Mine"])
    for refused in (lambda: to_bytes(Mine(3)), lambda: from_bytes(content), lambda: to_bytes(Mine(len), ["lab.Mine"])):
        with pytest.raises(InputError, match="trust="):
            refused()


class Record(NamedTuple):
    weights: int
    unit: str = "mm"
    count: int = 0


@dataclass(frozen=True)
class Fields:
    weights: int
    unit: str = "mm"
    count: int = field(default_factory=int)


@pytest.mark.parametrize("kind", [Record, Fields])
def test_a_field_that_is_newer_than_the_file_gets_its_default(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "lab", type(sys)("lab"))
    sys.modules["lab"].Kind = kind
    decode = Decoder(bytes, ["lab.Kind"])
    assert decode(["object", "lab.Kind", ["dict", "weights", 3, "count", 5]]) == kind(3, "mm", 5)
    assert decode(["object", "lab.Kind", ["dict", "weights", 3]]) == kind(3)
    with pytest.raises(InputError, match="other fields"):
        decode(["object", "lab.Kind", ["dict", "unit", "cm"]])


def test_a_trusted_module_that_fails_is_not_taken_for_damage(content, tmp_path, monkeypatch):
    (tmp_path / "broken_lab.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    file = forged(content, lambda found: found | {"model": ["object", "broken_lab.Mine", ["dict"]]})
    with pytest.raises(InputError, match=r"Cannot load 'broken_lab\.Mine': ZeroDivisionError"):
        from_bytes(file, ["broken_lab.Mine"])
