"""Python's ways to put unrelated work on one thread or task, and to leave a block."""

import asyncio
import gc
import os
import queue
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, contextmanager

import pytest
from leasehold import Held, Leasehold, Lost, aio

locks = async_locks = None


@pytest.fixture(autouse=True)
def clients(url):
    global locks, async_locks
    locks, async_locks = Leasehold(url), aio.Leasehold(url)
    yield
    assert not locks.status("x").held


def enters(**terms):
    try:
        with locks.lock("x", **terms):
            return True
    except Held:
        return False


async def enters_async():
    try:
        async with async_locks.lock("x"):
            return True
    except Held:
        return False


def holding():
    with locks.lock("x") as lease:
        yield lease


async def holding_async():
    async with async_locks.lock("x") as lease:
        yield lease


def test_a_second_request_is_a_stranger_and_is_told_how_to_enter():
    with locks.lock("x") as lease:
        with pytest.raises(Held, match=r"lease.enter\(\)"), locks.lock("x", wait=float("inf")):
            pass
        with lease.enter() as inner, inner.enter():
            assert inner is lease
        assert locks.status("x").held
    with pytest.raises(Lost), lease.enter():
        pass


def test_threads_that_enter_side_by_side_take_turns():
    inside = []

    def count(lease):
        with lease.enter(), lease.enter():
            inside.append(1)
            time.sleep(0.01)
            return len(inside) + inside.pop() - 1

    with locks.lock("x") as lease, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, [lease] * 8)) == [1] * 8


def test_a_task_that_is_cancelled_as_it_waits_for_its_turn_lets_nobody_in_early():
    order = []

    async def visit(lease, name):
        async with lease.enter():
            order.append(name)
            await asyncio.sleep(0.05)
            order.append(name)

    async def main():
        async with async_locks.lock("x") as lease:
            tasks = [asyncio.create_task(visit(lease, name)) for name in "abc"]
            await asyncio.sleep(0)
            tasks[1].cancel()
        await asyncio.wait(tasks)

    asyncio.run(main())
    assert order == list("aacc")


def test_later_work_on_a_pools_thread_is_a_stranger():
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        pool.submit(stack.enter_context, contextmanager(holding)()).result()
        assert not pool.submit(enters).result()


def test_so_is_later_work_on_a_hand_made_worker():
    calls, results, block = queue.Queue(), [], locks.lock("x")

    def worker():
        while call := calls.get():
            results.append(call())

    for call in (block.__enter__, enters, None):
        calls.put(call)
    (thread := threading.Thread(target=worker)).start()
    thread.join()
    assert (results[1], locks.status("x").held) == (False, True)
    block.__exit__(None, None, None)


def test_two_coroutines_on_the_blocking_client_do_not_deadlock():
    async def first():
        with locks.lock("x"):
            await asyncio.sleep(0.1)

    async def second():
        return enters(wait=float("inf"))

    async def main():
        return (await asyncio.gather(first(), second()))[1]

    assert not asyncio.run(main())


def test_a_suspended_generator_lets_nobody_in():
    next(suspended := holding())
    assert not enters()
    suspended.close()

    async def main():
        await anext(suspended := holding_async())
        assert not await enters_async()
        await anext(suspended, None)

    asyncio.run(main())


def test_a_task_that_hands_its_lease_on_is_a_stranger_to_it():
    async def take():
        stack = AsyncExitStack()
        await stack.enter_async_context(async_locks.lock("x"))
        return stack.aclose

    async def main():
        close = await take()
        assert not await enters_async()
        await asyncio.create_task(close())

    asyncio.run(main())


def test_a_forked_child_neither_enters_nor_ends_its_parents_lease():
    with locks.lock("x", ttl=4) as lease:
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child:
            assert os.waitpid(child, 0)[1] == 0
            time.sleep(4)
            assert locks.status("x").holders[0].fence == lease.fence
            return
        has_entered = enters()
    with locks.lock("own"):
        gc.collect()
    os._exit(has_entered)


def test_a_decorator_is_refused():
    for block in (locks.once("x", "1"), locks.lock("x"), async_locks.lock("x")):
        with pytest.raises(TypeError, match="no decorator"):
            block(enters)


def test_an_exit_is_done_only_with_status_0():
    for status, runs_again in ((3, True), (0, False)):
        with pytest.raises(SystemExit), locks.once("x", f"exit-{status}"):
            sys.exit(status)
        with locks.once("x", f"exit-{status}") as run:
            assert (run is not None) == runs_again


def test_a_block_that_nothing_can_leave_any_more_is_freed():
    (thread := threading.Thread(target=lambda: locks.lock("x", ttl=600).__enter__())).start()
    thread.join()
    gc.collect()
    assert enters(wait=30)


def test_ctrl_c_leaves_the_line():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    next(suspended := holding())

    def interrupt():
        while not locks.status("x").waiting:
            time.sleep(0.02)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        enters(wait=600)
    assert locks.status("x").waiting == 0
    suspended.close()
