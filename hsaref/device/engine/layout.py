"""How a grid is cut into workgroups and waves, and the IDs that each wave starts with."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.vocabulary.registers import POISON
from hsaref.device.vocabulary.values import U4, UNSIGNED, to_mask

Triple = tuple[int, int, int]


class Numbering(NamedTuple):
    """How a kernel wants its work-items numbered."""

    wave_size: int
    # How many of the three IDs it asks for, and whether they share the first VGPR.
    dimensions: int
    is_packed: bool
    # Whether the SGPR of workgroup info has the wave's number.
    numbers_waves: bool


def numbered(numbers: Any, size: Triple) -> tuple[Any, Any, Any]:
    """The x, y and z of things that are numbered with x running fastest."""
    return numbers % size[0], numbers // size[0] % size[1], numbers // size[0] // size[1]


@lru_cache
def start_type(wave_size: int) -> np.dtype[Any]:
    """What differs among the waves of a workgroup when they start: EXEC, the workgroup info, and the first VGPRs."""
    formats = [UNSIGNED[wave_size // 8], U4, (U4, (3, wave_size))]
    return np.dtype({"names": ["exec", "info", "ids"], "formats": formats, "offsets": [0, 8, 64]})


@lru_cache(maxsize=256)
def _starts(size: Triple, waves: int, numbering: Numbering) -> NDArray[Any]:
    """For each wave of a workgroup. A small one packs its work-items into its first waves; the others get none."""
    starts = np.zeros(waves, start_type(numbering.wave_size))
    items = np.arange(waves * numbering.wave_size, dtype=U4).reshape(waves, -1)
    ids = numbered(items, size)[: numbering.dimensions]
    starts["ids"] = POISON
    for place, values in enumerate(
        [sum(part << 10 * axis for axis, part in enumerate(ids))] if numbering.is_packed else ids
    ):
        starts["ids"][:, place] = values
    starts["exec"] = np.reshape(to_mask(items < math.prod(size), starts["exec"].dtype), -1)
    wave = np.arange(waves)
    starts["info"] = (wave == 0) << 31 | (wave << 20) * numbering.numbers_waves | np.count_nonzero(starts["exec"])
    return starts


class Layout:
    def __init__(self, grid: Triple, workgroup: Triple, numbering: Numbering) -> None:
        x, y, z = (-(-items // size) for items, size in zip(grid, workgroup, strict=True))
        self.counts = x, y, z
        self.groups = x * y * z
        self.waves_per_group = -(-math.prod(workgroup) // numbering.wave_size)
        # The last workgroups along an axis may be smaller than the rest. These are the waves' starts for each kind of
        # workgroup: bit 0 of the kind says that it is the last along x, bit 1 along y, and bit 2 along z.
        sizes = [(size, items % size or size) for items, size in zip(grid, workgroup, strict=True)]
        self.starts = [
            _starts((width, height, depth), self.waves_per_group, numbering)
            for depth in sizes[2]
            for height in sizes[1]
            for width in sizes[0]
        ]
        # What the native engine derives from it.
        self.native: Any = None

    def workgroup_id(self, number: int) -> Triple:
        return numbered(number, self.counts)

    def workgroup_number(self, x: int, y: int, z: int) -> int:
        return (z * self.counts[1] + y) * self.counts[0] + x


def kind_of_workgroup(ids: Any, counts: Any) -> Any:
    return sum((ids[axis] + 1 == counts[axis]).astype(U4) << axis for axis in range(3))
