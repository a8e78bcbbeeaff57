"""The processes of a fault trial. They fork from a server that has done the imports, so a restart takes no time."""

import asyncio
import logging
import multiprocessing
import os
import resource
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[__name__.count(".")]))  # so that the children can import this module
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["milpipe.engine.sweep", "milpipe.engine.planning.work", "milpipe.cli.app", "s3fs", __name__]
)
LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def start(role, env, *arguments):
    process = CONTEXT.Process(target=_enter, args=(role, env, arguments))
    process.start()
    return process


def _enter(role, env, arguments):
    os.environ.clear()
    os.environ.update(env)
    if role is not driver:
        logging.disable(logging.CRITICAL)
    role(*arguments)


def scheduler(port):
    from distributed import Scheduler

    asyncio.run(_serve(lambda: Scheduler(port=port, **LOOPBACK)))


def worker(address):
    from distributed import Worker

    asyncio.run(_serve(lambda: Worker(address, nthreads=1, memory_limit=0, **LOOPBACK)))


async def _serve(make):
    async with make() as server:
        await server.finished()


def driver(arguments, stderr):
    """`milpipe run`, with less patience for storage, so that some outages outlast it."""
    from milpipe.cli.app import run_app
    from milpipe.engine import sweep
    from milpipe.engine.execution import dispatch

    dispatch.RETRY_PAUSES = sweep.RETRY_PAUSES = (0.2, 0.5, 1.0)
    os.dup2(stderr.fileno(), 2)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.argv = ["milpipe", *map(str, arguments)]
    run_app()


def limit_file_size(process, n_bytes):
    """Writes past the limit fail part of the way, as on a full disk."""
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (n_bytes or resource.RLIM_INFINITY, resource.RLIM_INFINITY))
