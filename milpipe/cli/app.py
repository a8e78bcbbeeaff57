"""The commands put together. Results go to stdout; logs and one-line errors go to stderr."""

import logging
import signal
import sys
from typing import Annotated

import typer

from milpipe.cli import data, deploy, kernel, models, results, store, studies
from milpipe.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    studies.run,
    studies.plan,
    *results.COMMANDS,
    *models.COMMANDS,
    kernel.kernel,
    kernel.methods,
    store.store,
    *deploy.COMMANDS,
):
    app.command()(command)
for name, group in (("data", data.app), *results.GROUPS):
    app.add_typer(group, name=name)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"milpipe {version('milpipe')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Multiple-instance learning: run studies, and inspect their results."""


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looks sys.stderr up each time, because the progress bar replaces it.
        print("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage(), file=sys.stderr)


def run_app() -> None:
    log = logging.getLogger("milpipe")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    logging.getLogger("distributed.client").disabled = True  # a lost cluster gets one line from us
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as on Ctrl-C, keeping finished work
    try:
        app(prog_name="milpipe")
    except (InputError, OSError, ArithmeticError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
