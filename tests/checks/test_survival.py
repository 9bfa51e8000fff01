"""Mistakes that a GPU survives: each is raised, or is told once while the kernel goes on as it would there."""

import numpy as np
import pytest

from hsaref.device.memory import Region
from tests.checks.support import TARGETS, fault
from tests.checks.test_overruns import FILL, NEXT, READ_NEXT, STORE, WAIT, run

READ_BACK = f"ds_read_b32 v2, v1{WAIT}{STORE}"
OWN = list(range(1, 65))
# The code, the size of LDS, the kind of mistake, the instructions to blame, and what a GPU leaves in the buffer.
CASES = {
    "a used LDS read gives 0": (READ_NEXT + STORE, 256, "out-of-bounds", ["ds_read_b32"], [*NEXT, 0]),
    "an LDS write beyond the granule is dropped": (
        f"{FILL}ds_write_b32 v1, v3 offset:2564\nds_read_b32 v2, v1 offset:2564{WAIT}{STORE}",
        256,
        "out-of-bounds",
        ["ds_write_b32", "ds_read_b32"],
        [0] * 64,
    ),
    "the rest of the granule holds data": (
        f"v_add_u32 v3, 1, v0\nds_write_b32 v1, v3\n{READ_BACK}",
        130,
        "out-of-bounds",
        ["ds_write_b32", "ds_read_b32"],
        OWN,
    ),
    "the lanes in range still write": (
        f"{FILL}v_add_u32 v4, -4, v1\nds_write_b32 v4, v3\n{READ_BACK}",
        256,
        "out-of-bounds",
        ["ds_write_b32"],
        [*NEXT, 64],
    ),
    "an LDS atomic returns 0": (
        f"{FILL}v_add_u32 v4, -4, v1\nds_add_rtn_u32 v2, v4, v3{WAIT}{STORE}",
        256,
        "out-of-bounds",
        ["ds_add_rtn_u32"],
        list(range(64)),
    ),
    "the half of an exchange that is in range happens once": (
        f"{FILL}ds_wrxchg2st64_rtn_b32 v[2:3], v1, v0, v0 offset1:20{WAIT}{STORE}",
        256,
        "out-of-bounds",
        ["ds_wrxchg2st64_rtn_b32"],
        OWN,
    ),
    "a loop is told of once": (
        f"{FILL}s_mov_b32 s8, 500\n1: ds_write_b32 v1, v0 offset:4096\ns_sub_u32 s8, s8, 1\n"
        f"s_cbranch_scc0 1b\n{READ_BACK}",
        256,
        "out-of-bounds",
        ["ds_write_b32"],
        OWN,
    ),
    "one load's use does not hide another's": (
        f"{FILL}ds_read_b32 v5, v1 offset:8\nds_read_b32 v2, v1 offset:4{WAIT}v_cmpx_gt_u32 vcc, 1000, v5{STORE}",
        256,
        "out-of-bounds",
        ["ds_read_b32", "ds_read_b32"],
        [*NEXT, 0],
    ),
    "a source out of range is v0": ("v_add_u32 v2, 1, v99" + STORE, 0, "register-out-of-range", ["v_add_u32"], OWN),
    "a result out of range makes it do nothing": (
        "s_mov_b64 vcc, -1\nv_add_co_u32 v99, vcc, 1, v0\nv_addc_co_u32 v2, vcc, 0, v0, vcc" + STORE,
        0,
        "register-out-of-range",
        ["v_add_co_u32"],
        OWN,
    ),
    "an index beyond the SGPRs reads s0": (
        "s_mov_b32 s0, 7\ns_mov_b32 m0, 200\ns_nop 0\ns_movrels_b32 s8, s4\nv_mov_b32 v2, s8" + STORE,
        0,
        "register-out-of-range",
        ["s_movrels_b32"],
        [7] * 64,
    ),
}


@pytest.mark.parametrize("checks", ["default", "all"])
@pytest.mark.parametrize("case", CASES)
def test_raised_collected_or_suppressed(machines, case, checks):
    body, lds, kind, blamed, expected = CASES[case]
    fault(kind, run, machines(checks=checks), body, lds)
    collecting, suppressing = machines(checks=checks, collect=True), machines(checks=checks, suppress=[kind])
    kernel = collecting.assemble(body, lds)
    for _ in range(2):
        x = collecting.gpu.zeros(64, "u4")
        collecting.run(kernel, 64, 64, x)
        assert x.numpy().tolist() == expected
    found = [(each.kind, each.place.instruction.split()[0].removesuffix("_e32")) for each in collecting.rt.findings]
    assert found == [(kind, name) for name in blamed]
    assert run(suppressing, body, lds) == expected
    assert not suppressing.rt.findings


@pytest.mark.parametrize("checks", ["default", "all"])
@pytest.mark.parametrize("target", TARGETS)
def test_a_scratch_overrun_leaves_the_other_lanes_alone(machines, target, checks):
    m = machines(target=target, checks=checks, collect=True)
    source = """kernel void test(global int *x) {
        volatile int own[50];
        int i = get_global_id(0);
        own[x[i]] = i + 1;
        x[i] = own[x[i]];
    }"""
    x = m.gpu.to_device(np.int32([49, 600, 3, -600] * 48))
    m.run(source, 192, 64, x)
    assert x.numpy().tolist() == [0 if i % 2 else i + 1 for i in range(192)]
    assert [("scratch" in each.cause, each.cause.split()[1]) for each in m.rt.findings] == [
        (True, "write"),
        (True, "read"),
    ]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("out-of-bounds", "global_store_dword v1, v0, s[4:5] offset:4"),
        ("out-of-bounds", "v_mov_b32 v2, 0\nv_mov_b32 v3, 0\nglobal_load_dword v2, v[2:3], off"),
        ("misaligned", "v_mov_b32 v2, 2\nds_add_u32 v2, v0"),
        ("trap", "s_trap 2"),
    ],
)
def test_what_stops_a_gpu_cannot_be_collected(machines, kind, body):
    m = machines(collect=True)
    fault(kind, run, m, body)


@pytest.fixture
def page(machines):
    """A machine with a mapped page. It holds two allocations of 64 dwords, at dwords 256 and 384, as ROCr's may."""
    m, start, words = machines(collect=True), 0x7000_0000_0000, np.arange(1024, dtype="u4")
    whole = Region(start, words.view("u1"))
    for first in (1024, 1536):
        m.rt.memory.map(Region(start + first, whole.data[first : first + 256], surroundings=whole))
    return m, start, words


def test_a_global_overrun_that_stays_in_mapped_memory(page):
    m, start, words = page
    source = """kernel void test(global uint *x, global uint *out) {
        int i = get_global_id(0);
        out[i] = x[i];
        x[i] = 5000 + i;
        atomic_inc(x + 900);
    }"""
    out = m.gpu.zeros(512, "u4")
    m.run(source, 512, 256, np.uint64(start + 400), out)
    assert out.numpy().tolist() == list(range(100, 612))
    assert words.tolist() == [*range(100), *range(5000, 5512), *range(612, 1000), 1512, *range(1001, 1024)]
    assert [each.cause.split()[1] for each in m.rt.findings] == ["read", "write", "atomic"]
    assert "624 bytes before the 256-byte buffer" in m.rt.findings[0].cause


def test_a_global_overrun_that_leaves_it(page):
    m, start, words = page
    kernel = m.kernel("kernel void test(global uint *x) { x[get_global_id(0)] = 1; }")
    m.run(kernel, 64, 64, np.uint64(start + 4096 - 256))
    assert (words[-64:] == 1).all()
    error = fault("out-of-bounds", m.run, kernel, 64, 64, np.uint64(start + 4096 - 255))
    assert (error.report.lane, error.report.address) == (63, start + 4093)
