"""Finding things by name: `milpipe methods NAME`, the package's attributes, and the error for a wrong name."""

import inspect
import re
from importlib.metadata import version

import pytest
from ruamel.yaml import YAML

import milpipe
from milpipe import learners
from milpipe.cli.methods import meanings_in, methods, parameters_of
from milpipe.errors import InputError, unknown_name
from milpipe.learners.registry import METHODS


def rows_of(name, capsys):
    """Each parameter's default and search, as printed."""
    methods(name)
    header, _, *lines = capsys.readouterr().out.rpartition("\n\n")[2].splitlines()
    default, search = header.index("default"), header.index("default search")
    return {line[:default].strip(): (line[default:search].strip(), line[search:].strip()) for line in lines}


def test_a_kernels_parameters_stand_beside_the_svms(capsys):
    rows = rows_of("nsk", capsys)
    assert rows["normalization"] == ("averaging", "")
    assert rows["C"][1].startswith("0.01, 0.1, 1, 10")
    assert "auto/2, auto, auto*2" in rows["gamma"][1]
    assert not {"kernel", "pos_label"} & rows.keys()


def test_a_name_that_wrapper_and_base_share_keeps_its_prefix(capsys):
    assert {"random_state", "base__random_state", "n_members", "restarts"} <= rows_of("MI-SVM+Bagging3", capsys).keys()


@pytest.mark.parametrize("name", [*METHODS, "NSK+SMILe25", "SIL+Bagging3"])
def test_printed_defaults_can_be_typed_back(name, capsys):
    learner, rows = milpipe.make_method(name), rows_of(name, capsys)
    assert learner.search_space().keys() <= rows.keys()
    typed = {key: YAML(typ="safe").load(default) for key, (default, _) in rows.items()}
    again = parameters_of(milpipe.make_method(name, **typed))
    for key, default in parameters_of(learner).items():
        expected = list(default) if isinstance(default, tuple) else default
        assert again[key] == (pytest.approx(default, rel=1e-5) if isinstance(default, float) else expected), key


def test_meanings_come_from_kernels_and_base_classes_too():
    assert meanings_in(milpipe.make_method("NSK"))["normalization"].startswith("normalization : ")
    assert meanings_in(milpipe.make_method("mi-SVM"))["restarts"].startswith("restarts : ")
    assert "kernel" not in meanings_in(milpipe.make_method("NSK"))


def test_only_listed_methods_are_described():
    with pytest.raises(InputError, match="Did you mean 'EMD'"):
        methods("EDM")
    with pytest.raises(InputError, match="not one of milpipe's"):
        methods("sklearn.svm.SVC")


def test_the_package_has_its_version_and_its_modules():
    assert milpipe.__version__ == version("milpipe")
    assert milpipe.__getattr__("testing").check_estimator
    assert all(hasattr(milpipe, name) for name in dir(milpipe))


def test_choices_that_hold_a_comma_are_quoted():
    assert str(unknown_name("column", "zzz", ["MW", "Energy, kJ"])).endswith("Choose from: MW, 'Energy, kJ'.")


@pytest.mark.parametrize("name", [name for name in learners.__all__ if name != "Learner"])
def test_a_docstring_has_every_parameter_and_an_example(name):
    estimator = getattr(learners, name)
    sections = re.split(r"(?m)^(\w+)\n-+\n", inspect.getdoc(estimator))
    parameters = sections[sections.index("Parameters") + 1]
    documented = ", ".join(re.findall(r"(?m)^(\w[\w, ]*) :", parameters)).split(", ")
    assert sorted(documented) == sorted(inspect.signature(estimator).parameters)
    assert "Examples" in sections
