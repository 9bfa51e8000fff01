"""The vocabulary's words for matrices, as loops over values in memory. Straight code would take seconds to compile."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hsaref.device.native.builder import Function, _Assembled
from hsaref.device.vocabulary.tiles import Factor, tiling
from hsaref.device.vocabulary.values import U4, U8, Dtype, Value

_LANES_AT_ONCE = 16
# A tile of the result has so many rows, each in two of the CPU's vector registers, and stays there while k runs.
_TILE_ROWS = 4
_STEPS_AT_ONCE = 4


class Stack(NamedTuple):
    """Values that follow each other in memory, `pitch` bytes apart."""

    start: Value
    pitch: int


class Stacked(_Assembled):
    """One of them. It is loaded only where it is needed."""

    __slots__ = ("place", "stack")

    def __init__(self, function: Function, dtype: Dtype, lanes: int, stack: Stack, place: int) -> None:
        super().__init__(function, dtype, lanes, lambda: function.load(self.address, dtype, lanes))
        self.stack, self.place = stack, place

    @property
    def address(self) -> Value:
        return self.stack.start + self.place * self.stack.pitch

    def view(self, dtype: Dtype) -> Value:
        return Stacked(self.function, np.dtype(dtype), self.lanes, self.stack, self.place)


def _pitch(dtype: Dtype, lanes: int) -> int:
    """With a power of two, one lane of all the values would fall into the same few sets of the CPU's cache."""
    return int(dtype.itemsize) * lanes + 64


def _addresses(function: Function, lanes: int, values: Sequence[Value]) -> Value:
    """The address of an array with the address of each value."""
    array, known = function.temporary(8 * len(values)), {}
    for place, value in enumerate(values):
        if isinstance(value, Stacked):
            known[id(value)] = value.address
        elif id(value) not in known:
            known[id(value)] = function.temporary(lanes * value.itemsize)
            function.store(known[id(value)], function.value(value, lanes=lanes))
        function.store(array + 8 * place, known[id(value)])
    return array


def for_each(function: Function, lanes: int, work: Callable[..., Value], *lists: Sequence[Value]) -> list[Value]:
    count, arrays = len(lists[0]), [_addresses(function, lanes, values) for values in lists]
    # A trial with numpy shows how much room the results need.
    examples = _as_list(work(*(np.zeros((1, 1), values[0].dtype) for values in lists)))
    dtype, per_item = examples[0].dtype, len(examples)
    pitch = _pitch(dtype, lanes)
    stack = Stack(function.temporary(count * per_item * pitch), pitch)
    with function.count(count) as place:
        sources = [function.load(array + 8 * place) for array in arrays]
        with function.count(lanes, step=_LANES_AT_ONCE) as first:
            pieces = [
                function.load(source + first * values[0].itemsize, values[0].dtype, _LANES_AT_ONCE)
                for source, values in zip(sources, lists, strict=True)
            ]
            start = stack.start + place * (per_item * pitch) + first * dtype.itemsize
            for number, result in enumerate(_as_list(work(*pieces))):
                function.store(start + number * pitch, function.value(result, lanes=_LANES_AT_ONCE))
    return [Stacked(function, dtype, lanes, stack, place) for place in range(count * per_item)]


def _as_list(results: Value) -> list[Value]:
    return results if isinstance(results, list) else [results]


def _stacked(function: Function, lanes: int, values: Sequence[Value]) -> Stack:
    """A stack of just these values. They are copied only if they are not one already."""
    if not all(
        isinstance(each, Stacked) and each.stack is values[0].stack and each.place == place
        for place, each in enumerate(values)
    ):
        values = for_each(function, lanes, lambda value: value, values)
    stack: Stack = values[0].stack
    return stack


def accumulate(
    function: Function,
    lanes: int,
    step: Callable[[Value, Value, Value], Value],
    a: Factor,
    b: Factor,
    totals: Sequence[Value],
) -> list[Value]:
    dtype, size = a.items[0].dtype, a.items[0].itemsize
    whole_width, blocks = tiling(a, b)
    width = min(whole_width, (128 if "avx512f" in function.features else 64) // size)
    of_a, of_b, old = (_stacked(function, lanes, values) for values in (a.items, b.items, totals))
    new = Stack(function.temporary(old.pitch * len(totals)), old.pitch)
    # For each tile, in bytes: where its columns are in B, its rows in A, and its rows in the result.
    tiles = [
        [
            (block.b_lane + column) * size,
            *block.a_lanes[row : row + _TILE_ROWS] * size,
            *(block.registers * old.pitch + (block.lanes + column) * size)[row : row + _TILE_ROWS],
        ]
        for block in blocks
        for column in range(0, whole_width, width)
        for row in range(0, len(block.lanes), _TILE_ROWS)
    ]
    steps = [
        [a_item * of_a.pitch + a_lane * size, b_item * of_b.pitch + b_lane * size]
        for (a_item, a_lane), (b_item, b_lane) in zip(a.places, b.places, strict=True)
    ]

    def row_of(table: list[list[int]], number: Value) -> list[Value]:
        start = function.table(np.array(table, U4)) + number * (4 * len(table[0]))
        return [function.load(start + 4 * place, U4).astype(U8) for place in range(len(table[0]))]

    with function.count(len(tiles)) as tile:
        columns, *rows = row_of(tiles, tile)
        b_start, a_starts, places = (
            of_b.start + columns,
            [of_a.start + row for row in rows[:_TILE_ROWS]],
            rows[_TILE_ROWS:],
        )
        sums = [function.variable(function.load(old.start + place, dtype, width)) for place in places]
        at_once = min(_STEPS_AT_ONCE, len(steps))
        with function.count(len(steps), step=at_once) as first:
            for later in range(at_once):
                in_a, in_b = row_of(steps, first + later)
                run = function.load(b_start + in_b, dtype, width)
                for total, start in zip(sums, a_starts, strict=True):
                    element = function.value(function.load(start + in_a, dtype), lanes=width)
                    total.value = step(element, run, total.value)
        for total, place in zip(sums, places, strict=True):
            function.store(new.start + place, total.value)
    return [Stacked(function, dtype, lanes, new, place) for place in range(len(totals))]
