"""What to send and when, with no I/O. Each generator yields a request to make or seconds to sleep,
and is sent the reply. The blocking and the asyncio client only carry that out."""

import json
import math
import os
import random
import socket
import ssl
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

from ._errors import Held, LeaseholdError, Lost, Unavailable, of_problem
from ._lease import Leader, Lease, now

T = TypeVar("T")
Json = dict[str, Any]

POLL = 5.0
#: A request for several locks keeps no place between polls, so it polls less often.
POLL_FOR_SEVERAL = 25.0
REPLY_TIMEOUT = 5.0
#: An outage is retried for this long at least.
PERSISTENCE = 3.0


@dataclass(frozen=True)
class Request:
    url: str
    headers: dict[str, str]
    #: None for a GET.
    body: bytes | None
    timeout: float


#: A status and a body, or why there was none.
Reply = tuple[int, bytes] | Exception
Steps = Generator[Request | float, Any, T]


def _ms(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


class Protocol:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        ca: str | None = None,
        owner: str | None = None,
    ) -> None:
        """`url` may list several servers, separated by commas. The defaults are LEASEHOLD_URL,
        LEASEHOLD_API_KEY, LEASEHOLD_CA and host:pid."""
        url = url or os.environ.get("LEASEHOLD_URL", "").strip() or "http://127.0.0.1:7420"
        urls = [each.strip().rstrip("/") for each in url.split(",") if each.strip()]
        self._urls = [each if "://" in each else f"http://{each}" for each in urls]
        key = (api_key or os.environ.get("LEASEHOLD_API_KEY", "")).strip()
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._tls = ssl.create_default_context(cafile=ca or os.environ.get("LEASEHOLD_CA") or None)
        self._owner = owner
        self._current = 0

    def _send(self, path: str, fields: Json | None, timeout: float) -> Steps[Json]:
        """One try. If it goes unanswered, the next goes to the next server."""
        at = self._current
        given = fields and {name: value for name, value in fields.items() if value is not None}
        body = json.dumps(given).encode() if given else None
        reply: Reply = yield Request(self._urls[at] + path, self._headers, body, timeout)
        error: LeaseholdError = Unavailable(f"{self._urls[at]}: {reply!r:.200}")
        if isinstance(reply, tuple):
            with suppress(ValueError, KeyError, TypeError):
                parsed: Json = json.loads(reply[1])
                if reply[0] == 200:
                    return parsed
                error = of_problem(reply[0], parsed)
        if isinstance(error, Unavailable):
            self._current = (at + 1) % len(self._urls)
        raise error

    def _post(self, lease: Lease, action: str, fields: Json, timeout: float) -> Steps[Json]:
        fields = {**fields, "token": lease.token}
        if len(lease.names) > 1:
            fields = {**fields, "names": lease.names, "outcome": None, "keep_place_ms": None}
            return self._send(f"/v1/multi/{action}", fields, timeout)
        return self._send(f"/v1/locks/{quote(lease.names[0], safe='')}/{action}", fields, timeout)

    def _back_off(self, error: Unavailable, failures: int, until: float) -> Steps[None]:
        """Every server gets a try before a pause, or before giving up."""
        if failures >= len(self._urls) and now() >= until:
            raise error
        if failures % len(self._urls) == 0:
            yield random.uniform(0.5, 1) * min(0.05 * 2 ** min(failures, 10), 0.5)

    def _acquire(self, lease: Lease) -> Steps[None]:
        terms, began = lease._terms, now()
        until = began + terms.get("wait", 0 if lease.once is None else math.inf)
        fields = {
            "ttl_ms": _ms(terms.get("ttl")),
            "owner": self._owner or f"{socket.gethostname()}:{os.getpid()}",
            "mode": "shared" if terms.get("shared") else None,
            "limit": terms.get("limit"),
            "note": lease.note,
            "once": lease.once,
            "remember_ms": _ms(terms.get("remember")),
            "attempts": terms.get("attempts"),
            "retry_delay_ms": _ms(terms.get("retry_delay")),
        }
        poll = POLL if len(lease.names) == 1 else POLL_FOR_SEVERAL
        failures, persist_until = 0, until
        while True:
            sent = now()
            wait = min(max(until - sent, 0), poll)
            fields["wait_ms"], fields["keep_place_ms"] = _ms(wait), 5000 if wait == poll else None
            fields["due_ms"] = _ms(max(began + terms["due"] - sent, 0)) if "due" in terms else None
            try:
                lease._extend(
                    (yield from self._post(lease, "acquire", fields, wait + REPLY_TIMEOUT)), sent
                )
                if lease._left() > lease._ttl / 3:
                    return
                raise Unavailable("the reply took most of the lease: raise `ttl`")
            except Held:
                if wait < poll:
                    raise
                failures = 0
            except Unavailable as error:
                persist_until = persist_until if failures else max(until, now() + PERSISTENCE)
                failures += 1
                yield from self._back_off(error, failures, persist_until)

    def _keep_alive(self, lease: Lease) -> Steps[None]:
        """Returns once the lease is lost."""
        failures = 0
        while not lease.lost.is_set():
            if failures == 0:
                yield lease._left() - lease._ttl * 0.65
            sent, timeout = now(), min(lease._ttl / 5, REPLY_TIMEOUT)
            try:
                reply = yield from self._post(lease, "renew", {"note": lease.note}, timeout)
                if not lease.lost.is_set():
                    lease._extend(reply, sent)
                failures = 0
            except Lost:
                lease.lost.set()
            except LeaseholdError:
                failures += 1
                if failures % len(self._urls) == 0:
                    yield random.uniform(0.5, 1) * min(lease._ttl / 20, 0.5)

    def _release(self, lease: Lease) -> Steps[None]:
        """After a success. A run is retried while its lease lasts, or it would run again."""
        until = lease.lost.deadline if lease.once else min(lease.lost.deadline, now() + PERSISTENCE)
        fields, failures = {"outcome": "done", "note": lease.note}, 0
        while True:
            try:
                reply = yield from self._post(lease, "release", fields, REPLY_TIMEOUT)
                if reply.get("lost") and not failures:
                    raise Lost(f"the lease on {reply['lost'][0]} was lost")
                return
            except Lost:
                # A try that went unanswered has probably released it.
                if not failures:
                    raise
                return
            except Unavailable as error:
                failures += 1
                if not lease.once and failures >= len(self._urls) and now() >= until:
                    return
                yield from self._back_off(error, failures, until)

    def _withdraw(self, lease: Lease, why: BaseException | None = None) -> Steps[None]:
        """Gives up whatever the token holds, with one quick try on each server."""
        note = repr(why).encode(errors="replace")[:256].decode(errors="ignore")
        fields = {"outcome": "failed", "note": note if why and lease.once else None}
        for _ in self._urls:
            try:
                yield from self._post(lease, "release", fields, 1)
                return
            except LeaseholdError as error:
                if not isinstance(error, Unavailable):
                    return

    def _next_leader(self, name: str, version: str | None) -> Steps[tuple[Leader | None, str]]:
        path, failures = f"/v1/locks/{quote(name, safe='')}", 0
        if version:
            path += f"?wait_ms={_ms(POLL)}&after={quote(version)}"
        while True:
            try:
                status = yield from self._send(path, None, POLL + REPLY_TIMEOUT)
            except Unavailable as error:
                failures += 1
                yield from self._back_off(error, failures, math.inf)
                continue
            if status["version"] != version:
                active = (each for each in status["holders"] if each["state"] == "active")
                leaders = (
                    Leader(each["owner"], each.get("note"), each["fence"]) for each in active
                )
                return next(leaders, None), status["version"]
