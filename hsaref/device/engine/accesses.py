"""Memory accesses, as observers see them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hsaref.device.engine.events import Step, frozen
from hsaref.device.memory import Region
from hsaref.device.waves.access import Use
from hsaref.device.waves.lanes import UNSIGNED, WAVE_SIZE, Vector, expand
from hsaref.device.waves.spans import AnySpan

Space = Literal["global", "lds", "scratch"]

_KINDS: dict[Use, Literal["read", "write", "atomic"]] = {
    Use.READ: "read",
    Use.SCALAR_READ: "read",
    Use.WRITE: "write",
    Use.ATOMIC: "atomic",
    Use.WIDENED_READ: "read",
    Use.WIDENED_ATOMIC: "atomic",
}


class Access:
    """The active lanes of one instruction that touch `size` bytes each in one allocation, in LDS or in scratch.

    Its arrays have an entry for each such lane, or for each wave if it `is_scalar`. They are made when asked for.
    """

    def __init__(self, step: Step, space: Space, use: Use, span: AnySpan, size: int, offset: int) -> None:
        self.step = step
        self.space = space
        self.kind = _KINDS[use]
        self.is_scalar = use is Use.SCALAR_READ
        self.size = size
        self.region: Region | None = getattr(span, "region", None)
        self.span = span
        # Adding it to the span's pattern gives the addresses. They lie from `start` up to `end`.
        self.offset = offset
        self.start = span.pattern.low + offset
        self.end = span.pattern.high + offset + size
        self.stored: list[tuple[int, Vector]] = []
        # In `after_access`: whether the instruction has no more accesses.
        self.is_last = False

    @property
    def pc(self) -> int:
        return self.step.pc

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """What the engine's values for these lanes broadcast to."""
        batch, lanes = self.step.batch, self.span.lanes
        if lanes is None:
            return (batch.size, 1) if self.is_scalar else batch.shape
        return batch.numbers(lanes).shape

    def flat(self, value: Vector) -> NDArray[Any]:
        """One of the engine's values, with an entry for each lane."""
        return expand(np.asarray(value), self.shape).reshape(-1)  # type: ignore[no-any-return]

    @cached_property
    def rows(self) -> Vector:
        """Each lane's wave, as its place in the step. It broadcasts to `shape`."""
        batch, lanes = self.step.batch, self.span.lanes
        return np.arange(batch.size)[:, np.newaxis] if lanes is None else batch.numbers(lanes) // WAVE_SIZE

    @cached_property
    def waves(self) -> NDArray[np.intp]:
        return frozen(self.flat(self.step.waves[self.rows]))

    @cached_property
    def active_waves(self) -> NDArray[np.intp]:
        """Each wave that has a lane in it, once."""
        waves, lanes = self.step.waves, self.span.lanes
        if lanes is None or len(waves) == 1:
            return waves
        if isinstance(lanes, slice):
            return waves[lanes.start // WAVE_SIZE : (lanes.stop - 1) // WAVE_SIZE + 1]
        return waves[np.bincount(self.rows, minlength=len(waves)) > 0]

    @cached_property
    def lanes(self) -> NDArray[np.intp]:
        if self.is_scalar:
            return frozen(self.flat(0))
        return frozen(self.step.batch.numbers(self.span.lanes) % WAVE_SIZE)

    @cached_property
    def addresses(self) -> NDArray[np.int64]:
        """In LDS and scratch, these count from the start of the workgroup's or the lane's own."""
        return frozen(self.flat(self.span.pattern.addresses.astype(np.int64) + self.offset))

    def read(self, span: AnySpan | None = None) -> NDArray[np.uint8]:
        """What memory holds there now, as [lane, byte]. Only for use during a hook."""
        piece = min(self.size & -self.size, 4)
        pieces = [self.flat((span or self.span).load(UNSIGNED[piece], at)) for at in range(0, self.size, piece)]
        return np.stack(pieces, axis=1).view(np.uint8)

    @cached_property
    def values(self) -> NDArray[np.uint8]:
        """Once a write is done: what each lane stored, as [lane, byte]."""
        values = np.zeros((len(self.flat(False)), self.size), np.uint8)
        for at, value in self.stored:
            values[:, at : at + value.itemsize] = self.flat(value)[:, np.newaxis].copy().view(np.uint8)
        return frozen(values)

    def __repr__(self) -> str:
        return f"<Access: {self.size}-byte {self.space} {self.kind} by {len(self.waves)} lanes at {self.step.place}>"


class StandIn:
    """Takes the place of an access's span, to change one thing about it."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def __getattr__(self, name: str) -> Any:
        return getattr(self._access.span, name)


class RecordingSpan(StandIn):
    """Notes what each lane stores. Memory cannot tell, since lanes may overwrite each other."""

    def store(self, values: Vector, at: int) -> None:
        self._access.stored.append((at, values))
        self._access.span.store(values, at)
