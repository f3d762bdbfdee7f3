"""The asyncio client, as tests/it/libraries/conformance.rs drives it."""

import asyncio
import os
import socket
import sys
import time
from contextlib import AsyncExitStack, suppress

from leasehold import Held, LeaseholdError
from leasehold.aio import Leasehold

action, names, ttl, wait, go = sys.argv[1:]
names, locks = names.split(","), Leasehold()
terms = {"ttl": int(ttl) / 1000, "wait": int(wait) / 1000}
inside = []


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


async def hold(**more):
    async with locks.lock(*names, **terms, **more) as lease:
        await work(lease)


async def limit():
    await hold(limit=2)


async def cancel():
    task = asyncio.create_task(hold())
    await told_to_go()
    task.cancel()
    await task


async def once():
    async with locks.once(names[0], "x", **terms) as run:
        print(f"attempt {run.attempt}" if run else "skipped")
        if action == "fail":
            raise OSError("disk full")


async def count(**own):
    with suppress(Held):
        async with locks.lock(*names, **own):
            inside.append(1)
            await asyncio.sleep(0.01)
            most = len(inside)
            inside.pop()
            return most
    return 0


async def nest():
    async with locks.lock(*names, **terms) as outer:
        async with outer.enter() as inner:
            print("same" if inner.fence == outer.fence else "different")
        print("stranger", "entered" if await asyncio.create_task(count()) else "Held")
        await work(outer)


async def parallel():
    counts = await asyncio.gather(*(count(**terms) for _ in range(8)))
    async with locks.lock(*names):
        inside.append(1)
        counts += await asyncio.gather(count(), count())
    print("most", max(counts), "ran", sum(counts))


async def outlast():
    async def inner():
        async with lease.enter():
            yield

    async with locks.lock(*names, **terms) as lease:
        await anext(suspended := inner())
    print("held", str((await locks.status(names[0])).held).lower())
    await anext(suspended, None)


async def pool():
    async with locks.any(*names, **terms) as lease:
        print("took", lease.name)
        lease.note = "é" * 200
        await work(lease)


async def see():
    print("status", (await locks.status(names[0])).holders[0].owner)
    try:
        await hold()
    except Held as held:
        is_named = names[0] in str(held) and "web-7" in str(held)
        print(held.name, held.holders[0].owner, str(is_named).lower())


async def cycles():
    for _ in range(100):
        async with locks.lock(*names, **terms):
            pass


async def crowd():
    async def refusal(at):
        try:
            async with locks.lock(names[at], **terms):
                return ""
        except LeaseholdError as error:
            return f" {at} {type(error).__name__.replace('LeaseholdError', 'other')}"

    print("refused" + "".join(await asyncio.gather(*map(refusal, range(len(names))))))


async def many():
    async with AsyncExitStack() as stack:
        wanted = (locks.lock(f"many-{n}", **terms) for n in range(int(names[0])))
        await work([await stack.enter_async_context(lock) for lock in wanted][0])


async def busy():
    async with locks.lock(*names, **terms):
        socket.getaddrinfo = lambda *_, **__: time.sleep(600)
        length, loop = 1.5 * int(ttl) / 1000, asyncio.get_running_loop()
        for _ in range((os.cpu_count() or 1) + 4):
            loop.run_in_executor(None, time.sleep, length)
        time.sleep(length)


async def main():
    try:
        await globals()["once" if action == "fail" else action]()
        print("ok")
    except asyncio.CancelledError:
        print("cancelled")
    except (LeaseholdError, OSError) as error:
        print("error", type(error).__name__ if isinstance(error, LeaseholdError) else "own")
    assert len(asyncio.all_tasks()) == 1 and not asyncio.current_task().cancelling()


asyncio.run(main())
