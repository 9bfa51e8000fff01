"""The FMA leaves out steps that no lane needs. So each hard case runs alone here, where no other lane asks for them."""

import itertools
import random

import numpy as np
import pytest

from conformance.instructions import float_model as model
from conformance.instructions.float_model import F32, F64
from conformance.instructions.test_float_arithmetic import tie_rows
from hsaref.device.vocabulary.values import fma
from tests.checks.support import Machine


def slight_products(kind, generator):
    """Products about as large as half of the sum's last place, and ones that cancel the rest."""
    for _ in range(400):
        a, c = model.moderate(kind, generator), model.moderate(kind, generator)
        halves = generator.choice([1, -1, 3, 1025])
        yield a, kind.round(halves * kind.last_place(c) / 2 / a), c
        yield a, kind.round(-c / a), c


def by_powers_of_two(kind, generator):
    for _ in range(400):
        scale = generator.choice([1, kind.least_normal, kind.greatest / 32])
        b, c = (kind.round(model.moderate(kind, generator) * scale) for _ in range(2))
        yield 2.0 ** generator.randrange(-kind.precision - 8, 4), b, c


@pytest.mark.parametrize("kind", [F32, F64], ids=lambda kind: kind.name)
@pytest.mark.parametrize("shapes", [[(), (), ()], [(), (2, 64), (2, 1)], [(1, 64), (2, 1), (2, 64)]])
def test_each_case_alone(kind, shapes):
    generator, dtype = random.Random(0), f"f{kind.width // 8}"
    rows = [*tie_rows(kind), *slight_products(kind, generator), *by_powers_of_two(kind, generator)]
    rows += itertools.product(model.corners(kind), repeat=3)
    rows += [[model.anything(kind, generator) for _ in range(3)] for _ in range(1000)]
    for row in rows:
        with np.errstate(all="ignore"):
            found = fma(*(np.full(shape, number, dtype) for shape, number in zip(shapes, row, strict=True)))
        expected = kind.round(model.fma(*row))
        if expected != expected:
            assert np.isnan(found).all(), row
        else:
            assert (found.view(f"u{found.itemsize}") == kind.bits(expected)).all(), row


@pytest.mark.parametrize("name", ["v_fma_f64", "v_div_fmas_f64"])
def test_many_waves_with_no_lane_active(name):
    """Compilers leave out the branch around a short `if`, so its body runs even where no lane takes it."""
    body = f"""
        v_cvt_f64_u32 v[2:3], v0
        s_mov_b64 exec, 0
        {name} v[2:3], v[2:3], 2.0, v[2:3]
        s_mov_b64 exec, -1
        v_cvt_u32_f64 v2, v[2:3]
        global_store_dword v1, v2, s[4:5]
    """
    machine = Machine(checks="default", target="gfx942")
    with machine.rt:
        out = machine.gpu.zeros(1024, "u4")
        machine.run(machine.assemble(body), 1024, 1024, out)
        assert (out.numpy() == np.arange(1024)).all()
