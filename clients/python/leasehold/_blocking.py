import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPException
from typing import Unpack
from urllib import error, request

from ._errors import AlreadyDone, Paused
from ._lease import Leader, Lease, Terms
from ._protocol import Protocol, Reply, Request, Steps, T

#: By client, process and thread: a forked child does not hold what its parent holds.
_held: dict[tuple[int, int, int], list[Lease]] = {}


class Leasehold(Protocol):
    """A client. One can serve all of a program's threads."""

    @contextmanager
    def lock(self, *names: str, once: str | None = None, **terms: Unpack[Terms]) -> Iterator[Lease]:
        """Holds the locks for the block, and renews them. The same thread may enter again.

        Raises `Held` if `wait` runs out, and `Lost` on leaving the block after a loss.
        """
        lease, thread = Lease(names, once, terms), (id(self), os.getpid(), threading.get_ident())
        if outer := lease._enclosing(_held.get(thread, [])):
            yield outer
            outer.check()
            return
        ended = threading.Event()
        renewer = threading.Thread(
            target=self._run, args=(self._keep_alive(lease), ended), daemon=True
        )
        try:
            self._run(self._acquire(lease))
            renewer.start()
            _held.setdefault(thread, []).append(lease)
            try:
                yield lease
            finally:
                ended.set()
                _held[thread].remove(lease)
                if not _held[thread]:
                    del _held[thread]
            lease.check()
            self._run(self._release(lease))
        except BaseException as why:
            ended.set()
            if os.getpid() == thread[1]:
                self._run(self._withdraw(lease, why))
            raise
        finally:
            if renewer.is_alive():
                renewer.join()

    @contextmanager
    def once(self, name: str, id: str, **terms: Unpack[Terms]) -> Iterator[Lease | None]:
        """Runs one occasion of a job, or stands by to take it over. An exception fails the run.

        Gives None if the occasion is done or cancelled, or the job is paused.
        """
        with ExitStack() as stack:
            try:
                run = stack.enter_context(self.lock(name, once=id, **terms))
            except (AlreadyDone, Paused):
                run = None
            yield run

    def follow(self, name: str) -> Iterator[Leader | None]:
        """The lock's holder now, and then after each change. It waits out any outage."""
        version = None
        while True:
            leader, version = self._run(self._next_leader(name, version))
            yield leader

    def _run(self, steps: Steps[T], ended: threading.Event | None = None) -> T:
        reply, ended = None, ended or threading.Event()
        try:
            while not ended.is_set():
                step = steps.send(reply)
                reply = self._fetch(step) if isinstance(step, Request) else ended.wait(step)
        except StopIteration as result:
            return result.value  # type: ignore[no-any-return]
        return None  # type: ignore[return-value]

    def _fetch(self, call: Request) -> Reply:
        try:
            sent = request.Request(call.url, call.body, call.headers)
            try:
                response = request.urlopen(sent, timeout=call.timeout, context=self._tls)
            except error.HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.read()
        except (OSError, HTTPException) as failure:
            return failure
