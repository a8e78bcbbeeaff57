"""The `milpipe` command."""

import atexit
import gc
import sys


def main() -> None:
    """Run the command line."""
    atexit.register(gc.freeze)  # skipping the last garbage collection saves a sixth of a short command's time
    if sys.argv[1:2] in (["run"], ["plan"]):
        gc.set_threshold(50_000)  # at Python's own 700, collecting takes a fifth of the time of imports and planning
    from milpipe.cli.app import run_app  # not at the top, since every worker imports this module again

    run_app()
