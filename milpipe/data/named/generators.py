"""The generators of synthetic bags: their names, their parameters and what these imply. Nothing heavy is imported."""

from math import ceil, floor
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from milpipe.data.limits import check_generated
from milpipe.errors import InputError, unknown_name

_ROUNDING = 1e-9


class Generator(BaseModel):
    """The parameters that all generators share. A bag's size is independent of its label."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    title: ClassVar[str]

    n_bags: int = Field(default=100, ge=2, le=10_000_000)
    positive_rate: float = Field(default=0.5, gt=0, lt=1)
    min_size: int = Field(default=10, ge=1, le=10_000_000)
    max_size: int = Field(default=30, ge=1, le=10_000_000)
    seed: int = Field(default=0, ge=0, le=2**32 - 1)

    @property
    def n_positive(self) -> int:
        return min(floor(self.positive_rate * self.n_bags + _ROUNDING), self.n_bags - 1)

    @property
    def width(self) -> int:
        """The number of features."""
        raise NotImplementedError

    def in_effect(self) -> dict[str, Any]:
        """Return the parameters, with those that follow from others filled in."""
        return self.model_dump()

    @field_validator("*", mode="before")
    @classmethod
    def _plain_value(cls, value: Any, info: ValidationInfo) -> Any:
        value = value.item() if getattr(value, "ndim", None) == 0 else value
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("not a number")
        return value

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.min_size > self.max_size:
            raise InputError(f"min_size, {self.min_size}, is above max_size, {self.max_size}. Set both.")
        if self.n_positive == 0:
            raise InputError(f"With {self.n_bags} bags, positive_rate must be at least {1 / self.n_bags:.4g}.")
        check_generated(self.n_bags * self.max_size, self.width)
        return self


class UnitSquares(Generator):
    """Each kind of instance is uniform on its own unit square in the first two features; the rest are noise."""

    n_features: int = Field(default=5, ge=2, le=200_000)
    gap: float = Field(default=0.5, ge=0, le=100)

    @property
    def width(self) -> int:
        return self.n_features


class Witnesses(UnitSquares):
    """Bags that mix witnesses (positive instances) with two kinds of negative ones: decoys and background."""

    gamma: float | None = Field(default=None, gt=0, le=1)
    pi: float = Field(default=0.3, ge=0, le=1)
    pi_max: float | None = Field(default=None, gt=0, le=1)

    @property
    def witness_range(self) -> tuple[float, float]:
        """The least and the most mass that a positive bag puts on witnesses."""
        return self.pi, self.pi if self.pi_max is None else self.pi_max

    @property
    def stray_mass(self) -> float:
        """The mass that a negative bag puts on witnesses."""
        return 0.0

    @property
    def largest_gamma(self) -> float:
        """P[negative bag | x] averaged over negative x, which the least of them cannot exceed."""
        in_negative_bags = (self.n_bags - self.n_positive) * (1 - self.stray_mass)
        return in_negative_bags / (in_negative_bags + self.n_positive * (1 - sum(self.witness_range) / 2))

    @property
    def decoy_shares(self) -> tuple[float, float]:
        """Decoys among the negative instances of a negative and a positive bag: P[negative bag | decoy] = gamma."""
        largest = self.largest_gamma
        if self.gamma is None or self.gamma >= largest or largest == 1:
            return 0.5, 0.5
        return 0.5 * _odds(self.gamma) / _odds(largest), 0.5

    def in_effect(self) -> dict[str, Any]:
        return self.model_dump() | {"gamma": self.gamma or self.largest_gamma, "pi_max": self.witness_range[1]}

    @model_validator(mode="after")
    def _process_exists(self) -> Self:
        least, most = self.witness_range
        if most < least:
            raise InputError(f"pi_max must be from pi, {least:g}, to 1; got {most:g}.")
        if most == 0:
            raise InputError("With pi = 0, give a pi_max above 0, or no instance is positive.")
        self._check_noise()
        if self.gamma is not None and self.gamma > self.largest_gamma + _ROUNDING:
            raise InputError(
                f"gamma can be at most {floor(self.largest_gamma * 1e4) / 1e4:g} here; got {self.gamma:g}. Positive "
                "bags hold too many of the negative instances: lower positive_rate or raise pi."
            )
        return self

    def _check_noise(self) -> None:
        """Negative bags hold no witnesses, unless a subclass puts them there."""


class MiGen(Witnesses):
    title = "MI-GEN: bags as distributions, positive instances only in positive bags"

    empirical: bool = False


class NmiGen(Witnesses):
    title = "NMI-GEN: as MI-GEN, with some positive instances in negative bags"

    eta: float = Field(default=0.1, ge=0, lt=1)

    @property
    def stray_mass(self) -> float:
        """The mass on witnesses in a negative bag, such that P[negative bag | witness] = eta."""
        return _odds(self.eta) * _odds(self.n_positive / self.n_bags) * sum(self.witness_range) / 2

    def _check_noise(self) -> None:
        if self.gamma is not None and self.eta >= self.gamma:
            raise InputError(f"eta must be below gamma, {self.gamma:g}; got {self.eta:g}.")
        # P[negative bag] is a weighted mean of eta and of values from gamma up, so eta < gamma puts eta below it.
        if self.eta >= (negative := (self.n_bags - self.n_positive) / self.n_bags):
            raise InputError(f"eta must be below the share of negative bags, {negative:.4g}; got {self.eta:g}.")


class Gmil(UnitSquares):
    title = "Generalised MIL: a positive bag hits k attractive and misses s repulsive classes"

    attractive: int = Field(default=2, ge=1, le=20)
    repulsive: int = Field(default=1, ge=0, le=20)
    k: int | None = Field(default=None, ge=1, le=20)
    s: int | None = Field(default=None, ge=0, le=20)
    threshold: float | None = Field(default=None, gt=0, le=1)

    def in_effect(self) -> dict[str, Any]:
        implied = {"k": self.attractive, "s": self.repulsive, "threshold": 1 / (self.attractive + self.repulsive + 1)}
        return {name: implied[name] if value is None else value for name, value in self.model_dump().items()}

    @model_validator(mode="after")
    def _concept_exists(self) -> Self:
        for name, kind in (("k", "attractive"), ("s", "repulsive")):
            if (getattr(self, name) or 0) > getattr(self, kind):
                raise InputError(f"{name} can be at most the number of {kind} classes, {getattr(self, kind)}.")
        n_classes = self.attractive + self.repulsive
        if (self.threshold or 0) * n_classes > 1 + _ROUNDING:
            raise InputError(f"threshold can be at most 1/{n_classes}, so that a bag can hit all {n_classes} classes.")
        return self


class Digits(Generator):
    title = "Bags of scikit-learn's 8 × 8 digits, positive if they hold the chosen digit"

    min_size: int = Field(default=5, ge=1, le=10_000_000)
    max_size: int = Field(default=15, ge=1, le=10_000_000)
    digit: int = Field(default=9, ge=0, le=9)
    pi: float = Field(default=0.2, ge=0, le=1)
    reuse: bool = False

    @property
    def width(self) -> int:
        return 64

    def witnesses_in(self, size: int) -> int:
        """Return how many images of the digit a positive bag of this size holds."""
        return max(1, ceil(self.pi * size - _ROUNDING))

    @model_validator(mode="after")
    def _enough_images(self) -> Self:
        """Check against the largest bags possible, so that the seed does not decide what is accepted."""
        of_digit = (178, 182, 177, 183, 181, 182, 181, 179, 174, 180)[self.digit]
        witnesses = self.n_positive * self.witnesses_in(self.max_size)
        needs = {
            f"the digit {self.digit}": (witnesses, of_digit),
            "other digits": (self.n_bags * self.max_size - witnesses, 1797 - of_digit),
        }
        for what, (needed, available) in needs.items():
            if needed > available and not self.reuse:
                raise InputError(
                    f"The bags may need {needed:,} images of {what}, and there are {available:,}. Lower n_bags or "
                    "max_size, or set reuse to true, which lets an image be in both a training and a test bag."
                )
        return self


class Slides(Generator):
    """A positive slide's share of tumour tiles is log-uniform from `pi` to `pi_max`."""

    title = "Slides: tiles with coordinates, positive if a few of them are tumour"

    min_size: int = Field(default=800, ge=1, le=1_000_000)
    max_size: int = Field(default=1200, ge=1, le=1_000_000)
    n_features: int = Field(default=128, ge=2, le=200_000)
    pi: float = Field(default=0.005, gt=0, le=1)
    pi_max: float | None = Field(default=None, gt=0, le=1)
    n_sites: int = Field(default=1, ge=1, le=1000)
    site_shift: float = Field(default=0.0, ge=0, le=100)

    @property
    def width(self) -> int:
        return self.n_features

    @property
    def largest_share(self) -> float:
        """`pi_max`, which by default is ten times `pi`."""
        return self.pi_max or min(10 * self.pi, 1.0)

    def in_effect(self) -> dict[str, Any]:
        return self.model_dump() | {"pi_max": self.largest_share}

    @model_validator(mode="after")
    def _shares_in_order(self) -> Self:
        if self.largest_share < self.pi:
            raise InputError(f"pi_max must be from pi, {self.pi:g}, to 1; got {self.largest_share:g}.")
        return self


GENERATORS: dict[str, type[Generator]] = {
    "mi-gen": MiGen,
    "nmi-gen": NmiGen,
    "gmil": Gmil,
    "digits": Digits,
    "slides": Slides,
}


def configure(name: str, params: dict[str, Any]) -> Generator:
    """Return a generator with a user's parameters. The first mistake is reported as an `InputError`."""
    if name.lower() not in GENERATORS:
        raise unknown_name("generator", name, GENERATORS)
    kind = GENERATORS[name.lower()]
    for key in params:
        if key not in kind.model_fields:
            raise unknown_name(f"{name} parameter", key, kind.model_fields)
    try:
        return kind(**params)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        if not first["loc"]:
            raise InputError(f"{name}: {first['ctx']['error']}") from None
        key = str(first["loc"][0])
        got = repr(params[key]) if isinstance(params[key], str | int | float) else type(params[key]).__name__
        raise InputError(f"{name}: {key} must be {_valid_range(kind, key)}; got {got}.") from None


def _valid_range(kind: type[Generator], key: str) -> str:
    field = kind.model_fields[key]
    if field.annotation is bool:
        return "true or false"
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    bounds = [
        f"{words[mark]} {getattr(bound, mark):,}" for bound in field.metadata for mark in words if hasattr(bound, mark)
    ]
    noun = "whole number" if field.annotation in (int, int | None) else "number"
    return f"a {noun}, {' and '.join(bounds)}"


def _odds(probability: float) -> float:
    return probability / (1 - probability)
