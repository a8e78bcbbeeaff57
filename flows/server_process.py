"""Prints the URL of a Prefect API. Unless the user has one, it serves that on loopback until its input ends.

Prefect's own temporary server is seconds slower: it imports the whole server in both processes, one after the other.
"""

import asyncio
import gc
import os
import signal
import socket
import threading
from pathlib import Path


def main() -> None:
    threading.Thread(target=_end_with_input, daemon=True).start()
    os.environ.setdefault("PREFECT_SERVER_REGISTER_BLOCKS_ON_START", "false")  # the flow uses none
    gc.disable()  # imports make many objects and little garbage
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    if settings.api.url:
        print(settings.api.url)
    else:
        asyncio.run(_serve(settings.home))


def _end_with_input() -> None:
    """It ends when the driver does, even by kill -9. Once uvicorn runs, it takes the signal as a request to stop."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


async def _serve(home: Path) -> None:
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on"))
    gc.freeze()
    gc.enable()
    home.mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with FileLock(home / "milpipe-start.lock"):  # two first starts would race in the database's migration
            serving = asyncio.create_task(server.serve([listener]))
            while not (server.started or serving.done()):
                await asyncio.sleep(0.02)
        if server.started:
            print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
        await serving


if __name__ == "__main__":
    main()
