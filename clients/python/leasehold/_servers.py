"""Sends each request to the server that last answered. All but `Settings` is for the background
thread."""

import asyncio
import ipaddress
import json
import math
import os
import random
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from ._background import now
from ._errors import LeaseholdError, Unavailable, of_problem
from ._names import Names
from ._status import Status, holders_in

Json = dict[str, Any]

POLL = 5.0
REPLY_TIMEOUT = 5.0
#: An outage is retried for this long at least.
PERSISTENCE = 3.0
#: The most in one batch. A server closes a connection after a request of over 8 KiB.
MOST_ITEMS, MOST_BYTES = 100, 7000
#: Quick requests share so many connections. One that takes longer than this makes room.
_AT_ONCE, _QUICK = 4, 0.05


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    with suppress(ValueError):
        if ipaddress.ip_address(parts.hostname or "").is_loopback:
            return None
    if parts.hostname == "localhost" or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")


class Settings:
    def __init__(self, url: str | None, key: str | None, ca: str | None, proxies: bool) -> None:
        def setting(given: str | None, name: str) -> str:
            return (given or os.environ.get(f"LEASEHOLD_{name}", "")).strip()

        urls = (setting(url, "URL") or "http://127.0.0.1:7420").replace(",", " ").split()
        self.urls = [(each if "://" in each else f"http://{each}").rstrip("/") for each in urls]
        self.proxies = [_proxy_for(each) if proxies else None for each in self.urls]
        self.tls = ssl.create_default_context(cafile=setting(ca, "CA") or None)
        self._key = setting(key, "API_KEY")
        self._key_file = "" if self._key else setting(None, "API_KEY_FILE")
        if self._key_file:
            self._key = self._read_key()

    def _read_key(self) -> str:
        return Path(self._key_file).read_text("utf-8-sig").strip()

    def headers(self) -> dict[str, str]:
        """While the key's file is being replaced, the last key serves."""
        with suppress(OSError, ValueError):
            self._key = self._key_file and self._read_key() or self._key
        key = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        return {"Content-Type": "application/json", **key}


def lock_path(name: str) -> str:
    return f"/v1/locks/{quote(name, safe='')}"


class Servers:
    def __init__(self, settings: Settings) -> None:
        self.count = len(settings.urls)
        self._settings = settings
        self.current, self._closes = 0, False
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._open: tuple[aiohttp.ClientSession, Names] | None = None

    async def close(self) -> None:
        opened, self._open = self._open, None
        if opened:
            await opened[0].close()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        await self._turns.acquire()
        unused = [self._turns.release]
        timer = asyncio.get_running_loop().call_later(_QUICK, lambda: unused.pop()())
        try:
            yield
        finally:
            timer.cancel()
            if unused:
                self._turns.release()

    async def send(self, name: str, path: str, fields: Json | None, timeout: float) -> Json:
        """One try, about this lock. If it goes unanswered, the next goes to the next server."""
        if not self._open:
            names = Names()
            connector = aiohttp.TCPConnector(
                ssl=self._settings.tls,
                limit=0,
                keepalive_timeout=20,
                resolver=names,
                use_dns_cache=False,
            )
            self._open = aiohttp.ClientSession(connector=connector), names
        (session, _), at = self._open, self.current
        url, given = self._settings.urls[at], (fields or {}).items()
        body = json.dumps({field: value for field, value in given if value is not None})
        closing = {"Connection": "close"} if self._closes else {}
        try:
            async with (
                asyncio.timeout(timeout),
                session.request(
                    "POST" if fields else "GET",
                    URL(url + path, encoded=True),
                    data=body if fields else None,
                    headers=self._settings.headers() | closing,
                    proxy=self._settings.proxies[at],
                    allow_redirects=False,
                ) as response,
            ):
                content = await response.read()
            error: LeaseholdError = Unavailable(
                f"{name}: the reply of {url} ({response.status}) is not Leasehold's", name=name
            )
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                reply: Json = {**json.loads(content)}
                if response.status == 200:
                    self._closes = False
                    return reply
                error = of_problem(response.status, reply, name)
        except (aiohttp.ClientError, OSError) as failure:
            error = Unavailable(f"{name}: {url}: {str(failure) or 'no reply in time'}", name=name)
        if isinstance(error, Unavailable):
            self.move_on(at)
        raise error

    def move_on(self, at: int) -> None:
        """Sends later requests to the server after this one. Its name may also have moved, so no
        connection is used twice until a server has answered."""
        self.current, self._closes = (at + 1) % self.count, True
        if self._open:
            self._open[1].doubt()

    async def back_off(self, error: Unavailable, failures: int, until: float) -> None:
        """Every server gets a try before a pause, or before giving up."""
        if failures >= self.count and now() >= until:
            raise error
        if failures % self.count == 0:
            await asyncio.sleep(random.uniform(0.5, 1) * min(0.05 * 2 ** min(failures, 10), 0.5))

    async def status(self, name: str, after: str | None = None, patient: bool = False) -> Status:
        """With `after`, once its version differs. If `patient`, it waits out any outage."""
        query = f"?wait_ms={round(POLL * 1000)}&after={quote(after)}" if after else ""
        failures, until = 0, math.inf if patient else now() + PERSISTENCE
        while True:
            try:
                reply = await self.send(name, lock_path(name) + query, None, POLL + REPLY_TIMEOUT)
            except Unavailable as error:
                failures += 1
                await self.back_off(error, failures, until)
                continue
            if (version := reply["version"]) != after:
                return Status(name, reply["held"], holders_in(reply), reply["waiting"], version)
