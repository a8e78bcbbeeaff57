"""The generator of slides."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from milpipe import InputError, load_dataset

SMALL = {"n_bags": 20, "min_size": 300, "max_size": 400, "n_features": 48}


def test_only_positive_slides_hold_tumour_and_in_the_given_share():
    data = load_dataset("slides", pi=0.02, pi_max=0.1, **SMALL)
    counts, sizes = np.add.reduceat(data.instance_y, data.bags.offsets[:-1]), data.bags.sizes
    assert ((counts > 0) == data.y).all()
    assert ((counts >= 0.02 * sizes) & (counts < 0.1 * sizes + 1))[data.y == 1].all()
    assert data.bags.instances.dtype == np.float32


def test_tiles_lie_on_a_grid_and_tumour_lies_in_foci():
    data = load_dataset("slides", pi=0.03, pi_max=0.05, **SMALL)
    assert not (data.coordinates % 256).any()
    touching = []
    for corners, tumour in zip(data.bags.split(data.coordinates), data.bags.split(data.instance_y == 1), strict=True):
        assert len(np.unique(corners, axis=0)) == len(corners)
        touching.extend((cdist(corners[tumour], corners[tumour], "chebyshev") == 256).any(axis=1))
    assert np.mean(touching) > 0.9


def test_two_seeds_share_what_tumour_looks_like():
    one, other = (load_dataset("slides", pi=0.05, seed=seed, **SMALL) for seed in (1, 2))
    model = LogisticRegression(max_iter=1000).fit(one.bags.instances, one.instance_y)
    assert roc_auc_score(other.instance_y, model.decision_function(other.bags.instances)) > 0.98


def test_sites_are_groups_that_differ_by_the_shift():
    def spread_of_sites(shift):
        data = load_dataset("slides", n_sites=4, site_shift=shift, **SMALL)
        means = np.array([bag.mean(axis=0) for bag in data.bags])
        return np.var([means[data.groups == site].mean(axis=0) for site in np.unique(data.groups)], axis=0).sum()

    assert spread_of_sites(1.0) > 3 * spread_of_sites(0.0)


def test_a_slide_may_be_one_tile():
    data = load_dataset("slides", n_bags=4, min_size=1, max_size=1)
    assert data.instance_y.tolist() == data.y.tolist()


def test_shares_out_of_order_are_refused():
    with pytest.raises(InputError, match="pi_max must be from pi"):
        load_dataset("slides", pi=0.1, pi_max=0.05)
