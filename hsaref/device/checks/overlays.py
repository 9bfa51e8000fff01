"""Arrays that are laid out like some memory, and say something about each of its bytes."""

from __future__ import annotations

import copy
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hsaref.device.events import Access
from hsaref.device.waves.lanes import UNSIGNED
from hsaref.device.waves.spans import AnySpan

Bytes: TypeAlias = NDArray[np.uint8]


def over(access: Access, array: NDArray[Any]) -> AnySpan:
    """The access's lanes and addresses, in another array."""
    other = copy.copy(access.span)
    setattr(other, "words" if access.space == "scratch" else "data", array)
    return other


def _piece(access: Access) -> int:
    return 8 if access.size % 8 == 0 and access.span.aligned(8) else min(access.size & -access.size, 4)


def has_bits(access: Access, span: AnySpan) -> bool:
    piece = _piece(access)
    return any(np.count_nonzero(span.load(UNSIGNED[piece], at)) for at in range(0, access.size, piece))


def store_bits(access: Access, span: AnySpan, bits: Bytes | None) -> None:
    """`bits` is [lane, byte], or None for zeros."""
    piece = _piece(access)
    for at in range(0, access.size, piece):
        dtype = UNSIGNED[piece]
        span.store(np.zeros((), dtype) if bits is None else bits.view(dtype)[:, at // piece].reshape(access.shape), at)
