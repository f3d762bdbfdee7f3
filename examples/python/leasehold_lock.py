"""A Leasehold lock as a context manager, on the standard library alone.

    with lock("nightly-report", wait=60) as lease:
        for batch in batches:
            lease.check()  # raises LeaseLost
            write(batch, fence=lease.fence)

Run as a script, it holds the lock NAME for SECONDS: leasehold_lock.py NAME SECONDS
"""

import json
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

URL = os.environ.get("LEASEHOLD_URL", "http://127.0.0.1:7420")
KEY = os.environ.get("LEASEHOLD_API_KEY")
POLL_SECONDS = 10.0


class Refused(Exception):
    """The server said no. `code` says why: `held`, `already_done` and so on."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.code: str = problem["code"]


class Unavailable(Exception):
    """The server said neither yes nor no."""


class LeaseLost(Exception):
    """Someone else may hold the lock by now."""


class Lease:
    """What the body of `with lock(...)` gets."""

    def __init__(self, name: str, ttl: float) -> None:
        self.name, self.ttl = name, ttl
        self.token = secrets.token_hex(16)
        self.fence = 0
        self._deadline = 0.0

    @property
    def lost(self) -> bool:
        """Judged by this host's clock, so it needs no reply from anyone."""
        return time.monotonic() >= self._deadline

    def check(self) -> None:
        if self.lost:
            raise LeaseLost(self.name)

    def _post(self, action: str, timeout: float, **fields: object) -> Any:
        headers = {"Content-Type": "application/json"}
        if KEY:
            headers["Authorization"] = f"Bearer {KEY}"
        url = f"{URL}/v1/locks/{quote(self.name, safe='')}/{action}"
        body = json.dumps({"token": self.token, **fields}).encode()
        try:
            with urlopen(Request(url, body, headers), timeout=timeout) as response:
                return json.load(response)
        except HTTPError as error:
            is_problem = error.headers.get_content_type() == "application/problem+json"
            if is_problem and error.code < 500 and error.code not in (408, 429):
                raise Refused(json.load(error)) from None
            raise Unavailable(error) from error
        except (OSError, HTTPException) as error:
            raise Unavailable(error) from error

    def _extend(self, action: str, timeout: float, **fields: object) -> None:
        sent = time.monotonic()
        reply = self._post(action, timeout, ttl_ms=round(self.ttl * 1000), **fields)
        self.fence = reply["fence"]
        self._deadline = sent + (reply["waited_ms"] + reply["ttl_ms"]) / 1000

    def _acquire(self, wait: float, **fields: object) -> None:
        until = time.monotonic() + wait
        while True:
            left = max(until - time.monotonic(), 0)
            poll = min(left, POLL_SECONDS)
            fields.update(wait_ms=round(poll * 1000), keep_place_ms=5000 if left > poll else 0)
            try:
                return self._extend("acquire", poll + 5, **fields)
            except Refused as refusal:
                if refusal.code != "held" or left == poll:
                    raise
            except Unavailable:
                if time.monotonic() > until + 3:
                    raise
                time.sleep(0.5)

    def _keep_alive(self, finished: threading.Event) -> None:
        while not finished.wait(self.ttl / 5) and not self.lost:
            try:
                self._extend("renew", self.ttl / 5)
            except Refused:
                self._deadline = 0.0
            except Unavailable:
                continue


@contextmanager
def lock(name: str, ttl: float = 30, wait: float = 0, once: str | None = None) -> Iterator[Lease]:
    """Holds the lock around the body, and raises LeaseLost if the body outlived the lease.

    Times are in seconds. The once ID is done only if the body raises nothing.
    """
    lease, finished, outcome = Lease(name, ttl), threading.Event(), "failed"
    try:
        lease._acquire(wait, once=once, owner=f"{socket.gethostname()}:{os.getpid()}")
        threading.Thread(target=lease._keep_alive, args=(finished,), daemon=True).start()
        yield lease
        lease.check()
        outcome = "done"
    finally:
        finished.set()
        # A lease that is not released runs out by itself.
        with suppress(Refused, Unavailable):
            lease._post("release", 5, outcome=outcome)


if __name__ == "__main__":
    with lock(sys.argv[1], ttl=3) as held:
        print(f"holding with fence {held.fence}", flush=True)
        for _ in range(int(sys.argv[2]) * 10):
            held.check()
            time.sleep(0.1)
