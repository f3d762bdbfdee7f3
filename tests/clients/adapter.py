"""The blocking Python client, as tests/it/libraries/conformance.rs drives it."""

import os
import signal
import sys
import threading
import time

from leasehold import Leasehold, LeaseholdError

action, names, ttl, wait, go = sys.argv[1:]
names, locks = names.split(","), Leasehold()
terms = {"ttl": int(ttl) / 1000, "wait": int(wait) / 1000}


def work(lease):
    print("holding", lease.fence, flush=True)
    while not os.path.exists(go):
        if lease.lost.wait(0.02):
            print("lost", flush=True)
            return


def interrupt():
    while not os.path.exists(go):
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)


def stranger():
    try:
        with locks.lock(*names):
            print("stranger entered")
    except LeaseholdError as error:
        print("stranger", type(error).__name__)


def beside(function):
    thread = threading.Thread(target=function)
    thread.start()
    return thread


try:
    if action in ("once", "fail"):
        with locks.once(names[0], "x", **terms) as run:
            print(f"attempt {run.attempt}" if run else "skipped")
            if action == "fail":
                raise OSError("disk full")
    elif action == "nest":
        with locks.lock(*names, **terms) as outer:
            with locks.lock(names[0]) as inner:
                print("same" if inner.fence == outer.fence else "different")
            beside(stranger).join()
            work(outer)
    else:
        if action == "cancel":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            beside(interrupt)
        with locks.lock(*names, **terms, **({"limit": 2} if action == "limit" else {})) as lease:
            work(lease)
    print("ok")
except KeyboardInterrupt:
    print("cancelled")
except (LeaseholdError, OSError) as error:
    print("error", type(error).__name__ if isinstance(error, LeaseholdError) else "own")
print("clean" if threading.active_count() == 1 else threading.enumerate())
