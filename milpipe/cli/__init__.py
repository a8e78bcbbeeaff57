"""The `milpipe` command."""

import atexit
import gc


def main() -> None:
    # Imported here because every worker process imports this module again as it starts.
    from milpipe.cli.app import run_app

    atexit.register(gc.freeze)  # spares Python a last search of every imported object for garbage
    run_app()
