"""What a kernel does often stays in native code, however unusual it is."""

import time

import numpy as np
import pytest

from hsaref.device.gpu import REAL_TIME_HERTZ
from hsaref.device.native.translation import OFTEN
from hsaref.device.reference.runner import ReferenceRunner
from tests.checks.support import Machine, fault

GROUPS = 4 * OFTEN
DATA = np.arange(1, 257, dtype="u4")
LANES = np.arange(64)
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)\n"
# The results go to the buffer's last quarter.
KEEP = WAIT + "global_store_dword v1, v{}, s[4:5] offset:768\n"
RESOURCE = "s_mov_b32 s8, s4\ns_or_b32 s9, s5, {:#x}\ns_mov_b32 s10, {}\ns_mov_b32 s11, {:#x}\n"
ODD_LANES = "v_and_b32 v2, 1, v0\nv_cmp_eq_u32 vcc, 1, v2\n"
FAR = "ds_write_b32 v1, v0\nv_mov_b32 v3, 0xf00000\n" + ODD_LANES + "v_cndmask_b32 v3, v1, v3, vcc\n"


@pytest.fixture
def machine():
    machine = Machine(checks="default", engine="native")
    yield machine
    machine.rt.close()


@pytest.fixture
def detours(monkeypatch):
    """The instructions that were left to the reference engine, which must never take over."""
    made, run_inside = [], ReferenceRunner.run_inside
    monkeypatch.setattr(ReferenceRunner, "run", lambda *_: pytest.fail("the reference engine took over"))
    monkeypatch.setattr(ReferenceRunner, "run_inside", lambda *each: made.append(each[3]) or run_inside(*each))
    return made


def run(machine, body, groups=GROUPS):
    buffer = machine.gpu.to_device(DATA)
    machine.run(machine.assemble(body, lds=256), 64 * groups, 64, buffer)
    return buffer.numpy()[192:]


RARE = {
    "far beyond LDS": (
        FAR + "ds_write_b32 v3, v1\nds_read_b32 v2, v3\n" + KEEP.format(2),
        np.where(LANES % 2, 0, 4 * LANES),
    ),
    "across a buffer's end": (
        RESOURCE.format(0, 100, 0x20000) + "buffer_load_dwordx2 v[2:3], v1, s[8:11], 0 offen\n" + WAIT
        + "v_add_u32 v2, v2, v3\n" + KEEP.format(2),
        np.where(LANES < 25, LANES + 1, 0) + np.where(LANES < 24, LANES + 2, 0),
    ),
    "a buffer that adds the lane": (
        RESOURCE.format(8 << 16, 64, 1 << 23) + "buffer_load_dword v2, off, s[8:11], 0\n" + KEEP.format(2),
        2 * LANES + 1,
    ),
    "two apertures": (
        "ds_write_b32 v1, v1\ns_mov_b64 s[8:9], src_shared_base\nv_mov_b32 v6, s4\nv_mov_b32 v7, s5\n"
        "v_mov_b32 v8, s9\n" + ODD_LANES + "v_cndmask_b32 v6, v6, v1, vcc\nv_cndmask_b32 v7, v7, v8, vcc\n"
        + WAIT + "flat_load_dword v2, v[6:7]\n" + KEEP.format(2),
        np.where(LANES % 2, 4 * LANES, 1),
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", RARE)
def test_a_rare_way_is_learnt(machine, detours, case):
    body, wanted = RARE[case]
    np.testing.assert_array_equal(run(machine, body), wanted)
    assert len(detours) <= 2 * OFTEN + 2


WIDENED = "s_load_dwordx4 s[8:11], s[4:5], 0\n" + WAIT + "s_cmp_eq_u32 s10, 3\ns_cbranch_scc1 1f\ns_trap 2\n1:\n"


def test_a_widened_scalar_load_is_learnt(machine, detours):
    machine.run(machine.assemble(WIDENED), 64 * GROUPS, 64, machine.gpu.to_device(DATA[:3]))
    assert len(detours) <= OFTEN + 1


def test_a_shorter_allocation_is_still_reported(machine):
    kernel = machine.assemble(WIDENED)
    machine.run(kernel, 64 * GROUPS, 64, machine.gpu.to_device(DATA[:3]))
    fault("out-of-bounds", machine.run, kernel, 64, 64, machine.gpu.to_device(DATA[:2]))


def test_a_wild_address_is_still_reported(machine):
    in_last_round = "s_cmp_eq_u32 s6, 1\ns_cselect_b32 s7, 1, 0\ns_lshl_b32 s7, s7, 24\nv_add_u32 v4, s7, v3\n"
    loop = "s_sub_u32 s6, s6, 1\ns_cmp_lg_u32 s6, 0\ns_cbranch_scc1 1b\n"
    body = FAR + f"s_mov_b32 s6, {GROUPS}\n1:\n" + in_last_round + "ds_write_b32 v4, v0\n" + WAIT + loop
    fault("out-of-bounds", run, machine, body, groups=1)


def test_the_clock_is_the_hosts(machine, detours):
    before = time.monotonic()
    read = "s_memrealtime s[8:9]\n" + WAIT + "v_mov_b32 v2, s8\nv_mov_b32 v3, s9\n"
    words = run(machine, read + "v_mov_b32 v1, 0\nglobal_store_dwordx2 v1, v[2:3], s[4:5] offset:768\n", groups=1)
    assert before <= words.view("u8")[0] / REAL_TIME_HERTZ <= time.monotonic()
    assert not detours


def test_a_wave_knows_its_place(machine, detours):
    """The workgroups go to the compute units in turn, and the last has the last word."""
    words = run(machine, "s_getreg_b32 s8, hwreg(HW_REG_HW_ID, 8, 4)\nv_mov_b32 v2, s8\n" + KEEP.format(2), groups=6)
    assert words[0] == 5
    assert not detours
