"""A client's state in one process."""

import os
import weakref
from concurrent.futures import wait
from typing import TYPE_CHECKING

from . import _background
from ._background import submit
from ._batcher import Batcher
from ._claim import Claim
from ._errors import Lost
from ._renewer import Renewer
from ._servers import Servers, Settings

if TYPE_CHECKING:
    from ._lease import Lease

#: In a forked child, what is its parent's. It is kept so that nothing closes the shared sockets.
_inherited: list[Servers] = []


def _close(servers: Servers, process: int) -> None:
    if process != os.getpid():
        _inherited.append(servers)
    elif _background.is_current():
        submit(servers.close())
    else:
        wait([submit(servers.close())], timeout=1)


class Engine:
    def __init__(self, settings: Settings) -> None:
        _background.check_threads()
        self.process = os.getpid()
        self.servers = Servers(settings)
        self.batcher = Batcher(self.servers)
        self.renewer = Renewer(self.servers)
        #: By name and thread. It only shapes refusals, and lets nobody in.
        self.leases = weakref.WeakValueDictionary[tuple[str, int], "Lease"]()
        weakref.finalize(self, _close, self.servers, self.process)

    async def begin(self, claim: Claim) -> None:
        if await claim.acquire():
            self.renewer.add(claim)

    async def end(self, claim: Claim, failure: str | None) -> None:
        """Raises `Lost` for a lease that was lost, unless there is a failure to tell of."""
        self.renewer.remove(claim)
        if failure is not None:
            return await claim.withdraw(failure)
        try:
            if claim.lost.is_set():
                raise claim.loss()
            await claim.release()
        except Lost:
            await claim.withdraw("its lease was lost")
            raise

    def abandon(self, claim: Claim) -> None:
        if self.process == os.getpid():
            submit(self.end(claim, "its block was never left"))
