"""Moving data between lanes and memory, once the addresses have been checked."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hsaref.device.memory import Region
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import WAVE_SIZE, Vector, blend, expand
from hsaref.device.waves.patterns import Pattern

Bytes: TypeAlias = NDArray[np.uint8]


class Span:
    """The lanes of an access that land in one allocation, or in LDS. `at` is a byte offset within the access."""

    __slots__ = ("data", "lanes", "pattern", "region", "start")

    def __init__(self, pattern: Pattern, data: Bytes, start: int, region: Region | None = None) -> None:
        self.pattern = pattern
        self.lanes = pattern.lanes
        self.data = data
        # Where in `data` the lowest address is.
        self.start = start
        self.region = region

    def aligned(self, size: int) -> bool:
        return self.start % size == 0 and self.pattern.is_aligned(size)

    def cells(self, dtype: np.dtype[Any], at: int = 0) -> tuple[NDArray[Any], Vector]:
        """Memory as an array of one type, and each lane's index in it. Unaligned cells overlap, a byte apart."""
        size, start = dtype.itemsize, self.start + at
        unit = size if self.aligned(size) else 1
        count = (len(self.data) - start - size) // unit + 1
        return np.ndarray(count, dtype, self.data, start, (unit,)), self.pattern.index(unit)

    def _slice(self, dtype: np.dtype[Any], at: int) -> NDArray[Any]:
        shape, stride = self.pattern.spread.values.shape, self.pattern.stride
        strides = (stride * shape[1], stride) if len(shape) == 2 else (stride,)
        return np.ndarray(shape, dtype, self.data, self.start + at, strides)

    def _runs(self, size: int, at: int) -> NDArray[Any]:
        """Memory as cells that each hold a whole run of lanes, and start a byte apart."""
        start = self.start + at
        return np.ndarray(len(self.data) - start - size + 1, f"V{size}", self.data, start, (1,))

    def load(self, dtype: np.dtype[Any], at: int) -> Vector:
        if self.pattern.stride:
            return self._slice(dtype, at).copy()
        if (length := self.pattern.run_length(dtype.itemsize)) > 1:
            return self._runs(length * dtype.itemsize, at)[self.pattern.starts(length)].view(dtype)
        cells, index = self.cells(dtype, at)
        # The bounds are checked already, and "wrap" is take's fastest mode.
        return cells.take(index, mode="wrap") if cells.flags.carray else cells[index]

    def store(self, values: Vector, at: int) -> None:
        if self.pattern.stride and values.shape in ((), self.pattern.spread.values.shape):
            self._slice(values.dtype, at)[...] = values
            return
        if (length := self.pattern.run_length(values.itemsize)) > 1:
            cells, index = self._runs(length * values.itemsize, at), self.pattern.starts(length)
            values = np.ascontiguousarray(expand(values, (len(index), index.shape[1] * length))).view(cells.dtype)
        else:
            cells, index = self.cells(values.dtype, at)
        shape = np.broadcast(index, values).shape
        cells[expand(index, shape).reshape(-1)] = expand(values, shape).reshape(-1)


class ScratchSpan:
    """The lanes of an access that land in their own scratch."""

    __slots__ = ("_batch", "lanes", "pattern", "start", "words")

    def __init__(self, batch: Batch, pattern: Pattern, words: NDArray[np.uint32], start: int) -> None:
        self._batch = batch
        self.pattern = pattern
        self.lanes = pattern.lanes
        self.words = words
        # The lowest private address.
        self.start = start

    def aligned(self, size: int) -> bool:
        return size <= 4 and self.start % size == 0 and self.pattern.is_aligned(size)

    def _cells(self, dtype: np.dtype[Any], at: int) -> tuple[NDArray[Any], Any]:
        """Scratch as an array of one type, and what picks the lanes' cells from it, for an aligned access."""
        batch, pattern, size, start = self._batch, self.pattern, dtype.itemsize, self.start + at
        per_word, waves = 4 // size, batch.residents.waves
        cells = self.words.view(dtype)
        if pattern.low == pattern.high:
            row = cells[start >> 2, start % 4 // size :: per_word]
            if self.lanes is not None:
                return row, self.lanes if batch.size == waves else batch.work_items(self.lanes)
            return row.reshape(waves, WAVE_SIZE), slice(None) if batch.size == waves else batch.waves
        if size < 4:
            address = pattern.index(1) + start
            index = (address >> 2) * cells.shape[1] + (address & 3) // size
            return cells.reshape(-1), index + batch.work_items(self.lanes) * per_word
        cells, index = cells[start >> 2 :], pattern.index(4)
        if self.lanes is None and index.shape[1] == 1:
            return cells.reshape(-1, WAVE_SIZE), index[:, 0] * waves + batch.waves
        return cells.reshape(-1), index * cells.shape[1] + batch.work_items(self.lanes)

    def load(self, dtype: np.dtype[Any], at: int) -> Vector:
        if not self.aligned(dtype.itemsize):
            pieces = [self.load(np.dtype(np.uint8), at + byte) for byte in range(dtype.itemsize)]
            return np.stack(pieces, axis=-1).view(dtype)[..., 0]
        cells, index = self._cells(dtype, at)
        return cells[index].copy() if type(index) is slice else cells.take(index, axis=0, mode="wrap")

    def store(self, values: Vector, at: int) -> None:
        if not self.aligned(values.itemsize):
            for byte in range(values.itemsize):
                self.store(values[..., np.newaxis].view(np.uint8)[..., byte], at + byte)
            return
        cells, index = self._cells(values.dtype, at)
        cells[index] = values


class MaskedSpan:
    """Writes back what the inactive lanes of a span held, which is quicker than leaving them out.

    It is for LDS and scratch, where nothing else runs in between, and for lanes that share no byte.
    """

    __slots__ = ("_batch", "_span")
    lanes = None

    def __init__(self, batch: Batch, span: Any) -> None:
        self._batch = batch
        self._span = span

    def aligned(self, size: int) -> bool:
        return bool(self._span.aligned(size))

    def store(self, values: Vector, at: int) -> None:
        old = self._span.load(values.dtype, at)
        self._span.store(blend(self._batch.stencil(values.itemsize), values, old), at)


AnySpan: TypeAlias = Span | ScratchSpan
