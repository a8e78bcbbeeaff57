import numpy as np
import pytest

from milpipe import InputError
from milpipe.experiments.study import Study


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metric": ["auc"]}, "Unknown study key 'metric'. Did you mean 'metrics'"),
        ({"metrics": ["acuracy"]}, "Did you mean 'accuracy'"),
        ({"folds": {"outter": 3}}, "Did you mean 'outer'"),
        ({"folds": {"outer": 1}}, "Folds key 'outer'"),
        ({"scale": "zscore"}, "'train', 'dataset' or 'none'"),
        ({"methods": ["NKS"]}, "Did you mean 'NSK'"),
        ({"methods": []}, "Study key 'methods'"),
        ({"methods": ["NSK", "nsk"]}, "2 methods called 'NSK'"),
        ({"methods": [{"name": "NSK", "param": {}}]}, "Did you mean 'params'"),
        ({"methods": [{"name": "NSK", "search": {"gama": [1]}}]}, "Did you mean 'gamma'"),
        ({"methods": [{"name": "MI-SVM", "search": {"gama": [1]}}]}, "Did you mean 'gamma'"),
        ({"methods": [{"name": "NSK", "search": {"C": [1, -1]}}]}, "Method NSK: C must be a positive number"),
        ({"methods": [{"name": "NSK", "params": {"C": 1}, "search": {"C": [1]}}]}, "both params and search"),
        ({"methods": ["nolab.Model"]}, "no module 'nolab'"),
        ({"datasets": ["musk11"]}, "Did you mean 'musk1'"),
        ({"datasets": [{"path": "toy.csv", "lable": "x"}]}, "Did you mean 'label"),
        ({"datasets": ["absent.csv"]}, "no file or folder"),
        ({"methods": [{"name": "NSK", "time_limt": 3}]}, "Did you mean 'time_limit'"),
        ({"time_limit": 0}, "greater than 0"),
        ({"methods": [{"name": "NSK", "datasets": "tyo"}]}, "Did you mean 'toy'"),
        ({"active": {"querys": 3}}, "Did you mean 'queries'"),
        ({"active": 3}, "must be a mapping"),
        ({"active": True, "methods": [{"name": "NSK", "search": {"C": [1, 2]}}]}, "too few labels to search"),
        ({"datasets": ["field"], "skip_unavailable": True}, "no known source"),
        ({"folds": 30}, "Dataset toy: Too few bags for 30 outer folds"),
    ],
)
def test_mistakes_are_refused_before_any_work(lab, keys, message):
    lab.study(**keys)
    with pytest.raises(InputError, match=message):
        lab.plan()
    assert not (lab.root / "catalog").exists()


def test_a_single_class_and_a_missing_value_are_named(lab):
    lab.study()
    lab.y[:] = 1
    lab.save()
    with pytest.raises(InputError, match="Dataset toy: There is a single class"):
        lab.plan()
    lab.bags[7][0, 1] = np.nan
    lab.save()
    with pytest.raises(InputError, match="007"):
        lab.plan()


def test_datasets_that_cannot_be_had_are_listed_and_skipped_on_request(lab):
    lab.study(datasets=["field", "musk1"])
    with pytest.raises(InputError, match="no known source"):
        lab.plan()
    lab.study(datasets=["field", "musk1"], skip_unavailable=True)
    assert [pair.source.title for pair in lab.plan().pairs] == ["musk1"]


def test_one_label_may_have_other_parameters_on_other_datasets(lab):
    methods = [{"name": "NSK", "params": {"C": cost}, "datasets": name} for cost, name in [(1, "musk"), (2, "mi-gen")]]
    lab.study(methods, datasets=["musk1", "mi-gen"])
    assert [(pair.source.title, pair.entry.method.params["C"]) for pair in lab.plan().pairs] == [
        ("musk1", 1),
        ("mi-gen", 2),
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a study"),
        ("datasets: [musk1\nmethods: NSK", "not valid YAML.*line"),
        ("datasets: musk1\nmethods: NSK\nmethods: EMD", "duplicate key"),
        ("datasets: musk1", "'methods': Field required"),
        ("datasets: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (BOMB, "expands to more than"),
        ("a: &a [*a]", "expands to more than"),
        ("#" * 300_000, "limit of a study or cluster file"),
    ],
    ids=range(8),
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        Study.load(tmp_path / "study.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_study_as_people_type_it(tmp_path, encoding):
    text = "datasets: Musk1\r\nmethods:\r\n- {name: nsk, params: {C: 1e3}}\r\nfolds: 5\r\nmetrics: AUC, F1\r\nseed:\r\n"
    (tmp_path / "mine.yml").write_bytes(text.encode(encoding))
    study = Study.load(tmp_path / "mine.yml")
    assert (study.name, study.datasets[0].title, study.methods[0].params) == ("mine", "musk1", {"C": 1000.0})
    assert (study.protocol.folds.outer, study.protocol.metrics, study.protocol.seed) == (5, ("auc", "f1"), 0)


def test_quickstart_is_shipped():
    study = Study.load("quickstart").narrowed(["MUSK2"], [])
    assert [source.title for source in study.datasets] == ["musk2"]
    assert [method.name for method in study.methods] == ["NSK", "Level-2", "miGraph", "EMD"]
    with pytest.raises(InputError, match="Did you mean 'quickstart'"):
        Study.load("quikstart")
