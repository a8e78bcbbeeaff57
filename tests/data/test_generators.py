"""The generators, measured against the definitions that they follow."""

import hashlib

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from milpipe import InputError, load_dataset
from milpipe.data.named.generators import GENERATORS, configure
from milpipe.data.source import parse_sources

MANY = {"n_bags": 20_000, "n_features": 3}


def squares(data):
    """The square that holds each instance, from its features alone."""
    column, row = (data.bags.instances[:, :2] // 1.5).astype(int).T
    return column + row * (column.max() + 1)


def in_negative_bags(data, label):
    """P[F(B) = 0 | x] in each of the small boxes that tile the instances with this label."""
    chosen = data.instance_y == label
    boxes = np.unique((data.bags.instances[chosen] // 0.5).astype(int) @ [1, 10, 100], return_inverse=True)[1]
    return np.bincount(boxes, data.y[data.bags.owners[chosen]] == 0) / np.bincount(boxes)


def per_bag(data, per_instance):
    return np.bincount(data.bags.owners, per_instance) / data.bags.sizes


@pytest.mark.parametrize(
    ("params", "gamma"),
    [
        ({"gamma": 0.1, "pi": 0.05}, 0.1),
        ({"gamma": 0.8, "pi": 0.5, "positive_rate": 0.2}, 0.8),
        ({"gamma": 1, "pi": 1}, 1),
        ({"pi": 0.2, "pi_max": 1}, 1 - 0.2 / 0.7),  # the thesis's example, Equation 3.7
    ],
)
def test_mi_gen_meets_its_conditions_and_attains_gamma(params, gamma):
    data = load_dataset("mi-gen", **params, **MANY)
    assert in_negative_bags(data, 1).max() == 0
    assert in_negative_bags(data, 0).min() == pytest.approx(gamma, abs=0.02)
    assert np.array_equal(data.instance_y, squares(data) == 2)


@pytest.mark.parametrize(("pi", "pi_max"), [(0.05, None), (0.2, 0.6), (0, 0.3)])
def test_every_positive_bag_has_a_witness_mass_from_pi_up(pi, pi_max):
    data = load_dataset("mi-gen", pi=pi, pi_max=pi_max, n_bags=200, min_size=5000, max_size=5000, n_features=2)
    mass = per_bag(data, data.instance_y)[data.y == 1]
    assert (mass.min(), mass.max()) == pytest.approx((pi, pi_max or pi), abs=0.025)


def test_a_sample_of_a_positive_bag_may_miss_its_witnesses_unless_labels_are_empirical():
    params = {"pi": 0.1, "min_size": 10, "max_size": 10} | MANY
    data, empirical = load_dataset("mi-gen", **params), load_dataset("mi-gen", empirical=True, **params)
    has_witness = per_bag(data, data.instance_y) > 0
    assert np.mean(~has_witness[data.y == 1]) == pytest.approx(0.9**10, abs=0.02)
    assert np.array_equal(empirical.y, has_witness)


@pytest.mark.parametrize(("gamma", "eta", "positive_rate"), [(0.4, 0.2, 0.5), (0.7, 0.6, 0.25), (0.3, 0, 0.6)])
def test_nmi_gen_attains_gamma_and_eta(gamma, eta, positive_rate):
    data = load_dataset("nmi-gen", gamma=gamma, eta=eta, positive_rate=positive_rate, **MANY)
    assert in_negative_bags(data, 1) == pytest.approx(eta, abs=0.02)
    assert in_negative_bags(data, 0).min() == pytest.approx(gamma, abs=0.02)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(2, 50), *[st.floats(0.02, 0.98)] * 3, st.floats(0, 0.98))
def test_accepted_parameters_meet_the_conditions_by_bayes_rule(n_bags, positive_rate, pi, gamma, eta_share):
    params = {"n_bags": n_bags, "positive_rate": positive_rate, "pi": pi, "gamma": gamma, "eta": gamma * eta_share}
    try:
        process = configure("nmi-gen", params)
    except InputError:
        assume(False)
    witnesses, decoys = np.array([process.stray_mass, pi]), np.array(process.decoy_shares)
    bags = [n_bags - process.n_positive, process.n_positive]
    joint = np.array([witnesses, (1 - witnesses) * decoys, (1 - witnesses) * (1 - decoys)]) * bags
    witness, decoy, background = joint[:, 0] / joint.sum(axis=1)
    assert joint.min() >= 0
    assert (witness, decoy) == pytest.approx((params["eta"], gamma))
    assert background >= gamma - 1e-8


@pytest.mark.parametrize(("a", "r", "k", "s"), [(2, 1, 2, 1), (3, 2, 2, 1), (2, 0, 1, 0), (1, 2, 1, 0)])
def test_gmil_labels_follow_hits_and_misses(a, r, k, s):
    sizes = {"n_bags": 300, "min_size": 2000, "max_size": 2000, "n_features": 2}
    data = load_dataset("gmil", attractive=a, repulsive=r, k=k, s=s, threshold=0.15, **sizes)
    square = squares(data)
    mass = np.column_stack([per_bag(data, square == kind) for kind in range(1, a + r + 1)])
    hit = mass > 0
    assert mass[hit] == pytest.approx(0.15, abs=0.04)
    assert np.array_equal(data.y, (hit[:, :a].sum(axis=1) >= k) & ((~hit[:, a:]).sum(axis=1) >= s))
    assert len(np.unique(hit, axis=0)) == 2 ** (a + r)
    assert np.array_equal(data.instance_y, (square >= 1) & (square <= a))


@pytest.mark.parametrize("digit", [0, 8])
def test_digit_bags_are_labelled_by_their_images_and_share_none(digit):
    images, digits = load_digits(return_X_y=True)
    shows = {image.tobytes(): shown for image, shown in zip(images, digits, strict=True)}
    data = load_dataset("digits", digit=digit, min_size=12)
    assert data.instance_y.tolist() == [shows[image.tobytes()] == digit for image in data.bags.instances]
    assert len(np.unique(data.bags.instances, axis=0)) == data.bags.n_instances
    rate = per_bag(data, data.instance_y)
    assert rate[data.y == 0].max() == 0
    assert rate[data.y == 1].min() >= 0.2


def test_digits_repeat_only_on_request():
    for digit, count in enumerate(np.bincount(load_digits().target)):
        with pytest.raises(InputError, match=f"digit {digit}, and there are {count}"):
            load_dataset("digits", digit=digit, n_bags=400)
    assert len(load_dataset("digits", n_bags=400, reuse=True).bags) == 400


def test_an_instance_svm_learns_mi_gen_from_bag_labels():
    train, test = load_dataset("mi-gen"), load_dataset("mi-gen", seed=1)
    model = SVC().fit(train.bags.instances, train.y[train.bags.owners])
    assert roc_auc_score(test.instance_y, model.decision_function(test.bags.instances)) > 0.95


@pytest.mark.parametrize(
    ("name", "digest"),
    [("mi-gen", "49dc4500016a"), ("nmi-gen", "05d9bc059fba"), ("gmil", "45d359a5c892"), ("digits", "07696708b653")],
)
def test_a_seed_always_gives_the_same_bytes(name, digest):
    """A change here changes users' datasets, and needs a new READER_VERSION."""

    def digest_of(seed):
        data = load_dataset(name, seed=seed)
        arrays = (data.bags.instances, data.bags.offsets, data.y, data.instance_y)
        return hashlib.sha256(np.concatenate(arrays, axis=None).astype("<f8")).hexdigest()[:12]

    assert digest_of(np.int64(1)) == digest != digest_of(2)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("migen", {}, "Did you mean 'mi-gen'"),
        ("musk1", {"seed": 1}, "takes no parameters"),
        ("mi-gen", {"gama": 0.1}, "Did you mean 'gamma'"),
        ("mi-gen", {"gamma": 0}, "gamma must be a number, above 0 and at most 1; got 0"),
        ("mi-gen", {"gamma": 0.9}, "gamma can be at most 0.5882"),
        ("mi-gen", {"pi": float("nan")}, "at least 0 and at most 1"),
        ("mi-gen", {"pi": True}, "pi must be a number"),
        ("mi-gen", {"pi": [0.1]}, "got list"),
        ("mi-gen", {"pi": 0}, "give a pi_max"),
        ("mi-gen", {"pi_max": 0.1}, "from pi, 0.3, to 1"),
        ("mi-gen", {"n_bags": 2.5}, "whole number"),
        ("mi-gen", {"n_bags": 10**12}, "at most 10,000,000"),
        ("mi-gen", {"n_bags": 10**6, "n_features": 10**5}, "The limit is"),
        ("mi-gen", {"max_size": 5}, "above max_size"),
        ("mi-gen", {"positive_rate": 0.001}, "at least 0.01"),
        ("nmi-gen", {"gamma": 0.1}, "eta must be below gamma"),
        ("nmi-gen", {"eta": 0.5}, "below the share of negative bags, 0.5"),
        ("gmil", {"k": 3}, "attractive classes, 2"),
        ("gmil", {"threshold": 0.5}, "at most 1/3"),
    ],
)
def test_bad_parameters(name, params, message):
    with pytest.raises(InputError, match=message):
        load_dataset(name, **params)


@pytest.mark.parametrize("name", GENERATORS)
def test_a_study_names_a_generator_in_three_ways(name, tmp_path):
    entries = (name, {"name": name.upper(), "params": {"seed": 0}}, {"name": "mine", "generator": name})
    plain, spelled, renamed = (parse_sources(entry, tmp_path)[0] for entry in entries)
    assert len({plain, spelled, type(plain)(**plain.model_dump(mode="json"))}) == 1
    assert (plain.title, plain.files(), renamed.load().name) == (name, [], "mine")
    other = parse_sources({"generator": name, "params": {"seed": 1}}, tmp_path)[0]
    assert other.model_dump(mode="json") != plain.model_dump(mode="json")
    assert np.array_equal(other.load().bags.instances, load_dataset(name, seed=1).bags.instances)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"generator": "gmill"}, r"Did you mean 'gmil'\?$"),
        ({"name": "mine", "params": {"pi": 0.1}}, "add the key 'generator'"),
        ({"name": "mi-gen", "params": {"pi": 2}}, "at most 1; got 2"),
        ({"name": "mi-gen", "pi": 0.1}, "under 'params'"),
        ({"name": "mi-gen", "params": [1]}, "'params'"),
        ({"path": "a.csv", "generator": "gmil"}, "not both"),
        ({"path": "a.csv", "params": {"seed": 1}}, "takes no parameters"),
    ],
)
def test_a_bad_entry(entry, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse_sources(entry, tmp_path)
