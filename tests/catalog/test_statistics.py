import numpy as np
import pytest
import scikit_posthocs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from milpipe.catalog.grid import Grid
from milpipe.catalog.statistics import Comparison


def compared(values, metric="auc"):
    shared = {"level": "bag", "metric": metric, "status": "ok", "note": ""}
    rows = [shared | {"dataset": f"d{i}", "method": str(j), "value": value} for (i, j), value in np.ndenumerate(values)]
    return Comparison(Grid(rows))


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
    assert "no figure for 1: d1" in repr(found) and "no figure at all: 2" in repr(found)


def test_the_command_compares_ours_or_the_published(shelf):
    shelf.add(shelf.rows(["musk1", "fox"], ["NSK", "EMD"], ["accuracy"]))
    assert "Friedman" in shelf.command("compare")
    means = {
        row["method"]: row["mean"] for row in shelf.json("compare", "--published", "--datasets", "musk1")[0]["ranking"]
    }
    assert means["NSK"] == 0.826
