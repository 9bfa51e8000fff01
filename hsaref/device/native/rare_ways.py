"""Handlers that also take the ways to memory which ordinary ones leave to the reference engine.

They take longer to compile and to run, so a kernel gets them only for instructions that it has often left undone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from hsaref.codeobject.targets import Target
from hsaref.device.native import bounds
from hsaref.device.native.builder import Untraceable, Variable
from hsaref.device.native.forms import Form
from hsaref.device.native.machine import Handler
from hsaref.device.native.memory import Accesses
from hsaref.device.native.wave import TracedWave
from hsaref.device.vocabulary.fault import Fault
from hsaref.device.vocabulary.values import U4, Value, bits, select, to_flags
from hsaref.device.vocabulary.wave import Space
from hsaref.isa import Instruction
from hsaref.isa.effects import Unit


class ThoroughWave(TracedWave):
    def __init__(
        self, handler: Handler, form: Form, example: Instruction, target: Target, accesses: type[Accesses]
    ) -> None:
        super().__init__(handler, form, example, target, accesses)
        self._bytes_inside = form.bytes_inside
        # Inside a branch, the mask of the lanes that take the way which is being followed.
        self._way: Value = None

    @property
    def active(self) -> Value:
        return super().active if self._way is None else to_flags(self._way)

    def branch(
        self,
        flags: Value,
        if_set: Callable[[], list[Value]],
        otherwise: Callable[[], list[Value]],
        is_rare: bool = False,
    ) -> list[Value]:
        """Both ways, one after the other, each with its own lanes."""
        handler, outer, results = self._handler, self._way, list[Variable]()
        masks = [handler.mask(self._flags(side & self.active)) for side in (flags, ~flags)]
        found = None
        for mask, way in zip(masks, (if_set, otherwise), strict=True):
            self._way, leave_undone = mask, partial(self._leave_undone, handler.has_changed_state)
            with handler.when(mask != 0), handler.attempt(Untraceable, Fault, instead=leave_undone):
                found = way()
                earlier = [each.value for each in results]
                results.extend(Variable(handler, value.dtype, self.size) for value in found[len(results) :])
                for place, value in enumerate(found):
                    results[place].value = select(self.active, value, earlier[place]) if earlier else value
        self._way = outer
        if found is None:
            raise Untraceable
        return [result.value for result in results]

    def _without_far_lanes(self, space: Space, addresses: Value, lanes: Value) -> Value:
        """A DS instruction's lanes that are aimed far out of LDS on purpose read 0, and write nothing."""
        flags, machine = self._flags(lanes), self._handler.machine
        if space is not Space.LDS or self.instruction.effects.unit is not Unit.LDS:
            return flags
        return flags & (bits(addresses) - machine.far_start.astype(U4) >= machine.far_size.astype(U4))

    def load(self, space: Space, addresses: Value, size: int, lanes: Value = None) -> list[Value]:
        return super().load(space, addresses, size, self._without_far_lanes(space, addresses, lanes))

    def store(self, space: Space, addresses: Value, size: int, words: Sequence[Value], lanes: Value = None) -> None:
        super().store(space, addresses, size, words, self._without_far_lanes(space, addresses, lanes))

    def load_scalar(self, address: Value, size: int, when: Value = np.True_) -> list[Value]:
        """Where its allocation ends just as it did when the reference engine let that pass, the rest reads as 0."""
        if not self._bytes_inside:
            return super().load_scalar(address, size, when)
        region = bounds.region_at(self._handler, address)
        is_short = region.readable - (address - region.start) == self._bytes_inside
        words = super().load_scalar(address, size, ~is_short)
        for place, word in enumerate(super().load_scalar(address, self._bytes_inside, is_short)):
            words[place] |= word
        return words
