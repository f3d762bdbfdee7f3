import os
import threading
import weakref
from typing import TYPE_CHECKING

from . import _background
from ._claim import Claim
from ._engine import Engine
from ._stay import Stay, above
from ._terms import as_note

if TYPE_CHECKING:
    from ._block import Block


class Lease:
    """The hold on one lock, or on several that were taken together."""

    _abandon: "weakref.finalize[..., Lease]"

    def __init__(self, claim: Claim, engine: Engine) -> None:
        self.names = claim.names
        self.once = claim.request.once
        self.token = claim.token
        self.fences = claim.fences
        #: 1 for the first grant of a once ID.
        self.attempt = claim.attempt
        #: Set once the lease can no longer be counted on. Stop the work then.
        self.lost: threading.Event = claim.lost
        self._claim, self._engine = claim, engine
        self._root = Stay(self.token, self.names)
        self._changing = threading.Lock()
        #: Why the outermost block failed, if it did.
        self._failure: str | None = None

    @property
    def name(self) -> str:
        """The first name, or from `any` the one that was granted."""
        return self.names[0]

    @property
    def fence(self) -> int:
        """That of `name`."""
        return self.fences[self.name]

    @property
    def note(self) -> str | None:
        """What others see. A change reaches them soon, cut to 256 bytes."""
        return self._claim.note

    @note.setter
    def note(self, text: str | None) -> None:
        self._claim.note, self._claim.is_note_changed = as_note(text or "") or None, True
        _background.loop().call_soon_threadsafe(self._engine.renewer.hurry, self._claim)

    def check(self) -> None:
        """Raises `Lost` if the lease can no longer be counted on."""
        if self.lost.is_set():
            raise self._claim.loss()

    def enter(self) -> "Block":
        """More work under this lease, for `with` or `async with` on any thread or task.

        The lease then lasts until that block has ended too. Blocks side by side take turns.
        """
        from ._block import Entry

        return Entry(self)

    def _open(self) -> Stay:
        self.check()
        with self._changing:
            if self._engine.process != os.getpid() or not self._root.count:
                raise self._claim.loss()
            parent = next((stay for stay in above() if stay.token == self.token), self._root)
            return Stay(self.token, self.names, parent)

    def _leave(self, stay: Stay) -> bool:
        """True for the last one out."""
        with self._changing:
            return stay.leave()
