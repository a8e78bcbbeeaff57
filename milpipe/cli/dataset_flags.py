"""The DATA argument and the dataset flags, for any command that reads a dataset."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from milpipe.data import registry
from milpipe.data.options import flag
from milpipe.data.source import DataSource, name_or_path, parse_sources
from milpipe.errors import InputError

_NOT_FLAGS = ("name", "path", "generator", "params")
_FLAGS = {name: field for name, field in DataSource.model_fields.items() if name not in _NOT_FLAGS}
_READING = "Reading the dataset"
_GENERATE = typer.Option(
    "--generate",
    metavar="KEY=VALUE",
    help="A parameter of a generator such as mi-gen. Repeat for more.",
    rich_help_panel=_READING,
    show_default=False,
)


def reads_dataset(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's `source: DataSource` parameter with the DATA argument and one flag per dataset key."""
    signature = inspect.signature(command, eval_str=True)

    @wraps(command)
    def with_flags(*, source: str, generate: list[str] | None, **arguments: Any) -> Any:
        keys = name_or_path(source, Path()) | {name: arguments.pop(name) for name in _FLAGS}
        if "name" in keys:
            registry.one_dataset(source)
        keys["params"] = _params(generate or [])
        return command(source=parse_sources(keys, Path())[0], **arguments)

    data = Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or a name from `milpipe data list`.")]
    own = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=data if name == "source" else parameter.annotation)
        for name, parameter in signature.parameters.items()
    ]
    parameters = [*own, _keyword("generate", list[str] | None, _GENERATE), *map(_parameter, _FLAGS)]
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _params(assignments: list[str]) -> dict[str, str]:
    params = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or "=" in value:
            raise InputError(f"Each --generate takes one KEY=VALUE, such as pi=0.2; got '{assignment}'.")
        if key in params:
            raise InputError(f"--generate gives {key} twice.")
        params[key] = value
    return params


def _parameter(name: str) -> inspect.Parameter:
    field = _FLAGS[name]
    kind: Any = list[str] | None if get_origin(field.annotation) is tuple else str | None
    if field.annotation is bool:
        kind = bool
    option = typer.Option(flag(name), help=field.description, rich_help_panel=_READING, show_default=False)
    return _keyword(name, kind, option)


def _keyword(name: str, kind: Any, option: Any) -> inspect.Parameter:
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
