"""Lets acquires that do not wait, and releases, share requests when there are many at once. It is
for the background thread."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from ._background import now
from ._errors import LeaseholdError, Unavailable, of_problem
from ._servers import MOST_BYTES, MOST_ITEMS, REPLY_TIMEOUT, Json, Servers, lock_path

#: After an outage each request goes alone for this long, so that none waits for a dead shard.
_ALONE_FOR = 5.0


class _Request(NamedTuple):
    name: str
    action: str
    fields: Json
    size: int
    outcome: asyncio.Future[Json | Exception]


class Batcher:
    def __init__(self, servers: Servers) -> None:
        self.servers = servers
        self._queue = deque[_Request]()
        self._senders: set[asyncio.Task[None]] = set()
        self._awaits_a_turn = False
        self._alone_until = 0.0

    def is_open(self) -> bool:
        return now() >= self._alone_until

    async def send(self, name: str, action: str, fields: Json) -> Json:
        """One try. A request that finds a free turn goes at once, by its own route."""
        fields = {field: value for field, value in fields.items() if value is not None}
        size = len(json.dumps({"name": name, action: fields}))
        request = _Request(name, action, fields, size, asyncio.get_running_loop().create_future())
        self._queue.append(request)
        self._dispatch()
        outcome = await asyncio.shield(request.outcome)
        if isinstance(outcome, Unavailable):
            self._alone_until = now() + _ALONE_FOR
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _dispatch(self) -> None:
        if self._queue and not self._awaits_a_turn:
            self._awaits_a_turn = True
            self._senders.add(sender := asyncio.create_task(self._send_next()))
            sender.add_done_callback(self._senders.discard)

    async def _send_next(self) -> None:
        async with self.servers.turn():
            batch = [self._queue.popleft()]
            size = batch[0].size
            while self._queue and len(batch) < MOST_ITEMS:
                if (size := size + self._queue[0].size) > MOST_BYTES:
                    break
                batch.append(self._queue.popleft())
            self._awaits_a_turn = False
            self._dispatch()
            if len(batch) == 1 or not await self._send_together(batch):
                await asyncio.gather(*map(self._send_alone, batch))

    async def _send_alone(self, request: _Request) -> None:
        name, action, fields, _, outcome = request
        try:
            path = f"{lock_path(name)}/{action}"
            outcome.set_result(await self.servers.send(name, path, fields, REPLY_TIMEOUT))
        except Exception as error:
            outcome.set_result(error)

    async def _send_together(self, batch: list[_Request]) -> bool:
        """False if the batch is refused. It has then changed nothing, and each caller should get
        its own refusal."""
        body = {"requests": [{"name": each.name, each.action: each.fields} for each in batch]}
        server = self.servers.current
        try:
            reply = await self.servers.send("a batch", "/v1/batch", body, REPLY_TIMEOUT)
        except Unavailable as error:
            for each in batch:
                each.outcome.set_result(Unavailable(f"{each.name}: {error}", name=each.name))
            return True
        except Exception:
            return False
        for at, each in enumerate(batch):
            each.outcome.set_result(outcome := _read(reply, at, each.name))
            if isinstance(outcome, Unavailable):
                self.servers.move_on(server)
        return True


def _read(reply: Json, at: int, name: str) -> Json | LeaseholdError:
    with suppress(LookupError, TypeError, AttributeError):
        result = reply["results"][at]
        if problem := result.get("problem"):
            return of_problem(problem["status"], problem, name)
        return {**(result.get("lease") or result["released"])}
    return Unavailable(f"{name}: the reply is not Leasehold's", name=name)
