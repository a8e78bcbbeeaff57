"""The `milpipe` command."""

import atexit
import gc
import signal
import sys


def main() -> None:
    """Run the command line. Ctrl-C and SIGTERM end it with the status 130, and without a traceback."""
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGTERM, interrupt)  # stop as on Ctrl-C, keeping finished work
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # a shell's background jobs ignore it
            signal.signal(signal.SIGINT, interrupt)
        atexit.register(gc.freeze)  # skipping the last garbage collection saves a sixth of a short command's time
        gc.set_threshold(50_000)  # at Python's own 700, collecting takes a tenth of the imports and a fifth of a plan
        from milpipe.cli.app import run_app  # not at the top, since every worker imports this module again

        run_app()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        if was_interrupted:  # a compiled library that is being imported turns the interrupt into an error of its own
            sys.exit(130)
        raise
