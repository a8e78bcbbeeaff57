"""Reading the small YAML files that users write: studies and clusters."""

from pathlib import Path
from typing import Any

from pydantic import BeforeValidator
from ruamel.yaml import YAML, YAMLError

from milpipe.errors import InputError

MAX_FILE_BYTES = 2**18
MAX_VALUES = 200_000  # after aliases are expanded

OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
"""Annotates a list whose single item may be written without brackets."""


def read_yaml(path: Path) -> Any:
    """Return the document in a YAML file, which must be within the limits above."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is past the {MAX_FILE_BYTES // 1024} KiB limit of a study or cluster file. Is it a dataset?"
        )
    try:
        document = YAML(typ="safe", pure=True).load(path)  # YAML 1.2: 1e-3 is a number, and a repeated key an error
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        problem = " ".join(str(error).partition("To suppress")[0].split())[:400]
        raise InputError(f"{path} is not valid YAML: {problem}") from error
    pending, count = [document], 0
    while pending:
        value = pending.pop()
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
        count += len(parts)
        if count > MAX_VALUES:
            raise InputError(
                f"{path} expands to more than {MAX_VALUES:,} values, the limit of a study or cluster file."
            )
        pending += parts
    return document
