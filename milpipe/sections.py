"""Sections of a study file, and reading options: fixed keys, and one clear message for the first mistake."""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from milpipe.errors import InputError, unknown_name


class Section(BaseModel):
    """A mapping with fixed keys, whose mistakes are reported as `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    subject: ClassVar[str]
    """What messages call this section."""

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Validate a user's mapping. A key left empty takes its default."""
        if not isinstance(values, dict):
            raise InputError(f"The {cls.subject} must be a mapping of keys ({', '.join(cls.model_fields)}).")
        for key in values:
            if key not in cls.model_fields:
                raise unknown_name(f"{cls.subject} key", key, cls.model_fields)
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            cause = first.get("ctx", {}).get("error")
            if isinstance(cause, InputError):
                raise cause from None
            subject = f"{cls.subject.capitalize()} key '{first['loc'][0]}': " if first["loc"] else ""
            raise InputError(f"{subject}{first['msg'].removeprefix('Value error, ')}.") from None
