"""Register files give back what batches saved, however words and pairs overlap."""

import numpy as np
import pytest
from hsaref.device.waves.lanes import POISON
from hsaref.device.waves.registers import Pair, RegisterFile, Registers, scalar_word, vector_word

WAVES, SLOTS = 9, 5


@pytest.mark.parametrize("is_vector", [False, True])
def test_random_batches_against_plain_arrays(is_vector):
    random, lanes = np.random.default_rng(0), 64 if is_vector else 1
    file, expected = RegisterFile(WAVES, {}, is_vector), np.full((SLOTS, WAVES, lanes), POISON, "u4")
    word, seen = vector_word if is_vector else scalar_word, []
    for _ in range(1500):
        rows = np.sort(random.choice(WAVES, random.integers(1, WAVES + 1), replace=False))
        registers = Registers(file, None if len(rows) == WAVES else rows)
        for slot in random.permutation(SLOTS)[: random.integers(SLOTS + 1)].tolist():
            value = word(registers[slot], slot)
            assert (value == expected[slot, rows]).all()
            seen.append((value, expected[slot, rows]))
        for slot in random.integers(SLOTS - 1, size=random.integers(3)).tolist():
            value = np.empty((len(rows), lanes), "u8" if is_vector else "i8")
            value[...] = random.integers(-(2**63), 2**63, value.shape if random.integers(2) else 1)
            low, high = value.astype("u4"), (value >> 32).astype("u4")
            if random.integers(2):
                registers[slot] = registers[slot + 1] = Pair(slot, value)
                expected[slot + 1, rows] = high
            else:
                registers[slot] = low if is_vector else low.astype("i8")
            expected[slot, rows] = low
        registers.save()
    assert all((value == then).all() for value, then in seen), "a value was changed in place"
