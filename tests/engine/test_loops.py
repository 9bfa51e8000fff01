"""A long loop computes what numpy does."""

import numpy as np
import pytest

import hsaref

ROUNDS = 800
# Registers are read as one type and written as another, alone and in pairs, under an EXEC that keeps changing.
SOURCE = """
kernel void churn(global ulong *out, uint rounds) {
  uint x = get_global_id(0), scalar = get_group_id(0);
  ulong wide = x;
  for (uint k = 0; k < rounds; k++) {
    scalar = scalar * 5 + (k > 7 ? k : 3);
    x = as_uint(as_float(x & 0x7fffff | 0x3f800000) * 1.5f) + scalar;
    if (x & 4) wide = wide * 3 + x;
    x ^= wide >> 32;
  }
  out[get_global_id(0)] = wide + x;
}
"""


@pytest.mark.parametrize("groups", [1, 3])
def test_a_hot_loop(groups):
    x = np.arange(groups * 64, dtype="u4")
    scalar, wide, rounds = x // 64, x.astype("u8"), ROUNDS
    for k in range(rounds):
        scalar = scalar * 5 + (k if k > 7 else 3)
        x = ((x & 0x7FFFFF | 0x3F800000).view("f4") * 1.5).view("u4") + scalar
        wide = np.where(x & 4, wide * 3 + x, wide)
        x ^= (wide >> 32).astype("u4")

    with hsaref.open("sim") as runtime:
        gpu = runtime.gpus[0]
        kernel, out = gpu.load(hsaref.compile(SOURCE, language="opencl")).kernel("churn"), gpu.zeros(len(x), "u8")
        gpu.create_queue().dispatch(kernel, len(x), 64, [out, rounds]).wait()
        assert (out.numpy() == wide + x).all()
