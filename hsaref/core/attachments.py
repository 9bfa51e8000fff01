"""What a runtime needs of the tools that attach to it. The tools themselves are in the layers above."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from hsaref.core.queue import Queue
    from hsaref.core.signal import Signal


class AnyObserver(Protocol):
    """A `hsaref.Observer`. The simulated GPU calls its other hooks."""

    def on_close(self) -> None: ...


class Recorder(Protocol):
    """Hears of the work that the host submits. It is called with the runtime's lock held."""

    def packet(self, queue: Queue, index: int, raw: bytes) -> None:
        """Before the packet is published."""

    def copy(self, size: int, after: Sequence[Signal], completion: Signal) -> None: ...

    def stop(self) -> None:
        """The runtime is closing."""


class FailureSource(Protocol):
    """Makes calls fail on purpose, and lists the failures that have happened in `fired`."""

    fired: list[str]

    def _allocating(self, resource: str) -> None:
        """Raises if this allocation is to fail."""
