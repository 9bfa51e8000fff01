"""Accesses that reach outside their memory in a way that a GPU survives, and what it does with them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import WAVE_SIZE, Vector, expand


class Stretch(NamedTuple):
    """The addresses from `start` up to `end`, and the bytes that are behind them."""

    start: int
    end: int
    data: NDArray[np.uint8]
    # From addresses as [lane, byte] to places in `data`.
    place: Callable[[Vector], Vector]


class SparseSpan:
    """Moves each byte by itself. Those that lie in none of the stretches read as 0, and are not written."""

    def __init__(self, lanes: Vector, addresses: Vector, stretches: Sequence[Stretch]) -> None:
        self.lanes = lanes
        self._addresses = addresses
        self._stretches = stretches

    def aligned(self, size: int) -> bool:
        return False

    def _places(self, at: int, size: int) -> Iterator[tuple[NDArray[np.uint8], Vector, Vector]]:
        addresses = self._addresses[:, np.newaxis] + np.arange(at, at + size)
        for start, end, data, place in self._stretches:
            if (is_there := (start <= addresses) & (addresses < end)).any():
                yield data, place(addresses)[is_there], is_there

    def load(self, dtype: np.dtype[Any], at: int) -> Vector:
        values = np.zeros((len(self.lanes), dtype.itemsize), np.uint8)
        for data, index, is_there in self._places(at, dtype.itemsize):
            values[is_there] = data[index]
        return values.view(dtype)[:, 0]

    def store(self, values: Vector, at: int) -> None:
        as_bytes = expand(values, self.lanes.shape).copy()[:, np.newaxis].view(np.uint8)
        for data, index, is_there in self._places(at, values.itemsize):
            data[index] = as_bytes[is_there]


class Overrun:
    """The lanes of one access that reach outside their memory. Its arrays have an entry for each of them."""

    def __init__(
        self,
        batch: Batch,
        space: str,
        noun: str,
        size: int,
        addresses: Vector,
        inside: range,
        span: Any,
        describe: Callable[[int], Fault],
    ) -> None:
        self.space = space
        # "read", "scalar read", "write" or "atomic update".
        self.noun = noun
        self.size = size
        self.addresses = addresses
        # The addresses that they were allowed.
        self.inside = inside
        rows, self.lanes = np.divmod(span.lanes, WAVE_SIZE)
        # Counted through the workgroups that are on the GPU together.
        self.waves = batch.waves[rows]
        # What the instruction goes on with.
        self.span = span
        self._describe = describe

    def is_outside(self, at: int, size: int) -> NDArray[np.bool_]:
        """For some bytes of each lane's access, as [lane, byte]."""
        addresses = self.addresses[:, np.newaxis] + np.arange(at, at + size)
        return (addresses < self.inside.start) | (addresses >= self.inside.stop)  # type: ignore[no-any-return]

    def fault(self, entry: int) -> Fault:
        fault = self._describe(int(self.addresses[entry]))
        fault.lane = None if self.noun == "scalar read" else int(self.lanes[entry])
        return fault


def in_lds(batch: Batch, lanes: Vector, addresses: Vector) -> SparseSpan:
    """A GPU hands LDS out in granules. The rest of the last one holds data, and beyond it there is nothing."""
    residents, size = batch.residents, batch.residents.lds_size
    groups = (batch.waves[lanes // WAVE_SIZE] // residents.waves_per_group)[:, np.newaxis]
    spare = residents.spare_lds
    own = Stretch(0, size, residents.lds, lambda at: groups * residents.lds_stride + at)
    rest = Stretch(size, size + spare.shape[1], spare.reshape(-1), lambda at: groups * spare.shape[1] + at - size)
    return SparseSpan(lanes, addresses, [own, rest])


def in_scratch(batch: Batch, lanes: Vector, addresses: Vector, size: int) -> SparseSpan:
    """On a GPU, what lies beyond is some other wave's scratch, or nobody's. Here it is nobody's."""
    residents, items = batch.residents, batch.work_items(lanes)[:, np.newaxis]
    needed = addresses[addresses < residents.scratch_size].max(initial=-size) + size
    words = residents.scratch(min(int(needed), residents.scratch_size))
    data, row = words.reshape(-1).view(np.uint8), 4 * words.shape[1]
    own = Stretch(0, residents.scratch_size, data, lambda at: (at >> 2) * row + 4 * items + (at & 3))
    return SparseSpan(lanes, addresses, [own])
