"""The factors of a matrix product, and the rows and columns of its result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.vocabulary.values import Value


class Factor(NamedTuple):
    """A or B of a matrix product, as it is spread over the lanes of some values."""

    items: Sequence[Value]
    # For each k in order: the item that has it, and the first lane of those that do.
    places: Sequence[tuple[int, int]]
    # For each register and lane of the result: how many lanes further on its row of A, or its column of B, is.
    lanes: NDArray[np.intp]


class Rows(NamedTuple):
    """The rows of the result that meet the same columns of B. Those are in a run of lanes, and so is each row."""

    b_lane: int
    # For each row: its lane in A, and its register and first lane in the result.
    a_lanes: NDArray[np.intp]
    registers: NDArray[np.intp]
    lanes: NDArray[np.intp]


def tiling(a: Factor, b: Factor) -> tuple[int, list[Rows]]:
    """How many columns a row has, and the rows of each separate product."""
    width = 1 + int(np.argmax(np.append((np.diff(a.lanes[0]) != 0) | (np.diff(b.lanes[0]) != 1), True)))
    starts, blocks = b.lanes[:, ::width], []
    for b_lane in sorted(set(starts.flat)):
        registers, runs = np.nonzero(starts == b_lane)
        blocks.append(Rows(int(b_lane), a.lanes[registers, runs * width], registers, runs * width))
    return width, blocks
