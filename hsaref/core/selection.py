"""Which bytes of a buffer a numpy index selects, worked out in memory that does not grow with the buffer."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.intp]

# How many elements have their offsets worked out at a time.
CHUNK = 1 << 18
# Elements in up to this many runs are read exactly. More are read with what lies between them, a window at a time.
FEW_RUNS = 64
WINDOW = 1 << 20


class Selection:
    """The elements of `array[key]`, for a C-contiguous array. A bad key raises what numpy would."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], key: Any) -> None:
        self._itemsize = dtype.itemsize
        self._start = 0
        if isinstance(key, str) and dtype.fields:
            if key not in dtype.fields:
                raise IndexError(f"its fields are {', '.join(dtype.fields)}")
            dtype, self._start = dtype.fields[key][:2]
            key = ...
        self.dtype = dtype
        # An array whose elements have no bytes lets numpy judge the key, and work out the result's shape.
        self.shape: tuple[int, ...] = np.empty(shape, np.dtype([]))[key].shape
        keys = [_as_index(each) for each in (key if isinstance(key, tuple) else [key])]
        # A mask over the whole array is taken piece by piece, as its offsets could be eight times the array's size.
        is_whole_mask = len(keys) == 1 and _is_mask(keys[0]) and keys[0].shape == shape
        self._mask = keys[0].reshape(-1) if is_whole_mask else None
        self._axes = [] if is_whole_mask or 0 in self.shape else _result_axes(shape, keys)

    def chunks(self) -> Iterator[tuple[slice, Offsets]]:
        """Parts of the flattened result, each with the byte offsets of its elements in the array."""
        done = 0
        for positions in self._positions():
            if len(positions):
                yield slice(done, done + len(positions)), positions * self._itemsize + self._start
                done += len(positions)

    def _positions(self) -> Iterator[Offsets]:
        if self._mask is not None:
            for first in range(0, len(self._mask), CHUNK):
                yield np.flatnonzero(self._mask[first : first + CHUNK]) + first
            return
        count = math.prod(self.shape)
        for first in range(0, count, CHUNK):
            rest = np.arange(first, min(first + CHUNK, count))
            positions = np.zeros_like(rest)
            for axis in reversed(self._axes):
                rest, along = np.divmod(rest, len(axis))
                positions += axis.start + axis.step * along if isinstance(axis, range) else axis[along]
            yield positions


def runs(offsets: Offsets, width: int) -> list[slice]:
    """The parts of `offsets` whose elements, of `width` bytes, follow each other in memory."""
    return _split(np.diff(offsets) != width)


def neighbourhoods(offsets: Offsets, width: int) -> Iterator[Offsets]:
    """Groups of places in `offsets`, in rising order of offset, that are each worth one read."""
    order = np.argsort(offsets, kind="stable")
    rising = offsets[order]
    breaks = np.diff(rising) > width
    if np.count_nonzero(breaks) >= FEW_RUNS:
        breaks = np.diff(rising // WINDOW) != 0
    return (order[part] for part in _split(breaks))


def _split(breaks: NDArray[np.bool_]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(breaks) + 1])]


def _as_index(key: Any) -> Any:
    """Integers become arrays too, as numpy counts them among the arrays when it orders the result's axes."""
    if key is None or key is Ellipsis or isinstance(key, slice):
        return key
    array = np.asarray(key)
    return np.asarray(operator.index(key)) if array.dtype == object else array


def _is_mask(key: Any) -> bool:
    return isinstance(key, np.ndarray) and key.dtype == bool


def _axes_taken(key: Any) -> int:
    return int(key.ndim) if _is_mask(key) else int(key is not None and key is not Ellipsis)


def _result_axes(shape: tuple[int, ...], keys: list[Any]) -> list[range | Offsets]:
    """What each step along each axis of the result adds to an element's position. All index arrays make one axis."""
    if not any(key is Ellipsis for key in keys):
        keys = [*keys, ...]
    skipped = len(shape) - sum(map(_axes_taken, keys))
    axes: list[range | Offsets] = []
    picked: Any = 0
    array_places: list[int] = []
    axis = axes_before_arrays = 0
    for place, key in enumerate(keys):
        if isinstance(key, np.ndarray):
            array_places.append(place)
            axes_before_arrays = len(axes)
            indices = np.flatnonzero(key) if _is_mask(key) else key.astype(np.intp) % shape[axis]
            axis += _axes_taken(key)
            picked = picked + indices * math.prod(shape[axis:])
        elif key is not None:
            for part in [slice(None)] * skipped if key is Ellipsis else [key]:
                stride = math.prod(shape[axis + 1 :])
                axes.append(range(0, shape[axis] * stride, stride)[part])
                axis += 1
    if array_places:
        # numpy leaves the arrays' axis in their place if they are side by side, and puts it first if they are not.
        side_by_side = array_places[-1] - array_places[0] < len(array_places)
        axes.insert(axes_before_arrays if side_by_side else 0, np.reshape(picked, -1))
    # An axis of one element has no use for its step, which may be too large for numpy.
    return [range(each[0], each[0] + 1) if len(each) == 1 else each for each in axes]
