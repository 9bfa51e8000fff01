"""What a stuck wait says, on every backend."""

import sys

import pytest

import hsaref
from hsaref import AgentDispatchPacket, BarrierAndPacket, BarrierOrPacket, BarrierValuePacket, Condition
from tests.tools_api.support import kernel, on_each_backend, sim


def stuck(waitable, timeout=0.1):
    with pytest.raises(hsaref.WaitTimeout) as caught:
        waitable.wait(timeout=timeout)
    return caught.value.hang, str(caught.value)


def reasons(hang):
    return [(stall.work.queue, stall.work.number, stall.reason) for stall in hang.stalls]


def links(hang):
    return [(link.waiter[:2], link.signal.handle, link.producer[:2]) for link in hang.cycle]


@on_each_backend
def test_a_cycle_over_two_gpus_and_a_copy(runtime):
    first, second = (gpu.create_queue() for gpu in runtime.gpus)
    x, y = (runtime.fine_grained_pool.zeros(64, "i4") for _ in range(2))
    line, computed = sys._getframe().f_lineno, runtime.create_signal(1)
    passed = runtime.create_signal(1)
    copied = runtime.copy_async(y, x, after=[computed])
    packet = first.dispatch_packet(kernel(first.agent, "twice"), 64, 64, [x], completion_signal=computed)
    first.submit(BarrierAndPacket([passed]), packet)
    second.submit(BarrierAndPacket([copied], completion_signal=passed))
    hang, text = stuck(computed)
    assert links(hang) == [
        ((first.id, 0), passed.handle, (second.id, 0)),
        ((second.id, 0), copied.handle, (None, 0)),
        ((None, 0), computed.handle, (first.id, 1)),
    ]
    assert reasons(hang) == [(first.id, 0, "dependency"), (second.id, 0, "dependency"), (None, 0, "dependency")]
    assert [stall.agent for stall in hang.stalls] == ["GPU 0", "GPU 1", None]
    assert f"packet 1 of queue {first.id} (kernel twice), which is behind packet 0" in text
    assert f"signal {computed.handle:#x}, made at {__file__}:{line}," in text
    passed.store(0)
    copied.wait()
    second.wait_idle()
    assert str(runtime.diagnose()) == "no work is unfinished"


@on_each_backend
def test_an_agent_dispatch_that_nobody_serves(runtime):
    soft, queue = runtime.create_soft_queue(), runtime.gpus[0].create_queue()
    served, done = runtime.create_signal(1), runtime.create_signal(1)
    soft.submit(AgentDispatchPacket(7, completion_signal=served))
    queue.submit(BarrierAndPacket([served], completion_signal=done))
    hang, text = stuck(done)
    assert reasons(hang) == [(queue.id, 0, "dependency"), (soft.id, 0, "unserved")]
    assert not hang.cycle
    assert "waits for the host to serve it (agent dispatch of function 7)" in text
    # As a GPU may, take the packet without completing it.
    soft.store_read_index(1)
    assert reasons(stuck(done)[0])[1] == (soft.id, 0, "taken")


@on_each_backend
def test_slots_announced_before_they_are_written(runtime):
    queue, done = runtime.gpus[0].create_queue(64), runtime.create_signal(1)
    for lap in range(2):
        first = queue.reserve(2)
        assert first == 63 * lap
        queue.write_packet(first + 1, BarrierAndPacket(completion_signal=done))
        queue.ring(first + 1)
        hang, text = stuck(done)
        assert reasons(hang) == [(queue.id, first, "unpublished")]
        assert f"packet {first} was reserved but has not been published; packets up to {first + 1}" in text
        queue.write_packet(first, BarrierAndPacket())
        queue.ring(first + 1)
        done.wait()
        done.store(1)
        queue.submit(*[BarrierAndPacket()] * 60)
        queue.wait_idle()


@on_each_backend
def test_a_kernel_that_is_still_running(runtime):
    gpu, flag = runtime.gpus[0], runtime.fine_grained_pool.zeros(1, "i4")
    queue = gpu.create_queue()
    queue.dispatch(kernel(gpu, "spin"), 128, 64, [flag])
    hang, text = stuck(queue.dispatch(kernel(gpu, "twice"), 1, 1, [flag]), 0.5)
    running, held = hang.stalls
    assert (running.work.what, held.work.what, held.reason) == ("kernel spin", "kernel twice", "barrier-bit")
    assert not hang.is_deadlock
    if runtime.name == "sim":
        ((waves, place, at_barrier),) = running.progress.waves
        assert (running.reason, waves, place.source.line, at_barrier) == ("running", 2, 6, False)
        assert f"PC {place.pc:#x}" in text
    else:
        assert running.reason == "unfinished"
    flag.fill(1)
    queue.wait_idle()


@on_each_backend
def test_a_doorbell_that_was_not_rung(runtime):
    queue, gate, done = runtime.gpus[0].create_queue(), runtime.create_signal(1), runtime.create_signal(1)
    queue.write_packet(queue.reserve(), BarrierAndPacket([gate], completion_signal=done))
    assert reasons(stuck(done)[0]) == [(queue.id, 0, "unannounced")]


def test_a_batch_rung_with_its_first_index_is_a_deadlock():
    with sim() as runtime:
        queue, signals = runtime.gpus[0].create_queue(), [runtime.create_signal(1) for _ in range(3)]
        for index, signal in enumerate(signals, queue.reserve(3)):
            queue.write_packet(index, BarrierAndPacket(completion_signal=signal))
        queue.ring(0)
        hang, text = stuck(signals[2])
        assert reasons(hang) == [(0, 1, "unannounced")]
        assert hang.stalls[0].behind == 1
        assert "the doorbell has not been rung for it (a barrier); packets up to 2 are behind it" in text
        assert [signal.value for signal in signals] == [0, 1, 1]


def test_a_queue_that_waits_for_its_own_later_packet():
    with sim() as runtime:
        queue, later = runtime.gpus[0].create_queue(), runtime.create_signal(5)
        queue.submit(BarrierValuePacket(later, Condition.LT, 5), BarrierAndPacket(completion_signal=later))
        assert links(runtime.diagnose()) == [((0, 0), later.handle, (0, 1))]
        runtime.close()


@pytest.mark.parametrize(
    ("barrier", "value", "is_cycle"),
    [(BarrierAndPacket, 1, True), (BarrierOrPacket, 1, False), (BarrierAndPacket, 2, False)],
)
def test_no_cycle_is_claimed_where_the_host_has_a_part(barrier, value, is_cycle):
    with sim() as runtime:
        queue, own, hosts = runtime.gpus[0].create_queue(), runtime.create_signal(value), runtime.create_signal(1)
        queue.submit(barrier([own, hosts], completion_signal=own))
        hang, text = stuck(own, 0.01)
        assert bool(hang.cycle) == is_cycle
        assert ("can only bring it down to 1" in text) == (value == 2)
        assert f"{hosts.handle:#x}, made at" in text


def test_no_cycle_is_claimed_where_another_producer_will_do():
    with sim() as runtime:
        first, second = (gpu.create_queue() for gpu in runtime.gpus)
        shared, gate = runtime.create_signal(1), runtime.create_signal(1)
        first.submit(BarrierAndPacket([shared], completion_signal=shared))
        second.submit(BarrierAndPacket([gate], completion_signal=shared))
        assert not runtime.diagnose().cycle
        gate.store(0)


def test_a_copy_that_is_done_is_no_producer():
    with sim() as runtime:
        shared, gpu = runtime.create_signal(2, name="both\x1b"), runtime.gpus[0]
        runtime.copy_async(gpu.zeros(4), gpu.zeros(4), completion_signal=shared)
        hang, text = stuck(shared)
        assert (hang.stalls, hang.signals[0].value, hang.signals[0].producers) == ((), 1, ())
        assert f"signal {shared.handle:#x} 'both\\x1b', made at" in text


def test_a_long_cycle_is_whole_in_the_record_and_short_in_the_text():
    with sim() as runtime:
        signals = [runtime.create_signal(1) for _ in range(300)]
        for at, signal in enumerate(signals):
            runtime.gpus[at % 2].create_queue(64).submit(BarrierAndPacket([signals[at - 1]], completion_signal=signal))
        hang, text = stuck(signals[150])
        assert len(hang.cycle) == len(hang.stalls) == 300
        assert hang.stalls[0].work.queue == 150
        assert len(text.splitlines()) < 50
