import sys

import psutil

from .services import Service, wait_until

DRIVER = """
import time
from milpipe.flows.server import prefect_server
with prefect_server() as url:
    url()
    print("ready", flush=True)
    time.sleep(600)
"""


def test_it_ends_when_the_driver_alone_is_killed(tmp_path):
    with Service([sys.executable, "-c", DRIVER], tmp_path / "log", {"TMPDIR": tmp_path}) as driver:
        wait_until(lambda: driver.process.poll() or "ready" in driver.log.read_text().split(), "the server")
        [server] = psutil.Process(driver.process.pid).children()
        assert list(tmp_path.glob("milpipe-prefect-*/prefect.db"))
        driver.process.kill()
        wait_until(lambda: not server.is_running() or server.status() == "zombie", "the server to end", 60)
    assert not list(tmp_path.glob("milpipe-prefect-*"))
