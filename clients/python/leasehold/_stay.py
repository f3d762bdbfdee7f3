"""Who is inside a lease, and whose turn it is.

Nothing here lets a caller in: only the lease itself does, passed by hand. The context says only
which stay a caller was started under, so that a nested entry does not wait for its own turn.
"""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar

_above: ContextVar[tuple["Stay", ...]] = ContextVar("leasehold", default=())


def _caller() -> tuple[int, int]:
    with suppress(RuntimeError):
        return threading.get_ident(), id(asyncio.current_task())
    return threading.get_ident(), id(None)


def above() -> list["Stay"]:
    """The open stays that the caller was started under, innermost first."""
    return [stay for stay in _above.get() if stay.count]


class Stay:
    """One block inside a lease. Those that enter below it take turns."""

    def __init__(self, token: str, names: tuple[str, ...], parent: "Stay | None" = None) -> None:
        self.token, self.names, self._parent = token, names, parent
        #: Itself until it leaves, and those below it, waiting or inside.
        self.count = 1
        self._caller = _caller()
        self._ended: Future[None] = Future()
        #: It may begin once this is done.
        self.turn: Future[None] | None = None
        self._last_below: Future[None] | None = None
        if parent:
            parent.count += 1
            self.turn, parent._last_below = parent._last_below, self._ended

    def begin(self) -> None:
        _above.set((self, *above()))

    def is_the_callers(self) -> bool:
        return self._caller == _caller()

    def leave(self) -> bool:
        """True for the last one out of the lease."""
        self.count -= 1
        if self.count:
            return False
        if self.turn:
            # One that gave up waiting must not let the next one in early.
            self.turn.add_done_callback(lambda _: self._ended.set_result(None))
        else:
            self._ended.set_result(None)
        self.turn = None
        return self._parent.leave() if self._parent else True
