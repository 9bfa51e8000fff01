"""The vocabulary's matrix product, as two loops: over the result's registers, and along k."""

from collections.abc import Callable, Sequence

import numpy as np

from hsaref.device.native.builder import Function
from hsaref.device.vocabulary.values import U4, U8, Value
from hsaref.device.vocabulary.wave import Factor


def _stacked(function: Function, lanes: int, values: Sequence[Value]) -> Value:
    """The address of a copy of some values, one after another."""
    size = lanes * values[0].itemsize
    address = function.temporary(size * len(values))
    for place, value in enumerate(values):
        function.store(address + place * size, function.value(value, lanes=lanes))
    return address


def accumulate(
    function: Function,
    lanes: int,
    step: Callable[[Value, Value, Value], Value],
    a: Factor,
    b: Factor,
    totals: Sequence[Value],
) -> list[Value]:
    """A register of the result holds a few whole rows. Each row needs one element of A, and a run of lanes of B."""
    width = 1 + int(np.argmax(np.append(np.diff(a.lanes[0]) != 0, True) | np.append(np.diff(b.lanes[0]) != 1, True)))
    rows, dtype, size = lanes // width, a.items[0].dtype, a.items[0].itemsize
    results = _stacked(function, lanes, totals)
    items = [_stacked(function, lanes, factor.items) for factor in (a, b)]
    row_places = [function.table(factor.lanes[:, ::width].astype(U4) * size) for factor in (a, b)]
    k_places = [
        function.table(np.array([(item * lanes + lane) * size for item, lane in factor.places], U4))
        for factor in (a, b)
    ]
    # Unless a register has rows of several blocks, all its rows meet the same run of B.
    b_runs = 1 if (b.lanes == np.tile(b.lanes[:, :width], rows)).all() else rows

    def entry(table: Value, index: Value) -> Value:
        return function.load(table + 4 * index, U4).astype(U8)

    with function.count(len(totals)) as register:
        a_starts = [items[0] + entry(row_places[0], register * rows + row) for row in range(rows)]
        b_starts = [items[1] + entry(row_places[1], register * rows + row) for row in range(b_runs)]
        result = results + register * (lanes * size)
        total = function.variable(function.load(result, dtype, lanes))
        with function.count(len(a.places)) as k:
            in_a, in_b = (entry(table, k) for table in k_places)
            of_a = [function.value(function.load(start + in_a, dtype), lanes=width) for start in a_starts]
            of_b = [function.load(start + in_b, dtype, width) for start in b_starts] * (rows // b_runs)
            total.value = step(function.concatenate(of_a), function.concatenate(of_b), total.value)
        function.store(result, total.value)
    return [function.load(results + place * lanes * size, dtype, lanes) for place in range(len(totals))]
