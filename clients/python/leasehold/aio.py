"""The client for asyncio. Its errors and options are those of `leasehold`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Unpack
from urllib.parse import urlsplit

from ._errors import AlreadyDone, Paused
from ._lease import Leader, Lease, Terms
from ._protocol import Protocol, Reply, Request, Steps, T

__all__ = ["Leasehold"]

_held: dict[tuple[int, asyncio.Task[Any]], list[Lease]] = {}


class Leasehold(Protocol):
    """A client. One can serve all of a program's tasks."""

    @asynccontextmanager
    async def lock(
        self, *names: str, once: str | None = None, **terms: Unpack[Terms]
    ) -> AsyncIterator[Lease]:
        """Holds the locks for the block, and renews them. The same task may enter again.

        A loss cancels the block, which then raises `Lost`. Raises `Held` if `wait` runs out.
        """
        lease, task = Lease(names, once, terms), asyncio.current_task()
        assert task
        if outer := lease._enclosing(_held.get((id(self), task), [])):
            yield outer
            outer.check()
            return
        try:
            await self._run(self._acquire(lease))
            async with self._guarded(lease, task):
                yield lease
            await self._run(self._release(lease))
        except BaseException as why:
            await asyncio.shield(self._run(self._withdraw(lease, why)))
            raise

    @asynccontextmanager
    async def once(self, name: str, id: str, **terms: Unpack[Terms]) -> AsyncIterator[Lease | None]:
        """Runs one occasion of a job, or stands by to take it over. An exception fails the run.

        Gives None if the occasion is done or cancelled, or the job is paused.
        """
        async with AsyncExitStack() as stack:
            try:
                run = await stack.enter_async_context(self.lock(name, once=id, **terms))
            except (AlreadyDone, Paused):
                run = None
            yield run

    async def follow(self, name: str) -> AsyncIterator[Leader | None]:
        """The lock's holder now, and then after each change. It waits out any outage."""
        version = None
        while True:
            leader, version = await self._run(self._next_leader(name, version))
            yield leader

    @asynccontextmanager
    async def _guarded(self, lease: Lease, task: asyncio.Task[Any]) -> AsyncIterator[None]:
        async def guard() -> None:
            renewals = asyncio.create_task(self._run(self._keep_alive(lease)))
            try:
                while not lease.lost.is_set():
                    await asyncio.wait([renewals], timeout=min(lease._left(), 0.25))
                block.reschedule(0)
            finally:
                renewals.cancel()

        held = _held.setdefault((id(self), task), [])
        held.append(lease)
        try:
            # A time-out tells its own cancellation from anyone else's.
            async with asyncio.timeout(None) as block:
                guardian = asyncio.create_task(guard())
                try:
                    yield
                finally:
                    guardian.cancel()
        except TimeoutError:
            if not block.expired():
                raise
        finally:
            held.remove(lease)
            if not held:
                del _held[id(self), task]
        lease.check()

    async def _run(self, steps: Steps[T]) -> T:
        reply = None
        while True:
            try:
                step = steps.send(reply)
            except StopIteration as result:
                return result.value  # type: ignore[no-any-return]
            reply = await (self._fetch(step) if isinstance(step, Request) else asyncio.sleep(step))

    async def _fetch(self, call: Request) -> Reply:
        """asyncio has no HTTP client. An HTTP/1.0 reply is simply all that arrives."""
        url = urlsplit(call.url)
        tls, body = self._tls if url.scheme == "https" else None, call.body or b""
        headers = {**call.headers, "Host": url.netloc, "Content-Length": len(body)}
        lines = [
            f"{'POST' if body else 'GET'} {url._replace(scheme='', netloc='').geturl()} HTTP/1.0"
        ]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        try:
            async with asyncio.timeout(call.timeout):
                port = url.port or (443 if tls else 80)
                reader, writer = await asyncio.open_connection(url.hostname, port, ssl=tls)
                try:
                    writer.write("\r\n".join([*lines, "", ""]).encode() + body)
                    head, _, content = (await reader.read()).partition(b"\r\n\r\n")
                finally:
                    writer.transport.abort()
            return int(head[9:12]), content
        except (OSError, ValueError) as failure:
            return failure
