"""Read-modify-write for many lanes at once, with the result of doing them one after another."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsaref.device.memory import HostAtomics
from hsaref.device.waves.access import assemble
from hsaref.device.waves.batch import Batch
from hsaref.device.waves.fault import Fault
from hsaref.device.waves.lanes import Vector, bits, expand, greatest
from hsaref.device.waves.spans import AnySpan, ScratchSpan, Span

# The new value of a cell, from its old value and a lane's operands. A numpy ufunc is far quicker under contention.
Combine = Callable[..., Vector]

# A cell that more lanes than this want is given a pass of its own.
_CROWD = 32
_SLOW_ROUNDS = 2


class Predictable:
    """A `Combine` with a way to guess what each of a cell's lanes will find there, given what the first one does."""

    def __init__(self, exact: Combine, guess: Combine) -> None:
        self.exact = exact
        self.guess = guess

    def __call__(self, *values: Vector) -> Vector:
        return self.exact(*values)


def update(
    batch: Batch, spans: Sequence[AnySpan], combine: Combine, operands: Sequence[Vector], returning: bool
) -> Vector | None:
    """Apply `combine` for each lane. Returns what each lane found, if asked."""
    dtype = operands[0].dtype
    found = []
    for span in spans:
        shape = batch.shape if span.lanes is None else batch.numbers(span.lanes).shape
        picked = [expand(batch.pick(operand, span.lanes), shape) for operand in operands]
        if not isinstance(span, Span):
            found.append(_update_private(span, combine, picked))
            continue
        if not span.aligned(dtype.itemsize):
            raise Fault("misaligned", f"the address of a {dtype.itemsize}-byte atomic is not a multiple of its size")
        cells, index = span.cells(dtype)
        index, picked = expand(index, shape).reshape(-1), [operand.reshape(-1) for operand in picked]
        if span.region is not None and span.region.host_atomics is not None:
            found.append(_race_the_host(cells, index, combine, picked, span.region.host_atomics).reshape(shape))
        elif not isinstance(combine, np.ufunc):
            old = _take_turns(cells, index, combine, picked)
            found.append(old.reshape(shape))
            _note_contention(batch, len(old), int(np.count_nonzero(bits(combine(old, *picked)) != bits(old))))
        elif returning and (combine is not np.add or greatest(index) > len(index)):
            found.append(_take_turns(cells, index, combine, picked).reshape(shape))
        elif returning:  # counters, which many lanes share
            found.append(_accumulate(cells, index, combine, picked[0]).reshape(shape))
        else:
            combine.at(cells, index, picked[0])
    return assemble(batch, spans, found, dtype) if returning else None


def _picked(values: Vector, places: NDArray[np.intp]) -> Vector:
    """`values[places]`, in numpy's fastest mode."""
    return values.take(places, mode="wrap")


def _note_contention(batch: Batch, lanes: int, winners: int) -> None:
    """Spot a compare-and-swap loop: just those lanes have come back that left memory unchanged the last time."""
    residents = batch.residents
    if winners and lanes == residents.atomic_losers:
        batch.winning_share = winners / lanes
    residents.atomic_losers = lanes - winners


def _update_private(span: ScratchSpan, combine: Combine, operands: Sequence[Vector]) -> Vector:
    old = span.load(operands[0].dtype, 0)
    span.store(combine(old, *operands), 0)
    return old


def _race_the_host(
    cells: NDArray[Any], index: NDArray[np.intp], combine: Combine, operands: Sequence[Vector], host: HostAtomics
) -> Vector:
    """Work on a copy of the cells, and store each only if the host has left it alone. If not, its lanes go again."""
    found, waiting, size = np.empty(len(index), cells.dtype), np.arange(len(index)), cells.itemsize
    while len(waiting):
        places, place_of_lane = np.unique(index[waiting], return_inverse=True)
        old = cells[places]
        new, own = old.copy(), [operand[waiting] for operand in operands]
        if isinstance(combine, np.ufunc):
            found[waiting] = _accumulate(new, place_of_lane, combine, own[0])
        else:
            found[waiting] = _take_turns(new, place_of_lane, combine, own)
        addresses = (cells.ctypes.data + size * places).tolist()
        if combine in (np.add, np.subtract) and cells.dtype.kind in "iu":
            # A sum needs no second try, which a host that counts in a tight loop would win every time.
            sums = zip(addresses, bits(new - old).tolist(), strict=True)
            really = np.array([host.add(address, size, amount) for address, amount in sums], bits(old).dtype)
            return found + (really.view(cells.dtype) - old)[place_of_lane]
        changes = zip(addresses, bits(old).tolist(), bits(new).tolist(), strict=True)
        stored = np.array([host.compare_exchange(address, size, before, after) for address, before, after in changes])
        waiting = waiting[~stored[place_of_lane]]
    return found


def _sorted_by_cell(index: NDArray[np.intp]) -> NDArray[np.intp]:
    # numpy sorts 16-bit keys by radix, which is many times faster.
    order = np.argsort(index.astype(np.uint16), kind="stable")
    for shift in range(16, greatest(index).bit_length(), 16):
        order = order[np.argsort((index[order] >> shift).astype(np.uint16), kind="stable")]
    return order


def _starts_of_runs(index: NDArray[np.intp]) -> NDArray[np.bool_]:
    starts = np.ones(len(index), bool)
    starts[1:] = index[1:] != index[:-1]
    return starts


def _history(first: Vector, combine: Combine, operands: Sequence[Vector]) -> Vector:
    """The values that one cell goes through. Guesses are checked, and kept up to the first that was wrong."""
    values = np.concatenate([first, operands[0]])
    if isinstance(combine, np.ufunc):
        return combine.accumulate(values, dtype=values.dtype)
    done, reach = 0, len(values)
    while done + 1 < len(values):
        now, ahead = values[done : done + 1], [operand[done : done + reach] for operand in operands]
        found = combine.guess(now, *ahead) if isinstance(combine, Predictable) else now.repeat(len(ahead[0]))
        found[0] = now[0]
        new = combine(found, *ahead)
        right = int(np.argmax(np.append(bits(new[:-1]) != bits(found[1:]), True))) + 1
        values[done + 1 : done + 1 + right] = new[:right]
        done, reach = done + right, 4 * right + _CROWD
    return values


def _accumulate(cells: NDArray[Any], index: NDArray[np.intp], combine: Combine, *operands: Vector) -> Vector:
    """Lanes update each cell in lane order."""
    order = _sorted_by_cell(index)
    index, operands = _picked(index, order), tuple(_picked(operand, order) for operand in operands)
    operand = operands[0]
    starts = np.flatnonzero(_starts_of_runs(index))
    ends = np.append(starts[1:], len(index))
    found = np.empty_like(operand)

    if combine is np.add and cells.dtype.kind in "iu":
        # One running sum serves all cells, since integers can take back exactly what other cells' lanes added.
        sums = np.cumsum(operand, dtype=cells.dtype)
        wanted, earlier = index[starts], sums - operand
        offsets = cells[wanted] - earlier[starts]
        cells[wanted] = offsets + sums[ends - 1]
        found[order] = earlier + offsets.repeat(ends - starts)
        return found

    # A pass for one cell takes about as long as a turn for all, so with many crowded cells it is the turns that win.
    crowded = ends - starts > max(_CROWD, np.count_nonzero(ends - starts > _CROWD))
    for start, end in zip(starts[crowded].tolist(), ends[crowded].tolist(), strict=True):
        cell = index[start]
        values = _history(cells[cell : cell + 1], combine, [each[start:end] for each in operands])
        found[start:end], cells[cell] = values[:-1], values[-1]

    # For the rest: every cell's first lane, then every cell's second, and so on.
    turn, ends = starts[~crowded], ends[~crowded]
    while len(turn):
        wanted = index[turn]
        found[turn] = old = cells[wanted]
        cells[wanted] = combine(old, *(each[turn] for each in operands))
        turn += 1
        waiting = turn < ends
        turn, ends = turn[waiting], ends[waiting]

    in_lane_order = np.empty_like(found)
    in_lane_order[order] = found
    return in_lane_order


def _is_first_in_cell(index: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Without sorting: each lane writes its number in a small table, the last lane first, and looks whether it stayed.

    Cells may share a place in the table. Then the first lane of one of them is missed, and merely waits a round.
    """
    table = np.empty(2 << len(index).bit_length(), np.int32)
    places, lanes = index & len(table) - 1, np.arange(len(index), dtype=np.int32)
    table[places[::-1]] = lanes[::-1]
    stayed: NDArray[np.bool_] = _picked(table, places) == lanes
    return stayed


def _take_turns(cells: NDArray[Any], index: NDArray[np.intp], combine: Combine, operands: Sequence[Vector]) -> Vector:
    """In each round, all lanes that would leave their cell as it is go first, then one lane that changes it.

    Any order of lanes is legal, and this one settles a compare-and-swap in two rounds.
    """
    found = old = _picked(cells, index)
    waiting, slow_rounds = np.arange(len(index)), 0
    while True:
        new = combine(old, *operands)
        (changers,) = (bits(new) != bits(old)).nonzero()
        is_first = _is_first_in_cell(_picked(index, changers))
        winners, losers = (_picked(changers, flags.nonzero()[0]) for flags in (is_first, ~is_first))
        cells[_picked(index, winners)] = _picked(new, winners)
        if not len(losers):
            return found
        slow_rounds += 2 * len(losers) > len(index)
        waiting, index, *operands = (_picked(each, losers) for each in (waiting, index, *operands))
        # Where every lane changes a crowded cell, more rounds would take time with the square of their number.
        if slow_rounds == _SLOW_ROUNDS:
            found[waiting] = _accumulate(cells, index, combine, *operands)
            return found
        found[waiting] = old = _picked(cells, index)
