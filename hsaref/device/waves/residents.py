"""Workgroups that are on the GPU together, with all that they own."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsaref.abi.integers import align_up
from hsaref.device.gpu import Gpu
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import POISON, WAVE_SIZE
from hsaref.device.waves.registers import RegisterFile

# Before gfx942, code reaches scratch through a buffer resource. Every wave is given this base, which stands for
# its own scratch and is no real address.
SCRATCH_BASE = 0xFFF0_0000_0000


class Residents:
    """A run of one dispatch's workgroups. Their waves are numbered from 0, one workgroup after another."""

    def __init__(
        self,
        gpu: Gpu,
        first_group: int,
        groups: int,
        waves_per_group: int,
        scalars: dict[int, Any],
        vectors: dict[int, Any],
        lds_size: int,
        scratch_size: int,
    ) -> None:
        self.gpu = gpu
        self.memory = gpu.memory
        self.first_group = first_group
        self.groups = groups
        self.waves_per_group = waves_per_group
        self.waves = groups * waves_per_group
        self.scalars = RegisterFile(self.waves, scalars, is_vector=False)
        self.vectors = RegisterFile(self.waves, vectors, is_vector=True)
        self.lds_size = lds_size
        self.lds_stride = align_up(lds_size, 16)
        self.scratch_size = scratch_size
        self._scratch_ready = 0
        self.atomic_losers = 0
        # Where accesses are observed: takes (space, use, spans, size, offset), and returns the spans to use.
        self.tap: Callable[..., Any] | None = None
        # Is told of a mistake that a GPU survives: an `Overrun`, or a `Fault`. Without it, those are raised.
        self.on_mistake: Callable[[Any], None] | None = None

    def survive(self, fault: Fault) -> None:
        if self.on_mistake is None:
            raise fault
        self.on_mistake(fault)

    @cached_property
    def spare_lds(self) -> NDArray[np.uint8]:
        """The rest of each workgroup's last granule, as [workgroup, byte]."""
        return np.zeros((self.groups, -self.lds_size % self.gpu.target.processor.lds_granule), np.uint8)

    @cached_property
    def lds(self) -> NDArray[np.uint8]:
        """Each workgroup's LDS, `lds_stride` bytes apart."""
        return np.full(self.groups * self.lds_stride // 4, POISON, np.uint32).view(np.uint8)

    @cached_property
    def _scratch(self) -> NDArray[np.uint32]:
        return np.empty((-(-self.scratch_size // 4), self.waves * WAVE_SIZE), np.uint32)

    @property
    def used_scratch(self) -> NDArray[np.uint32]:
        return self._scratch[: self._scratch_ready] if self._scratch_ready else np.empty(0, np.uint32)

    def scratch(self, needed: int) -> NDArray[np.uint32]:
        """Scratch as [dword, work-item], interleaved as on hardware. Only the first `needed` bytes take memory."""
        dwords = -(-needed // 4)
        if dwords > self._scratch_ready:
            self._scratch[self._scratch_ready : dwords] = POISON
            self._scratch_ready = dwords
        return self._scratch
