"""Whole commands, from process start to exit."""

import os
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import header, row, seconds, timed

MILPIPE = Path(sys.executable).with_name("milpipe")
TRIVIAL = "datasets: [musk1]\nmethods: [{name: NSK, params: {C: 10, gamma: auto}}]\nfolds: {outer: 2, inner: 2}\n"


def main():
    with TemporaryDirectory() as scratch:
        Path(scratch, "trivial.yaml").write_text(TRIVIAL)
        environment = os.environ | {"XDG_CACHE_HOME": f"{scratch}/cache", "NUMBA_CACHE_DIR": f"{scratch}/numba"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        catalogs = count()

        def measure(title, *arguments, fresh=True, budget=0.0):
            def command():
                catalog = ["--catalog", f"catalog{next(catalogs)}"] if fresh else []
                subprocess.run(
                    [MILPIPE, *arguments, *catalog], cwd=scratch, env=environment, check=True, capture_output=True
                )

            row(title, seconds(timed(command, budget)[1]))

        header("Command", "Wall time")
        measure("`milpipe run`, the very first time (numba compiles, Prefect builds its database)", "run", fresh=False)
        machine_code = {file: file.stat().st_mtime for file in Path(scratch, "numba").rglob("*")}
        measure("`milpipe run`", "run")
        measure("`milpipe run --direct`", "run", "--direct")
        assert machine_code == {file: file.stat().st_mtime for file in Path(scratch, "numba").rglob("*")}, "recompiled"
        measure("Start-up and shut-down with Prefect (a study of two fits)", "run", "trivial.yaml")
        measure("Start-up and shut-down without Prefect (the same, `--direct`)", "run", "trivial.yaml", "--direct")
        measure("`milpipe run` on the finished study", "run", fresh=False, budget=4)
        measure("`milpipe --help`", "--help", fresh=False, budget=3)
        for code in ("import milpipe", "from milpipe.learners import KernelSVC", "from sklearn.svm import SVC"):
            command = partial(subprocess.run, [sys.executable, "-c", code], cwd=scratch, env=environment, check=True)
            row(f"`{code}`", seconds(timed(command, 6)[1]))


if __name__ == "__main__":
    main()
