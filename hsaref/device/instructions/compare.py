"""Vector comparisons. Each has a v_cmpx form, which also writes EXEC."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from hsaref.device.instructions.formats import FLOATS, FRACTION_BITS
from hsaref.device.instructions.vector import vector
from hsaref.device.instructions.vector_types import F16, F32, F64, I16, I32, I64, U16, U32, U64, Mask, T
from hsaref.device.waves.lanes import Vector, bits

Relation = Callable[[Vector, Vector], Vector]

_ORDER: dict[str, Relation] = {
    "f": lambda a, b: np.False_,
    "lt": operator.lt,
    "eq": operator.eq,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_INTEGER: dict[str, Relation] = _ORDER | {"ne": operator.ne, "t": lambda a, b: np.True_}
_FLOAT: dict[str, Relation] = _ORDER | {
    "lg": lambda a, b: (a < b) | (a > b),
    "o": lambda a, b: (a == a) & (b == b),
    "u": lambda a, b: (a != a) | (b != b),
    "nge": lambda a, b: ~(a >= b),
    "nlg": lambda a, b: ~((a < b) | (a > b)),
    "ngt": lambda a, b: ~(a > b),
    "nle": lambda a, b: ~(a <= b),
    "neq": operator.ne,
    "nlt": lambda a, b: ~(a < b),
    "tru": lambda a, b: np.True_,
}


def _define(name: str, relation: Relation, types: tuple[Any, ...]) -> None:
    @vector(f"v_cmp_{name}_{{}}", over=types)
    @vector(f"v_cmpx_{name}_{{}}", over=types, sets_exec=True)
    def compare(a: T, b: T) -> Mask:
        return relation(a, b)


for _name, _relation in _INTEGER.items():
    _define(_name, _relation, (I16, U16, I32, U32, I64, U64))
for _name, _relation in _FLOAT.items():
    _define(_name, _relation, FLOATS)


@vector(over=(F16, F32, F64), flushes=False)
@vector("v_cmpx_class_{}", over=(F16, F32, F64), flushes=False, sets_exec=True)
def v_cmp_class(a: T, classes: U32) -> Mask:
    """Bits 0 and 1 of `classes` are signalling and quiet NaN; 2 to 9 run from -infinity to +infinity."""
    raw, top = bits(a), 8 * a.itemsize - 1
    normal = 1 << FRACTION_BITS[a.itemsize]
    infinity = (1 << top) - normal
    size = raw & (1 << top) - 1
    rank = (size > 0).astype(np.uint8) + (size >= normal) + (size >= infinity)  # zero, denormal, normal, infinite
    number = (rank ^ -(raw >> top).astype(np.uint8)) + 6
    is_nan = size > infinity
    if np.count_nonzero(is_nan):
        number = np.where(is_nan, size >= infinity + normal // 2, number)
    return classes >> number & 1 != 0
