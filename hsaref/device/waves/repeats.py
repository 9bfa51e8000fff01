"""LDS accesses whose addresses are the same in every workgroup, as those that come from the work-item's ID are.

One workgroup's addresses are then all that needs checking, and the data often moves as one strided copy.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsaref.device.waves.batch import Batch
from hsaref.device.waves.lanes import WAVE_SIZE, Vector, expand
from hsaref.device.waves.patterns import Pattern, Spread
from hsaref.device.waves.spans import Span

_FEWEST_GROUPS = 4


def _waves_in_each_group(batch: Batch) -> int:
    """If the batch has as many waves of each of a run of workgroups, that number. Otherwise 0."""
    per_group = batch.residents.waves_per_group
    first, last = batch.waves.item(0) // per_group, batch.waves.item(-1) // per_group
    period, rest = divmod(batch.size, last + 1 - first)
    if rest or last + 1 - first < _FEWEST_GROUPS:
        return 0
    if period < per_group:
        groups = (batch.waves // per_group).reshape(-1, period)
        if np.count_nonzero(groups != np.arange(first, last + 1)[:, np.newaxis]):
            return 0
    return period


def _first_group(addresses: Vector, period: int) -> Vector | None:
    """The first workgroup's addresses in a row, if all others have the same."""
    if addresses.ndim == 0 or addresses.shape[1] == 1:
        return None
    if len(addresses) == 1:
        return expand(addresses, (period, WAVE_SIZE)).reshape(-1)
    rows = addresses.reshape(-1, period * WAVE_SIZE)
    return None if rows.item(0, -1) != rows.item(-1) or np.count_nonzero(rows[1:] != rows[:-1]) else rows[0]


def _used_lanes(batch: Batch, period: int) -> tuple[int, int, bool]:
    """Of a workgroup: from the first lane that is active in any, up to the last. And whether all between always are."""
    if not batch.is_masked:
        return 0, period * WAVE_SIZE, True
    masks = np.full(period, batch.exec) if type(batch.exec) is int else batch.exec.reshape(-1)
    raw, size = masks.tobytes(), 8 * period
    is_alike = raw[size:] == raw[:-size]
    used = int.from_bytes(raw[:size] if is_alike else np.bitwise_or.reduce(masks.reshape(-1, period)).data, "little")
    first, end = (used & -used).bit_length() - 1, used.bit_length()
    return first, end, is_alike and used.bit_count() == end - first


class RepeatingSpan:
    """It takes in the inactive lanes between active ones. `is_exact` says that there are none."""

    __slots__ = ("_batch", "_groups", "_used", "is_exact", "pattern", "start")
    lanes = None

    def __init__(self, batch: Batch, groups: int, pattern: Pattern, used: slice, is_exact: bool, offset: int) -> None:
        self._batch = batch
        self._groups = groups
        # Of the lanes that are `_used` in one workgroup.
        self.pattern = pattern
        self._used = used
        self.is_exact = is_exact
        self.start = pattern.low + offset

    def aligned(self, size: int) -> bool:
        return self.start % size == 0 and self.pattern.is_aligned(size)

    def _shares(self) -> NDArray[np.uint8]:
        """LDS as [workgroup, byte]."""
        residents = self._batch.residents
        first = self._batch.waves.item(0) // residents.waves_per_group
        return residents.lds.reshape(-1, residents.lds_stride)[first : first + self._groups]

    def _slice(self, dtype: np.dtype[Any], at: int) -> NDArray[Any]:
        shares, shape = self._shares(), (self._groups, self._used.stop - self._used.start)
        return np.ndarray(shape, dtype, shares, self.start + at, (shares.shape[1], self.pattern.stride))

    def load(self, dtype: np.dtype[Any], at: int) -> Vector:
        shape = self._batch.shape
        if self.pattern.stride:
            values = self._slice(dtype, at)
        else:
            index = self.pattern.index(dtype.itemsize)[0] + (self.start + at) // dtype.itemsize
            values = self._shares().view(dtype).take(index, axis=1, mode="wrap")
        if values.size == shape[0] * WAVE_SIZE:
            return (values.copy() if self.pattern.stride else values).reshape(shape)
        whole = np.zeros(shape, dtype)
        whole.reshape(self._groups, -1)[:, self._used] = values
        return whole

    def store(self, values: Vector, at: int) -> None:
        if values.ndim:
            values = expand(values, self._batch.shape).reshape(self._groups, -1)[:, self._used]
        if self.pattern.stride:
            self._slice(values.dtype, at)[...] = values
            return
        shares = self._shares()
        bases = np.arange(0, shares.size, shares.shape[1])[:, np.newaxis]
        Span(self.pattern.with_bases(bases, {}), shares.reshape(-1), self.start).store(values, at)


def repeating(batch: Batch, addresses: Spread, offset: int, size: int) -> RepeatingSpan | None:
    """The span of an aligned access, if its addresses repeat and are all within bounds."""
    if "period" not in batch.known:
        batch.known["period"] = _waves_in_each_group(batch)
    if not (period := batch.known["period"]):
        return None
    if "first group" not in addresses.known:
        addresses.known["first group"] = _first_group(addresses.values, period)
    if (first_group := addresses.known["first group"]) is None:
        return None
    first, end, is_exact = _used_lanes(batch, period)
    if (first, end) not in addresses.known:
        addresses.known[first, end] = Pattern.of(first_group[np.newaxis, first:end], None)
    pattern = addresses.known[first, end]
    span = RepeatingSpan(batch, batch.size // period, pattern, slice(first, end), is_exact, offset)
    is_inside = span.start >= 0 and pattern.high + offset + size <= batch.residents.lds_size
    return span if is_inside and span.aligned(min(size, 4)) else None
