import math
import secrets
import threading
import time
from dataclasses import dataclass
from typing import Any, TypedDict

from ._errors import Lost


def now() -> float:
    """A monotonic clock that, where it can, counts the time that the host is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) if _HAS_BOOTTIME else time.monotonic()


_HAS_BOOTTIME = hasattr(time, "CLOCK_BOOTTIME")


class Terms(TypedDict, total=False):
    """Lengths of time are in seconds."""

    ttl: float
    wait: float
    shared: bool
    limit: int
    note: str
    remember: float
    attempts: int
    retry_delay: float
    due: float


@dataclass(frozen=True)
class Leader:
    owner: str | None
    note: str | None
    fence: int


class _Loss(threading.Event):
    """Sets itself at the deadline, so that a renewal that hangs cannot delay the news."""

    deadline = math.inf

    def is_set(self) -> bool:
        if now() >= self.deadline:
            self.set()
        return super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        until = math.inf if timeout is None else now() + timeout
        while not self.is_set() and now() < until:
            super().wait(min(until - now(), self.deadline - now(), 0.25))
        return self.is_set()


class Lease:
    """The hold on one lock, or on several that were taken together."""

    def __init__(self, names: tuple[str, ...], once: str | None, terms: Terms) -> None:
        if unknown := terms.keys() - Terms.__annotations__.keys():
            raise TypeError(f"unknown options: {sorted(unknown)}")
        if not names:
            raise ValueError("give at least one name")
        self.names = tuple(dict.fromkeys(names))
        self.once = once
        self.token = secrets.token_hex(16)
        self.fences: dict[str, int] = {}
        self.attempt: int | None = None
        #: What others see of a lease on one lock. A change goes with the next renewal or release.
        self.note = terms.get("note")
        #: Set once the lease can no longer be counted on. Stop the work then.
        self.lost = _Loss()
        self._terms = terms
        self._ttl = 0.0

    @property
    def fence(self) -> int:
        """That of the first name."""
        return self.fences[self.names[0]]

    def check(self) -> None:
        """Raises `Lost` if the lease can no longer be counted on."""
        if self.lost.is_set():
            raise Lost(f"the lease on {', '.join(self.names)} is lost")

    def _extend(self, reply: dict[str, Any], sent: float) -> None:
        self._ttl = self._ttl or reply["ttl_ms"] / 1000
        self.fences = {each["name"]: each["fence"] for each in reply.get("leases", [reply])}
        self.attempt = reply.get("attempt")
        ends = sent + (reply["waited_ms"] + reply["ttl_ms"]) / 1000
        self.lost.deadline = ends - min(self._ttl / 10, 1)

    def _left(self) -> float:
        return self.lost.deadline - now()

    def _is_shared(self) -> bool:
        return self._terms.get("shared", False) or "limit" in self._terms

    def _enclosing(self, held: list["Lease"]) -> "Lease | None":
        """The one of the caller's leases that this request enters again."""
        for outer in held:
            if set(self.names).isdisjoint(outer.names):
                continue
            is_weaker = outer._is_shared() and not self._is_shared()
            if (
                is_weaker
                or set(self.names) - set(outer.names)
                or self.once not in (None, outer.once)
            ):
                raise ValueError(f"this would wait for the caller's own lease on {outer.names}")
            outer.check()
            return outer
        return None
