"""Arithmetic that is put off gives what Python's integers do."""

import numpy as np
import pytest
from hsaref.device.waves.linear import Linear, LinearPair, linear_pair
from hsaref.device.waves.registers import vector_word

SHAPE = (3, 64)


def pairs(random):
    low = random.integers(0, 1 << int(random.choice([8, 31, 32])), SHAPE, np.uint32)
    sign, almost_zero = (low.view("i4") >> 31).view("u4"), np.zeros(SHAPE, "u4")
    almost_zero[1, 9] = 1
    highs = [np.array(0, "u4"), np.array(0xFFFF_FFFF, "u4"), sign, sign ^ almost_zero, almost_zero, 7 - almost_zero]
    return low, [*highs, np.full(SHAPE, 7, "u4"), random.integers(0, 1 << 32, SHAPE, np.uint32)][random.integers(8)]


@pytest.mark.parametrize("seed", range(3))
def test_random_sums_and_shifts(seed):
    random = np.random.default_rng(seed)
    for _ in range(300):
        low, high = pairs(random)
        value, expected = linear_pair(low, high, 0), high.astype(object) * (1 << 32) + low.astype(object)
        for _ in range(random.integers(5)):
            if random.integers(2):
                count = np.array(random.choice([1, 2, 3, 15, 33]), "u8")
                value, expected = value << count, expected << count.item()
            else:
                shape, size = [(), (), (3, 1)][random.integers(3)], int(random.choice([4, 32, 64]))
                term = np.asarray(random.integers(0, 1 << size, shape, np.uint64) << np.uint64(random.choice([0, 6])))
                value, expected = term + value, expected + term.astype(object)
        expected %= 1 << 64
        if type(value) is not Linear:
            assert (value == expected).all()
            continue
        pair = LinearPair(0, value)
        assert (vector_word(pair, 0) == expected % (1 << 32)).all()
        assert (vector_word(pair, 1) == expected >> 32).all()
        assert (pair.value == expected).all()
        pattern = value.pattern(Unpicked(), None)
        addresses = expected.astype("u8").view("i8")
        assert (pattern.low, pattern.high) == (addresses.min(), addresses.max())
        assert (pattern.addresses == addresses).all()
        assert all(
            pattern.is_aligned(size) == (expected % size == expected[0, 0] % size).all() for size in (2, 4, 8, 16)
        )


class Unpicked:
    """Stands for a batch whose lanes are all active."""

    def pick(self, value, lanes):
        return value
