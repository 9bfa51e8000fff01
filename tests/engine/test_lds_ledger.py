"""Native code follows the writes to LDS that are in flight, and comes to the reference engine's verdicts."""

import random

import pytest

from hsaref.device.reference.runner import ReferenceRunner
from tests.checks.support import Machine, fault, mnemonics

TO_LDS = "s_mov_b32 m0, {}\ns_nop 0\nglobal_load_lds_dword v1, s[4:5]\n"
OTHER_WAVES = "v_xor_b32 v3, 256, v1\n"
FLAT_ADDRESS = "s_mov_b64 s[8:9], src_shared_base\nv_mov_b32 v6, v1\nv_mov_b32 v7, s9\n"


@pytest.fixture(scope="module")
def machines():
    opened = {name: Machine(checks="default", engine=name, collect=True) for name in ("native", "reference")}
    yield opened
    for machine in opened.values():
        machine.rt.close()


@pytest.fixture
def native():
    machine = Machine(checks="default", engine="native")
    yield machine
    machine.rt.close()


@pytest.fixture
def stays_native(monkeypatch):
    monkeypatch.setattr(ReferenceRunner, "run", lambda *_: pytest.fail("the reference engine took over"))


def run(machine, kernel, groups=1):
    kernel = machine.assemble(kernel, lds=2048) if isinstance(kernel, str) else kernel
    machine.run(kernel, 128 * groups, 128, machine.gpu.zeros(256, "i4"))


def test_double_buffering_stays_native(native, stays_native):
    def half(filled, read):
        return TO_LDS.format(filled) + f"s_waitcnt vmcnt(1) lgkmcnt(0)\ns_barrier\nds_read_b32 v2, v1 offset:{read}\n"

    loop = "s_mov_b32 s6, 100\n1:\n{}s_sub_u32 s6, s6, 1\ns_cmp_lg_u32 s6, 0\ns_cbranch_scc1 1b\n"
    wait = "s_waitcnt lgkmcnt(0)\n"
    run(native, loop.format(half(1024, 0) + wait + half(0, 1024) + wait), groups=3)


def test_interleaved_bytes_stay_native(native, stays_native):
    run(native, OTHER_WAVES + "ds_write_b16 v1, v0\ns_barrier\nds_read_u16 v2, v3 offset:2\n")


def test_a_workgroup_inherits_nothing_in_flight(native, stays_native):
    run(native, OTHER_WAVES + "ds_read_b32 v2, v3\nds_write_b32 v1, v0\ns_barrier\n", groups=2)


def test_one_shared_byte_is_enough(native):
    body = OTHER_WAVES + "ds_write_b8 v1, v0 offset:3\ns_barrier\nds_read_b32 v2, v3\n"
    assert mnemonics(fault("missing-wait", run, native, body)) == ["ds_read_b32", "ds_write_b8"]


@pytest.mark.parametrize("engine", ["native", "reference"])
@pytest.mark.parametrize("before_the_end", ["", "s_barrier\n"])
def test_a_wave_that_has_ended_has_nothing_in_flight(machines, engine, before_the_end):
    machine, first_wave_ends = machines[engine], "v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccz 1f\ns_endpgm\n1:\n"
    known = len(machine.rt.findings)
    write = OTHER_WAVES + "ds_write_b32 v1, v0\n"
    run(machine, write + before_the_end + first_wave_ends + "s_barrier\nds_read_b32 v2, v3\n")
    assert len(machine.rt.findings) == known


def random_step(choose):
    address, offset = choose(["v1", "v3"]), choose([0, 512, 1024])
    return choose(
        [
            TO_LDS.format(offset + choose([0, 256])),
            f"ds_write_b32 {address}, v0 offset:{offset}\n",
            f"ds_write2st64_b32 {address}, v0, v0 offset0:{offset // 256} offset1:6\n",
            f"ds_add_u32 {address}, v0 offset:{offset}\n",
            f"flat_store_dword v[6:7], v0 offset:{offset}\n",
            f"ds_read_b32 v2, {address} offset:{offset}\n",
            "global_store_dword v1, v0, s[4:5]\n",
            f"s_waitcnt vmcnt({choose([0, 1, 2])})\n",
            f"s_waitcnt lgkmcnt({choose([0, 1, 2])})\n",
            "s_barrier\n",
            "s_barrier\n",
        ]
    )


def test_the_engines_find_the_same(machines):
    verdicts = []
    for seed in range(24):
        choose = random.Random(seed).choice
        body = OTHER_WAVES + FLAT_ADDRESS + "".join(random_step(choose) for _ in range(14))
        found = []
        for machine in machines.values():
            known = len(machine.rt.findings)
            run(machine, body)
            found.append({(each.place.offset, each.other.offset) for each in machine.rt.findings[known:]})
        assert found[0] == found[1], body
        verdicts.append(bool(found[0]))
    assert set(verdicts) == {False, True}
