"""Living with the program's signal handlers, which Python runs in the main thread between any two steps of ours.

A handler may raise anything: KeyboardInterrupt for Ctrl-C, or a TimeoutError from the program's own alarm.
"""

# The module behind `signal`, whose conversions to and from enums would cost more than a small dispatch.
import _signal  # type: ignore[import-not-found]
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

Handlers = dict[int, Callable[[int, FrameType | None], object]]

_NUMBERS = sorted(_signal.valid_signals())
# What each signal was set to at the last look, and those of the settings that are handlers in Python.
_last_look: tuple[list[Any], Handlers] = [], {}


def _python_handlers() -> Handlers:
    global _last_look
    settings = list(map(_signal.getsignal, _NUMBERS))
    if settings != _last_look[0]:
        _last_look = settings, {number: each for number, each in zip(_NUMBERS, settings, strict=True) if callable(each)}
    return _last_look[1]


class DeferredInterrupt:
    """Puts handlers off until the block ends. A kernel could not resume in mid-instruction, nor a ring past a hole."""

    # The signals whose handlers are due.
    caught: tuple[int, ...] = ()
    _handlers: Handlers = {}  # noqa: RUF012 (it is replaced, never changed)
    _raised: BaseException | None = None
    _has_ended = False

    def __enter__(self) -> Self:
        if threading.get_ident() == threading.main_thread().ident:
            self._handlers = _python_handlers()
            try:
                for number in self._handlers:
                    _signal.signal(number, self._catch)
            except BaseException:  # from a handler that was still in place
                self.__exit__()
                raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._put_back()
        except BaseException:  # from a handler that was already back in place
            self._put_back()
            raise
        finally:
            self._has_ended = True
            if self.caught:
                _run_handlers(*self.caught)
        if self._raised is not None:
            raise self._raised from self._raised.__cause__

    def _put_back(self) -> None:
        for number, handler in self._handlers.items():
            if _signal.getsignal(number) == self._catch:  # unless the program has set another since
                _signal.signal(number, handler)

    def _can_wait(self, number: int) -> bool:
        """A second Ctrl-C does not."""
        return number != _signal.SIGINT or number not in self.caught

    def _catch(self, number: int, frame: FrameType | None) -> None:
        if self._has_ended:  # Code in the block has saved this stand-in, and put it back later.
            self._handlers[number](number, frame)
            return
        is_swapping = frame is not None and frame.f_globals is globals() and frame.f_locals.get("self") is self
        can_wait = is_swapping or self._can_wait(number)
        self.caught = tuple(other for other in self.caught if other != number) + (number,) * can_wait
        if not can_wait:
            try:
                self._handlers[number](number, frame)
            except BaseException as error:
                # It travels through the block as the one exception that nothing there takes for its own.
                self._raised = error
                raise KeyboardInterrupt from None


class PromptInterrupt(DeferredInterrupt):
    """For a block that catches errors broadly. A handler's exception leaves it at once, as the exception that it is."""

    def _can_wait(self, number: int) -> bool:
        return False


def _run_handlers(number: int, *later: int) -> None:
    try:
        # An earlier handler may have changed this one.
        if callable(handler := _signal.getsignal(number)):
            handler(number, sys._getframe())
    finally:
        if later:
            _run_handlers(*later)
