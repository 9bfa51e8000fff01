"""A NaN result is the first source that is a NaN, made quiet; or if none is, the negative quiet NaN with no payload."""

import itertools

import numpy as np
import pytest

from conformance.instructions.harness import Case

FRACTION_BITS = {2: 10, 4: 23, 8: 52}
OPERATIONS = {"add": (2, np.add), "mul": (2, np.multiply), "fma": (3, lambda a, b, c: a * b + c)}


def by_the_rule(operation, size):
    """Every combination of some special values, as [source, lane]; and the bits of each result."""
    floats, bits, (count, function) = np.dtype(f"f{size}"), np.dtype(f"u{size}"), OPERATIONS[operation]
    quiet, sign = 1 << FRACTION_BITS[size] - 1, 1 << 8 * size - 1
    infinity = sign - 2 * quiet
    numbers = np.array([1.5, 0, np.inf, -np.inf], floats).view(bits).tolist()
    nans = [infinity | 1, sign | infinity | 2, infinity | quiet | 3, sign | infinity | quiet | 4]
    sources = np.array(list(itertools.product(numbers + nans, repeat=count)), bits).T
    with np.errstate(invalid="ignore"):
        results = function(*sources.view(floats))
    expected = np.where(np.isnan(results), bits.type(sign | infinity | quiet), results.view(bits))
    for source in sources[::-1]:
        expected = np.where(np.isnan(source.view(floats)), source | quiet, expected)
    return sources, expected


@pytest.mark.parametrize("size", FRACTION_BITS)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_at_any_grid_size(either, operation, size):
    sources, expected = by_the_rule(operation, size)
    result, *names = [f"v[{at}:{at + 1}]" if size == 8 else f"v{at}" for at in range(0, 2 * len(sources) + 2, 2)]
    source = f"v_{operation}_f{8 * size} {result}, {', '.join(names)}"
    orders = [np.resize(np.random.default_rng(waves).permutation(len(expected)), (waves, 64)) for waves in (1, 8, 300)]
    cases = [
        Case(
            source,
            {name: each[order].astype(f"u{max(size, 4)}") for name, each in zip(names, sources, strict=True)},
            [result],
        )
        for order in orders
    ]
    for order, found in zip(orders, either.run(cases), strict=True):
        np.testing.assert_array_equal(found[result].astype(expected.dtype), expected[order])
