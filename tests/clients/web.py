"""A FastAPI application. Each route answers with how many requests were inside the lock."""

import asyncio
import time
from typing import Annotated

import leasehold.aio
from fastapi import Depends, FastAPI

app, inside = FastAPI(), []
blocking_locks, async_locks = leasehold.Leasehold(), leasehold.aio.Leasehold()


def held_from_a_pool():
    with blocking_locks.lock("account", wait=60) as lease:
        yield lease


async def held_from_the_loop():
    async with async_locks.lock("account", wait=60) as lease:
        yield lease


def count():
    inside.append(1)
    time.sleep(0.02)
    most = len(inside)
    inside.pop()
    return most


@app.get("/blocking", dependencies=[Depends(held_from_a_pool)])
def blocking():
    return count()


@app.get("/mixed", dependencies=[Depends(held_from_a_pool)])
async def mixed():
    return await asyncio.to_thread(count)


@app.get("/asyncio")
async def nested(outer: Annotated[leasehold.Lease, Depends(held_from_the_loop)]):
    async with outer.enter() as inner:
        assert inner is outer
        return await asyncio.to_thread(count)


@app.get("/inside")
def in_the_route():
    with blocking_locks.lock("account", wait=60):
        return count()
