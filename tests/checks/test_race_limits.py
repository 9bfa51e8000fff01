"""Races are found however much lies between the two accesses, and what cannot be judged is said."""

import random

import pytest

from hsaref import FenceScope
from hsaref.device.checks import histories, wave_races
from hsaref.device.checks.clocks import contains, union
from tests.checks.support import fault

SOURCE = """
kernel void put(global int *x, int at, int value) { x[at] = value; }
kernel void move(global int *x, int to, int from) { x[to] = x[from]; }
kernel void count(global int *x) { atomic_inc(x); }
kernel void comb(global int *x, int first) { x[first + 256 * get_global_id(0)] = first; }
"""


class Packets:
    def __init__(self, machine, size=1 << 14):
        # In a smaller ring, the host's wait for room would order the packets.
        self.queue = machine.gpu.create_queue(8192)
        self.kernel = machine.kernel(SOURCE, "put").executable.kernel
        self.x = machine.gpu.zeros(size, "i4")

    def __call__(self, name, *args, queue=None, grid=1, **options):
        return (queue or self.queue).dispatch(self.kernel(name), grid, grid, [self.x, *args], **options)

    def ends_in_a_race(self, *packet, **options):
        return str(fault("dispatch-race", lambda: self(*packet, **options).wait()))


@pytest.mark.parametrize(("count", "at"), [(31, 0), (32, 0), (33, 1), (64, 0), (300, 0), (300, 137), (4500, 3)])
def test_packets_far_apart(m, count, at):
    send = Packets(m)
    for place in range(count):
        send("put", place, 1, barrier=False)
    assert f"(packet {at} of queue" in send.ends_in_a_race("put", at, 2, barrier=False)


@pytest.mark.parametrize("same_place", [False, True])
def test_a_long_chain_against_another_queue(m, same_place):
    send, other = Packets(m), m.gpu.create_queue()
    first = send("move", 1, 0)
    for place in range(200):
        send("move", 1, 0) if same_place else send("put", 2 + place, 1)
    send("put", 999, 1, queue=other, after=[first]).wait()
    m.rt.scheduler.poll()
    send.ends_in_a_race("put", 0 if same_place else 7, 5, queue=other)


def test_the_host_may_use_only_what_it_has_waited_for(m):
    send = Packets(m)
    dispatches = [send("put", place, place) for place in range(4200)]
    dispatches[50].wait()
    assert send.x[50] == 50
    assert send.x[3] == 3
    fault("dispatch-race", lambda: (send.x[51], send.queue.wait_idle()))


def test_a_missing_fence_far_back(m):
    send = Packets(m)
    none = {"acquire": FenceScope.NONE, "release": FenceScope.NONE}
    packets = [send.queue.dispatch_packet(send.kernel("put"), 1, 1, [send.x, at, 1], **none) for at in range(100)]
    send.queue.submit(*packets)
    assert "no release fence" in send.ends_in_a_race("move", 200, 4)


@pytest.mark.parametrize("seed", [None, 1])
def test_many_correct_packets(machines, seed):
    send = Packets(machines(seed=seed))
    for round_ in range(3):
        for place in range(100):
            send("put", 2 + place, round_, barrier=not place)
            send("put", 1, round_, barrier=False)
            send("count", barrier=False)
    send("move", 200, 0).wait()
    assert send.x[200] == 300


def test_packets_too_scattered_to_tell_apart(m, monkeypatch):
    monkeypatch.setattr(histories, "MOST_RANGES", 500)
    send = Packets(m)
    for first in range(0, 200, 2):
        send("comb", first, grid=64, barrier=False)
    with pytest.warns(RuntimeWarning, match="may race with the 4-byte write by kernel comb.*Wait for the queue"):
        send("put", 0, 5, barrier=False).wait()


@pytest.mark.parametrize("races", [False, True])
def test_a_kernel_with_thousands_of_memory_instructions(m, races):
    loads = ".rept 9000\nglobal_load_dword v2, v1, s[4:5] offset:512\n.endr\ns_waitcnt vmcnt(0)\n"
    kernel = m.assemble(loads + ("v_mov_b32 v1, 0\n" if races else "") + "global_store_dword v1, v0, s[4:5]")
    x = m.gpu.zeros(256, "i4")
    if races:
        fault("global-race", m.run, kernel, 128, 128, x)
    else:
        m.run(kernel, 128, 128, x)
        assert x[127] == 127


def test_a_race_among_millions_of_waves(m):
    source = "kernel void test(global int *x) { if (get_group_id(0) % 4300000 == 0) *x = get_group_id(0); }"
    error = fault("global-race", m.run, source, 4_300_001, 1, m.gpu.zeros(1, "i4"))
    assert "(4300000, 0, 0)" in str(error)


@pytest.mark.parametrize(("limit", "words"), [("MOST_WAVES", "3 waves"), ("MOST_TIME", "3 memory instructions")])
def test_a_dispatch_past_a_limit_says_so(m, monkeypatch, limit, words):
    monkeypatch.setattr(wave_races, limit, 3)
    source = "kernel void test(volatile global int *x) { for (int k = 0; k < 9; k++) x[get_global_id(0)] = k; }"
    with pytest.warns(RuntimeWarning, match=f"kernel test has run more than {words}.*not checked for races"):
        m.run(source, 256, 128, m.gpu.zeros(256, "i4"))


def test_runs_of_operations_behave_as_sets():
    def runs(numbers):
        return tuple(n for n in range(13) if (n in numbers) != (n - 1 in numbers))

    rng = random.Random(0)
    for _ in range(2000):
        a, b = (set(rng.sample(range(12), rng.randrange(13))) for _ in range(2))
        assert union(runs(a), runs(b)) == runs(a | b)
        assert contains(runs(a), runs(b)) == (a >= b)
