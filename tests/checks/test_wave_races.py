import tracemalloc

import numpy as np
import pytest

import hsaref
from tests.checks.support import TARGETS, fault, mnemonics

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
PRELUDE = """
#define LOAD(p, order, scope) __scoped_atomic_load_n(p, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define STORE(p, x, order, scope) __scoped_atomic_store_n(p, x, __ATOMIC_##order, __MEMORY_SCOPE_##scope)
#define ADD(p, x, order) __scoped_atomic_fetch_add(p, x, __ATOMIC_##order, __MEMORY_SCOPE_DEVICE)
kernel void test(global int *x, global int *flag) {
    local int s[256];
    int i = get_local_id(0), g = get_group_id(0), n = get_global_id(0);
"""


def run(machine, body, groups=2, **options):
    x = machine.gpu.zeros(max(1024, groups * 128), "i4")
    machine.run(PRELUDE + body + "}", 128 * groups, 128, x, machine.gpu.zeros(8, "i4"), **options)
    return x.numpy()


@pytest.mark.parametrize("seed", [None, *range(8)])
def test_a_swap_through_lds_without_its_barrier(machines, seed):
    error = fault("lds-race", run, machines(seed=seed), "s[i] = i; x[n] = s[i ^ 64];")
    assert sorted(mnemonics(error)) == ["ds_read_b32", "ds_write_b32"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("lds-race", f"s[i] = i; {BARRIER} x[n] = s[i ^ 64]; s[i] = 0; {BARRIER} x[n] += s[5];"),
        ("lds-race", f"s[i & 63] = i; {BARRIER} x[n] = s[i & 31];"),
        ("lds-race", f"s[i] = 0; {BARRIER} atomic_inc(s + i % 7); x[n] = s[i];"),
        ("lds-race", f"if (!i) s[0] = 0; x[n] = atomic_inc(s); {BARRIER} x[n] += s[0];"),
        ("global-race", "x[0] += 1;"),
        ("global-race", "x[i] = g + 1;"),
        ("global-race", "x[64 * g + i % 64] += 1;"),
        ("global-race", "int v = flag[g]; if (!i) flag[g] = v + 1; x[n] = v;"),
        ("global-race", f"x[n] = n; {BARRIER} x[512 + n] = x[n ^ 128];"),
        ("global-race", "x[n] = x[n + 1] + 1;"),
        ("global-race", "if (!n) x[0] = 5; atomic_inc(x);"),
        ("global-race", "if (n == 0) x[0] = -1; if (n == 200) ((global char *)x)[3] = 1;"),
    ],
)
def test_races(machines, target, kind, body):
    error = fault(kind, run, machines(target=target), body)
    assert error.report.place.source
    assert error.report.other.source


def test_a_race_between_workgroups_that_never_run_together(m):
    error = fault("global-race", run, m, "if (g == 0) x[n] = x[128 * 4999 + i]; if (g == 4999) x[n] = 1;", groups=5000)
    assert "of workgroup (0, 0, 0)" in str(error)


MESSAGE = """if (g == 1) {{ x[i] = i; {barrier} if (!i) STORE(flag, 1, {}, DEVICE); }}
    else {{ if (!i) while (!LOAD(flag, {}, DEVICE)); {barrier} x[128 + i] = x[127 - i]; }}"""
CORRECT = {
    "barrier": f"s[i] = i; {BARRIER} x[n] = s[i ^ 64]; {BARRIER} s[i] = x[n ^ 64]; {BARRIER} x[512 + n] = s[127 - i];",
    "lockstep": "volatile local int *v = s; v[i] = i; x[n] = v[i ^ 1];",
    "spare loads": 'int v = ((volatile global int *)flag)[0] + x[64 * g + i % 64]; __asm__ volatile("" :: "v"(v));'
    "if (i < 64) x[64 * g + i] = v + 1;",
    "same value": "x[0] = 7; s[flag[0]] = 3; x[n + 1] = s[flag[1]];",
    "bytes": "((global char *)x)[i % 64 * 4 + n / 64] = n;",
    "atomics": f"s[i] = 0; {BARRIER} atomic_inc(s + i % 7); {BARRIER} atomic_add(x + i, s[i]);",
    "cas loop": "__scoped_atomic_fetch_max((global float *)x + i % 2, n, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);",
    "message": MESSAGE.format("RELEASE", "ACQUIRE", barrier=BARRIER),
    "last group": f"""x[n] = n; {BARRIER} if (!i) s[0] = ADD(flag, 1, ACQ_REL); {BARRIER}
        if (s[0] == 1) {{ x[512 + i] = x[i] + x[128 + i]; if (!i) *flag = 0; }}""",
    "lock": """if (i % 64 == 0) {
        while (__scoped_atomic_exchange_n(flag, 1, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_DEVICE));
        x[0] += 1; STORE(flag, 0, RELEASE, DEVICE); }""",
    "last wave": f"""if (!i) s[255] = 0; {BARRIER} s[i] = i; int ticket = 0;
        if (i % 64 == 0) ticket = __scoped_atomic_fetch_add(s + 255, 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_WRKGRP);
        if (sub_group_broadcast(ticket, 0) == 1) x[n] = s[i ^ 64];""",
    "flag in lds": f"""if (!i) s[255] = 0; {BARRIER}
        if (i >= 64) {{ s[i] = i; STORE(s + 255, 1, RELEASE, WRKGRP); }}
        __builtin_amdgcn_wave_barrier();
        if (i < 64) {{ while (!LOAD(s + 255, ACQUIRE, WRKGRP)); x[n] = s[i + 64]; }}""",
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_in_any_order(machines, name, target):
    for seed in (None, 1, 2, 3):
        run(machines(target=target, seed=seed), CORRECT[name])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", ["barrier", "cas loop", "message", "last group", "lock"])
def test_correct_code_unoptimised(machines, name, target):
    run(machines(target=target), CORRECT[name], optimization=0)


@pytest.mark.parametrize(
    ("target", "orders"),
    [("gfx942", ("RELAXED", "ACQUIRE")), ("gfx942", ("RELEASE", "RELAXED")), ("gfx90a", ("RELEASE", "RELAXED"))],
)
def test_relaxed_atomics_order_nothing(machines, target, orders):
    fault("global-race", run, machines(target=target), MESSAGE.format(*orders, barrier=BARRIER))


def test_findings_can_be_collected_and_suppressed(machines):
    body = "for (int k = 0; k < flag[0] + 3; k++) x[0] += k; s[i] = i; x[n + 1] = s[i ^ 64];"
    machine = machines(collect=True)
    run(machine, body)
    count = len(machine.rt.findings)
    assert {report.kind for report in machine.rt.findings} == {"global-race", "lds-race"}
    assert count < 8
    run(machines(suppress=[("global-race", "te*"), "lds-race"]), body)
    fault("lds-race", run, machines(suppress=["global-race", ("lds-race", "other")]), body)
    with pytest.raises(hsaref.Error, match="'trap' is no kind of finding that can be suppressed"):
        machines(suppress=["trap"])


def test_shadow_memory_follows_what_is_touched(m):
    huge = m.gpu.empty(1 << 31, "i4")
    kernel = m.kernel("kernel void test(global int *x) { x[get_global_id(0) << 23] = 1; }")
    tracemalloc.start()
    try:
        m.run(kernel, 256, 128, huge)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64 << 20
    assert huge[255 << 23] == 1
    assert huge[5] != np.int32(0)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (
            "lds-race",
            f"for (;;) {{ if (!i) s[0] = atomic_inc(flag); {BARRIER} "
            "int j = s[0]; if (j > 4) break; x[128 * j + i] = j; }",
        ),
        (
            "global-race",
            f"x[n] = n; if (!i) s[0] = ADD(flag, 1, ACQ_REL); {BARRIER} if (s[0] == 1) x[512 + i] = x[i] + x[128 + i];",
        ),
    ],
)
def test_an_atomic_does_not_stand_in_for_a_barrier(m, kind, body):
    fault(kind, run, m, body)
