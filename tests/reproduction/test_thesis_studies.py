"""The shipped thesis studies state the experiments whose figures were published."""

import csv

import pytest

from milpipe.experiments.study import SHIPPED, Study

PUBLISHED = list(csv.DictReader((SHIPPED.parent / "published/thesis.csv").read_text().splitlines()))


def covered(study):
    return {(source.title, e.method.label): e for source in study.datasets for e in study.entries if e.covers(source)}


@pytest.mark.parametrize("chapter", "5678")
def test_every_published_figure_has_a_cell(chapter):
    study, rows = Study.load(f"thesis-ch{chapter}"), [row for row in PUBLISHED if row["chapter"] == chapter]
    tabulated = {pair for pair, entry in covered(study).items() if entry.kind == "cv" and "Bagging" not in pair[1]}
    assert tabulated == {(row["dataset"], row["method"]) for row in rows}
    assert set(study.protocol.metrics) == {row["metric"] for row in rows}


@pytest.mark.parametrize("chapter", "5678")
def test_a_search_draws_five_to_the_power_of_its_parameters(chapter):
    for entry in Study.load(f"thesis-ch{chapter}").entries:
        if entry.kind == "cv":
            entry.method.check()
            candidates = entry.method.candidates(entry.method.learner())
            assert len(candidates) == 5 ** len(candidates[0]) == 5 ** len(entry.method.search)


def test_chapters_share_the_results_of_their_common_methods():
    keys = {chapter: {m.label: m.key for m in Study.load(f"thesis-ch{chapter}").methods} for chapter in "5678"}
    assert keys["5"].items() <= keys["7"].items()
    assert keys["6"]["NSK"] == keys["8"]["NSK"]


def test_chapter_8_has_the_parameters_that_active_learning_borrows():
    lender = covered(Study.load("thesis-ch8"))
    for (dataset, _), entry in covered(Study.load("thesis-active")).items():
        assert lender[dataset, entry.method.base_name].method.params == entry.method.params
