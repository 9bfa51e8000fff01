"""The kernarg segment: explicit arguments."""

import struct

import numpy as np

KERNELS = "arguments.cl"
PAIR = np.dtype([("tag", "i1"), ("weight", "f8")], align=True)


def test_integers_of_every_width(gpu, run):
    """AMDGPUUsage: Kernel Functions"""
    out, values = gpu.zeros(7, "i8"), [-128, 255, -32768, 65535, -(2**31), 2**32 - 1, -(2**63)]
    run("integers", 1, 1, out, *values)
    assert out.numpy().tolist() == values


def test_numbers_are_converted_to_the_declared_type(gpu, run):
    """AMDGPUUsage: Code Object V3 Metadata. The .type_name of an argument."""
    narrow, wide = gpu.zeros(1, "f4"), gpu.zeros(1, "f8")
    run("floats", 1, 1, narrow, wide, 3, 0.1)
    assert (narrow[0], wide[0]) == (3.0, 0.1)


def test_numpy_scalars_are_converted_by_value_too(gpu, run):
    """AMDGPUUsage: Code Object V3 Metadata. The .type_name of an argument."""
    narrow, wide = gpu.zeros(1, "f4"), gpu.zeros(1, "f8")
    run("floats", 1, 1, narrow, wide, np.int32(3), np.int64(-2))
    assert (narrow[0], wide[0]) == (3.0, -2.0)


def test_bytes_are_passed_bit_for_bit(gpu, run):
    """AMDGPUUsage: Code Object V3 Metadata. The value kind by_value."""
    narrow, wide = gpu.zeros(1, "f4"), gpu.zeros(1, "f8")
    run("floats", 1, 1, narrow, wide, struct.pack("<I", 0x7FA0_0001), np.float64(-0.0))
    assert (narrow.numpy("u4")[0], wide.numpy("u8")[0]) == (0x7FA0_0001, 1 << 63)


def test_each_argument_is_at_its_natural_alignment(kernels):
    """AMDGPUUsage: Kernel Functions"""
    explicit = [argument for argument in kernels.kernel("mixed").info.args if not argument.hidden]
    assert [(argument.offset, argument.size) for argument in explicit] == [(0, 1), (8, 16), (24, 2), (32, 8)]


def test_a_struct_between_small_arguments(gpu, run):
    """AMDGPUUsage: Kernel Functions"""
    out = gpu.zeros(6, "i4")
    run("mixed", 1, 1, -3, np.array([(9, 2.5)], PAIR)[0], 300, out)
    assert struct.unpack("<4id", bytes(out)) == (-3, 9, 300, 0, 2.5)


def test_a_vector_of_three_takes_the_room_of_four(gpu, run):
    """AMDGPUUsage: Kernel Functions"""
    out = gpu.zeros(6, "i4")
    run("vectors", 1, 1, out, 1, (2, 3, 4), (5, 0, 0, 6))
    assert out.numpy().tolist() == [1, 2, 3, 4, 5, 6]


def test_a_struct_of_a_kilobyte(gpu, run):
    """AMDGPUUsage: Kernel Functions"""
    out = gpu.zeros(256, "i4")
    run("large", 256, 128, out, np.arange(256, dtype="i4").tobytes())
    assert out.numpy().tolist() == list(range(255, -1, -1))


def test_a_pointer_is_a_64_bit_address(gpu, run):
    """AMDGPUUsage: Code Object V3 Metadata. The value kind global_buffer."""
    out, x = gpu.zeros(1, "u8"), gpu.zeros(8, "i4")
    run("pointer", 1, 1, out, x[3:])
    assert out[0] == x.address + 12


def test_a_null_global_pointer_is_zero(gpu, run):
    """AMDGPUUsage: Memory Spaces"""
    out = gpu.to_device([1], "u8")
    run("pointer", 1, 1, out, None)
    assert out[0] == 0


def test_a_kernel_gets_an_aligned_kernarg_segment(gpu, run):
    """AMDGPUUsage: Kernel Dispatch"""
    out = gpu.zeros(1, "u8")
    run("segment_address", 1, 1, out)
    assert out[0] != 0
    assert out[0] % 16 == 0


def test_an_argument_may_need_more_than_16_bytes_of_alignment(gpu, kernels, run):
    """AMDGPUUsage: Code Object V3 Metadata. The key .kernarg_segment_align."""
    out = gpu.zeros(1, "i8")
    dispatch = run("widely_aligned", 1, 1, out, np.arange(8, dtype="i8"))
    assert kernels.kernel("widely_aligned").info.kernarg_align == 64
    assert (dispatch.packet.kernarg_address % 64, out[0]) == (0, 7)


def test_constant_memory_may_change_between_dispatches(gpu, run):
    """AMDGPUUsage: Memory Spaces"""
    out, table = gpu.zeros(2, "i4"), gpu.zeros(4, "i4")
    for turn in range(2):
        table.write(turn + 1)
        run("from_constant", 1, 1, out[turn:], table)
    assert out.numpy().tolist() == [1, 2]


def test_arguments_preloaded_into_sgprs_are_the_same(gpu, queue, code):
    """AMDGPUUsage: Preloaded Kernel Arguments"""
    preloaded = code("arguments.cl", flags=("-mllvm", "-amdgpu-kernarg-preload-count=8"))
    out, values = gpu.zeros(7, "i8"), [-1, 2, -3, 4, -5, 6, -7]
    queue.dispatch(gpu.load(preloaded).kernel("integers"), 1, 1, [out, *values]).wait()
    assert out.numpy().tolist() == values
