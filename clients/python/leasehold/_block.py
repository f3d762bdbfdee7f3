"""A `with` or `async with` block, which takes a lease or enters one."""

import asyncio
import math
import os
import socket
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from types import TracebackType
from typing import Any, NoReturn

from ._background import is_current, result, submit
from ._claim import Claim
from ._client import Client
from ._errors import AlreadyDone, Held, Paused
from ._lease import Lease
from ._stay import Stay, above
from ._terms import Request


async def _to_its_end(future: Future[None]) -> None:
    """It goes on if the caller is cancelled."""
    wrapped = asyncio.wrap_future(future)
    wrapped.add_done_callback(lambda done: done.cancelled() or done.exception())
    await asyncio.shield(wrapped)


def _failure(error: BaseException | None) -> str | None:
    is_success = error is None or isinstance(error, SystemExit) and error.code in (0, None)
    return None if is_success else repr(error)


class Block(ABC):
    """A subclass says how it gets in. Its steps give futures, which either kind of block awaits."""

    _name: str
    _stay: Stay
    _stop: threading.Event | None = None
    #: The refusals that mean that there is nothing to run.
    _skipped: tuple[type[Exception], ...] = ()
    _lease: Lease | None = None
    _is_used = False

    @abstractmethod
    def _ask(self, blocks_its_thread: bool) -> Future[None] | None: ...

    @abstractmethod
    def _granted(self) -> Lease: ...

    @abstractmethod
    def _give_up(self, why: BaseException) -> Future[None] | None: ...

    def __call__(self, _function: Callable[..., object]) -> NoReturn:
        raise TypeError("a lock is no decorator: write `with` inside the function")

    def _use(self, blocks_its_thread: bool) -> Future[None] | None:
        if self._is_used:
            raise RuntimeError("each block needs a call of its own to lock(), once() or enter()")
        self._is_used = True
        return self._ask(blocks_its_thread)

    def _begin(self) -> Lease:
        lease = self._lease = self._granted()
        self._stay.begin()
        return lease

    def _leave(self, lease: Lease) -> Future[None] | None:
        self._lease = None
        if not lease._leave(self._stay):
            return None
        lease._abandon.detach()
        return submit(lease._engine.end(lease._claim, lease._failure))

    def _end(self, error: BaseException | None) -> Future[None] | None:
        """A forked child leaves its parent's lease alone."""
        if (lease := self._lease) is None or lease._engine.process != os.getpid():
            return None
        if self._stay is lease._root:
            lease._failure = _failure(error)
        if not (ending := self._leave(lease)) and error is None:
            lease.check()
        return ending

    def __enter__(self) -> Any:
        asked = self._use(blocks_its_thread=True)
        try:
            if asked:
                result(asked, self._stop, self._name)
            return self._begin()
        except BaseException as why:
            if ending := self._give_up(why):
                result(ending)
            if isinstance(why, self._skipped):
                return None
            raise

    def __exit__(
        self,
        _kind: type[BaseException] | None,
        error: BaseException | None,
        _trace: TracebackType | None,
    ) -> None:
        # The collector can close a generator on any thread, the one that releases included.
        if (ending := self._end(error)) and not is_current():
            result(ending)

    async def __aenter__(self) -> Any:
        task = asyncio.current_task()
        assert task
        asked = self._use(blocks_its_thread=False)
        self._task, self._cancels, self._has_cancelled = task, task.cancelling(), False
        try:
            if asked:
                await _to_its_end(asked)
            lease = self._begin()
        except BaseException as why:
            if (ending := self._give_up(why)) and not isinstance(why, GeneratorExit):
                await _to_its_end(ending)
            if isinstance(why, self._skipped):
                return None
            raise
        lease._claim.lost.listeners.add(self._on_loss)
        if lease.lost.is_set():
            self._on_loss()
        return lease

    def _on_loss(self) -> None:
        # The task's loop may have closed.
        with suppress(RuntimeError):
            self._task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._lease and not self._has_cancelled:
            self._has_cancelled = self._task.cancel()

    async def __aexit__(
        self,
        _kind: type[BaseException] | None,
        error: BaseException | None,
        _trace: TracebackType | None,
    ) -> None:
        if not (lease := self._lease):
            return
        lease._claim.lost.listeners.discard(self._on_loss)
        # A cancellation that told of a loss is spent, and anyone else's is kept.
        is_spent = self._has_cancelled and self._task.uncancel() <= self._cancels
        if is_spent and isinstance(error, asyncio.CancelledError):
            error = None
        if (ending := self._end(error)) and not isinstance(error, GeneratorExit):
            await _to_its_end(ending)


class Taking(Block):
    def __init__(
        self,
        client: Client,
        request: Request,
        stop: threading.Event | None = None,
        skips: bool = False,
    ) -> None:
        self._client, self._request, self._stop = client, request, stop
        self._name, self._skipped = request.names[0], (AlreadyDone, Paused) if skips else ()

    def _ask(self, blocks_its_thread: bool) -> Future[None]:
        request, engine = self._request, self._client._engine
        outer = [stay for stay in above() if set(stay.names) & set(request.names)]
        on_this_thread = (engine.leases.get((it, threading.get_ident())) for it in request.names)
        is_own = any(lease and lease._root.count for lease in on_this_thread)
        self._engine, self._is_own = engine, is_own or bool(outer)
        # The holder is this very caller, or a coroutine whose loop it would block.
        is_endless = request.wait == math.inf and any(stay.is_the_callers() for stay in outer)
        with suppress(RuntimeError):
            is_endless |= blocks_its_thread and is_own and bool(asyncio.current_task())
        if is_endless and not (request.is_any or request.is_shared):
            request.wait = 0
        owner = self._client._owner or f"{socket.gethostname()}:{os.getpid()}"
        self._claim = Claim(engine.batcher, request, owner)
        return submit(engine.begin(self._claim))

    def _give_up(self, why: BaseException) -> Future[None]:
        ending = submit(self._engine.end(self._claim, repr(why)))
        if isinstance(why, Held) and self._is_own:
            why.args = (f"{why}. To run under a lease of your own, use `with lease.enter()`",)
        return ending

    def _granted(self) -> Lease:
        lease = Lease(self._claim, self._engine)
        self._stay = lease._root
        # Once neither the block nor the lease can be reached, nothing else would end it.
        lease._abandon = weakref.finalize(lease, self._engine.abandon, self._claim)
        # Other threads may still be at work while the interpreter exits.
        lease._abandon.atexit = False
        for name in lease.names:
            self._engine.leases[name, threading.get_ident()] = lease
        return lease


class Entry(Block):
    def __init__(self, lease: Lease) -> None:
        self._entered, self._name = lease, lease.name

    def _ask(self, blocks_its_thread: bool) -> Future[None] | None:
        self._stay = self._entered._open()
        return self._stay.turn

    def _give_up(self, why: BaseException) -> Future[None] | None:
        return self._leave(self._entered)

    def _granted(self) -> Lease:
        self._entered.check()
        return self._entered
