from typing import Any


class LeaseholdError(Exception):
    """`problem` is the server's reply, if there was one."""

    def __init__(self, message: str, problem: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.problem = problem or {}


class Held(LeaseholdError):
    """Someone else has the lock, and the wait has run out."""


class AlreadyDone(LeaseholdError):
    """The once ID is done or cancelled."""


class AttemptsSpent(LeaseholdError):
    """The once ID has been granted as often as `attempts` allows."""


class Paused(LeaseholdError):
    """An operator has paused the job."""


class Lost(LeaseholdError):
    """The lease ended before the block did, so someone else may have held the lock too."""


class Unavailable(LeaseholdError):
    """No server could say yes or no."""


class NotAllowed(LeaseholdError):
    """The key is missing, unknown, or lacks the role or the prefix."""


_BY_CODE: dict[str, type[LeaseholdError]] = {
    "held": Held,
    "already_done": AlreadyDone,
    "attempts_spent": AttemptsSpent,
    "paused": Paused,
    "lease_lost": Lost,
    "unauthenticated": NotAllowed,
    "forbidden": NotAllowed,
}


def of_problem(status: int, problem: dict[str, Any]) -> LeaseholdError:
    is_outage = status in (408, 429) or status >= 500
    kind = Unavailable if is_outage else _BY_CODE.get(problem["code"], LeaseholdError)
    return kind(problem["detail"], problem)
