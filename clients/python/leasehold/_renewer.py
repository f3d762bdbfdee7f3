"""Renews all of a client's leases, a hundred to a request. It is for the background thread."""

import asyncio
import math
import random
from collections import defaultdict
from collections.abc import Iterator

from ._background import now
from ._claim import Claim
from ._errors import LeaseholdError
from ._servers import MOST_BYTES, MOST_ITEMS, REPLY_TIMEOUT, Json, Servers

#: Timers stand still while the host is suspended, so a long sleep looks at the clock this often.
_GLANCE = 0.5

#: Whether its leases are short, and whether their last renewal failed. Each lane has one request
#: under way, so neither kind waits for the other.
Lane = tuple[bool, bool]


def _batches(claims: list[Claim]) -> Iterator[list[Claim]]:
    batch: list[Claim] = []
    count = size = 0
    for claim in claims:
        more = sum(len(name) + 60 for name in claim.names) + len(claim.note or "")
        count, size = count + len(claim.names), size + more
        if batch and (count > MOST_ITEMS or size > MOST_BYTES):
            yield batch
            batch, count, size = [], len(claim.names), more
        batch.append(claim)
    yield batch


class Renewer:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._claims: set[Claim] = set()
        self._rounds: dict[Lane, asyncio.Task[None]] = {}
        self._next = math.inf
        self._timer: asyncio.TimerHandle | None = None

    def add(self, claim: Claim) -> None:
        self._claims.add(claim)
        self._look_by(claim.due)

    def remove(self, claim: Claim) -> None:
        self._claims.discard(claim)

    def hurry(self, claim: Claim) -> None:
        claim.due = min(claim.due, now() + 0.1)
        self._look_by(claim.due)

    def _look_by(self, time: float) -> None:
        if time < self._next:
            self._next = time
            self._sleep()

    def _sleep(self) -> None:
        if self._timer:
            self._timer.cancel()
        rest = min(max(self._next - now(), 0.005), _GLANCE)
        self._timer = asyncio.get_running_loop().call_later(rest, self._look)

    def _look(self) -> None:
        time = now()
        if time < self._next:
            return self._sleep()
        self._next = soonest = math.inf
        idle, shortest = defaultdict(list), defaultdict[bool, float](lambda: math.inf)
        for claim in list(self._claims):
            if claim.lost.is_set():
                self._claims.discard(claim)
                continue
            is_short, soonest = claim.ttl < 10, min(soonest, claim.lost.deadline)
            shortest[is_short] = min(shortest[is_short], claim.ttl)
            if not claim.is_renewing:
                idle[is_short, claim.failures > 0].append(claim)
        for lane in idle.keys() - self._rounds.keys():
            if (due := min(claim.due for claim in idle[lane])) > time:
                soonest = min(soonest, due)
                continue
            # Those that are nearly due come along, so that there are few rounds.
            claims = [claim for claim in idle[lane] if claim.due - claim.ttl / 8 <= time]
            for claim in claims:
                claim.is_renewing = True
            timeout = min(shortest[lane[0]] / 5, REPLY_TIMEOUT)
            self._rounds[lane] = asyncio.create_task(self._round(lane, claims, timeout))
        self._look_by(soonest)

    async def _round(self, lane: Lane, claims: list[Claim], timeout: float) -> None:
        try:
            for batch in _batches(sorted(claims, key=lambda claim: claim.lost.deadline)):
                await self._renew([claim for claim in batch if claim in self._claims], timeout)
        finally:
            del self._rounds[lane]
            self._look_by(now())

    async def _renew(self, claims: list[Claim], timeout: float) -> None:
        sent, notes = now(), [claim.note for claim in claims]
        leases: list[Json] = []
        for claim, note in zip(claims, notes, strict=True):
            leases += [{"name": name, "token": claim.token} for name in claim.names]
            if claim.is_note_changed:
                leases[-len(claim.names)]["note"] = note
        try:
            fields = {"leases": leases}
            reply = leases and await self._servers.send("renewals", "/v1/renewals", fields, timeout)
        except LeaseholdError:
            reply = {}
        results = iter((reply or {}).get("results", []))
        for claim, note in zip(claims, notes, strict=True):
            self._settle(claim, [next(results, {}) for _ in claim.names], sent)
            if claim.note != note:
                self.hurry(claim)

    def _settle(self, claim: Claim, results: list[Json], sent: float) -> None:
        claim.is_renewing = False
        if claim not in self._claims or claim.lost.is_set():
            return
        if all("lease" in result for result in results):
            claim.extend(min(result["lease"]["ttl_ms"] for result in results), sent)
        elif any(result.get("problem", {}).get("code") == "lease_lost" for result in results):
            claim.lost.set()
        else:
            claim.failures += 1
            rest = random.uniform(0.5, 1) * min(claim.ttl / 20, 0.5)
            claim.due = now() + (0 if claim.failures % self._servers.count else rest)
        self._look_by(claim.due)
