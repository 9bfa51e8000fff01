"""Which lane and register hold each element of a matrix instruction's operands.

This is section 7.1.4 of the CDNA 3 manual. Where that and AMD's matrix instruction calculator differ, in the result of
the 4x4x4 double-precision MFMA, it follows the calculator.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.waves.lanes import WAVE_SIZE, Vector

Indices = NDArray[np.intp]

_LANES = np.arange(WAVE_SIZE)
# For each value of blgp, the lane whose part of B each lane takes.
B_LANE_PATTERNS = (
    _LANES,
    _LANES % 32,
    _LANES % 32 + 32,
    (_LANES + 16) % 64,
    *(_LANES % 16 + first for first in (0, 16, 32, 48)),
)


class Shape(NamedTuple):
    """`blocks` separate products, each with a square result of `size` rows.

    The rows of A are taken in the order in which registers hold those of the result, which then needs no shuffling.
    """

    blocks: int
    size: int
    # How many consecutive rows of the result a lane keeps in consecutive registers.
    group_height: int

    @property
    def blocks_abreast(self) -> int:
        """Blocks that are too small to fill a register share it."""
        return max(1, WAVE_SIZE * self.group_height // self.size**2)

    @property
    def groups_abreast(self) -> int:
        """A register holds one row from each of so many groups of a block."""
        return WAVE_SIZE // (self.blocks_abreast * self.size)

    def b_lanes(self) -> Indices:
        """For each block and column of B, the lanes that hold it, in the order of k."""
        return _LANES.reshape(-1, self.blocks, self.size).transpose(1, 2, 0)

    def a_lanes(self) -> Indices:
        """The same for each row of A."""
        rows = np.arange(self.size).reshape(-1, self.groups_abreast, self.group_height).swapaxes(1, 2)
        return self.b_lanes()[:, rows.ravel()]

    def broadcast_a_lanes(self, cbsz: int, abid: int) -> Indices:
        """In each 2**cbsz blocks, number `abid` stands in for the others."""
        return self.a_lanes()[(np.arange(self.blocks) >> cbsz << cbsz) + (abid if cbsz else 0)]

    def registers(self, results: Vector) -> Vector:
        """From waves x blocks x rows x columns to registers x waves x lanes."""
        waves, abreast = len(results), self.blocks_abreast
        split = results.reshape(waves, self.blocks // abreast, abreast, -1, self.groups_abreast, self.size)
        return split.transpose(1, 3, 0, 4, 2, 5).reshape(-1, waves, WAVE_SIZE)
