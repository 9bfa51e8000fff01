"""The processor's atomics, for memory that the GPUs share with ROCr's and the program's threads."""

import ctypes
from ctypes import c_bool, c_int, c_void_p

from hsaref.rocr.library import atomic

_WORDS = {4: ctypes.c_uint32, 8: ctypes.c_uint64}
_SEQ_CST = 5


def add(address: int, size: int, amount: int) -> int:
    word = _WORDS[size]
    return int(atomic(f"fetch_add_{size}", word, c_void_p, word, c_int)(address, amount, _SEQ_CST))


def compare_exchange(address: int, size: int, expected: int, new: int) -> bool:
    word = _WORDS[size]
    exchange = atomic(f"compare_exchange_{size}", c_bool, c_void_p, c_void_p, word, c_int, c_int)
    return bool(exchange(address, ctypes.byref(word(expected)), new, _SEQ_CST, _SEQ_CST))
