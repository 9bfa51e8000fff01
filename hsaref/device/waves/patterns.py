"""What is known of the addresses of an access: their range, their alignment, and how they are laid out."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hsaref.device.waves.batch import Batch, Lanes
from hsaref.device.waves.lanes import WAVE_SIZE, Vector, bits, greatest, least

# Moving a run of lanes as one piece pays from this length on, and looking for runs from this many lanes.
_SHORTEST_RUN = 16
_FEWEST_IN_RUNS = 128 * WAVE_SIZE


class Runs(NamedTuple):
    """Within each `length` lanes, the values are `stride` apart."""

    length: int
    stride: int


class Spread:
    """Some integers that addresses are made from. Each fact about them is worked out once, when it is first wanted."""

    __slots__ = ("_alignment", "_indices", "_picked", "_runs", "high", "known", "low", "stride", "values")

    def __init__(self, values: Vector) -> None:
        self.values = values
        # The distance from each to the next if that is constant, else 0. None until the `survey`.
        self.stride: Any = None
        self._alignment = 0
        self._indices: dict[int, Vector] = {}
        self._picked: tuple[Lanes, Spread] | None = None
        self._runs: Runs | None = None
        # For what other modules work out from them.
        self.known: dict[object, Any] = {}

    def survey(self) -> None:
        flat = self.values.reshape(-1)
        count, self.stride = len(flat), 0
        if count < 2:
            self.low = self.high = flat.item() if count else 0
            return
        self.low, self.high = flat.item(0), flat.item(-1)
        stride = flat.item(1) - self.low
        could_be_even = stride > 0 and self.high - self.low == stride * (count - 1)
        if could_be_even and not np.count_nonzero(flat[1:] - flat[:-1] != stride):
            self.stride = stride
        else:
            self.low, self.high = least(flat), greatest(flat)

    def in_lanes(self, batch: Batch, lanes: Lanes) -> Spread:
        if not self.values.ndim:
            return self
        if self._picked is None or self._picked[0] is not lanes:
            self._picked = lanes, Spread(batch.pick(self.values, lanes))
        return self._picked[1]

    @property
    def alignment(self) -> int:
        """The largest power of two, up to 16, that divides all distances between them."""
        if not self._alignment:
            differing = self.stride or self.high - self.low
            if differing and not self.stride:
                values = self.values
                differing = int(np.bitwise_or.reduce(values, axis=None))
                # The lowest of those bits may be set in all. Usually a look at a few shows that it is not.
                if differing & -differing & 15 & self.low & values.item(0) & values.item(1):
                    differing ^= int(np.bitwise_and.reduce(values, axis=None))
            self._alignment = (differing | 16) & -(differing | 16)
        return self._alignment

    def index(self, shift: int) -> Vector:
        """The distance of each from the lowest, shifted right or, if `shift` is negative, left."""
        if shift not in self._indices:
            index = bits(self.values - self.low)
            if shift > 0:
                index >>= shift
            index = index.view(np.intp) if index.itemsize == 8 else index.astype(np.intp)
            if shift < 0:
                index <<= -shift
            self._indices[shift] = index
        return self._indices[shift]

    @property
    def runs(self) -> Runs:
        """As the rows of a tile make them. The first wave gives the guess, which all must then bear out."""
        if self._runs is None:
            self._runs = Runs(1, 0)
            if self.values.ndim == 2 and self.values.shape[1] % WAVE_SIZE == 0:
                first = self.values[0, :WAVE_SIZE].tolist()
                stride = first[1] - first[0]
                length = next((lane for lane, value in enumerate(first) if value != first[0] + lane * stride), 0)
                length = length & -length or WAVE_SIZE
                could_wrap = (self.high - self.low) >> 8 * self.values.itemsize - 1
                if length >= _SHORTEST_RUN and stride > 0 and not could_wrap and self._holds(length, stride):
                    self._runs = Runs(length, stride)
        return self._runs

    def _holds(self, length: int, stride: int) -> bool:
        flat = self.values.reshape(-1)
        breaks = flat[1:] - flat[:-1] != stride
        breaks[length - 1 :: length] = False
        return not np.count_nonzero(breaks)


class Pattern:
    """Where some lanes point: at `base` plus `scale`, a power of two, times each value of a spread."""

    __slots__ = (
        "_addresses",
        "_base",
        "_indices",
        "bases",
        "high",
        "is_guess",
        "lanes",
        "low",
        "scale",
        "spread",
        "stride",
    )

    _indices: dict[int, Vector]

    def __init__(self, spread: Spread, lanes: Lanes, scale: int = 1, base: int = 0) -> None:
        if spread.stride is None:
            spread.survey()
        self.spread = spread
        self.lanes = lanes
        self.scale = scale
        self._base = base
        self._addresses: Vector = None
        self.low: int = spread.low * scale + base
        self.high: int = spread.high * scale + base
        # For LDS: where each lane's workgroup has its share, a multiple of 16.
        self.bases: Vector = None
        # The distance from each lane to the next, if that is constant: the access is then a slice.
        self.stride: int = spread.stride * scale
        # Whether inactive lanes are in it too. It is then given up at the first difficulty, and blames no lane.
        self.is_guess = False

    @classmethod
    def of(cls, addresses: Vector, lanes: Lanes) -> Pattern:
        return cls(Spread(addresses), lanes)

    def with_bases(self, bases: Vector, indices: dict[int, Vector]) -> Pattern:
        """`indices` is where to keep what `index` gives, for further accesses with these bases."""
        other = Pattern(self.spread, self.lanes, self.scale, self._base)
        other.bases, other.stride, other._indices = bases, 0, indices
        return other

    @property
    def addresses(self) -> Vector:
        if self.scale == 1 and not self._base:
            return self.spread.values
        if self._addresses is None:
            self._addresses = self.spread.values.astype(np.int64)
            self._addresses *= self.scale
            self._addresses += self._base
        return self._addresses

    def is_aligned(self, size: int) -> bool:
        """Whether all distances between lanes are multiples of a power of two."""
        return self.scale >= size or self.alignment >= size

    @property
    def alignment(self) -> int:
        return min(self.spread.alignment * self.scale, 16)

    def index(self, unit: int) -> Vector:
        """Each lane's distance from the lowest address, in units of so many bytes."""
        shift = unit.bit_length() - self.scale.bit_length()
        if self.bases is None:
            return self.spread.index(shift)
        if unit not in self._indices:
            self._indices[unit] = self.spread.index(shift) + self.bases // unit
        return self._indices[unit]

    def run_length(self, size: int) -> int:
        """So many lanes at a time have their `size` bytes side by side."""
        values = self.spread.values
        lanes = values.size if self.bases is None or values.ndim < 2 else len(self.bases) * values.shape[1]
        if lanes < _FEWEST_IN_RUNS:
            return 1
        length, stride = self.spread.runs
        return length if stride * self.scale == size else 1

    def starts(self, length: int) -> Vector:
        """`index(1)` of the first of each so many lanes."""
        starts = np.subtract(self.spread.values[:, ::length], self.spread.low, dtype=np.intp) * self.scale
        return starts if self.bases is None else starts + self.bases
