"""The ways in which programs are packed and run."""

import ctypes.util
import http.server
import shutil
import socket
import subprocess
import sys
import threading
import zipapp
from pathlib import Path

import leasehold
import pytest

#: It holds a lease of 2 s through a C call of 5 s, in which no greenlet runs.
HOLDER = f"""
import ctypes, leasehold
with leasehold.Leasehold().lock("busy", ttl=2):
    print("holding", flush=True)
    ctypes.CDLL({ctypes.util.find_library("c")!r}).sleep(5)
"""
PATCH = "from gevent import monkey; monkey.patch_all()"


def keeps_its_lease(*arguments):
    command = [sys.executable, "-W", "ignore", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as holder:
        try:
            assert holder.stdout.readline() == "holding\n"
            with pytest.raises(leasehold.Held), leasehold.Leasehold().lock("busy", wait=3):
                pass
            assert holder.wait(timeout=60) == 0
        finally:
            holder.kill()


@pytest.mark.parametrize("start", [PATCH, f"import leasehold; {PATCH}"])
def test_under_gevent(start, url, monkeypatch):
    monkeypatch.setenv("LEASEHOLD_URL", url.replace("127.0.0.1", "localhost"))
    keeps_its_lease("-c", start + HOLDER)


def test_greenlets_take_turns_and_do_not_block_each_other():
    program = f"""{PATCH}
import gevent, leasehold
locks, inside = leasehold.Leasehold(), []
def count():
    with locks.lock("greenlets", wait=60):
        inside.append(1)
        gevent.sleep(0.01)
        return len(inside) + inside.pop() - 1
assert [it.get() for it in [gevent.spawn(count) for _ in range(50)]] == [1] * 50
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_under_eventlet_it_fails_at_once_and_says_why():
    program = "import eventlet; eventlet.monkey_patch()" + HOLDER
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "once eventlet has patched threads" in ended.stderr and not ended.stdout


def test_from_a_zip_file(tmp_path):
    shutil.copytree(Path(leasehold.__file__).parent, tmp_path / "app/leasehold")
    (tmp_path / "app/__main__.py").write_text(HOLDER)
    zipapp.create_archive(tmp_path / "app")
    keeps_its_lease(tmp_path / "app.pyz")


class Refusing(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(503)
        self.send_header("Content-Length", "0")
        self.end_headers()


def test_it_follows_a_name_that_moves_while_the_old_address_answers_503(url, monkeypatch):
    port, look_up = int(url.rsplit(":", 1)[1]), socket.getaddrinfo
    addresses = iter(["127.0.0.2"])
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *rest: look_up(next(addresses, "127.0.0.1"), *rest)
    )
    with http.server.ThreadingHTTPServer(("127.0.0.2", port), Refusing) as old:
        threading.Thread(target=old.serve_forever).start()
        try:
            with leasehold.Leasehold(f"localhost:{port}").lock("moved") as lease:
                assert lease.fence
        finally:
            old.shutdown()
