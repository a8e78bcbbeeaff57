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

_FLAGS = {name: field for name, field in DataSource.model_fields.items() if name not in ("name", "path")}


def reads_dataset(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's `source: DataSource` parameter with the DATA argument and one flag per dataset key."""
    signature = inspect.signature(command, eval_str=True)

    @wraps(command)
    def with_flags(*, source: str, **arguments: Any) -> Any:
        keys = name_or_path(source, Path()) | {name: arguments.pop(name) for name in _FLAGS}
        if "name" in keys:
            registry.entry(source)  # a group is refused: the command takes one dataset
        return command(source=parse_sources(keys, Path())[0], **arguments)

    data = Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or a name from `milpipe data list`.")]
    own = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=data if name == "source" else parameter.annotation)
        for name, parameter in signature.parameters.items()
    ]
    parameters = own + [_parameter(name) for name in _FLAGS]
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _parameter(name: str) -> inspect.Parameter:
    field = _FLAGS[name]
    kind: Any = list[str] | None if get_origin(field.annotation) is tuple else str | None
    if field.annotation is bool:
        kind = bool
    option = typer.Option(flag(name), help=field.description, rich_help_panel="Reading the dataset", show_default=False)
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
