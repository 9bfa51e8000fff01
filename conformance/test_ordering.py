"""The barrier bit, fences, and dependencies between queues."""

import itertools

import numpy as np
import pytest

import hsaref
from hsaref import BarrierAndPacket, BarrierOrPacket, FenceScope

from .support import assert_completes, assert_pending


@pytest.fixture
def held(queue, kernels, latch, shared):
    """A kernel that is running on `queue`, and the word to which it will store 7 once the latch opens."""
    result = shared()
    dispatch = queue.dispatch(kernels.kernel("hold"), 1, 1, [latch.memory, result])
    latch.await_kernel()
    return dispatch, result


def test_the_barrier_bit_holds_a_kernel_until_the_one_before_ends(queue, kernels, shared, latch, held):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    out = shared()
    consumer = queue.dispatch(kernels.kernel("copy"), 1, 1, [out, held[1]], barrier=True)
    assert_pending(consumer.signal)
    latch.open()
    consumer.wait()
    assert out[0] == 7


def test_the_barrier_bit_waits_for_all_earlier_packets(queue, kernels, latch, held):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    queue.dispatch(kernels.kernel("nothing"), 1, 1, barrier=False)
    last = queue.dispatch(kernels.kernel("nothing"), 1, 1, barrier=True)
    assert_pending(last.signal)
    latch.open()
    last.wait()
    assert held[0].done


def test_the_barrier_bit_holds_a_barrier_packet(runtime, queue, latch, held):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    done = runtime.create_signal(1)
    queue.submit(BarrierAndPacket(completion_signal=done, barrier=True))
    assert_pending(done)
    latch.open()
    assert_completes(done)
    assert held[1][0] == 7


def test_a_packet_does_not_overtake_one_that_the_barrier_bit_holds(queue, kernels, shared, latch, held):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    x = shared()
    queue.dispatch(kernels.kernel("nothing"), 1, 1, barrier=True)
    last = queue.dispatch(kernels.kernel("put"), 1, 1, [x, 1], barrier=False)
    assert_pending(last.signal)
    assert x[0] == 0
    latch.open()
    last.wait()


def test_the_barrier_bit_ignores_other_queues(gpu, held):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    gpu.create_queue().wait_idle()
    assert not held[0].done


def test_a_chain_of_kernels_runs_in_order(gpu, queue, kernels):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    x = gpu.zeros(1, "i8")
    for digit in (3, 1, 4, 1, 5, 9, 2, 6):
        queue.dispatch(kernels.kernel("append"), 1, 1, [x, digit])
    queue.wait_idle()
    assert x[0] == 31415926


def test_kernels_without_the_barrier_bit_all_complete(gpu, queue, kernels):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    x = gpu.zeros((40, 64), "i4")
    for row in range(40):
        queue.dispatch(kernels.kernel("put"), 64, 64, [x[row], row], barrier=False)
    queue.wait_idle()
    assert (x.numpy() == np.arange(40)[:, None]).all()


def test_a_signal_is_decremented_only_when_its_kernel_has_ended(latch, held):
    """AMDGPUUsage: Kernel Dispatch"""
    dispatch, result = held
    assert_pending(dispatch.signal)
    latch.open()
    assert_completes(dispatch.signal)
    assert result[0] == 7


def test_agent_scope_fences_order_kernels_of_one_gpu(gpu, queue, kernels):
    """hsa.h: HSA_FENCE_SCOPE_AGENT"""
    x, fences = gpu.zeros(500, "i4"), {"acquire": FenceScope.AGENT, "release": FenceScope.AGENT}
    packet = queue.dispatch_packet(kernels.kernel("increment"), 500, 64, [x], **fences)
    queue.submit(BarrierAndPacket(), packet, packet, packet)
    queue.wait_idle()
    assert (x.numpy() == 3).all()


def test_a_later_packets_release_covers_an_earlier_kernel(runtime, gpu, queue, kernels):
    """hsa.h: HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE, HSA_FENCE_SCOPE_NONE"""
    x, done = gpu.zeros(64, "i4"), runtime.create_signal(1)
    unreleased = queue.dispatch_packet(kernels.kernel("put"), 64, 64, [x, 8], release=FenceScope.NONE)
    queue.submit(unreleased, BarrierAndPacket(completion_signal=done, release=FenceScope.SYSTEM))
    assert_completes(done)
    assert (x.numpy() == 8).all()


def test_a_kernel_waits_for_one_on_another_queue(gpu, kernels, shared, latch, held):
    """hsa.h: hsa_barrier_and_packet_t"""
    (producer, result), out = held, shared()
    consumer = gpu.create_queue().dispatch(kernels.kernel("copy"), 1, 1, [out, result], after=[producer])
    assert_pending(consumer.signal)
    latch.open()
    consumer.wait()
    assert out[0] == 7


def test_a_consumer_may_be_submitted_before_its_producer(runtime, gpu, queue, kernels):
    """hsa.h: hsa_barrier_and_packet_t"""
    x, produced, append = gpu.zeros(1, "i8"), runtime.create_signal(1), kernels.kernel("append")
    consumer = gpu.create_queue().dispatch(append, 1, 1, [x, 2], after=[produced])
    queue.submit(queue.dispatch_packet(append, 1, 1, [x, 1], completion_signal=produced))
    consumer.wait()
    assert x[0] == 12


def test_two_queues_take_turns(gpu, kernels):
    """hsa.h: hsa_barrier_and_packet_t"""
    x, queues, before = gpu.zeros(1, "i8"), itertools.cycle([gpu.create_queue(), gpu.create_queue()]), []
    for digit in range(1, 10):
        before = [next(queues).dispatch(kernels.kernel("append"), 1, 1, [x, digit], after=before)]
    before[0].wait()
    assert x[0] == 123456789


def test_one_signal_releases_several_queues(runtime, gpu):
    """hsa.h: hsa_barrier_and_packet_t"""
    gate, done, queues = runtime.create_signal(1), runtime.create_signal(3), [gpu.create_queue() for _ in range(3)]
    for queue in queues:
        queue.submit(BarrierAndPacket([gate], completion_signal=done))
    assert done.load() == 3
    gate.store(0)
    assert_completes(done)


def test_one_signal_joins_several_queues(runtime, gpu, queue, kernels):
    """hsa.h: hsa_barrier_and_packet_t"""
    parts, out, joined = gpu.zeros(3, "i4"), gpu.zeros(3, "i4"), runtime.create_signal(3)
    others = [gpu.create_queue() for _ in range(3)]
    gather = queue.dispatch(kernels.kernel("copy"), 3, 3, [out, parts], after=[joined])
    for at, other in enumerate(others):
        other.submit(other.dispatch_packet(kernels.kernel("put"), 1, 1, [parts[at:], at + 1], completion_signal=joined))
    gather.wait()
    assert out.numpy().tolist() == [1, 2, 3]


def test_more_than_five_dependencies_take_several_barriers(runtime, queue, kernels):
    """hsa.h: hsa_barrier_and_packet_t"""
    gates = [runtime.create_signal(number == 10) for number in range(11)]
    dispatch = queue.dispatch(kernels.kernel("nothing"), 1, 1, after=gates)
    assert_pending(dispatch.signal)
    gates[10].store(0)
    dispatch.wait()


def test_or_goes_on_with_the_queue_that_finishes_first(runtime, gpu, kernels, held):
    """hsa.h: hsa_barrier_or_packet_t"""
    done, waiter = runtime.create_signal(1), gpu.create_queue()
    quick = gpu.create_queue().dispatch(kernels.kernel("nothing"), 1, 1)
    waiter.submit(BarrierOrPacket([held[0].signal, quick.signal], completion_signal=done))
    assert_completes(done)
    assert not held[0].done


def test_a_blocked_queue_does_not_hold_another(runtime, gpu, run):
    """hsa.h: HSA_PACKET_TYPE_BARRIER_AND"""
    blocked, x = gpu.create_queue(), gpu.zeros(1, "i4")
    blocked.submit(BarrierAndPacket([runtime.create_signal(1)]))
    run("increment", 1, 1, x)
    assert x[0] == 1
    blocked.close()


@pytest.mark.hsaref_requires("stall-reports")
def test_a_timeout_names_both_queues_of_a_cycle(runtime, gpu, queue):
    """hsa.h: hsa_barrier_and_packet_t"""
    first, second, other = runtime.create_signal(1), runtime.create_signal(1), gpu.create_queue()
    queue.submit(BarrierAndPacket([second], completion_signal=first))
    other.submit(BarrierAndPacket([first], completion_signal=second))
    with pytest.raises(hsaref.WaitTimeout) as caught:
        first.wait(timeout=0.01)
    assert all(f"waits for signal {signal.handle:#x}" in str(caught.value) for signal in (first, second))


@pytest.mark.hsaref_requires("race-reports")
def test_a_consumer_without_the_barrier_bit_is_a_reported_race(gpu, queue, kernels):
    """hsa.h: HSA_PACKET_HEADER_BARRIER"""
    x, out = gpu.zeros(64, "i4"), gpu.zeros(64, "i4")
    producer = queue.dispatch_packet(kernels.kernel("put"), 64, 64, [x, 1])
    queue.submit(producer, queue.dispatch_packet(kernels.kernel("copy"), 64, 64, [out, x], barrier=False))
    with pytest.raises(hsaref.KernelFault) as caught:
        queue.wait_idle()
    assert caught.value.kind == "dispatch-race"
