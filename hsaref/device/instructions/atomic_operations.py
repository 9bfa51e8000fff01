"""What each atomic does to a cell of memory, whichever kind of instruction addresses it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hsaref.device.instructions.modifiers import flushed
from hsaref.device.instructions.table import Site
from hsaref.device.waves.atomics import Combine, Predictable
from hsaref.device.waves.lanes import UNSIGNED, Vector, bits, select


class Atomic(NamedTuple):
    combine: Combine
    dtype: np.dtype[Any]
    operands: int = 1
    # A ufunc that does the same far quicker, unless an operand or a cell has a value that `is_special` flags.
    shortcut: np.ufunc | None = None
    is_special: Callable[[Vector], Vector] | None = None


def _swap(old: Vector, new: Vector) -> Vector:
    return new


def _compare_and_swap(old: Vector, new: Vector, expected: Vector) -> Vector:
    return select(old == expected, new, old)


def _increment(old: Vector, limit: Vector) -> Vector:
    return np.where(old >= limit, 0, old + 1)


def _decrement(old: Vector, limit: Vector) -> Vector:
    return np.where((old == 0) | (old > limit), limit, old - 1)


def _exchange_marked_halves(old: Vector, data: Vector) -> Vector:
    marks = data & 0x8000_0000_8000_0000
    halves = (marks >> 31) * 0xFFFF_FFFF
    return old & ~halves | (data ^ marks) & halves


def _passed_on(first: Vector, new: Vector) -> Vector:
    return np.concatenate([first, new[:-1]])


def _counted_up(first: Vector, limit: Vector) -> Vector:
    counts = first + np.arange(len(limit), dtype=limit.dtype)
    return np.where(limit + 1 == 0, counts, counts % (limit + 1))


def _counted_down(first: Vector, limit: Vector) -> Vector:
    return limit - _counted_up(limit[:1] - first, limit)


def _running(ufunc: np.ufunc) -> Callable[[Vector, Vector], Vector]:
    return lambda first, data: ufunc.accumulate(_passed_on(first, data), dtype=data.dtype)


# For each name: what it does, whether the cell is signed, and the number of operands.
_INTEGER: dict[str, tuple[Combine, str, int]] = {
    "swap": (Predictable(_swap, _passed_on), "u", 1),
    "cmpswap": (_compare_and_swap, "u", 2),
    "add": (np.add, "u", 1),
    "sub": (np.subtract, "u", 1),
    "smin": (np.minimum, "i", 1),
    "umin": (np.minimum, "u", 1),
    "smax": (np.maximum, "i", 1),
    "umax": (np.maximum, "u", 1),
    "and": (np.bitwise_and, "u", 1),
    "or": (np.bitwise_or, "u", 1),
    "xor": (np.bitwise_xor, "u", 1),
    "inc": (Predictable(_increment, _counted_up), "u", 1),
    "dec": (Predictable(_decrement, _counted_down), "u", 1),
}
_ONLY_IN_LDS: dict[str, tuple[Combine, str, int]] = {
    "rsub": (lambda old, data: data - old, "u", 1),
    "mskor": (lambda old, cleared, data: old & ~cleared | data, "u", 2),
    "cmpst": (lambda old, expected, new: _compare_and_swap(old, new, expected), "u", 2),
    "wrap": (lambda old, less, more: np.where(old >= less, old - less, old + more), "u", 2),
    "condxchg": (_exchange_marked_halves, "u", 1),
}

# What follows `global_atomic_` in a name.
INTEGER_NAMES = [name + suffix for name in _INTEGER for suffix in ("", "_x2")]
NAMES = [*INTEGER_NAMES, "add_f32", "add_f64", "min_f64", "max_f64", "pk_add_f16", "pk_add_bf16"]


def _unchanged(value: Vector) -> Vector:
    return value


def _could_sum_to_a_denormal(value: Vector) -> Vector:
    """From 2**-103 up, floats are multiples of the least normal number, and so are their sums."""
    return (bits(value) & 0x7FFF_FFFF) - 1 < (127 - 103 << 23) - 1


def _add(dtype: np.dtype[Any], flush_input: Combine, flush_result: Combine) -> Atomic:
    if flush_input is flush_result is _unchanged:
        return Atomic(np.add, dtype)

    def add(old: Vector, data: Vector) -> Vector:
        return flush_result(flush_input(old) + flush_input(data))

    return Atomic(Predictable(add, _running(np.add)), dtype, 1, np.add, _could_sum_to_a_denormal)


def _packed_add(half: np.dtype[Any], flush_input: Combine, flush_result: Combine) -> Atomic:
    def halves(value: Vector) -> Vector:
        return np.ascontiguousarray(value)[..., np.newaxis].view(half)

    def add(old: Vector, data: Vector) -> Vector:
        # A float has over twice the bits, so rounding a second time changes nothing.
        a, b = (flush_input(halves(value)).astype(np.float32) for value in (old, data))
        return flush_result((a + b).astype(half)).view(np.uint32)[..., 0]

    def running(first: Vector, data: Vector) -> Vector:
        return np.add.accumulate(halves(_passed_on(first, data)), dtype=half).view(np.uint32)[:, 0]

    return Atomic(Predictable(add, running), UNSIGNED[4])


def _extreme(ufunc: np.ufunc, dtype: np.dtype[Any], flush_input: Combine) -> Atomic:
    """A signalling NaN wins and is made quiet, a quiet one loses, and -0 is less than +0."""
    quiet = 1 << np.finfo(dtype).nmant - 1

    def choose(old: Vector, data: Vector) -> Vector:
        a, b = flush_input(old), flush_input(data)
        lesser, greater = (b, a) if ufunc is np.minimum else (a, b)
        wins = (lesser < greater) | (a == b) & np.signbit(lesser) & ~np.signbit(greater) | np.isnan(a) & ~np.isnan(b)
        result: Vector = np.where(wins, bits(data), bits(old))
        for source in (data, old):
            result = np.where(np.isnan(source) & (bits(source) & quiet == 0), bits(source) | quiet, result)
        return result.view(dtype)

    def is_special(value: Vector) -> Vector:
        return ~(np.abs(value) >= np.finfo(dtype).tiny) & (bits(value) != 0)

    return Atomic(Predictable(choose, _running(ufunc)), dtype, 1, ufunc, is_special)


def _compare_floats_and_store(flush_input: Combine, old: Vector, expected: Vector, new: Vector) -> Vector:
    return _compare_and_swap(flush_input(old), flush_input(new), flush_input(expected))


def _flushes(name: str, size: int, site: Site, in_lds: bool) -> tuple[bool, bool]:
    """Whether denormal inputs become zero, and denormal results. LDS follows MODE; the L2 cache has fixed rules."""
    if in_lds and name != "add_f64":
        return site.mode.flushes_inputs(size), site.mode.flushes_results(size)
    flushes = name == "add_f32" and site.processor.name in ("gfx908", "gfx90a")
    return flushes, flushes


def _float_operation(name: str, site: Site, in_lds: bool) -> Atomic:
    action, _, kind = name.rpartition("_")
    size = int(kind[-2:]) // 8
    dtype, flush = np.dtype(f"f{size}"), flushed
    if kind == "bf16":
        import ml_dtypes

        dtype = np.dtype(ml_dtypes.bfloat16)

        def flush(value: Vector) -> Vector:
            return flushed(value.astype(np.float32)).astype(dtype)

    flush_input, flush_result = (flush if does else _unchanged for does in _flushes(name, size, site, in_lds))
    if action == "cmpst":
        return Atomic(partial(_compare_floats_and_store, flush_input), dtype, 2)
    if action in ("min", "max"):
        return _extreme(np.minimum if action == "min" else np.maximum, dtype, flush_input)
    return (_add if action == "add" else _packed_add)(dtype, flush_input, flush_result)


def operation(name: str, site: Site, in_lds: bool = False) -> Atomic:
    """The atomic of a name such as `umin`, `umin_x2` or `min_f64`."""
    if integer := (_INTEGER | _ONLY_IN_LDS).get(name.removesuffix("_x2")):
        combine, kind, operands = integer
        return Atomic(combine, np.dtype(f"{kind}{8 if name.endswith('_x2') else 4}"), operands)
    return _float_operation(name, site, in_lds)
