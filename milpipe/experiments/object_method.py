"""A method that is given as an estimator object, in place of a name."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milpipe import versions
from milpipe.errors import InputError, option, unknown_name
from milpipe.experiments.method import USER_METHOD_VERSION, MethodEntry, StudyMethod, is_foreign
from milpipe.keys import digest
from milpipe.learners.registry import (
    BASE_PREFIX,
    GIVEN_PARAMETERS,
    METHODS,
    WRAPPERS,
    construct,
    make_method,
    method_class,
)
from milpipe.selection.candidates import Candidate

if TYPE_CHECKING:
    from milpipe.learners.base import Learner


def parse_method(values: Any, root: Path, trials: int | None = None) -> StudyMethod:
    """Parse a name, an estimator, a kernel or a class, or a mapping of keys with one as `name` or `estimator`."""
    values = dict(values) if isinstance(values, dict) else {"name": values}
    if "estimator" in values and "name" in values:
        raise InputError("Give a method a 'name' or an 'estimator', not both. What results call it is its 'label'.")
    given = values.pop("estimator", values.get("name"))
    if isinstance(given, str) and given.startswith("__main__."):
        given = getattr(sys.modules["__main__"], given.partition(".")[2], given)
    if given is None or isinstance(given, str):
        named = StudyMethod.parse(values if given is None else values | {"name": given}, root, trials)
        return named if _is_plain(named.params) else _as_object(named)
    entry = MethodEntry.parse(values | {"name": ""})
    return ObjectMethod.of(given, entry.label, entry.params, entry.search, entry.trials or trials, entry.repetitions)


def _as_object(method: StudyMethod) -> ObjectMethod:
    """Build a named method whose parameters hold objects, so that what the user set within those is kept."""
    if method.code:
        method.code.activate()
    made = make_method(method.name, **method.params)
    built = ObjectMethod.of(made, method.label, {}, method.search, method.trials, method.repetitions)
    return replace(built, params=built.params | {name: _shown(value) for name, value in method.params.items()})


def for_workers(method: StudyMethod, root: Path) -> StudyMethod:
    """Return a method that a study can key and send to workers. One that holds objects gets them in a parcel."""
    if not _is_plain(method.search):
        raise InputError(
            f"The search of {method.label} may hold only numbers, text and lists, since the catalog records its "
            "candidates. List one method for each object."
        )
    return method.packed(method.estimator(), root) if isinstance(method, ObjectMethod) else method


@dataclass(frozen=True)
class ObjectMethod(StudyMethod):
    """A method whose learners are clones of what `estimator` returns.

    `params` only describes it: they are the parameters that the user has set, under the names of a study file, and the
    study neither searches nor seeds them. `innermost` is the name of the method within all wrappers.
    """

    estimator: Callable[[], Any] = field(kw_only=True)
    innermost: str = field(kw_only=True)

    @classmethod
    def of(
        cls, given: Any, label: str | None, params: Candidate, search: Candidate, trials: int | None, repetitions: int
    ) -> ObjectMethod:
        """Describe an estimator, a kernel or a class of either. The object itself is left as it is."""
        estimator = _unfitted(given, params)
        _refuse_estimator_of_rows(estimator)
        name, fixed = _name_of(estimator), _chosen_parameters(estimator, given) | _flat(estimator, params)
        for key in params.keys() & search.keys():
            raise InputError(f"{name} has {key!r} in both params and search. Keep one.")
        if "pos_label" in fixed | search:
            raise InputError(f"Name the positive class with the data's {option('positive')}, not with pos_label.")
        fixed = {key: _shown(value) for key, value in fixed.items() if key not in _flat(estimator, search)}
        own: dict[str, Any] = {"estimator": lambda: estimator, "innermost": _innermost_name(estimator)}
        return cls(name, label or name, fixed, search, trials, repetitions, **own)

    def packed(self, estimator: Any, root: Path) -> ObjectMethod:
        """Return the method with a parcel of `estimator`, which later changes in the notebook do not reach."""
        from milpipe.experiments.user_code.parcel import Parcel

        settings = [*_parameters(estimator).items(), *self.search.items()]
        inner = (own for name, own in settings if name.rpartition("__")[2] in ("base", "estimator"))
        names = (name for own in inner for name in (own if isinstance(own, list) else [own]) if isinstance(name, str))
        parcel = Parcel(estimator, root, [name.partition("+")[0] for name in names if "." in name])
        return replace(self, estimator=parcel, code=parcel.code)

    def ship(self, store: Path) -> None:
        self.estimator.ship(store)  # type: ignore[attr-defined]

    @property
    def base_name(self) -> str:
        return self.innermost

    @cached_property
    def key(self) -> str:
        assert self.code
        listed = METHODS.get(self.innermost)  # the parcel does not cover a base or a kernel that is held by its name
        own_versions = (USER_METHOD_VERSION, listed and listed.version)
        code = (own_versions, versions.TABLES_VERSION, versions.SOLVERS_VERSION, self.code.fingerprint)
        return digest(self.name, code, sorted(self.params), self.search, self.trials)

    @property
    def runs_foreign_code(self) -> bool:
        return is_foreign([self._opened(), self.search])

    def on_device(self, device: str) -> StudyMethod:
        assert self.code
        changes = dict.fromkeys(self._left_open("device"), device)
        return self.packed(_unfitted(self._opened(), changes), self.code.root) if changes else self

    def learner(self) -> Learner:
        from sklearn.base import clone

        from milpipe.learners.interface import BaseLearner
        from milpipe.learners.meta.external import ExternalLearner

        estimator = self._opened()
        learner: Learner = clone(estimator) if isinstance(estimator, BaseLearner) else ExternalLearner(estimator, {})
        return learner

    def seed_parameters(self, candidate: Candidate) -> list[str]:
        return self._left_open("random_state")

    def _left_open(self, parameter: str) -> list[str]:
        """Return the full name of each such parameter, at any depth, that is neither fixed nor searched."""
        estimator = self._opened()
        given = self.params | _flat(estimator, self.search)
        names = (name for name in sorted(_parameters(estimator)) if name.rpartition("__")[2] == parameter)
        return [name for name in names if _flat_name(estimator, name) not in given]

    def _check_names(self, candidate: Candidate) -> None:
        _check_parameter_names(self._opened(), self.search)

    def _opened(self) -> Any:
        # The caller's own imports are left alone: activating would drop those of these modules.
        if self.code and self.code.modules and getattr(self.estimator, "is_on_worker", False):
            self.code.activate()
        return self.estimator()


def _unfitted(given: Any, params: Candidate) -> Any:
    """Return a new estimator with `params`, from an estimator, a kernel, or a class of either."""
    from sklearn.base import clone

    from milpipe.kernels import BagKernel
    from milpipe.learners import KernelSVC
    from milpipe.learners.interface import BaseLearner

    kind = given if isinstance(given, type) else type(given)
    if not (issubclass(kind, BagKernel) or (hasattr(kind, "fit") and hasattr(kind, "predict"))):
        raise InputError(
            "A method is a name, a mapping of keys, a BagKernel, or an estimator with fit and predict; "
            f"got {kind.__name__}."
        )
    if given is kind:
        if issubclass(kind, BagKernel):
            return KernelSVC._from_flat_params(kind.__name__, params, kernel_class=kind)
        given, params = construct(kind, params, kind.__name__), {}
    try:
        made = clone(KernelSVC(given) if isinstance(given, BagKernel) else given, safe=False)
    except (AttributeError, RuntimeError, TypeError) as error:
        raise InputError(
            f"{kind.__name__} cannot be copied for each fold. Its constructor must store each argument, unchanged, "
            f"under the argument's name. {type(error).__name__}: {error}"
        ) from error
    if not params:
        return made
    _check_parameter_names(made, params)
    return made._configured(params) if isinstance(made, BaseLearner) else made.set_params(**params)


def _refuse_estimator_of_rows(estimator: Any) -> None:
    """Refuse one of scikit-learn's own estimators, unless something within it could turn bags into rows."""
    parts = [estimator, *(own for own in _parameters(estimator).values() if hasattr(own, "fit"))]
    modules = [type(part).__module__ for part in parts]
    takes_anything = any(own.endswith((".dummy", "._function_transformer", ".frozen._frozen")) for own in modules)
    if all(own.startswith("sklearn.") for own in modules) and not takes_anything:
        name = type(estimator).__name__
        raise InputError(
            f"{name} takes a matrix, not bags. To give it each bag's means and extremes, use make_method('Pooled', "
            f"estimator={name}(...)). To give it the instances with their bags' labels, use 'SIL' in the same way."
        )


def _check_parameter_names(estimator: Any, params: Candidate) -> None:
    """Refuse a parameter that an estimator lacks. Our own also take those of their kernel or base without a prefix."""
    from milpipe.learners.interface import BaseLearner

    name = _name_of(estimator)
    if params and not hasattr(estimator, "set_params"):
        raise InputError(f"{name} has no set_params. To search its parameters, derive it from sklearn's BaseEstimator.")
    known = [*_parameters(estimator)]
    if isinstance(estimator, BaseLearner):
        known = [*_parameters(estimator._configured({}))]
        known += [own.removeprefix("base__") for own in known]
        known += [own.removeprefix("kernel__") for own in known]
    for key in params.keys() - known:
        raise unknown_name(f"parameter of {name}", key, known)


def _parameters(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def _chosen_parameters(estimator: Any, original: Any) -> Candidate:
    """Return the parameters, at any depth, that are not at their defaults or that `make_method` got for `original`."""
    everything, chosen = _parameters(estimator), {}
    named = {_flat_name(estimator, name) for name in _given_to_make_method(original)}
    for name, value in everything.items():
        within, _, own = name.rpartition("__")
        declared = inspect.signature(type(everything.get(within, estimator))).parameters.get(own)
        is_changed = repr(value) != repr(declared.default if declared else None)
        is_nested = hasattr(value, "get_params") or own == "steps"
        if not is_nested and (is_changed or _flat_name(estimator, name) in named):
            chosen[name] = value
    return _flat(estimator, chosen)


def _given_to_make_method(estimator: Any) -> Iterator[str]:
    """Yield the names of the parameters that `make_method` was given for an estimator, or for one within it."""
    if isinstance(estimator, type):
        return
    for within, part in [("", estimator), *((f"{name}__", own) for name, own in _parameters(estimator).items())]:
        if type(part).__module__.startswith("milpipe.") and hasattr(part, "fit"):
            yield from (within + name for name in GIVEN_PARAMETERS.get(part, ()))


def _flat(estimator: Any, params: Candidate) -> Candidate:
    return {_flat_name(estimator, name): value for name, value in params.items()}


def _flat_name(estimator: Any, name: str) -> str:
    """Return what a study file calls a parameter: `gamma` for `base__kernel__gamma`, unless the names would clash."""
    from milpipe.learners.interface import BaseLearner
    from milpipe.learners.meta.wrapper import Wrapper

    if isinstance(estimator, Wrapper) and name.startswith(BASE_PREFIX):
        (flat,) = estimator._flat({_flat_name(estimator.base, name.removeprefix(BASE_PREFIX)): None})
        return flat
    short = name.removeprefix("kernel__")
    return short if isinstance(estimator, BaseLearner) and short not in estimator._get_param_names() else name


def _name_of(estimator: Any) -> str:
    """Return the name that one of our estimators has in study files, and the name of the class for any other."""
    from milpipe.kernels import BagKernel
    from milpipe.learners import KernelSVC

    kind = type(estimator)
    if kind is KernelSVC and isinstance(estimator.kernel, BagKernel | str | None):
        kernel = estimator.kernel or "NSK"
        return kernel if isinstance(kernel, str) else _name_of(kernel)
    if kind.__module__.startswith("milpipe."):
        if wrapper := WRAPPERS.get(kind.__name__):
            base = estimator.base if isinstance(estimator.base, str) else _name_of(estimator.base)
            return f"{base}+{kind.__name__}{getattr(estimator, wrapper.parameter)}"
        for name, entry in METHODS.items():
            if entry.path.endswith(f".{kind.__name__}") and method_class(name) is kind:
                return name
    return str(kind.__name__)


def _innermost_name(estimator: Any) -> str:
    """Return the name of the method within all wrappers."""
    from milpipe.learners.meta.wrapper import Wrapper

    if isinstance(estimator, Wrapper):
        return _innermost_name(estimator.base)
    return estimator.partition("+")[0] if isinstance(estimator, str) else _name_of(estimator)


def _is_plain(value: Any) -> bool:
    """Return whether a value is one that a study file could hold."""
    if type(value) in (dict, list, tuple):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, bool, int, float)


def _shown(value: Any) -> Any:
    return value if _is_plain(value) else getattr(value, "__name__", None) or repr(value)
