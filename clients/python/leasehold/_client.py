"""What the blocking and the asyncio client share. They differ only in how they wait."""

import os

from ._engine import Engine
from ._servers import Settings


class Client:
    _USES_PROXIES = True

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        ca: str | None = None,
        owner: str | None = None,
    ) -> None:
        """`url` may list several servers, separated by commas. The defaults are LEASEHOLD_URL,
        LEASEHOLD_API_KEY or LEASEHOLD_API_KEY_FILE, LEASEHOLD_CA and host:pid."""
        self._settings = Settings(url, api_key, ca, self._USES_PROXIES)
        self._owner = owner
        self._engines: dict[int, Engine] = {}

    @property
    def _engine(self) -> Engine:
        known = self._engines.get(os.getpid())
        return known or self._engines.setdefault(os.getpid(), Engine(self._settings))
