import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Unpack

from ._background import result, submit
from ._block import Taking
from ._client import Client
from ._errors import Stopped
from ._lease import Lease
from ._status import Leader, Status
from ._terms import Request, Terms


class Leasehold(Client):
    """A client. One can serve all of a program's threads."""

    def lock(
        self,
        *names: str,
        once: str | None = None,
        stop: threading.Event | None = None,
        **terms: Unpack[Terms],
    ) -> AbstractContextManager[Lease, None]:
        """Holds the locks for the block, and renews them. To take them again, use `lease.enter()`.

        Raises `Held` if `wait` runs out, `Stopped` if `stop` is set first, and `Lost` on leaving
        the block after a loss.
        """
        return Taking(self, Request(names, terms, once), stop)

    def any(
        self, *names: str, stop: threading.Event | None = None, **terms: Unpack[Terms]
    ) -> AbstractContextManager[Lease, None]:
        """Holds the first of the locks that is free. `lease.name` says which."""
        return Taking(self, Request(names, terms, is_any=True), stop)

    def once(
        self, name: str, id: str, *, stop: threading.Event | None = None, **terms: Unpack[Terms]
    ) -> AbstractContextManager[Lease | None, None]:
        """Runs one occasion of a job, or stands by to take it over. An exception fails the run.

        Gives None if the occasion is done or cancelled, or the job is paused.
        """
        return Taking(self, Request((name,), terms, id), stop, skips=True)

    def status(self, name: str) -> Status:
        return result(submit(self._engine.servers.status(name)))

    def follow(self, name: str, stop: threading.Event | None = None) -> Iterator[Leader | None]:
        """The lock's holder now, and then after each change, until `stop` is set. It waits out any
        outage."""
        version = None
        while True:
            changed = submit(self._engine.servers.status(name, version, patient=True))
            try:
                status = result(changed, stop, name)
            except Stopped:
                return
            finally:
                changed.cancel()
            version = status.version
            yield status.leader
