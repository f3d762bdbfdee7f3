"""One token's requests, and its deadline. The coroutines are for the background thread."""

import asyncio
import math
import secrets
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from ._background import now
from ._batcher import Batcher
from ._errors import Held, LeaseholdError, Lost, Unavailable
from ._servers import PERSISTENCE, POLL, REPLY_TIMEOUT, Json, lock_path
from ._terms import Request, as_note, ms, seconds


class Loss(threading.Event):
    """Sets itself at the deadline, so that a renewal that hangs cannot delay the news."""

    def __init__(self) -> None:
        super().__init__()
        self.deadline = math.inf
        self.listeners: set[Callable[[], None]] = set()

    def set(self) -> None:
        if not super().is_set():
            super().set()
            for listener in list(self.listeners):
                listener()

    def is_set(self) -> bool:
        if now() >= self.deadline:
            self.set()
        return super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        until = math.inf if timeout is None else now() + timeout
        while not self.is_set() and now() < until:
            super().wait(min(until - now(), self.deadline - now(), 60))
        return self.is_set()


class Claim:
    def __init__(self, batcher: Batcher, request: Request, owner: str) -> None:
        self.request = request
        #: Once it is granted, those that it holds.
        self.names = request.names
        self.token = secrets.token_hex(16)
        self.fences: dict[str, int] = {}
        self.attempt: int | None = None
        self.note = request.terms.get("note")
        self.lost = Loss()
        self.ttl = self.due = 0.0
        self.failures = 0
        self.is_renewing = self.is_note_changed = False
        self._batcher, self._servers, self._owner = batcher, batcher.servers, owner
        self._poll: asyncio.Task[None] | None = None
        #: A try may have left a lease or a place.
        self._may_hold = self._is_withdrawn = False

    def loss(self) -> Lost:
        return Lost(f"the lease on {', '.join(self.names)} is lost", name=self.names[0])

    def extend(self, ttl_ms: int, since: float) -> None:
        self.ttl, self.failures = ttl_ms / 1000, 0
        self.due = since + self.ttl / 4
        self.lost.deadline = since + self.ttl - min(self.ttl / 10, 1)

    def _may_batch(self) -> bool:
        return len(self.names) == 1 and self._batcher.is_open()

    def _turn(self) -> AbstractAsyncContextManager[None]:
        """For a quick request. A batch takes one turn for all of its requests."""
        return nullcontext() if self._may_batch() else self._servers.turn()

    async def _post_in_batch(self, action: str, fields: Json) -> Json:
        """Sends an acquire that does not wait, or a release. It may share a request with others."""
        if self._may_batch():
            return await self._batcher.send(self.names[0], action, {**fields, "token": self.token})
        return await self._post(action, fields, REPLY_TIMEOUT)

    async def _post(self, action: str, fields: Json, timeout: float) -> Json:
        name, fields = self.names[0], {**fields, "token": self.token}
        if len(self.names) == 1:
            return await self._servers.send(name, f"{lock_path(name)}/{action}", fields, timeout)
        kind = "any" if self.request.is_any and action == "acquire" else "multi"
        fields["names"] = self.names
        return await self._servers.send(name, f"/v1/{kind}/{action}", fields, timeout)

    async def _ask(self, began: float, wait: float, is_last: bool) -> None:
        terms = self.request.terms
        async with nullcontext() if wait else self._turn():
            sent = now()
            due = max(began + seconds(terms["due"]) - sent, 0) if "due" in terms else None
            fields = {
                "ttl_ms": ms(terms.get("ttl")),
                "wait_ms": ms(wait),
                "keep_place_ms": None if is_last else 5000,
                "owner": self._owner,
                "mode": "shared" if terms.get("shared") else None,
                "limit": terms.get("limit"),
                "note": self.note,
                "once": self.request.once,
                "remember_ms": ms(terms.get("remember")),
                "attempts": terms.get("attempts"),
                "retry_delay_ms": ms(terms.get("retry_delay")),
                "due_ms": ms(due),
            }
            if self._is_withdrawn:
                return
            could_hold, self._may_hold = self._may_hold, True
            try:
                if wait:
                    reply = await self._post("acquire", fields, wait + REPLY_TIMEOUT)
                else:
                    reply = await self._post_in_batch("acquire", fields)
            except LeaseholdError as error:
                self._may_hold = could_hold or not is_last or isinstance(error, Unavailable)
                raise
        self.fences = {each["name"]: each["fence"] for each in reply.get("leases", [reply])}
        self.attempt = reply.get("attempt")
        self.extend(reply["ttl_ms"], sent + reply["waited_ms"] / 1000)
        if self.lost.deadline - now() <= self.ttl / 3:
            raise Unavailable("the reply took most of the lease: raise `ttl`", name=self.names[0])

    async def acquire(self) -> bool:
        """False if it is withdrawn first."""
        began = now()
        until = persist_until = began + self.request.wait
        # The first poll does not wait, so it needs no connection of its own.
        poll, failures = 0.0, 0
        while not self._is_withdrawn:
            left = max(until - now(), 0)
            self._poll = asyncio.create_task(self._ask(began, min(left, poll), left <= poll))
            try:
                await self._poll
                break
            except Held:
                if left <= poll:
                    raise
                poll, failures = POLL, 0
            except Unavailable as error:
                persist_until = persist_until if failures else max(until, now() + PERSISTENCE)
                failures += 1
                await self._servers.back_off(error, failures, persist_until)
        if not self._is_withdrawn:
            self.names = tuple(name for name in self.names if name in self.fences)
        return not self._is_withdrawn

    async def release(self) -> None:
        """After a success. A run is retried while its lease lasts, or it would run again."""
        is_run, deadline = self.request.once is not None, self.lost.deadline
        until, failures = deadline if is_run else min(deadline, now() + PERSISTENCE), 0
        while True:
            try:
                async with self._turn():
                    fields = {"outcome": "done", "note": self.note}
                    reply = await self._post_in_batch("release", fields)
                if reply.get("lost"):
                    raise self.loss()
                return
            except Lost:
                # A try that went unanswered has probably released it.
                if failures:
                    return
                raise
            except Unavailable as error:
                failures += 1
                if not is_run and failures >= self._servers.count and now() >= until:
                    return
                await self._servers.back_off(error, failures, until)

    async def withdraw(self, why: str) -> None:
        """Gives up whatever the token holds, a place or a lease."""
        self._is_withdrawn, poll = True, self._poll
        why = as_note(why, 200)
        own = as_note(self.note or "", 254 - len(why.encode()))
        fields = {"outcome": "failed", "note": f"{own}; {why}" if own else why}
        overtakes = poll is not None and not poll.done()
        await self._give_up(fields)
        if poll and overtakes:
            # The release may have reached a server before the request that it was to end.
            again = asyncio.create_task(self._give_up(fields, after=poll))
            await asyncio.wait([again], timeout=1)

    async def _give_up(self, fields: Json, after: asyncio.Task[None] | None = None) -> None:
        """With one quick try on each server."""
        if after:
            await asyncio.wait([after])
        for _ in range(self._servers.count if self._may_hold else 0):
            try:
                async with self._servers.turn():
                    await self._post("release", fields, 1)
                return
            except LeaseholdError as error:
                if not isinstance(error, Unavailable):
                    return
