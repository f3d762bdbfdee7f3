"""Looks host names up. It is for the background thread."""

import _thread
import asyncio
import socket

from aiohttp.abc import AbstractResolver, ResolveResult

from ._background import original

#: How long a connection waits for a new answer before it uses the last one.
_PATIENCE = 0.1


async def _look_up(host: str, port: int) -> list[ResolveResult]:
    """On a thread of its own. A pool's would keep the program from ending."""
    loop = asyncio.get_running_loop()
    answer = loop.create_future()

    def ask() -> None:
        try:
            found = original(socket, "getaddrinfo")(host, port, 0, socket.SOCK_STREAM)
            loop.call_soon_threadsafe(answer.set_result, found)
        except (OSError, UnicodeError) as failure:
            loop.call_soon_threadsafe(answer.set_exception, OSError(*failure.args))

    original(_thread, "start_new_thread")(ask, ())
    return [
        ResolveResult(hostname=host, host=at[0], port=port, family=family, proto=proto, flags=0)
        for family, _, proto, _, at in await answer
    ]


class Names(AbstractResolver):
    """A name is looked up again only after a failure, and slow DNS then delays no renewal."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, int], list[ResolveResult]] = {}
        self._asked: dict[tuple[str, int], asyncio.Task[list[ResolveResult]]] = {}

    async def close(self) -> None:
        pass

    def doubt(self) -> None:
        self._asked = {key: task for key, task in self._asked.items() if not task.done()}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        key = host, port
        if key not in self._asked:
            self._asked[key] = asyncio.create_task(_look_up(host, port))
            self._asked[key].add_done_callback(lambda done: done.cancelled() or done.exception())
        asked = self._asked[key]
        await asyncio.wait([asked], timeout=_PATIENCE if key in self._known else None)
        if key not in self._known or asked.done() and not asked.exception():
            self._known[key] = asked.result()
        return self._known[key]
