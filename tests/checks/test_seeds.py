import time

import pytest

import hsaref

TICKETS = """kernel void test(global int *order, global int *next, int first) {
    if (get_local_id(0) % 64 == 0) order[atomic_inc(next)] = first + get_global_id(0) / 64;
}"""


def order(machine, groups=1, waves=1, queues=1, packets=1, pause=0.0):
    """In which the waves of some unordered dispatches draw tickets."""
    kernel, each = machine.kernel(TICKETS), groups * waves
    drawn, counter = machine.gpu.zeros(each * queues * packets, "i4"), machine.gpu.zeros(1, "i4")
    dispatches = []
    for queue in [machine.gpu.create_queue() for _ in range(queues)]:
        for _ in range(packets):
            arguments = [drawn, counter, each * len(dispatches)]
            dispatches.append(queue.dispatch(kernel, 64 * each, 64 * waves, arguments, barrier=False))
            time.sleep(pause)
    for dispatch in dispatches:
        dispatch.wait()
    return tuple(drawn.numpy().tolist())


@pytest.mark.parametrize("what", ["groups", "waves", "queues", "packets"])
def test_seeds_reach_every_order(machines, what):
    assert len({order(machines(seed=seed), **{what: 3}) for seed in range(60)}) == 6


def test_a_seed_replays_whatever_the_timing(machines):
    shape = {"groups": 5, "waves": 4, "queues": 2, "packets": 2}
    first = order(machines(seed=7), **shape)
    assert sorted(first) == list(range(80))
    assert order(machines(seed=7), **shape, pause=0.03) == first != order(machines(seed=8), **shape)


def test_a_seed_replays_however_hot_the_code(machines):
    """Observers take the engine's plain way, and a hot loop of one block otherwise takes a quicker one."""
    loop_then_draw = """
        s_mov_b32 s6, 60
        again:
        s_sub_u32 s6, s6, 1
        s_cbranch_scc0 again
        s_mov_b64 exec, 1
        v_mov_b32 v2, 4
        global_atomic_add v3, v1, v2, s[4:5] sc0
        v_mov_b32 v2, s2
        s_waitcnt 0
        global_store_dword v3, v2, s[4:5] offset:4
    """

    def drawn(seed, checks):
        machine = machines(seed=seed, checks=checks, target="gfx942")
        kernel, tickets = machine.assemble(loop_then_draw), [machine.gpu.zeros(9, "i4") for _ in range(6)]
        for each in tickets:
            machine.run(kernel, 64 * 8, 64, each)
        return [each.numpy().tolist() for each in tickets]

    for seed in range(3):
        assert drawn(seed, "default") == drawn(seed, "all")


def test_workgroups_that_wait_for_the_one_before_still_end(machines):
    source = """kernel void test(global int *done) {
        int g = get_group_id(0);
        if (g % 1000 == 1) while (!__atomic_load_n(done + g - 1, __ATOMIC_ACQUIRE));
        __atomic_store_n(done + g, 1, __ATOMIC_RELEASE);
    }"""
    for seed in range(3):
        machine = machines(seed=seed, checks="default")
        done = machine.gpu.zeros(30_000, "i4")
        machine.run(source, 64 * 30_000, 64, done)
        assert done.numpy().all()


def test_a_seed_is_an_integer():
    with pytest.raises(hsaref.Error, match="a seed is an integer"):
        hsaref.open("sim", seed="7")
