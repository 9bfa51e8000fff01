import ctypes
import enum
import struct
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import hsaref
from hsaref.codeobject import CodeObject
from hsaref.codeobject.arguments import ArgumentLayout
from hsaref.compiler.toolchain import run
from tests import tools

POINTER = SimpleNamespace(address=0x7F00_1234_5600)
POINTER_BYTES = bytes.fromhex("00563412007f0000")


def kernel_of(source, language, **options):
    [kernel] = hsaref.compile(source, language, **options).kernels.values()
    return kernel


def opencl(parameters, body=""):
    return ArgumentLayout(kernel_of(f"kernel void k({parameters}) {{ {body} }}", "opencl"))


def hip(parameters, before=""):
    return ArgumentLayout(kernel_of(f"{before} __global__ void k({parameters}) {{}}", "hip"))


def assembly(size, metadata_args=None):
    source = f"""
        .globl k
        .p2align 8
        k: s_endpgm
        .rodata
        .p2align 6
        .amdhsa_kernel k
          .amdhsa_kernarg_size {size}
          .amdhsa_next_free_vgpr 1
          .amdhsa_next_free_sgpr 1
          .amdhsa_accum_offset 4
        .end_amdhsa_kernel
    """
    if metadata_args:
        args = ", ".join(f"{{.value_kind: {kind}, .offset: {at}, .size: {n}}}" for kind, at, n in metadata_args)
        source += f"""
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: {size}, .kernarg_segment_align: 8, .args: [{args}],
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: 1,
     .vgpr_count: 1, .max_flat_workgroup_size: 64}}
.end_amdgpu_metadata
"""
    return ArgumentLayout(kernel_of(source, "asm"))


@pytest.mark.parametrize("before", ["", 'extern "C"'])
def test_saxpy_packs_with_or_without_a_mangled_name(before):
    packed = hip("float *y, const float *x, float a, int n", before).pack([POINTER, None, 2, 1000.0])
    assert packed == (POINTER_BYTES + bytes(8) + bytes.fromhex("00000040 e8030000"), 0)


class Colour(enum.IntEnum):
    RED = 3


@pytest.mark.parametrize("layout", [opencl, hip])
@pytest.mark.parametrize(
    ("type_name", "value", "expected"),
    [
        ("float", 2, "00000040"),
        ("float", True, "0000803f"),
        ("float", float("-inf"), "000080ff"),
        ("float", np.float32(1), "0000803f"),
        ("float", np.array(1, ">f4"), "0000803f"),
        ("float", b"abcd", "61626364"),
        ("float", np.int32(2), "00000040"),
        ("float", np.float64(2), "00000040"),
        ("float", np.array([2]), "00000040"),
        ("float", ctypes.c_int(2), "00000040"),
        ("float", ml_dtypes.bfloat16(2), "00000040"),
        ("float", np.uint32(0x7FA00001).view("f4"), "0100a07f"),
        ("half", np.uint16(1), "003c"),
        ("long", np.float64(2), "0200000000000000"),
        ("long", np.array(2**63 - 1, ">u8"), "ffffffffffffff7f"),
        ("int", np.True_, "01000000"),
        ("float2", np.array([1, 2]), "0000803f00000040"),
        ("float2", np.complex64(1 + 2j), "0000803f00000040"),
        ("float2", (ctypes.c_int * 2)(1, 2), "0000803f00000040"),
        ("double", -2, "00000000000000c0"),
        ("half", 1, "003c"),
        ("char", -128, "80"),
        ("unsigned char", 255, "ff"),
        ("short", -2, "feff"),
        ("int", 7.0, "07000000"),
        ("int", Colour.RED, "03000000"),
        ("int", ctypes.c_int(-1), "ffffffff"),
        ("unsigned long", 2**64 - 1, "ff" * 8),
        ("unsigned long", POINTER, POINTER_BYTES.hex()),
        ("int2", (1, -1), "01000000ffffffff"),
        ("float3", [1, 2, 0], "0000803f0000004000000000"),
        ("short4", np.arange(4, dtype="i2"), "0000010002000300"),
    ],
)
def test_values_take_the_declared_type(layout, type_name, value, expected):
    assert layout(f"{type_name} x").pack([value]).data.hex().startswith(expected)


def test_types_that_only_hip_has():
    layout = hip("bool a, __hip_bfloat16 b, dim3 c, __int128 d")
    assert layout.pack([True, 1, (1, 2, 3), -1]).data == struct.pack("<BxH3I", 1, 0x3F80, 1, 2, 3) + b"\xff" * 16


def test_a_template_kernel_has_types():
    source = "template <class T> __global__ void k(T a, T *p) {}\ntemplate __global__ void k(double, double *);"
    assert ArgumentLayout(kernel_of(source, "hip")).pack([1, None]).data == struct.pack("<dQ", 1, 0)


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ("int n", 2**31, "from -2147483648 to 2147483647"),
        ("uint n", -1, "from 0 to 4294967295"),
        pytest.param("uint n", 10**5000, "a number of 16610 bits", id="huge"),
        ("int n", 2.5, "whole numbers"),
        ("int n", float("nan"), "whole numbers"),
        ("float n", 1e39, "32-bit float"),
        ("half n", 70000, "16-bit float"),
        ("float n", np.float64(1e39), "32-bit float"),
        ("int n", np.float32(2.5), "whole numbers"),
        ("int n", np.uint32(2**31), "from -2147483648 to 2147483647"),
        ("double n", np.complex64(1), "numpy.complex64"),
        ("double n", np.ones(2, "f4"), r"an array float32\[2\]"),
        ("long n", None, "a pointer"),
        ("float2 n", np.float64(1), "2 elements"),
        ("float2 n", POINTER, "a pointer"),
        ("global float *n", np.zeros(()), "to_device"),
        ("global float *n", np.zeros((), "u8"), "to_device"),
        ("global float *n", np.float64(0), "is a pointer"),
        ("local float *n", np.int32(64), "Lds"),
        ("int n", b"abc", "takes 4 bytes"),
        ("int n", "1", "type str"),
        ("int n", POINTER, "a pointer"),
        ("double n", POINTER, "a pointer"),
        ("int n", hsaref.Lds(4), "not a __local pointer"),
        ("float4 n", (1, 2), "4 elements"),
        ("float2 n", 1.0, "cannot be made from"),
        ("global float *n", np.zeros(2, "f4"), "to_device"),
        ("global float *n", [1.0], "to_device"),
        ("global float *n", 2.0, "is a pointer"),
        ("local float *n", 64, "Lds"),
        ("local float *n", POINTER, "Lds"),
    ],
)
def test_a_bad_value_is_refused_by_name(parameter, value, message):
    with pytest.raises(hsaref.HsaError, match=rf"kernel k: argument 1 \(\S+ n\) .*{message}"):
        opencl(f"int first, {parameter}").pack([0, value])


def pack_buffer(layout, pointee, dtype):
    space = "global " if layout is opencl else ""
    buffer = SimpleNamespace(address=POINTER.address, dtype=np.dtype(dtype))
    return layout(f"{space}{pointee} *p").pack([buffer]).data[:8]


@pytest.mark.parametrize("layout", [opencl, hip])
@pytest.mark.parametrize(
    ("pointee", "dtype", "wanted"),
    [
        ("const float", "f8", "float32"),
        ("volatile float", "i4", "float32"),
        ("float", "i1", "float32"),
        ("int", "i8", "int32"),
        ("int", "f4", "int32"),
        ("double", "c8", "float64"),
        ("unsigned char", "i8", "uint8"),
        ("half", ml_dtypes.bfloat16, "float16"),
        ("float4", "f8", "float32"),
    ],
)
def test_a_buffer_of_other_elements_is_refused(layout, pointee, dtype, wanted):
    with pytest.raises(hsaref.HsaError, match=f"points to {wanted}, and was given a Buffer of {np.dtype(dtype)}"):
        pack_buffer(layout, pointee, dtype)


@pytest.mark.parametrize("layout", [opencl, hip])
@pytest.mark.parametrize(
    ("pointee", "dtype"),
    [
        ("float", "u1"),
        ("float", "f4,f4"),
        ("int", "u4"),
        ("void", "f8"),
        ("char", "f8"),
        ("float2", "c8"),
        ("float4", "f4"),
        ("unsigned char", "?"),
        ("unsigned char", ml_dtypes.float8_e5m2),
        ("unsigned short", ml_dtypes.bfloat16),
    ],
)
def test_a_buffer_whose_bits_are_meant_passes(layout, pointee, dtype):
    assert pack_buffer(layout, pointee, dtype) == POINTER_BYTES


def test_a_pointer_to_a_struct_takes_any_buffer():
    buffer = SimpleNamespace(address=POINTER.address, dtype=np.dtype("f8"))
    assert hip("S *p", 'struct S { int a; }; extern "C"').pack([buffer]).data[:8] == POINTER_BYTES


class BigEndian(ctypes.BigEndianStructure):
    _fields_ = [("tag", ctypes.c_byte), ("v", ctypes.c_float * 2)]


@pytest.mark.parametrize(
    "record", [BigEndian(1, (2, 3)), np.array((1, [2, 3]), np.dtype([("tag", "i1"), ("v", ">f4", 2)], align=True))]
)
def test_a_big_endian_record_is_swapped(record):
    layout = hip("S s", "struct S { char tag; float v[2]; };")
    assert layout.pack([record]).data[:12] == struct.pack("<b3x2f", 1, 2, 3)


def test_a_wrong_count_lists_the_parameters():
    with pytest.raises(hsaref.HsaError, match=r"takes 2 arguments \(float\* y, int n\), and was given 1"):
        opencl("global float *y, int n").pack([None])
    with pytest.raises(hsaref.HsaError, match=r"takes 0 arguments \(\), and was given 1"):
        opencl("").pack([None])
    with pytest.raises(hsaref.HsaError, match="must be a list"):
        opencl("int n").pack(np.zeros(1, "i4"))


class Pair(ctypes.Structure):
    _fields_ = [("tag", ctypes.c_byte), ("value", ctypes.c_double)]


PAIR = np.dtype([("tag", "i1"), ("value", "f8")], align=True)


@pytest.mark.parametrize("pair", [Pair(2, 0.5), np.array((2, 0.5), PAIR), np.array([(2, 0.5)], PAIR)[0]])
def test_a_struct_is_placed_by_the_metadata(pair):
    source = """struct S { char tag; double value; };
    __global__ void k(char a, S s, short b, int *p) { *p = __builtin_amdgcn_workgroup_size_x(); }"""
    data = ArgumentLayout(kernel_of(source, "hip")).pack([1, pair, 3, POINTER], (640, 1, 1), (64, 1, 1)).data
    assert struct.unpack_from("<b7xb7xdh6xQI", data) == (1, 2, 0.5, 3, POINTER.address, 10)


def test_a_struct_without_its_padding_is_refused():
    with pytest.raises(hsaref.HsaError, match=r"argument 0 \(S s\) takes 16 bytes, and was given .* of 9"):
        hip("S s", "struct S { char tag; double value; };").pack([np.zeros((), "i1,f8")])


def test_local_pointers_follow_the_static_lds_at_their_alignment():
    body = "volatile local char fixed[10]; fixed[n] = 1;"
    layout = opencl("local char *a, local float4 *b, int n", body)
    packed = layout.pack([hsaref.Lds(7), hsaref.Lds(64), 0])
    assert struct.unpack_from("<II", packed.data) == (10, 32)
    assert packed.dynamic_lds == 32 + 64 - 10


# Unoptimised code declares every hidden argument. The offsets below are those in LLVM's AMDGPUUsage.
UNOPTIMISED = "kernel void k(global int *p, local int *q) { *p = *(constant int *)__builtin_amdgcn_implicitarg_ptr(); }"


@pytest.mark.parametrize("version", [5, 6])
def test_hidden_arguments_describe_the_launch(version):
    layout = ArgumentLayout(kernel_of(UNOPTIMISED, "opencl", optimization=0, code_object_version=version))
    given = {"hidden_hostcall_buffer": POINTER, "hidden_global_offset_y": 9}
    for grid, counts, remainders in [((1000, 7, 1), (15, 3, 1), (40, 1, 0)), ((10, 2, 1), (0, 1, 1), (10, 0, 0))]:
        data = layout.pack([None, hsaref.Lds(4)], grid, (64, 2, 1), 2, 128, given).data
        assert len(data) == layout.size == 16 + 256
        hidden = data[16:]
        assert struct.unpack_from("<3I6H", hidden) == (*counts, 64, 2, 1, *remainders)
        assert struct.unpack_from("<3QH", hidden, 40) == (0, 9, 0, 2)
        assert hidden[80:88] == POINTER_BYTES
        assert struct.unpack_from("<I", hidden, 120) == (128,)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_old_versions_have_global_offsets(version, tmp_path):
    flags = f"-target amdgcn-amd-amdhsa -mcpu=gfx906 -mcode-object-version={version} -nogpulib -O0 -x cl -c - -o"
    run([tools.program("clang-15"), *flags.split(), str(tmp_path / "k.o")], b"kernel void k(char c, float a) {}")
    layout = ArgumentLayout(CodeObject((tmp_path / "k.o").read_bytes()).kernels["k"])
    data = layout.pack([1, 2], (64, 1, 1), (64, 1, 1), hidden={"hidden_global_offset_z": 5}).data
    assert data == struct.pack("<b3xf3Q", 1, 2, 0, 0, 5).ljust(layout.size, b"\0")


def test_a_partial_unaligned_hidden_block():
    fields = [("by_value", 0, 1), ("hidden_group_size_x", 201, 2), ("hidden_block_count_x", 203, 4)]
    layout = assembly(208, [*fields, ("hidden_queue_ptr", 207, 8)])
    data = layout.pack([np.int8(7)], (640, 1, 1), (64, 1, 1), hidden={"hidden_queue_ptr": POINTER}).data
    assert data == b"\7" + bytes(200) + bytes.fromhex("4000 0a000000 00")


def test_an_argument_past_the_segment_is_a_fault_of_the_code_object():
    with pytest.raises(hsaref.HsaError, match="argument 0 of kernel k ends past"):
        assembly(8, [("by_value", 4, 8)])


def test_a_misspelt_hidden_argument_is_refused():
    with pytest.raises(hsaref.HsaError, match="'queue_ptr' is not a kind of hidden argument"):
        opencl("").pack([], hidden={"queue_ptr": 1})


def test_without_metadata_values_are_aligned_naturally():
    layout = assembly(24)
    assert layout.pack([np.int8(1), POINTER, np.int16(2)]).data == struct.pack("<b7xQh6x", 1, POINTER.address, 2)
    with pytest.raises(hsaref.HsaError, match="no metadata"):
        layout.pack([1])
    with pytest.raises(hsaref.HsaError, match="takes 24 bytes of arguments, and was given 32"):
        layout.pack([POINTER] * 4)
