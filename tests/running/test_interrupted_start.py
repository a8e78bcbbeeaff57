"""Ctrl-C while the command is still importing."""

import subprocess
import sys

import pytest

# Sends the signal when a module is first looked for. `hides_it` makes the import fail as a compiled library's does.
SCRIPT = """
import signal, sys

class Interrupter:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal({number})
            except KeyboardInterrupt:
                if not {hides_it}:
                    raise
            raise ImportError("the compiled part could not be loaded")

sys.meta_path.insert(0, Interrupter())
from milpipe.cli import main
main()
"""


@pytest.mark.parametrize(
    ("module", "number", "hides_it"),
    [("typer", "signal.SIGINT", False), ("typer", "signal.SIGTERM", False), ("numpy", "signal.SIGINT", True)],
)
def test_it_ends_with_130_and_says_nothing(tmp_path, module, number, hides_it):
    script = SCRIPT.format(module=module, number=number, hides_it=hides_it)
    done = subprocess.run([sys.executable, "-c", script, "plan"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
