"""One real server for all the tests. `cargo build` makes it, or LEASEHOLD_BINARY names it."""

import os
import subprocess
import threading
from pathlib import Path

import pytest

BINARY = os.environ.get("LEASEHOLD_BINARY") or Path(__file__).parents[3] / "target/debug/leasehold"


@pytest.fixture(scope="session", autouse=True)
def url():
    command = [BINARY, "serve", "--memory", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        line = next(line for line in server.stderr if "listening on " in line)
        threading.Thread(target=server.stderr.read, daemon=True).start()
        os.environ["LEASEHOLD_URL"] = line.split("listening on ")[1].strip()
        yield os.environ["LEASEHOLD_URL"]
        server.kill()
