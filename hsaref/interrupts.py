"""Keeping Ctrl-C out of steps that cannot be left half done."""

# The module behind `signal`, whose conversions to and from enums would be a tenth of a small dispatch.
import _signal  # type: ignore[import-not-found]
import sys
import threading
from typing import Any, Self


class DeferredInterrupt:
    """Holds Ctrl-C until the block ends. A kernel could not resume in mid-instruction, nor a ring past a hole."""

    caught = False
    _handler: Any = None

    def __enter__(self) -> Self:
        is_main = threading.get_ident() == threading.main_thread().ident
        if is_main and callable(handler := _signal.getsignal(_signal.SIGINT)):
            self._handler = handler
            _signal.signal(_signal.SIGINT, self._catch)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._handler is not None:
            _signal.signal(_signal.SIGINT, self._handler)
            if self.caught:
                self._handler(_signal.SIGINT, sys._getframe())

    def _catch(self, number: int, frame: object) -> None:
        if self.caught:  # a second Ctrl-C does not wait
            self._handler(number, frame)
        self.caught = True
