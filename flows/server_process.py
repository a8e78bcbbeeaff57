"""A temporary Prefect server. It prints the URL of its API, and serves that on loopback until its input ends.

Its argument is its home folder, which it then deletes. Prefect's own temporary server is seconds slower: it imports
the whole server in both processes, one after the other.
"""

import asyncio
import gc
import os
import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

import platformdirs

from milpipe.locations import replacing


def _end_with_driver(home: Path) -> None:
    """Wait for the input to end, which it does even if the driver is killed, and leave nothing behind."""
    os.read(0, 1)
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


async def _serve(database: Path) -> None:
    # Building a database takes seconds, so an empty one is cached, and each run starts from a copy of it.
    empty_database = platformdirs.user_cache_path("milpipe") / f"prefect-{version('prefect')}.db"
    if is_cached := os.access(empty_database, os.R_OK):
        shutil.copyfile(empty_database, database)
    os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = str(not is_cached)
    os.environ["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"  # the flow uses none
    gc.disable()  # imports make many objects and little garbage
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on"))
    gc.freeze()
    gc.enable()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        while not (server.started or serving.done()):
            await asyncio.sleep(0.02)
        if server.started:
            if not is_cached:
                with suppress(OSError), replacing(empty_database) as file, closing(sqlite3.connect(database)) as built:
                    file.write(built.serialize())
            print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
        await serving


if __name__ == "__main__":
    threading.Thread(target=_end_with_driver, args=[Path(sys.argv[1])], daemon=True).start()
    asyncio.run(_serve(Path(sys.argv[1], "prefect.db")))
