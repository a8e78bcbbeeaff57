"""What the learners on a kernel between bags share: their model, and reaching the kernel's parameters."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from milpipe.bags import Bags
from milpipe.data.covariates import CovariateEncoder
from milpipe.errors import InputError
from milpipe.kernels import BagKernel, SetKernel
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import Geometry, HasSpread
from milpipe.learners.base import BaseLearner, Job, Model, Search
from milpipe.learners.context import Context
from milpipe.learners.covariates import WithCovariates
from milpipe.learners.paths import group_candidates
from milpipe.learners.registry import METHODS, construct, method_class
from milpipe.memory import rows_per_block
from milpipe.parameters import size_order
from milpipe.selection.candidates import Candidate
from milpipe.solvers.problem import support_of


class Coefficients(NamedTuple):
    """A coefficient for each training bag, and the intercept."""

    coef: np.ndarray
    bias: float | np.ndarray
    converged: bool


@dataclass(frozen=True, eq=False)
class BagExpansion:
    """Σ coefᵢ kernel(supportᵢ, bag) + bias. For many outputs, `coef` has a row and `bias` a value for each."""

    kernel: BagKernel
    support: Any
    coef: np.ndarray
    bias: float | np.ndarray
    origin: np.ndarray | None
    converged: bool

    @classmethod
    def of(
        cls, kernel: BagKernel, geometry: Geometry, train: np.ndarray, coef: np.ndarray, bias: Any, converged: bool
    ) -> Self:
        """Return the model that has a coefficient for each bag at `train`."""
        used = support_of(np.abs(np.atleast_2d(coef)).max(axis=0))
        return cls(kernel, kernel.retained(geometry, train[used]), coef[..., used], bias, geometry.origin, converged)

    def bag_scores(self, bags: Bags) -> np.ndarray:
        step = rows_per_block(len(self.support))
        batches = (bags.select(slice(start, start + step)) for start in range(0, len(bags), step))
        products = [self.kernel.between(batch, self.support, self.origin) @ self.coef.T for batch in batches]
        return (np.concatenate(products) + self.bias).T

    def instance_scores(self, bags: Bags) -> np.ndarray:
        return self.bag_scores(bags.singletons())


class OnBagKernel(BaseLearner):
    """A learner with a `kernel`, whose parameters stand beside its own in a candidate.

    Its jobs get the Gram matrix, and its fits have `coef`, `bias` and `converged`, as an SVM's solutions do. Covariates
    add a linear kernel to that matrix.
    """

    kernel: Any

    _cost_parameters: Sequence[str] = ("C",)
    _path_parameters: Sequence[str] = ("C",)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the kernel as `kernel__name`, even if the kernel is a name or the default."""
        if any(name.startswith("kernel__") for name in params):
            params["kernel"] = _as_kernel(params.get("kernel", self.kernel))
        return super().set_params(**params)

    def check_params(self) -> None:
        super().check_params()
        self._kernel.check_params()

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        kernels = (
            self._configured(others)._kernel for others, _ in group_candidates(candidates, self._cost_parameters)
        )
        return [kernel.with_instance_bandwidth(geometry).layer() for kernel in kernels]

    @property
    def _kernel(self) -> BagKernel:
        return _as_kernel(self.kernel)

    @property
    def _bandwidth_parameters(self) -> Collection[str]:  # type: ignore[override]
        name = self._kernel.instance_bandwidth
        return {name, f"kernel__{name}"} if name else set()

    def _default_bandwidths(self, context: Context) -> Candidate:
        before, after = vars(self._kernel), vars(self._kernel.resolved(context.geometry))
        return {name: after[name] for name, value in before.items() if isinstance(value, str) and value != after[name]}

    def _kernel_variance(self, geometry: Geometry) -> float:
        """Return the variance of the training bags in the kernel's feature space, or 0 if it is lost in rounding."""
        gram = self._kernel.gram(geometry)
        shares = np.bincount(geometry.train, minlength=len(gram)) / len(geometry.train)
        own, shared = gram.diagonal() @ shares, shares @ (gram @ shares)
        return own - shared if own - shared > 1e-14 * abs(own) else 0.0

    def _search_order(self) -> float:
        return size_order(getattr(self._kernel, "gamma", None))

    def _prepare(self, search: Search) -> Iterable[np.ndarray]:
        geometry = search.context.geometry
        gram = self._kernel.gram(geometry)
        if geometry.bags.covariates is not None:
            _, vectors, weight = self._covariate_kernel(geometry)
            gram = gram + weight * (vectors @ vectors.T)
        return repeat(gram)

    def _model_of(self, learnt: Any, job: Job) -> Model:
        return self._expansion(job.geometry, job.train, Coefficients(learnt.coef, learnt.bias, learnt.converged))

    def _expansion(self, geometry: Geometry, train: np.ndarray, learnt: Coefficients) -> Model:
        """Return the model that has a coefficient for each bag at `train`."""
        model = BagExpansion.of(self._kernel, geometry, train, *learnt)
        if geometry.bags.covariates is None:
            return model
        encoder, vectors, weight = self._covariate_kernel(geometry)
        return WithCovariates(model, encoder, weight * learnt.coef @ vectors[train])

    def _covariate_kernel(self, geometry: Geometry) -> tuple[CovariateEncoder, np.ndarray, float]:
        """Return the covariates' encoder and vectors, and the weight with which they vary as much as the bags do."""
        encoder = CovariateEncoder.of(geometry.bags, geometry.train)
        weight = (self._kernel_variance(geometry) or 1.0) / len(encoder.by_name)
        return encoder, encoder.vectors(geometry.bags), weight

    @property
    def _takes_covariates(self) -> bool:  # type: ignore[override]
        return not self._has_own("train")

    def _configured(self, params: Candidate) -> Self:
        own, of_kernel = self._route(params)
        return super()._configured(own | {"kernel": self._kernel.replaced(**of_kernel)})

    @classmethod
    def _route(cls, params: Candidate) -> tuple[Candidate, Candidate]:
        """Split flat parameters into the learner's and the kernel's. A `kernel__` prefix settles a clash of names."""
        own = {name: value for name, value in params.items() if name != "kernel" and name in cls._get_param_names()}
        return own, {name.removeprefix("kernel__"): value for name, value in params.items() if name not in own}

    @classmethod
    def _from_flat_params(cls, name: str, params: Candidate, kernel_class: type | None = None) -> Self:
        """Return an estimator for `make_method`, whose `params` may also name those of the kernel."""
        if kernel_class is not None:
            own, of_kernel = cls._route(params)
            others = [other for other in cls._get_param_names() if other != "kernel"]
            return cls(kernel=construct(kernel_class, of_kernel, name, also=others), **own)
        own, of_kernel = cls._route({key: value for key, value in params.items() if key != "kernel"})
        made = construct(cls, own | {key: params[key] for key in params.keys() & {"kernel"}}, name)
        if of_kernel:
            given = made._kernel.get_params(deep=False) | of_kernel
            made.kernel = construct(type(made._kernel), given, name, also=cls._get_param_names())
        return made


def _as_kernel(kernel: Any) -> BagKernel:
    """Return the kernel that a `kernel` parameter stands for: itself, a method's name, or None for the set kernel."""
    made = method_class(kernel)() if isinstance(kernel, str) and kernel in METHODS else kernel
    if not isinstance(made, BagKernel | None):
        raise InputError(f"kernel must be a BagKernel, such as SetKernel(), or a name such as 'EMD'; got {kernel!r}.")
    return SetKernel() if made is None else made
