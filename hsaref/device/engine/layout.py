"""How a grid is cut into workgroups, waves and cohorts, and the IDs that each wave starts with."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from hsaref.codeobject.targets import Processor
from hsaref.device.engine.kernel import Kernel
from hsaref.device.waves.lanes import ALL_LANES, WAVE_SIZE, WORD, Scalar, Vector, collapsed, pack, scalar
from hsaref.device.waves.registers import EXEC, FLAT_SCRATCH, GWS_TICKET, PRIORITY, SCC
from hsaref.device.waves.residents import SCRATCH_BASE

Triple = tuple[int, int, int]

# A cohort has enough waves to make Python's share of an instruction small, and few enough to stay in the CPU's cache.
MOST_WAVES = 2048
FEWEST_WAVES = 256
REGISTER_BYTES = 16 << 20
MEMORY_BYTES = 64 << 20  # of LDS and scratch


def _numbered(numbers: Any, size: Triple) -> tuple[Any, Any, Any]:
    """The x, y and z of things that are numbered with x running fastest."""
    if size[1] == size[2] == 1:
        return numbers, 0, 0
    return numbers % size[0], numbers // size[0] % size[1], numbers // size[0] // size[1] if size[2] > 1 else 0


@lru_cache(maxsize=16)
def _work_items(size: Triple, groups: int, dimensions: int, is_packed: bool) -> tuple[dict[int, Vector], Scalar]:
    """The VGPRs and EXEC of some workgroups of one size. Only the IDs that the kernel asks for are filled in."""
    waves = -(-math.prod(size) // WAVE_SIZE)
    numbers = np.arange(waves * WAVE_SIZE, dtype=np.uint32).reshape(waves, WAVE_SIZE)
    if waves > 1:
        numbers = np.tile(numbers, (groups, 1))
    ids = [np.asarray(part, np.uint32) for part in _numbered(numbers, size)[:dimensions]]
    mask = collapsed(pack(numbers < math.prod(size))) if math.prod(size) % WAVE_SIZE else ALL_LANES
    return {0: sum(part << 10 * axis for axis, part in enumerate(ids))} if is_packed else dict(enumerate(ids)), mask


class Layout:
    """Workgroups at the far edge of a dimension may be smaller than the rest."""

    def __init__(
        self, processor: Processor, kernel: Kernel, grid: Triple, workgroup: Triple, lds_size: int, scratch_size: int
    ) -> None:
        self._processor = processor
        self._kernel = kernel
        self.grid = grid
        self.workgroup = workgroup
        x, y, z = (-(-items // size) for items, size in zip(grid, workgroup, strict=True))
        self.counts = x, y, z
        self.groups = x * y * z
        self.waves_per_group = per_group = -(-math.prod(workgroup) // WAVE_SIZE)

        # Scratch wants to stay in the cache as much as registers do.
        wave_bytes = WAVE_SIZE * (4 * kernel.counts.vgprs + 4 * kernel.counts.agprs + scratch_size)
        waves = min(MOST_WAVES, max(FEWEST_WAVES, REGISTER_BYTES // wave_bytes))
        group_bytes = lds_size + scratch_size * WAVE_SIZE * per_group
        self.cohort_groups = max(1, min(waves // per_group, MEMORY_BYTES // max(group_bytes, 1)))
        self._whole: tuple[dict[int, Scalar], dict[int, Vector]] | None = None

    def workgroup_id(self, number: int) -> Triple:
        return _numbered(number, self.counts)

    def _work_items(self, first: int, groups: int) -> tuple[dict[int, Vector], Scalar]:
        is_packed = self._processor.packed_workitem_ids
        dimensions = self._kernel.descriptor.enable_vgpr_workitem_id + 1
        vectors, mask = _work_items(self.workgroup, groups, dimensions, is_packed)
        if not any(items % size for items, size in zip(self.grid, self.workgroup, strict=True)):
            return dict(vectors), mask

        # A partial workgroup packs its work-items into its first waves, and leaves the others with no lanes.
        ids = _numbered(np.arange(first, first + groups), self.counts)
        sizes = np.empty((groups, 3), np.int64)
        for axis in range(3):
            sizes[:, axis] = np.minimum(self.grid[axis] - ids[axis] * self.workgroup[axis], self.workgroup[axis])
        partial = np.flatnonzero((sizes != self.workgroup).any(axis=1))
        if not len(partial):
            return dict(vectors), mask
        shape = (groups, self.waves_per_group, WAVE_SIZE)
        whole = {slot: np.resize(value, shape) for slot, value in vectors.items()}
        masks = np.resize(mask, (*shape[:2], 1))
        for size in set(map(tuple, sizes[partial].tolist())):
            alike = partial[(sizes[partial] == size).all(axis=1)]
            waves = -(-math.prod(size) // WAVE_SIZE)
            values, lanes = _work_items(size, 1, dimensions, is_packed)
            masks[alike] = 0
            masks[alike, :waves] = lanes
            for slot, value in values.items():
                whole[slot][alike, :waves] = value
        return {slot: value.reshape(-1, WAVE_SIZE) for slot, value in whole.items()}, scalar(masks.reshape(-1, 1))

    def registers(self, first: int, groups: int) -> tuple[dict[int, Scalar], dict[int, Vector]]:
        """What some workgroups start with, but for the user SGPRs. A small grid's is kept for its next dispatch."""
        if groups < self.groups or groups * self.waves_per_group > FEWEST_WAVES:
            return self._registers(first, groups)
        scalars, vectors = self._whole = self._whole or self._registers(first, groups)
        return dict(scalars), dict(vectors)

    def _registers(self, first: int, groups: int) -> tuple[dict[int, Scalar], dict[int, Vector]]:
        descriptor, per_group = self._kernel.descriptor, self.waves_per_group
        numbers = first if groups == 1 else np.arange(first, first + groups).repeat(per_group)[:, np.newaxis]
        vectors, mask = self._work_items(first, groups)
        is_architected = self._processor.architected_flat_scratch

        system: list[Scalar] = []
        x, y, z = _numbered(numbers, self.counts)
        if descriptor.enable_sgpr_workgroup_id_x:
            system.append(x)
        if descriptor.enable_sgpr_workgroup_id_y:
            system.append(y)
        if descriptor.enable_sgpr_workgroup_id_z:
            system.append(z)
        if descriptor.enable_sgpr_workgroup_info:
            started = np.broadcast_to(mask, (groups * per_group, 1)).reshape(groups, per_group) != 0
            wave = np.arange(per_group)
            place = (wave == 0) << 31 | (wave << 20 if is_architected else 0)
            system.append(scalar((place | started.sum(axis=1, keepdims=True)).reshape(-1, 1)))
        if descriptor.enable_private_segment and not is_architected:
            system.append(0)  # the wave's offset in scratch

        scalars: dict[int, Scalar] = {EXEC: mask, SCC: 0, PRIORITY: 0, GWS_TICKET: 0}
        if is_architected:
            scalars.update({FLAT_SCRATCH: SCRATCH_BASE & WORD, FLAT_SCRATCH + 1: SCRATCH_BASE >> 32})
        scalars.update(enumerate(system, descriptor.user_sgpr_count))
        return scalars, vectors
