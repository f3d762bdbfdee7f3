"""The one thread that makes every request, so that nothing the application fills or blocks can
hold up a renewal."""

import _thread
import asyncio
import contextvars
import os
import selectors
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeVar

from ._errors import Stopped

T = TypeVar("T")

#: A thread can wait on one thing only, so it looks at `stop` this often.
_GLANCE = 0.05
_HAS_BOOTTIME = hasattr(time, "CLOCK_BOOTTIME")
#: By process. A forked child has its parent's loop, but not the thread that runs it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def now() -> float:
    """A monotonic clock that, where it can, counts the time that the host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if _HAS_BOOTTIME else time.monotonic()


def original(module: ModuleType, name: str) -> Any:
    """A function for real threads, which gevent may have replaced with one for greenlets."""
    gevent = sys.modules.get("gevent.monkey")
    return gevent.get_original(module.__name__, name) if gevent else getattr(module, name)


def check_threads() -> None:
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet and eventlet.is_monkey_patched("thread"):
        raise RuntimeError(
            "leases cannot be kept once eventlet has patched threads, because a blocking call "
            "would stop their renewal. Use gevent, or monkey_patch(thread=False)"
        )


def is_current() -> bool:
    """Whether the caller is on this thread."""
    with suppress(RuntimeError):
        return asyncio.get_running_loop() is _loops.get(os.getpid())
    return False


def _run(has_started: Callable[[], None]) -> None:
    """It makes its own loop, because gevent ties a selector to the thread that made it."""
    try:
        # A child would share an epoll set with its parent, and could take sockets out of it.
        selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        new = asyncio.SelectorEventLoop(selector)
        is_first = _loops.setdefault(os.getpid(), new) is new
    finally:
        has_started()
    if is_first:
        new.run_forever()
    new.close()


def loop() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        for process, inherited in list(_loops.items()):
            if process != os.getpid():
                inherited.set_exception_handler(lambda _loop, _context: None)
        (starting := original(_thread, "allocate_lock")()).acquire()
        original(_thread, "start_new_thread")(_run, (starting.release,))
        starting.acquire()
    return _loops[os.getpid()]


def result(future: Future[T], stop: threading.Event | None = None, name: str = "") -> T:
    """Each wait has a limit, or gevent would take it for a deadlock."""
    while not (future.done() or stop and stop.is_set()):
        wait([future], timeout=_GLANCE if stop else 1)
    if stop and stop.is_set():
        raise Stopped(f"stopped waiting for {name}", name=name)
    return future.result()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """In an empty context, so that nothing of the caller's is kept alive."""
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop())
