"""A study's `active:` section. Reading it imports no learner."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from milpipe.errors import InputError
from milpipe.sections import Section

MAX_QUERIES = 100_000
Count = Annotated[int, Field(ge=1, le=MAX_QUERIES, strict=True)]
Name = Annotated[str, Field(coerce_numbers_to_str=True)] | None


class Active(Section):
    """The settings of active learning.

    `initial` bags of each class are labelled at first, and then `queries` more, `batch` at a time. The parameters are
    those that the method labelled `parameters_of` chose in the earlier study `parameters_from`.
    """

    subject = "active"

    initial: Count = 5
    batch: Count = 2
    queries: Annotated[int, Field(ge=0, le=MAX_QUERIES, strict=True)] = 30
    strategy: Literal["margin", "random"] = "margin"
    parameters_from: Name = None
    parameters_of: Name = None

    @field_validator("strategy", mode="before")
    @classmethod
    def _any_case(cls, choice: Any) -> Any:
        return choice.lower() if isinstance(choice, str) else choice

    @model_validator(mode="after")
    def _has_study(self) -> "Active":
        if self.parameters_of and not self.parameters_from:
            raise InputError("Active key 'parameters_of' names a method of an earlier study. Add 'parameters_from'.")
        return self

    @property
    def steps(self) -> list[int]:
        """How many labels have been asked for at each fit."""
        return [*range(0, self.queries, self.batch), self.queries]
