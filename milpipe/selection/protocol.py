"""How a study evaluates its methods."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from milpipe.errors import InputError, unknown_name
from milpipe.parameters import check_positive
from milpipe.sections import Section
from milpipe.selection.metrics import METRICS_OF

MAX_REPEATS = 1_000
_DEFAULT_METRICS = {"classes": ("accuracy", "auc"), "regression": ("r2", "mae"), "survival": ("c_index",)}
_ALIASES = {"macro_f1": "f1", "f1_macro": "f1", "roc_auc": "auc", "r²": "r2", "r^2": "r2", "cindex": "c_index"}


class Folds(Section):
    """The numbers of outer and inner folds, and how often the outer ones are drawn anew."""

    subject = "folds"

    outer: Annotated[int, Field(ge=2, strict=True)] = 10
    inner: Annotated[int, Field(ge=2, strict=True)] = 5
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS, strict=True)] = 1


class Protocol(Section):
    """The settings that all methods of a study share. `fit` has the same ones."""

    subject = "study"

    folds: Folds = Folds()
    metrics: Annotated[tuple[str, ...], Field(min_length=1)] = _DEFAULT_METRICS["classes"]
    scale: Literal["train", "dataset", "none"] = "train"
    aggregate: Literal["folds", "pooled"] = "folds"
    seed: int = 0
    # At their defaults these are left out of dumps, and so of keys.
    standardise: Literal["auto", "always"] = Field("auto", exclude_if=lambda given: given == "auto")
    class_weight: Literal["balanced"] | dict[str, float] | None = Field(None, exclude_if=lambda given: given is None)
    threshold: Literal["auto", "zero", "tuned"] = Field("auto", exclude_if=lambda given: given == "auto")

    def metrics_for(self, target: str) -> tuple[str, ...]:
        """Return the metrics that apply to a target or, if none does, its defaults."""
        defaults = _DEFAULT_METRICS.get(target, _DEFAULT_METRICS["classes"])
        return tuple(name for name in self.metrics if name in METRICS_OF[target]) or defaults

    @field_validator("folds", mode="before")
    @classmethod
    def _folds(cls, folds: Any) -> Folds:
        return folds if isinstance(folds, Folds) else Folds.parse({"outer": folds} if isinstance(folds, int) else folds)

    @field_validator("metrics", mode="before")
    @classmethod
    def _known_metrics(cls, metrics: Any) -> tuple[str, ...]:
        listed = metrics if isinstance(metrics, list | tuple) else str(metrics).split(",")
        names = ["_".join(str(name).lower().replace("-", " ").split()) for name in listed]
        names = [_ALIASES.get(name, name) for name in names]
        known = dict.fromkeys(name for of_target in METRICS_OF.values() for name in of_target)
        for name in names:
            if name not in known:
                raise unknown_name("metric", name, known)
        return tuple(dict.fromkeys(names))

    @field_validator("class_weight", mode="before")
    @classmethod
    def _class_weights(cls, weights: Any) -> Any:
        if isinstance(weights, dict):
            for label, weight in weights.items():
                check_positive(f"The weight of class {label!r}", weight)
            return {str(label): weight for label, weight in weights.items()}
        if weights is not None and str(weights).lower() != "balanced":
            raise InputError(f"class_weight must be 'balanced' or a mapping of labels to weights; got {weights!r}.")
        return weights and "balanced"

    @field_validator("scale", "standardise", "aggregate", "threshold", mode="before")
    @classmethod
    def _any_case(cls, choice: Any) -> Any:
        return choice.lower() if isinstance(choice, str) else choice


def metrics_of_target(names: Sequence[str], target: str) -> tuple[str, ...]:
    """Return the metrics in their usual spelling. Raise `InputError` if one does not apply to the target."""
    metrics = Protocol.parse({"metrics": list(names)}).metrics
    for name in metrics:
        if name not in METRICS_OF[target]:
            raise InputError(
                f"{name} does not apply to a {target} target. Choose from {', '.join(METRICS_OF[target])}."
            )
    return metrics
