"""Locks and run-once jobs from a Leasehold server. `leasehold.aio` has the same for asyncio."""

from ._blocking import Leasehold
from ._errors import (
    AlreadyDone,
    AttemptsSpent,
    Held,
    LeaseholdError,
    Lost,
    NotAllowed,
    Paused,
    Unavailable,
)
from ._lease import Leader, Lease

__all__ = [
    "AlreadyDone",
    "AttemptsSpent",
    "Held",
    "Leader",
    "Lease",
    "Leasehold",
    "LeaseholdError",
    "Lost",
    "NotAllowed",
    "Paused",
    "Unavailable",
]
