"""What SMILe and bagging share: a base method of any kind, which flat parameters and searches reach."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from milpipe.errors import InputError
from milpipe.kernels import BagKernel
from milpipe.kernels.tables.base import Layer
from milpipe.kernels.tables.geometry import HasSpread
from milpipe.learners.bag.kernel_svc import KernelSVC
from milpipe.learners.base import Learner, Regressor, SearchSpace
from milpipe.learners.context import Context
from milpipe.learners.meta.external import ExternalLearner
from milpipe.learners.registry import BASE_PREFIX, DEFAULT_BASE, WRAPPERS, Wrapped, construct, make_method
from milpipe.parameters import Seed, check_constraints
from milpipe.selection.candidates import Candidate
from milpipe.selection.split import Decisions, Split

MOST_ADDED = 10_000
"""Shuffled bags of one class, or members of an ensemble."""


@dataclass(eq=False, repr=False)
class Wrapper(Learner):
    """The base class of the methods around another method. A subclass defines `train` and `_search`."""

    base: Any = DEFAULT_BASE
    _: KW_ONLY
    pos_label: Any = None
    random_state: Seed = 0

    def _search(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        """Cross-validate candidates that hold the base's parameters alone."""
        raise NotImplementedError

    @property
    def _learner(self) -> Learner:
        """The base, behind the method interface."""
        base = as_estimator(self.base)
        return base if isinstance(base, Learner) else ExternalLearner(base, {})

    @property
    def _wants_raw_features(self) -> bool:  # type: ignore[override]
        return self._learner._wants_raw_features

    @classmethod
    def _route(cls, params: Candidate) -> tuple[Candidate, Candidate]:
        """Split flat parameters into the wrapper's and the base's. A `base__` prefix settles a clash of names."""
        own = cls._get_param_names()
        of_base = {name.removeprefix(BASE_PREFIX): value for name, value in params.items() if name not in own}
        return {name: value for name, value in params.items() if name in own}, of_base

    def set_params(self, **params: Any) -> Self:
        own, of_base = self._route(params)
        super().set_params(**own)
        if of_base:
            self.base = _changed(as_estimator(self.base), of_base)
        return self

    def _positive_class(self) -> tuple[Any, bool]:
        """Return the positive class that is named here, or else the base's, and whether it matters."""
        named, matters = self._learner._positive_class()
        named = getattr(self.base, "pos_label", named) if self.pos_label is None else self.pos_label
        return named, matters or self.needs_positive

    def _configured(self, params: Candidate) -> Self:
        own, of_base = self._route(params)
        changed = self._copy(own)
        changed.base = changed._learner._configured(of_base) if of_base else changed._learner
        return changed

    def check_params(self) -> None:
        self._learner.check_params()
        self._check_own_params()

    def _check_own_params(self) -> None:
        check_constraints(self)

    def search_space(self) -> SearchSpace:
        return self._flat(self._learner.search_space())

    @property
    def _bandwidth_parameters(self) -> Collection[str]:  # type: ignore[override]
        return {prefix + name for name in self._learner._bandwidth_parameters for prefix in ("", BASE_PREFIX)}

    @property
    def _tunes_threshold(self) -> bool:  # type: ignore[override]
        return self._learner._tunes_threshold

    @property
    def _class_weight(self) -> Any:
        return self._learner._class_weight

    @classmethod
    def _from_flat_params(cls, name: str, params: Candidate) -> Self:
        """Return an estimator for `make_method`, whose `params` may also name those of the base."""
        own, of_base = cls._route(params)
        if wrapped := Wrapped.parse(name):
            if "base" in own:
                raise InputError(f"The name {name} gives the base. Leave out the parameter `base`.")
            own = {"base": wrapped.base, WRAPPERS[wrapped.wrapper].parameter: wrapped.number} | own
        base = own.get("base", DEFAULT_BASE)
        if isinstance(base, str):
            return construct(cls, own | {"base": make_method(base, **of_base)}, name)
        return construct(cls, own, name).set_params(**{BASE_PREFIX + key: value for key, value in of_base.items()})

    def layers(self, geometry: HasSpread, candidates: list[Candidate]) -> list[Layer]:
        return self._learner.layers(geometry, [self._route(candidate)[1] for candidate in candidates])

    def resolve(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        """Resolve the base's parameters on the real training bags, as if there were no wrapper."""
        routed = [self._route(candidate) for candidate in candidates]
        for own in {repr(own): own for own, _ in routed}.values():
            self._copy(own)._check_own_params()
        resolved = self._learner.resolve(context, [of_base for _, of_base in routed])
        return [own | self._flat(of_base) for (own, _), of_base in zip(routed, resolved, strict=True)]

    def cross_validate(self, context: Context, candidates: list[Candidate], splits: list[Split]) -> Decisions:
        shape = (len(candidates), len(context.signs))
        found = Decisions(np.zeros(shape), np.zeros(shape, dtype=bool))
        routed = [self._route(candidate) for candidate in candidates]
        for own in {repr(own): own for own, _ in routed}.values():
            sharing = [place for place, (other, _) in enumerate(routed) if repr(other) == repr(own)]
            of_base = [routed[place][1] for place in sharing]
            found.scores[sharing], found.predicted[sharing] = self._configured(own)._search(context, of_base, splits)
        return found

    def bytes_per_fit(self, sizes: np.ndarray, n_features: float) -> float:
        return self._learner.bytes_per_fit(sizes, n_features)

    def _flat(self, of_base: dict[str, Any]) -> dict[str, Any]:
        """Return the base's parameters under the names that reach it."""
        own = self._get_param_names()
        return {BASE_PREFIX + name if name.split("__")[0] in own else name: value for name, value in of_base.items()}


def as_estimator(base: Any) -> Any:
    """Return a classifier, given an estimator, a `BagKernel`, a method's name or a dotted path."""
    if isinstance(base, str):
        return make_method(base)
    if isinstance(base, BagKernel):
        return KernelSVC(base)
    if isinstance(base, type | Regressor) or not (hasattr(base, "fit") and hasattr(base, "predict")):
        raise InputError(f"base must be a classifier of bags, a method's name or a dotted path; got {base!r}.")
    return base


def _changed(estimator: Any, params: Candidate) -> Any:
    """Return a copy with other parameters, which for a `KernelSVC` may be its kernel's."""
    if isinstance(estimator, KernelSVC) and "kernel" not in params:
        own, of_kernel = estimator._route(params)
        estimator = estimator._configured({})
        params = own | {f"kernel__{name}": value for name, value in of_kernel.items()}
    return clone(estimator).set_params(**params)
