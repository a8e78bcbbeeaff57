"""Running one benchmark's work in several checkouts of milpipe, each in a process of its own."""

import json
import os
import subprocess
import sys
import warnings

from timing import ONE_THREAD


def serve(work):
    """Answer each line of input with `work(*line)`. Work during which code was compiled or loaded is done again."""
    from numba.core.event import install_recorder

    warnings.simplefilter("ignore")
    for line in sys.stdin:
        with install_recorder("numba:compile") as compiling:
            answer = work(*json.loads(line))
        print(json.dumps(work(*json.loads(line)) if compiling.buffer else answer), flush=True)


def started(python, script):
    """Start `script --serve` with a checkout's Python, on one thread."""
    command = [python, script, "--serve"]
    return subprocess.Popen(command, env=os.environ | ONE_THREAD, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(server, *question):
    server.stdin.write(json.dumps(question).encode() + b"\n")
    server.stdin.flush()
    return json.loads(server.stdout.readline())
