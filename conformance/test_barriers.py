"""Barrier-AND, barrier-OR and AMD's barrier-value packets."""

import struct

import pytest

from hsaref import BarrierAndPacket, BarrierOrPacket, BarrierValuePacket, Condition

from .support import assert_completes, assert_pending

# ROCm's own runtime sends the barrier-value packet only to these, as older firmware lacks it.
barrier_value = pytest.mark.hsaref_requires(targets=["gfx90a", "gfx942", "gfx950"])


@pytest.fixture
def submit(runtime, queue):
    """Submits a packet of a class, and gives its completion signal."""

    def submit(packet_class, *arguments, **options):
        done = runtime.create_signal(1)
        queue.submit(packet_class(*arguments, completion_signal=done, **options))
        return done

    return submit


@pytest.fixture
def gates(runtime):
    return [runtime.create_signal(1) for _ in range(5)]


def test_and_of_five_nulls_completes(submit):
    """hsa.h: hsa_barrier_and_packet_t"""
    assert_completes(submit(BarrierAndPacket, [None] * 5))


def test_and_of_signals_already_at_zero_completes(runtime, submit):
    """hsa.h: hsa_barrier_and_packet_t"""
    assert_completes(submit(BarrierAndPacket, [runtime.create_signal(0) for _ in range(5)]))


@pytest.mark.parametrize("last", range(5))
def test_and_waits_for_each_of_its_dependencies(submit, gates, last):
    """hsa.h: hsa_barrier_and_packet_t"""
    done = submit(BarrierAndPacket, gates)
    for gate in gates[:last] + gates[last + 1 :]:
        gate.store(0)
    assert_pending(done)
    gates[last].store(0)
    assert_completes(done)


def test_and_looks_past_null_dependencies(submit, gates):
    """hsa.h: hsa_barrier_and_packet_t"""
    done = submit(BarrierAndPacket, [None, None, None, gates[0]])
    assert_pending(done)
    gates[0].store(0)
    assert_completes(done)


def test_and_waits_for_zero_and_not_for_a_change(runtime, submit):
    """hsa.h: hsa_barrier_and_packet_t"""
    gate = runtime.create_signal(2)
    done = submit(BarrierAndPacket, [gate])
    gate.subtract(1)
    assert_pending(done)
    gate.subtract(1)
    assert_completes(done)


def test_and_compares_all_64_bits(runtime, submit):
    """hsa.h: hsa_barrier_and_packet_t, hsa_signal_value_t"""
    gate = runtime.create_signal(2**32)
    done = submit(BarrierAndPacket, [gate])
    assert_pending(done)
    gate.store(0)
    assert_completes(done)


def test_and_may_name_a_signal_twice(submit, gates):
    """hsa.h: hsa_barrier_and_packet_t"""
    done = submit(BarrierAndPacket, [gates[0], gates[0]])
    gates[0].subtract(1)
    assert_completes(done)


def test_a_barrier_leaves_its_dependencies_alone(runtime, submit):
    """hsa.h: hsa_barrier_and_packet_t, hsa_barrier_or_packet_t"""
    met, unmet = runtime.create_signal(0), runtime.create_signal(3)
    assert_completes(submit(BarrierAndPacket, [met]))
    assert_completes(submit(BarrierOrPacket, [met, unmet]))
    assert (met.load(), unmet.load()) == (0, 3)


@pytest.mark.parametrize("packet_class", [BarrierAndPacket, BarrierOrPacket])
def test_a_barrier_decrements_its_signal_once(runtime, queue, packet_class):
    """hsa.h: hsa_barrier_and_packet_t, hsa_barrier_or_packet_t"""
    done = runtime.create_signal(10)
    queue.submit(packet_class([runtime.create_signal(0)], completion_signal=done))
    queue.wait_idle()
    assert done.load() == 9


def test_a_barrier_needs_no_completion_signal(queue, submit, gates):
    """hsa.h: hsa_barrier_and_packet_t"""
    queue.submit(BarrierAndPacket(gates[:1]))
    gates[0].store(0)
    assert_completes(submit(BarrierAndPacket))


@pytest.mark.parametrize("packet_class", [BarrierAndPacket, BarrierOrPacket])
def test_a_barrier_holds_later_packets_that_lack_the_barrier_bit(queue, kernels, shared, gates, packet_class):
    """hsa.h: HSA_PACKET_TYPE_BARRIER_AND, HSA_PACKET_TYPE_BARRIER_OR"""
    x = shared()
    queue.submit(packet_class(gates[:1], barrier=False))
    dispatch = queue.dispatch(kernels.kernel("put"), 1, 1, [x, 1], barrier=False)
    assert_pending(dispatch.signal)
    assert x[0] == 0
    gates[0].store(0)
    dispatch.wait()


def test_a_barrier_does_not_hold_earlier_packets(submit, gates):
    """hsa.h: HSA_PACKET_TYPE_BARRIER_AND"""
    first, second = submit(BarrierAndPacket), submit(BarrierAndPacket, gates[:1])
    assert_completes(first)
    assert_pending(second)


def test_barriers_complete_in_order(submit, gates):
    """hsa.h: HSA_PACKET_TYPE_BARRIER_AND"""
    first, second = (submit(BarrierAndPacket, [gate], barrier=False) for gate in gates[:2])
    gates[1].store(0)
    assert_pending(second)
    gates[0].store(0)
    assert_completes(second)
    assert first.load() == 0


def test_a_barrier_depends_on_a_kernel_before_it_in_its_own_queue(queue, kernels, submit, shared, latch):
    """hsa.h: hsa_barrier_and_packet_t"""
    x = shared()
    dispatch = queue.dispatch(kernels.kernel("hold"), 1, 1, [latch.memory, x])
    done = submit(BarrierAndPacket, [dispatch.signal], barrier=False)
    assert_pending(done)
    latch.open()
    assert_completes(done)
    assert x[0] == 7


def test_a_barrier_written_as_plain_bytes(runtime, queue, gates):
    """hsa.h: hsa_barrier_and_packet_t, hsa_packet_header_t"""
    done = runtime.create_signal(1)
    queue.submit(struct.pack("<8Q", 3 | 2 << 9 | 2 << 11, 0, 0, 0, 0, gates[0].handle, 0, done.handle))
    assert_pending(done)
    gates[0].store(0)
    assert_completes(done)


@pytest.mark.parametrize("which", range(5))
def test_or_completes_with_any_one_dependency(submit, gates, which):
    """hsa.h: hsa_barrier_or_packet_t"""
    done = submit(BarrierOrPacket, gates)
    assert_pending(done)
    gates[which].store(0)
    assert_completes(done)


def test_or_does_not_count_a_null_dependency_as_met(submit, gates):
    """hsa.h: hsa_barrier_or_packet_t"""
    done = submit(BarrierOrPacket, [None, gates[0]])
    assert_pending(done)
    gates[0].store(0)
    assert_completes(done)


@pytest.mark.hsaref_risky
def test_or_of_five_nulls_never_completes(submit):
    """hsa.h: hsa_barrier_or_packet_t"""
    assert_pending(submit(BarrierOrPacket, [None] * 5))


def test_or_completes_once_when_all_dependencies_are_met(queue, submit, gates):
    """hsa.h: hsa_barrier_or_packet_t"""
    done = submit(BarrierOrPacket, gates)
    for gate in gates:
        gate.store(0)
    queue.wait_idle()
    assert done.load() == 0


def test_or_waits_for_zero_and_not_for_a_change(submit, gates):
    """hsa.h: hsa_barrier_or_packet_t"""
    done = submit(BarrierOrPacket, gates[:2])
    gates[0].store(2**32)
    assert_pending(done)
    gates[1].store(0)
    assert_completes(done)


@barrier_value
@pytest.mark.parametrize(
    ("condition", "unmet", "met"),
    [(Condition.EQ, 6, 5), (Condition.NE, 5, 4), (Condition.LT, 5, 4), (Condition.GTE, 4, 5)],
    ids=["EQ", "NE", "LT", "GTE"],
)
def test_value_waits_for_its_condition(runtime, submit, condition, unmet, met):
    """hsa_ext_amd.h: hsa_amd_barrier_value_packet_t"""
    signal = runtime.create_signal(unmet)
    done = submit(BarrierValuePacket, signal, condition, 5)
    assert_pending(done)
    signal.store(met)
    assert_completes(done)
    assert signal.load() == met


@barrier_value
def test_value_looks_only_at_the_bits_of_its_mask(runtime, submit):
    """hsa_ext_amd.h: hsa_amd_barrier_value_packet_t"""
    signal = runtime.create_signal(0x0F)
    done = submit(BarrierValuePacket, signal, Condition.EQ, 0x30, 0xF0)
    assert_pending(done)
    signal.store(0x73A)
    assert_completes(done)


@barrier_value
def test_value_compares_all_64_bits(runtime, submit):
    """hsa_ext_amd.h: hsa_amd_barrier_value_packet_t"""
    signal = runtime.create_signal(1)
    done = submit(BarrierValuePacket, signal, Condition.EQ, 2**40 + 1)
    assert_pending(done)
    signal.add(2**40)
    assert_completes(done)


@barrier_value
def test_value_with_a_null_signal_completes(submit):
    """hsa_ext_amd.h: hsa_amd_barrier_value_packet_t"""
    assert_completes(submit(BarrierValuePacket, None, Condition.EQ, 99))


@barrier_value
def test_value_packets_follow_a_timeline(runtime, queue, kernels, shared):
    """hsa_ext_amd.h: hsa_amd_barrier_value_packet_t"""
    timeline, x, dispatches = runtime.create_signal(0), shared(1, "i8"), []
    for step in (1, 2, 3):
        queue.submit(BarrierValuePacket(timeline, Condition.GTE, step))
        dispatches.append(queue.dispatch(kernels.kernel("append"), 1, 1, [x, step]))
    timeline.store(2)
    dispatches[1].wait()
    assert_pending(dispatches[2].signal)
    assert x[0] == 12
    timeline.store(3)
    dispatches[2].wait()
    assert x[0] == 123
