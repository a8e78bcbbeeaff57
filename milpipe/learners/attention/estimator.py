"""`Attention`, its forms for regression and survival, and the model that they fit."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from itertools import repeat
from typing import Annotated, Any

import numpy as np

from milpipe import progress
from milpipe.bags import Bags
from milpipe.data.covariates import CovariateEncoder
from milpipe.errors import InputError
from milpipe.kernels.big_bags import bag_batches, values_per_instance
from milpipe.learners.attention.covariates import joined_with_covariates
from milpipe.learners.attention.losses import CoxLoss, LogisticLoss, Loss, SquaredError
from milpipe.learners.attention.projection import N_COMPONENTS, Projection
from milpipe.learners.attention.training import (
    AttentionEnsemble,
    Settings,
    fit_ensembles,
    training_bytes,
    training_seconds,
)
from milpipe.learners.base import BaseLearner, Learner, Model, Regressor, SurvivalLearner
from milpipe.learners.context import Context
from milpipe.learners.covariates import WithCovariates
from milpipe.parameters import ClassWeight, Count, NotNegative, Seed, number, whole
from milpipe.selection.folds import inner_folds
from milpipe.selection.split import Decisions, Split


@dataclass(frozen=True, eq=False)
class AttentionModel:
    """A projection, and an ensemble for each output. Instance scores are `neutral` plus the instance's evidence."""

    projection: Projection
    ensembles: list[AttentionEnsemble]
    has_rows: bool
    neutral: float = 0.0
    converged: bool = True

    def bag_scores(self, bags: Bags) -> np.ndarray:
        return self._scores(bags, AttentionEnsemble.bag_scores)

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.neutral + self._scores(bags, lambda ensemble, batch: ensemble.evidence(batch.instances))

    def _scores(self, bags: Bags, score: Callable[[AttentionEnsemble, Bags], np.ndarray]) -> np.ndarray:
        values = bags.sizes * (self.projection.width + values_per_instance(bags))
        batches = map(self.projection, bag_batches(bags, values))
        scores = np.hstack([[score(ensemble, batch) for ensemble in self.ensembles] for batch in batches])
        return scores if self.has_rows else scores[0]

    def check_loaded(self) -> None:
        widths = {network.n_inputs for ensemble in self.ensembles for network in ensemble.networks}
        if widths != {self.projection.width}:
            raise ValueError("its networks do not fit its projection")


@dataclass(eq=False, repr=False)
class _AttentionLearner(BaseLearner):
    """The parameters and the training that all kinds of target share."""

    _: KW_ONLY
    n_components: Annotated[int, whole(1, 4096)] = N_COMPONENTS
    n_units: Annotated[int, whole(1, 4096)] = Settings().n_units
    n_networks: Annotated[int, whole(2)] = 5
    learning_rate: Annotated[float, number(above=0, most=1)] = Settings().learning_rate
    noise: NotNegative = Settings().noise
    max_rounds: Count = Settings().max_rounds
    random_state: Seed = 0

    _wants_raw_features = _takes_covariates = True

    def train(self, context: Context, split: Split) -> tuple[Model, Decisions]:
        bags, train, losses = context.geometry.bags, split.train, self._losses(context, split.train)
        settings = Settings(self.n_units, self.learning_rate, self.noise, self.max_rounds)
        reading, training = progress.stages(self._seconds(bags.sizes[train], bags.n_features, len(losses)))
        with reading:
            chosen = bags.select(train)
            projection = Projection.fit(chosen, self.n_components)
            projected = projection(chosen)
            del chosen
        with training:
            outcomes = fit_ensembles(projected, losses, self._splits(context, train), settings, self.random_state)
        has_rows = context.target in ("multiclass", "multilabel")
        neutral = losses[0].offset if context.target == "regression" else 0.0
        model = AttentionModel(projection, [outcome.ensemble for outcome in outcomes], has_rows, neutral)
        if bags.covariates is not None:
            encoder = CovariateEncoder.of(bags, train)
            vectors = encoder.vectors(bags)[train]
            ensembles, coef = zip(*map(joined_with_covariates, outcomes, losses, repeat(vectors)), strict=True)
            joined = WithCovariates(
                replace(model, ensembles=list(ensembles)), encoder, np.array(coef if has_rows else coef[0])
            )
            return joined, Decisions.of(context.target, joined.bag_scores(bags.select(split.test)))
        if np.array_equal(split.test, train):  # which spares reading the bags again
            scores = np.array([outcome.fitted for outcome in outcomes])
            return model, Decisions.of(context.target, scores if has_rows else scores[0])
        return model, Decisions.of(context.target, model.bag_scores(bags.select(split.test)))

    def seconds_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return sum(self._seconds(sizes, n_features, n_outputs=1))

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        n_instances = float(sizes.sum())
        for_training = training_bytes(n_instances, min(self.n_components, n_features) + 1)
        return Projection.n_bytes(n_instances, n_features) + for_training

    def _seconds(self, sizes: np.ndarray, n_features: float, n_outputs: int) -> tuple[float, float]:
        """Estimate the time of the projection, and that of the training."""
        return (
            Projection.seconds(float(sizes.sum()), n_features, self.n_components),
            training_seconds(sizes, min(self.n_components, n_features), self.n_units, n_outputs * self.n_networks),
        )

    def _losses(self, context: Context, train: np.ndarray) -> list[Loss]:
        """Return the loss of each output on the bags at `train`."""
        kinds: dict[str, Callable[..., Loss]] = {"regression": SquaredError, "survival": CoxLoss.of}
        kind = kinds.get(context.target, LogisticLoss)
        losses: list[Loss] = []
        for output, targets in enumerate(np.atleast_2d(context.truth)):
            weighed = context.output(output) if context.target == "multilabel" else context
            weights = weighed.weights(train, self._class_weight)
            losses.append(kind(targets[train], weights / weights.mean()))
        return losses

    def _splits(self, context: Context, train: np.ndarray) -> list[Split]:
        """Return the inner folds, as positions in `train`. Bags too few to split are all used for both sides."""
        groups, everything = None if context.groups is None else context.groups[train], np.arange(len(train))
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        try:
            return inner_folds(context.target, context.truth[..., train], groups, everything, self.n_networks, seed)
        except InputError:
            return [Split(everything, everything)]


@dataclass(eq=False, repr=False)
class Attention(_AttentionLearner, Learner):
    """Gated attention pooling: a network learns which instances of a bag to look at, and what they say.

    It suits large bags in which a few instances decide, such as the tiles of a slide. Give it unscaled features. They
    are read once and reduced to principal components. A network is then trained on each inner fold until the bags left
    out stop gaining, and the networks' log-odds are averaged. Each of many classes or labels has networks of its own.

    An instance's score is its signed evidence: how far it would move the log-odds of a typical bag, if it were added to
    it. Instances that the networks ignore score about zero, and those that speak against the class below zero.

    Parameters
    ----------
    n_components : int, default 64
        The number of principal components. Training holds four bytes for each component of each instance.
    n_units : int, default 32
        The number of gated hidden units of a network.
    n_networks : int, default 5
        The number of inner folds, and so of networks; fewer if a class has fewer bags or groups. Where it has only
        one, a single network is trained on all bags.
    learning_rate : float, default 0.01
        The step size of Adam.
    noise : float, default 0.4
        The standard deviation of the noise that training adds to the components, whose own is about 1. It keeps the
        networks from memorising instances. With fewer than 64 components it is scaled down.
    max_rounds : int, default 30
        The most rounds of training. A round visits every bag at least once, in 24 or more steps of 16 bags.
    random_state : int or None, default 0
        Seeds the folds, the starting points and the draws.
    class_weight : "balanced" or dict, optional
        Multiplies the bags' weights. For many labels, the keys are 0 and 1.
    pos_label : label, optional
        The positive one of two classes, for which instance scores speak.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The labels, sorted. For a multi-label `y`, the numbers of its columns.
    pos_label_ : label
        The positive one of two classes; else None.
    model_ : AttentionModel
        The projection and the networks.
    n_features_in_ : int

    References
    ----------
    M. Ilse, J. Tomczak and M. Welling, "Attention-based deep multiple instance learning", ICML 2018.

    Examples
    --------
    >>> import milpipe
    >>> sizes = {"n_bags": 60, "min_size": 200, "max_size": 300, "pi": 0.02}
    >>> train, test = (milpipe.load_dataset("slides", seed=seed, **sizes) for seed in (0, 1))
    >>> model = milpipe.make_method("Attention").fit(train.bags, train.y)
    >>> bool(model.score(test.bags, test.y) > 0.9)
    True
    >>> top_tiles = test.bags.offsets[:-1] + model.key_instances(test.bags)
    >>> bool(test.instance_y[top_tiles[test.y == 1]].mean() > 0.9)
    True
    """

    _: KW_ONLY
    class_weight: ClassWeight = None
    pos_label: Any = None

    def for_target(self, target: str) -> BaseLearner:
        kind = {"regression": AttentionRegressor, "survival": AttentionSurvival}.get(target)
        return self if kind is None else kind(**{field.name: getattr(self, field.name) for field in fields(kind)})


@dataclass(eq=False, repr=False)
class AttentionRegressor(_AttentionLearner, Regressor):
    """Gated attention pooling for a real-valued target, by least squares.

    An instance's score is the estimate for a typical bag to which the instance were added. See `Attention` for the
    method.

    Parameters
    ----------
    n_components : int, default 64
        The number of principal components. Training holds four bytes for each component of each instance.
    n_units : int, default 32
        The number of gated hidden units of a network.
    n_networks : int, default 5
        The number of inner folds, and so of networks; fewer if there are fewer bags or groups.
    learning_rate : float, default 0.01
        The step size of Adam.
    noise : float, default 0.4
        The standard deviation of the noise that training adds to the components, whose own is about 1.
    max_rounds : int, default 30
        The most rounds of training. A round visits every bag at least once, in 24 or more steps of 16 bags.
    random_state : int or None, default 0
        Seeds the folds, the starting points and the draws.

    Attributes
    ----------
    model_ : AttentionModel
        The projection and the networks.
    n_features_in_ : int

    References
    ----------
    M. Ilse, J. Tomczak and M. Welling, "Attention-based deep multiple instance learning", ICML 2018.

    Examples
    --------
    >>> import numpy as np
    >>> from milpipe.learners import AttentionRegressor
    >>> bags = list(np.random.default_rng(0).normal(size=(200, 10, 3)))
    >>> largest = [bag[:, 0].max() for bag in bags]
    >>> model = AttentionRegressor().fit(bags[:150], largest[:150])
    >>> bool(model.score(bags[150:], largest[150:]) > 0.8)
    True
    """


@dataclass(eq=False, repr=False)
class AttentionSurvival(_AttentionLearner, SurvivalLearner):
    """Gated attention pooling for right-censored times, by Cox's partial likelihood with Breslow's treatment of ties.

    A bag's risk is a log hazard ratio. An instance's score is how far it would move the risk of a typical bag, if it
    were added to it. See `Attention` for the method.

    Parameters
    ----------
    n_components : int, default 64
        The number of principal components. Training holds four bytes for each component of each instance.
    n_units : int, default 32
        The number of gated hidden units of a network.
    n_networks : int, default 5
        The number of inner folds, and so of networks; fewer if fewer bags or groups have an event.
    learning_rate : float, default 0.01
        The step size of Adam.
    noise : float, default 0.4
        The standard deviation of the noise that training adds to the components, whose own is about 1.
    max_rounds : int, default 30
        The most rounds of training. A round visits every bag at least once, in 24 or more steps of 16 bags.
    random_state : int or None, default 0
        Seeds the folds, the starting points and the draws.

    Attributes
    ----------
    model_ : AttentionModel
        The projection and the networks.
    n_features_in_ : int

    References
    ----------
    M. Ilse, J. Tomczak and M. Welling, "Attention-based deep multiple instance learning", ICML 2018.

    H. Kvamme, Ø. Borgan and I. Scheel, "Time-to-event prediction with neural networks and Cox regression", JMLR 2019.

    Examples
    --------
    >>> import numpy as np
    >>> from milpipe import survival_outcomes
    >>> from milpipe.learners import AttentionSurvival
    >>> bags = list(np.random.default_rng(0).normal(size=(200, 10, 3)))
    >>> due = np.array([100 * np.exp(-bag[:, 0].max()) for bag in bags])
    >>> y = survival_outcomes(time=np.minimum(due, 30), event=due < 30)
    >>> model = AttentionSurvival().fit(bags[:150], y[:150])
    >>> bool(model.score(bags[150:], y[150:]) > 0.8)
    True
    """
