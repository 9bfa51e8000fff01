"""Happens-before among dispatches, copies and the host."""

from __future__ import annotations

from typing import NamedTuple

from hsaref.abi.packets import FenceScope

# Only the latest operations are told apart. Older ones count as ordered before everything.
WINDOW = 4096
_MASK = (1 << WINDOW) - 1


class Clock(NamedTuple):
    """The operations that are known to have ended, and those whose writes have been released to each scope.

    Operations are numbered as they start. Bit `i` of each set stands for number `top - i`.
    """

    top: int = 0
    ended: int = 0
    agent: int = 0
    system: int = 0

    def __or__(self, other: Clock) -> Clock:
        new, old = (self, other) if self.top >= other.top else (other, self)
        shift = new.top - old.top
        if new is old or shift >= WINDOW or not old.ended:
            return new
        return Clock(
            new.top,
            new.ended | old.ended << shift & _MASK,
            new.agent | old.agent << shift & _MASK,
            new.system | old.system << shift & _MASK,
        )

    def including(self, number: int, release: int) -> Clock:
        """After an operation has ended with a release fence of that scope, which covers all that came before it."""
        clock = self | Clock(number, 1)
        return Clock(
            clock.top,
            clock.ended,
            clock.ended if release >= FenceScope.AGENT else clock.agent,
            clock.ended if release >= FenceScope.SYSTEM else clock.system,
        )

    def has(self, number: int, scope: int = FenceScope.NONE) -> bool:
        age = self.top - number
        return age >= WINDOW or (age >= 0 and bool(self[1 + scope] >> age & 1))


EMPTY = Clock()
