"""Handlers that take a wave 16 lanes at a time.

They serve the vector instructions whose lanes have nothing to do with one another. Such a loop keeps its values in the
CPU's registers, where a whole wave's would not fit, and takes a fraction of the time to compile.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hsaref.device.instructions import execute
from hsaref.device.native.builder import Variable
from hsaref.device.native.machine import Handler
from hsaref.device.native.traced import BOOL
from hsaref.device.native.wave import TracedWave
from hsaref.device.vocabulary.values import U2, U4, U8, Dtype, Value
from hsaref.isa import Instruction, Kind, Operand
from hsaref.isa.effects import Unit

LANES = 16


def may_take_in_parts(instruction: Instruction) -> bool:
    """One that turns out to move values between lanes, or that may be left undone, is `Untraceable` in parts."""
    return (
        instruction.effects.unit is Unit.VECTOR and not instruction.dpp and "may_change_index" not in instruction.fields
    )


class Part:
    """One round of the loop."""

    def __init__(self, handler: Handler, first: Value, preamble_end: int) -> None:
        self.handler, self.first, self._preamble_end = handler, first, preamble_end
        self._is_in_preamble = False

    def before_loop(self, write: Callable[[], Any]) -> Any:
        """For what is the same in every round."""
        if self._is_in_preamble:
            return write()
        with self.handler.inserting(self._preamble_end):
            self._is_in_preamble = True
            result = write()
            self._is_in_preamble, self._preamble_end = False, self.handler.length
        return result

    def bits_of(self, mask: Value) -> Value:
        return self.handler.bits_from(mask, self.first, U2)

    def collect(self, flags: Value, dtype: Dtype) -> Value:
        """A mask of these flags and those of the earlier rounds. It is whole in the last."""
        handler = self.handler
        mask = self.before_loop(lambda: handler.variable(0, U8))
        mask.value |= handler.mask(handler.value(flags, BOOL, LANES)).astype(U8) << self.first
        return mask.value.astype(dtype)


class PartOfWave(TracedWave):
    """Scalar registers are written only after the loop, so that every round reads the same."""

    def write_loop(self, is_full: bool) -> None:
        handler = self._handler
        self._lanes, self._is_full, handler.has_changed_state = LANES, is_full, True
        self._scalar_results: list[tuple[Value, Variable]] = []
        preamble_end = handler.length
        with handler.count(self.size, step=LANES) as first:
            self._part = handler.part = Part(handler, first, preamble_end)
            self.lane = first.astype(U4) + np.arange(LANES, dtype=U4)
            try:
                execute(self)
            finally:
                handler.part = None
        for address, result in self._scalar_results:
            handler.store(address, result.value)

    @property
    def active(self) -> Value:
        return np.True_ if self._is_full else super().active

    def _cell(self, name: str, dtype: Dtype = U8, at: int = 0) -> Value:
        return self._part.before_loop(lambda: TracedWave._cell(self, name, dtype, at))

    def _register(self, role: str, at: int) -> Value:
        start = self._part.before_loop(lambda: TracedWave._register(self, role, at))
        return start + 4 * self._part.first if self.operands[role].kind is Kind.VGPR else start

    def _read_bits(self, role: str, at: int, unsigned: Dtype) -> Value:
        if self.operands[role].kind is Kind.VGPR:
            return super()._read_bits(role, at, unsigned)
        return self._part.before_loop(lambda: TracedWave._read_bits(self, role, at, unsigned))

    def _special(self, operand: Operand) -> Value:
        return self._handler.value(super()._special(operand))

    def _sgpr_address(self, slot: int | Value) -> Value:
        return self._part.before_loop(lambda: TracedWave._sgpr_address(self, slot))

    def sgpr(self, slot: int | Value, unsigned: Dtype = U4) -> Value:
        return self._part.before_loop(lambda: TracedWave.sgpr(self, slot, unsigned))

    def _store_scalar(self, address: Value, value: Value) -> None:
        self._scalar_results.append((address, self._handler.variable(value)))
