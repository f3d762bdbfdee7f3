"""The blocking Python client, as tests/it/libraries/conformance.rs drives it."""

import os
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import timedelta

from leasehold import Held, Leasehold, LeaseholdError, Stopped

action, names, ttl, wait, go = sys.argv[1:]
names, locks, stop = names.split(","), Leasehold(), threading.Event()
terms = {"ttl": timedelta(milliseconds=int(ttl)), "wait": int(wait) / 1000}
inside = []


def work(lease):
    print("holding", lease.fence, flush=True)
    while not os.path.exists(go):
        if lease.lost.wait(0.02):
            print("lost", flush=True)
            return


def hold(**more):
    with locks.lock(*names, **terms, **more) as lease:
        work(lease)


def limit():
    hold(limit=2)


def cancel():
    def when_told():
        while not os.path.exists(go):
            time.sleep(0.02)
        stop.set()

    threading.Thread(target=when_told).start()
    hold(stop=stop)


def once():
    with locks.once(names[0], "x", **terms) as run:
        print(f"attempt {run.attempt}" if run else "skipped")
        if action == "fail":
            raise OSError("disk full")


def stranger():
    with suppress(Held), locks.lock(*names):
        return "entered"
    return "Held"


def nest():
    with locks.lock(*names, **terms) as outer, ThreadPoolExecutor() as pool:
        with outer.enter() as inner:
            print("same" if inner.fence == outer.fence else "different")
        print("stranger", pool.submit(stranger).result())
        work(outer)


def count(_=None, **own):
    with suppress(Held), locks.lock(*names, **own or terms):
        inside.append(1)
        time.sleep(0.01)
        most = len(inside)
        inside.pop()
        return most
    return 0


def parallel():
    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(count, range(8)))
        with locks.lock(*names):
            inside.append(1)
            counts += pool.map(lambda _: count(wait=0), range(4))
    print("most", max(counts), "ran", sum(counts))


def outlast():
    def inner():
        with lease.enter():
            yield

    with locks.lock(*names, **terms) as lease:
        next(suspended := inner())
    print("held", str(locks.status(names[0]).held).lower())
    next(suspended, None)


def pool():
    with locks.any(*names, **terms) as lease:
        print("took", lease.name)
        lease.note = "é" * 200
        work(lease)


def see():
    print("status", locks.status(names[0]).holders[0].owner)
    try:
        hold()
    except Held as held:
        print(
            held.name,
            held.holders[0].owner,
            str(names[0] in str(held) and "web-7" in str(held)).lower(),
        )


def cycles():
    for _ in range(100):
        with locks.lock(*names, **terms):
            pass


def crowd():
    def refusal(at):
        try:
            together.wait()
            with locks.lock(names[at], **terms):
                return ""
        except LeaseholdError as error:
            return f" {at} {type(error).__name__.replace('LeaseholdError', 'other')}"

    together = threading.Barrier(len(names))
    with ThreadPoolExecutor(len(names)) as pool:
        print("refused" + "".join(pool.map(refusal, range(len(names)))))


def many():
    with ExitStack() as stack:
        count = int(names[0])
        work([stack.enter_context(locks.lock(f"many-{n}", **terms)) for n in range(count)][0])


def busy():
    with locks.lock(*names, **terms):
        socket.getaddrinfo = lambda *_, **__: time.sleep(600)
        time.sleep(1.5 * int(ttl) / 1000)


try:
    globals()["once" if action == "fail" else action]()
    print("ok")
except Stopped:
    print("cancelled")
except (LeaseholdError, OSError) as error:
    print("error", type(error).__name__ if isinstance(error, LeaseholdError) else "own")
