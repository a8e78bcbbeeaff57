"""How a study evaluates its methods."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from milpipe.errors import unknown_name
from milpipe.sections import Section
from milpipe.selection.metrics import METRICS

MAX_REPEATS = 1_000


class Folds(Section):
    subject = "folds"

    outer: Annotated[int, Field(ge=2, strict=True)] = 10
    inner: Annotated[int, Field(ge=2, strict=True)] = 5
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS, strict=True)] = 1


class Protocol(Section):
    subject = "study"

    folds: Folds = Folds()
    metrics: Annotated[tuple[str, ...], Field(min_length=1)] = ("accuracy", "auc")
    scale: Literal["train", "dataset", "none"] = "train"
    aggregate: Literal["folds", "pooled"] = "folds"
    seed: int = 0

    @field_validator("folds", mode="before")
    @classmethod
    def _folds(cls, folds: Any) -> Folds:
        return folds if isinstance(folds, Folds) else Folds.parse({"outer": folds} if isinstance(folds, int) else folds)

    @field_validator("metrics", mode="before")
    @classmethod
    def _known_metrics(cls, metrics: Any) -> tuple[str, ...]:
        listed = metrics if isinstance(metrics, list | tuple) else str(metrics).split(",")
        names = ["_".join(str(name).lower().replace("-", " ").split()) for name in listed]
        for name in names:
            if name not in METRICS:
                raise unknown_name("metric", name, METRICS)
        return tuple(dict.fromkeys(names))

    @field_validator("scale", "aggregate", mode="before")
    @classmethod
    def _any_case(cls, choice: Any) -> Any:
        return choice.lower() if isinstance(choice, str) else choice
