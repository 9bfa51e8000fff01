"""The conversions between f16 and the wider floats, against numpy's own."""

import numpy as np
import pytest

from hsaref.device.instructions.float_bits import nearest, widened
from hsaref.device.vocabulary.values import F2

EVERY_HALF = np.arange(1 << 16, dtype="u2")


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def test_every_half_comes_back_with_the_same_bits_but_that_a_nan_is_quiet():
    wide = widened(EVERY_HALF.view("f2"))
    np.testing.assert_array_equal(wide, EVERY_HALF.view("f2").astype("f4"))
    expected = np.where(np.isnan(wide), EVERY_HALF | 0x200, EVERY_HALF)
    np.testing.assert_array_equal(nearest(wide, F2).view("u2"), expected)


@pytest.mark.parametrize("size", [4, 8])
def test_rounding_at_and_beside_every_tie(size):
    steps = np.append(EVERY_HALF[:0x7C00].view("f2").astype(f"f{size}"), np.array(65536, f"f{size}"))
    ties = (steps[:-1] + steps[1:]) / 2
    anything = np.random.default_rng(0).integers(0, 1 << 8 * size, 20_000, f"u{size}").view(f"f{size}")
    numbers = np.concatenate([ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), anything * 1])
    np.testing.assert_array_equal(nearest(numbers, F2).view("u2"), numbers.astype("f2").view("u2"))
