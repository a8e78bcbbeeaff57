"""The DATA argument and the dataset flags, for any command that reads a dataset."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any, get_origin

import typer

from milpipe.data.source import DataSource, one_source
from milpipe.errors import InputError, flag

_NOT_FLAGS = ("name", "path", "generator", "params")
_FLAGS = {name: field for name, field in DataSource.model_fields.items() if name not in _NOT_FLAGS}
_METAVARS = {
    **dict.fromkeys(("instance_label", "coordinates", "features", "ignore", "covariates"), "COLUMNS"),
    **dict.fromkeys(("key", "format", "sheet", "encoding"), "NAME"),
    **dict.fromkeys(("labels", "test"), "FILE"),
    **dict.fromkeys(("separator", "decimal"), "MARK"),
    **dict.fromkeys(("cofactor", "conformers", "regions_across", "passage_words"), "NUMBER"),
    **{"normalise": "SCALE", "missing": "RULE", "regions": "KIND"},
    **{"positive": "LABEL", "target": "KIND", "combine_labels": "RULE", "split": "COLUMNS|PATH", "skip_unmatched": ""},
}
_READING = "Reading the dataset"
_GENERATE = typer.Option(
    "--generate",
    metavar="NAME=VALUE",
    help="A parameter of a generator such as mi-gen. Repeat for more.",
    rich_help_panel=_READING,
    show_default=False,
)


def reads_dataset(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's `source: DataSource` parameter with the DATA argument and one flag per dataset key.

    DATA may be left out if the parameter may be None.
    """
    signature = inspect.signature(command, eval_str=True)
    optional = signature.parameters["source"].annotation is not DataSource

    @wraps(command)
    def with_flags(*, source: str | None, generate: list[str] | None, **arguments: Any) -> Any:
        keys = {name: arguments.pop(name) for name in _FLAGS}
        if source is None:
            if given := [name for name, value in (keys | {"generate": generate}).items() if value]:
                raise InputError(f"{flag(given[0])} says how to read DATA, and there is none.")
            return command(source=None, **arguments)
        keys["params"] = assignments("--generate", generate)
        return command(source=one_source(source, keys), **arguments)

    data = Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder, or a name from `milpipe data list`.")]
    as_data: dict[str, Any] = {"annotation": data} | ({"default": None} if optional else {})
    own = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, **as_data if name == "source" else {})
        for name, parameter in signature.parameters.items()
    ]
    parameters = [*map(_parameter, _FLAGS), _keyword("generate", list[str] | None, _GENERATE), *own]
    with_flags.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def assignments(option: str, texts: list[str] | None, lists: bool = False) -> dict[str, Any]:
    """Parse NAME=VALUE flags, with values as in a study file. With `lists`, 1,10 is a list without its brackets."""
    if not texts:
        return {}
    from ruamel.yaml import YAML, YAMLError  # takes 11 ms, and every command imports this module

    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if name in found:
            raise InputError(f"{option} gives {name} twice.")
        with suppress(YAMLError):
            if equals and value:
                found[name] = YAML(typ="safe", pure=True).load(
                    f"[{value}]" if lists and value[0] not in "[{" else value
                )
        if name not in found:
            raise InputError(f"{option} takes NAME=VALUE, with the value as in a study file; got {text!r}.")
    return found


def _parameter(name: str) -> inspect.Parameter:
    field = _FLAGS[name]
    kind: Any = list[str] | None if get_origin(field.annotation) is tuple else str | None
    if field.annotation is bool:
        kind = bool
    shown: Any = {"metavar": _METAVARS.get(name, "COLUMN"), "rich_help_panel": _READING, "show_default": False}
    option = typer.Option(flag(name), help=field.description, **shown)
    return _keyword(name, kind, option)


def _keyword(name: str, kind: Any, option: Any) -> inspect.Parameter:
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
