"""Waves that are at the same PC, and so run each instruction together."""

import enum
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsaref.device.waves.lanes import (
    ALL_LANES,
    LANE,
    WAVE_SIZE,
    Scalar,
    Vector,
    blend,
    collapsed,
    expand,
    mask_stencil,
    unpack,
)
from hsaref.device.waves.registers import EXEC, FIRST_SCALAR_BIT, Needs, Pair, Registers, vector_pair, vector_word
from hsaref.device.waves.residents import Residents

# Which lanes of a batch, counted across its waves; None is all of them.
Lanes = NDArray[np.intp] | slice | None


class Stop(enum.Enum):
    """Why an instruction hands its waves back to the scheduler."""

    ENDED = enum.auto()
    BARRIER = enum.auto()
    SLEEP = enum.auto()


class Batch:
    """The working state of some waves.

    Instructions assign to `v[slot]` without regard to EXEC. The lanes that were off get their old values back
    in `settle`, when EXEC changes or something looks at those lanes. A run of instructions under one mask thus
    pays for masking once per register, and not at all if the waves end first.
    """

    __slots__ = (
        "_active",
        "_lanes",
        "_share",
        "_stencils",
        "_unmasked",
        "exec",
        "idle_needs",
        "is_masked",
        "known",
        "mode",
        "pc",
        "polled",
        "residents",
        "s",
        "shape",
        "size",
        "stop",
        "v",
        "waves",
        "winning_share",
    )

    def __init__(self, residents: Residents, waves: NDArray[np.intp], pc: int, mode: int) -> None:
        self.residents = residents
        self.waves = waves
        self.size = len(waves)
        self.shape = (self.size, WAVE_SIZE)
        # The next instruction, and MODE. An instruction that makes either differ among the waves splits the batch.
        self.pc: Scalar = pc
        self.mode: Scalar = mode
        self.stop: Stop | None = None
        # Set by reads that can see another wave's or the host's writes: a loop with one may be a spin.
        self.polled = False
        # In a compare-and-swap loop, the share of the lanes that succeeded in its last round.
        self.winning_share = 0.0
        # The registers whose inactive lanes must outlast the next change of EXEC.
        self.idle_needs = -1
        # For what is worked out once for these waves, such as the addresses in a register.
        self.known: dict[object, Any] = {}
        rows = None if self.size == residents.waves else waves
        self.s = Registers(residents.scalars, rows)
        self.v = Registers(residents.vectors, rows)
        self._enter(collapsed(self.s[EXEC]))

    def _enter(self, mask: Scalar) -> None:
        self.exec: Scalar = mask
        self._active: Vector = None
        self._lanes: Lanes = None
        self._share: float | None = None
        self._stencils: dict[int, Vector] = {}
        self.is_masked = type(mask) is not int or mask != ALL_LANES
        self._unmasked = dict(self.v) if self.is_masked else None

    def fork(self) -> "Batch":
        """A copy to try an instruction on. It is never saved."""
        self.settle()
        other = Batch(self.residents, self.waves, self.pc, self.mode)
        other.s.update(self.s)
        other.v.update(self.v)
        other._enter(self.exec)
        return other

    def set_exec(self, mask: Scalar) -> None:
        mask = collapsed(mask)
        old, wanted, self.idle_needs = self.exec, self.idle_needs, -1
        if type(mask) is type(old) and (mask == old if type(mask) is int else mask.tobytes() == old.tobytes()):
            return
        self._blend(self.v, wanted)
        self.s[EXEC] = mask
        self._enter(mask)

    @property
    def is_idle(self) -> bool:
        """Whether no lane of any wave is active."""
        return type(self.exec) is int and self.exec == 0

    @property
    def active_share(self) -> float:
        if self._share is None:
            mask = self.exec
            if type(mask) is int:
                self._share = (mask % (1 << WAVE_SIZE)).bit_count() / WAVE_SIZE
            else:
                self._share = int(np.bitwise_count(mask.view(np.uint64)).sum()) / (self.size * WAVE_SIZE)
        return self._share

    @property
    def active(self) -> Vector:
        """EXEC, as a flag for each lane."""
        if self._active is None:
            self._active = unpack(self.exec)
        return self._active

    @property
    def active_lanes(self) -> Lanes:
        if self._lanes is None and self._unmasked is not None:
            self._lanes = self.lanes_where(self.active)
        return self._lanes

    def lanes_where(self, flags: Vector) -> Lanes:
        (lanes,) = expand(flags, self.shape).ravel().nonzero()
        if len(lanes) == 0:
            return slice(0, 0)
        first, last = lanes.item(0), lanes.item(-1)
        return slice(first, last + 1) if last - first + 1 == len(lanes) else lanes

    def pick(self, value: Vector, lanes: Lanes) -> Vector:
        """Some lanes of a value, in a row. Where that is all lanes, or they all agree, it keeps its shape."""
        if lanes is None or value.ndim == 0:
            return value
        flat = expand(value, self.shape).reshape(-1)
        return flat[lanes] if isinstance(lanes, slice) else flat.take(lanes, mode="wrap")

    def numbers(self, lanes: Lanes) -> NDArray[np.intp]:
        """The same lanes, spelled out."""
        if isinstance(lanes, np.ndarray):
            return lanes
        return np.arange(*(lanes or slice(None)).indices(self.size * WAVE_SIZE))

    def work_items(self, lanes: Lanes) -> NDArray[np.intp]:
        """The same lanes, counted across the whole cohort."""
        if lanes is not None and self.size == self.residents.waves:
            return self.numbers(lanes)
        if "work-items" not in self.known:
            self.known["work-items"] = self.waves[:, np.newaxis] * WAVE_SIZE + LANE
        numbers: NDArray[np.intp] = self.pick(self.known["work-items"], lanes)
        return numbers

    def settle(self, *slots: int) -> None:
        """Give the inactive lanes their old values back, in some registers or in all."""
        self._blend(slots or self.v, -1)

    def _blend(self, slots: Iterable[int], wanted: int) -> None:
        unmasked, v = self._unmasked, self.v
        if unmasked is None or not wanted:
            return
        for slot in list(slots):
            new = v[slot]
            if new is unmasked.get(slot) or not wanted >> slot & 1 or new is (old := self._before(slot)):
                continue
            if isinstance(new, Pair) and v.is_whole(new, wanted):
                first = new.first
                old = vector_pair(self._before(first), self._before(first + 1), first)
                whole = Pair(first, blend(self.stencil(8), new.value, old))
                v[first] = v[first + 1] = unmasked[first] = unmasked[first + 1] = whole
            else:
                v[slot] = unmasked[slot] = blend(self.stencil(4), vector_word(new, slot), vector_word(old, slot))

    def _before(self, slot: int) -> Vector | Pair:
        """What a register's inactive lanes hold."""
        assert self._unmasked is not None
        return self._unmasked[slot] if slot in self._unmasked else self.v.saved(slot)

    def stencil(self, size: int) -> Vector:
        if size not in self._stencils:
            self._stencils[size] = mask_stencil(self.exec, size)
        return self._stencils[size]

    def ignore_exec(self, first: int, count: int = 1) -> None:
        """Let what was just written to some registers stand in the inactive lanes too."""
        if self._unmasked is not None:
            for slot in range(first, first + count):
                self._unmasked[slot] = self.v[slot]

    def save(self, needs: Needs) -> None:
        """Put the registers back in their files. The batch is then spent."""
        self._blend(self.v, needs.idle)
        self.s.save(needs.live >> FIRST_SCALAR_BIT)
        self.v.save(needs.live)
