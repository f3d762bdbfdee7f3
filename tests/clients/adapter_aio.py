"""The asyncio client, as tests/it/libraries/conformance.rs drives it."""

import asyncio
import os
import sys

from leasehold import LeaseholdError
from leasehold.aio import Leasehold

action, names, ttl, wait, go = sys.argv[1:]
names, locks = names.split(","), Leasehold()
terms = {"ttl": int(ttl) / 1000, "wait": int(wait) / 1000}


async def told_to_go():
    while not os.path.exists(go):
        await asyncio.sleep(0.02)


async def work(lease):
    print("holding", lease.fence, flush=True)
    try:
        await told_to_go()
    except asyncio.CancelledError:
        print("lost", flush=True)
        raise


async def stranger():
    try:
        async with locks.lock(*names):
            print("stranger entered")
    except LeaseholdError as error:
        print("stranger", type(error).__name__)


async def act():
    if action in ("once", "fail"):
        async with locks.once(names[0], "x", **terms) as run:
            print(f"attempt {run.attempt}" if run else "skipped")
            if action == "fail":
                raise OSError("disk full")
    elif action == "nest":
        async with locks.lock(*names, **terms) as outer:
            async with locks.lock(names[0]) as inner:
                print("same" if inner.fence == outer.fence else "different")
            await asyncio.create_task(stranger())
            await work(outer)
    else:
        limit = {"limit": 2} if action == "limit" else {}
        async with locks.lock(*names, **terms, **limit) as lease:
            await work(lease)


async def main():
    task = asyncio.create_task(act())
    if action == "cancel":
        await told_to_go()
        task.cancel()
    try:
        await task
        print("ok")
    except asyncio.CancelledError:
        print("cancelled")
    except (LeaseholdError, OSError) as error:
        print("error", type(error).__name__ if isinstance(error, LeaseholdError) else "own")
    print("clean" if len(asyncio.all_tasks()) == 1 else asyncio.all_tasks())


asyncio.run(main())
