"""The client for asyncio. Its errors and options are those of `leasehold`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Unpack

from ._background import submit
from ._block import Taking
from ._client import Client
from ._lease import Lease
from ._status import Leader, Status
from ._terms import Request, Terms

__all__ = ["Leasehold"]


class Leasehold(Client):
    """A client. One can serve all of a program's tasks and loops."""

    _USES_PROXIES = False

    def lock(
        self, *names: str, once: str | None = None, **terms: Unpack[Terms]
    ) -> AbstractAsyncContextManager[Lease, None]:
        """Holds the locks for the block, and renews them. To take them again, use `lease.enter()`.

        A loss cancels the block, which then raises `Lost`. Raises `Held` if `wait` runs out. To
        stop a wait, cancel its task.
        """
        return Taking(self, Request(names, terms, once))

    def any(self, *names: str, **terms: Unpack[Terms]) -> AbstractAsyncContextManager[Lease, None]:
        """Holds the first of the locks that is free. `lease.name` says which."""
        return Taking(self, Request(names, terms, is_any=True))

    def once(
        self, name: str, id: str, **terms: Unpack[Terms]
    ) -> AbstractAsyncContextManager[Lease | None, None]:
        """Runs one occasion of a job, or stands by to take it over. An exception fails the run.

        Gives None if the occasion is done or cancelled, or the job is paused.
        """
        return Taking(self, Request((name,), terms, id), skips=True)

    async def status(self, name: str) -> Status:
        return await asyncio.wrap_future(submit(self._engine.servers.status(name)))

    async def follow(self, name: str) -> AsyncIterator[Leader | None]:
        """The lock's holder now, and then after each change. It waits out any outage."""
        version = None
        while True:
            changed = submit(self._engine.servers.status(name, version, patient=True))
            status = await asyncio.wrap_future(changed)
            version = status.version
            yield status.leader
