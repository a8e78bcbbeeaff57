import numpy as np
import pytest
import scikit_posthocs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from milpipe.catalog.grid import Grid
from milpipe.catalog.paired import holm
from milpipe.catalog.statistics import Comparison


def compared(values, metric="auc", **options):
    shared = {"level": "bag", "metric": metric, "status": "ok", "note": ""}
    rows = [shared | {"dataset": f"d{i}", "method": str(j), "value": value} for (i, j), value in np.ndenumerate(values)]
    return Comparison(Grid(rows), **options)


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([4, 6, 14, 42, 60]), st.integers(3, 5), st.sampled_from([8, 2**20]))
def test_statistics_agree_with_scipy_and_scikit_posthocs(seed, n_datasets, n_methods, steps):
    values = np.round((np.random.default_rng(seed).random((n_datasets, n_methods)) + np.arange(n_methods) / 8) * steps)
    found = compared(values)
    assert (found.friedman, found.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*values.T)))
    assert found.mean_ranks == pytest.approx(np.sort(stats.rankdata(-values, axis=1).mean(axis=0)))
    nemenyi = scikit_posthocs.posthoc_nemenyi_friedman(values).to_numpy()
    holm = scikit_posthocs.posthoc_wilcoxon(values.T.tolist(), p_adjust="holm").to_numpy()
    for pair in found.pairs:
        one, other = int(pair.method), int(pair.other)
        gaps = values[:, one] - values[:, other]
        assert (pair.wins, pair.ties, pair.losses) == ((gaps > 0).sum(), (gaps == 0).sum(), (gaps < 0).sum())
        assert (pair.nemenyi, pair.holm) == pytest.approx((nemenyi[one, other], holm[one, other]))
        places = sorted(map(found.methods.index, pair[:2]))
        joined = any(first <= places[0] and places[1] <= last for first, last in found.cliques)
        assert joined == (pair.nemenyi >= 0.05 or found.p_value >= 0.05)


def test_the_critical_difference_follows_the_tabulated_range():
    found = compared(np.random.default_rng(0).random((14, 4)))
    assert found.critical_difference == pytest.approx(2.569 * np.sqrt(4 * 5 / (6 * 14)), abs=1e-3)


def test_gaps_are_listed_and_errors_rank_upwards():
    found = compared(np.array([[1, 2, np.nan], [1, np.nan, np.nan], [0.1 + 0.2, 0.3, np.nan]]), "mae")
    assert (found.methods, found.left_out, found.pairs[0][2:5]) == (["0", "1"], {"d1": ["1"]}, (1, 1, 0))
    assert "no figure for 1: d1" in repr(found) and "2 is left out: it has no figure at all" in repr(found)


def test_the_command_compares_ours_or_the_published(shelf):
    shelf.add(shelf.rows(["musk1", "fox"], ["NSK", "EMD"], ["accuracy"]))
    assert "Nemenyi" in shelf.command("compare")
    means = {
        row["method"]: row["mean"] for row in shelf.json("compare", "--published", "--datasets", "musk1")[0]["ranking"]
    }
    assert means["NSK"] == 0.826


@pytest.mark.parametrize(("n_methods", "needed"), [(2, 6), (3, 3)])
def test_too_few_datasets_are_named_exactly_when_a_clean_sweep_shows_nothing(n_methods, needed):
    few, enough = (compared(np.arange(n_methods) + np.zeros((n, 1))) for n in (needed - 1, needed))
    assert f"too few for any difference over datasets to be significant: that needs {needed}." in few.findings()[0]
    assert few.cliques == [(0, n_methods - 1)]
    assert "is better than 0" in enough.findings()[0]


def test_against_one_method_corrects_for_its_pairs_alone():
    found = compared(np.arange(3) + np.arange(7)[:, None] * np.arange(3), against="1")
    assert [(*pair[:2], pair.wins, pair.holm) for pair in found.pairs] == [("2", "1", 7, 2 / 64), ("0", "1", 0, 2 / 64)]
    assert found.findings()[0] == "By auc over 7 datasets: 1 is worse than 2, and is better than 0."
    assert holm(np.array([0.04, 0.01, 0.03])) == pytest.approx([0.06, 0.03, 0.06])
