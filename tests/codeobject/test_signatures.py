"""Parameters' types, where a kernel's name and metadata don't give them."""

import json
import struct
import subprocess
import sys

import numpy as np
import pytest

import hsaref
from hsaref.codeobject import CodeObject, signatures
from hsaref.codeobject.arguments import ArgumentLayout
from hsaref.compiler import build
from tests.codeobject.support import linked, unlinked

HIP = """
namespace units { using real = double; }
enum class Small : short { one = 1 };
typedef struct { int a, b; } Pair;
typedef float four __attribute__((ext_vector_type(4)));
extern "C" __attribute__((global)) void k(
    const float *__restrict__ x, units::real r, Small s, bool b, unsigned n, Pair p, four v, void *any, long (*rows)[4],
    _Float16 h, char *raw) { if (any) *raw = *x * r; }
"""
HIP_TYPES = ["float*", "double", "short", "bool", "unsigned int", "struct", "float vector[4]", "void*", "long*"]
HIP_TYPES += ["half", "char*"]
OPENCL = """
typedef float real; typedef real point __attribute__((ext_vector_type(3))); typedef unsigned short f16;
kernel void k(global const real *x, real a, point p, global f16 *bits, local real *shared) { *bits = *x * a; }
"""
OPENCL_TYPES = ["float*", "float", "float vector[3]", "unsigned short*", "float*"]
SOURCES = [("hip", HIP, HIP_TYPES), ("opencl", OPENCL, OPENCL_TYPES)]
IDS = ["hip", "opencl"]


def types(code):
    return [each.type_name for each in ArgumentLayout(code.kernels["k"]).parameters]


@pytest.mark.parametrize("options", [{}, {"optimization": 0, "line_tables": False}, {"flags": ["-g0", "-Werror"]}])
@pytest.mark.parametrize(("language", "source", "expected"), SOURCES, ids=IDS)
def test_compile_records_them(language, source, expected, options):
    assert types(CodeObject(bytes(hsaref.compile(source, language, **options)))) == expected


@pytest.mark.parametrize("clang", [None, "clang-15"])
@pytest.mark.parametrize("flags", [("-g",), ("-gdwarf-4", "-O0")])
@pytest.mark.parametrize(("language", "source", "expected"), SOURCES, ids=IDS)
def test_another_compilers_dwarf_gives_them(language, source, expected, flags, clang):
    how = (source, "gfx90a", 4, {"opencl": "cl"}.get(language, language), flags, clang)
    if clang and language == "hip":
        how = (source, "gfx90a", 4, "hip", flags, "clang-19")  # clang 15 cannot stop before it links.
    assert types(CodeObject(linked(*how))) == types(CodeObject(unlinked(*how))) == expected


def test_with_damaged_dwarf_there_are_none():
    code = CodeObject(linked(OPENCL, flags=("-g",)))
    section, data = code.elf.section(".debug_info"), bytearray(bytes(code))
    data[section.offset + 12 : section.offset + section.size] = b"\x7f" * (section.size - 12)
    assert types(CodeObject(data))[:2] == ["real*", "real"]


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("hip", "#include <types.h>\nEXPORT __global__ void k(real a) {}"),
        ("hip", "template <class T> __global__ void k(typename T::type a) {}\nstruct S { using type = float; };"
         "template __global__ void k<S>(float);"),
        ("opencl", "#include <types.h>\nkernel void k(real a) {}"),
        ("llvm", "; define amdgpu_kernel void @k(i32 %a)\ndefine amdgpu_kernel void @k(\nfloat noundef %a) {ret void}"),
    ],
)  # fmt: skip
def test_a_type_that_the_text_does_not_show(language, source, tmp_path):
    (tmp_path / "types.h").write_text('typedef float real;\n#define EXPORT extern "C"')
    code = hsaref.compile(source, language, include_dirs=[tmp_path])
    assert ArgumentLayout(code.kernels["k"]).pack([2]).data[:4] == struct.pack("<f", 2)


def test_llvm_ir():
    parameters = "ptr addrspace(1) align 4 %p, <2 x i16> %v, { i32, float } %s, i64 %n, i1 zeroext %b, bfloat %h"
    code = hsaref.compile(f'define amdgpu_kernel void @"k"({parameters}) {{ ret void }}', "llvm")
    assert types(code) == [None, "i16 vector[2]", None, "i64", "i1", "bfloat"]


def test_an_empty_struct_keeps_the_others_in_their_places():
    code = hsaref.compile('struct Tag {}; extern "C" __global__ void k(Tag tag, float a, int n) {}', "hip")
    assert types(code)[-2:] == ["float", "int"]


@pytest.mark.parametrize(("language", "source", "_"), SOURCES, ids=IDS)
def test_recording_them_changes_nothing_that_is_loaded(language, source, _, tmp_path, monkeypatch):
    typed = hsaref.compile(source, language)
    monkeypatch.setenv("HSAREF_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(build, "_signatures", lambda *_: {})
    plain = hsaref.compile(source, language)
    assert typed.elf.section(signatures.SECTION)
    assert not plain.elf.section(signatures.SECTION)
    # Of the ELF header, only the place and the number of the section headers may differ.
    assert typed.data[64 : len(plain.data)] == plain.data[64:]
    assert typed.elf.program_headers == plain.elf.program_headers


def test_a_launch_does_not_wait_for_pyelftools(tmp_path):
    hsaref.compile(HIP, "hip").save(tmp_path / "typed")
    (tmp_path / "lines").write_bytes(linked(OPENCL, flags=("-gline-tables-only",)))
    script = """if True:
        import sys, hsaref
        from hsaref.codeobject.arguments import ArgumentLayout
        for code in hsaref.code_objects(sys.argv[1]): ArgumentLayout(code.kernels["k"])
        assert "elftools" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def with_record(document):
    data = signatures.with_signatures(CodeObject(linked(OPENCL)).elf, {"k": ["x" * 100]})
    section = CodeObject(data).elf.section(signatures.SECTION)
    text = json.dumps(document).encode().ljust(section.size)
    return CodeObject(data[: section.offset] + text + data[section.offset + section.size :])


def test_a_later_version_of_the_record_is_left_alone():
    assert types(with_record({"version": 2, "kernels": 7}))[1] == "real"


@pytest.mark.parametrize("document", [[], {"version": 1}, {"version": 1, "kernels": {"k": [1]}}])
def test_a_damaged_record_is_refused(document):
    with pytest.raises(hsaref.HsaError, match=r"\.hsaref\.types"):
        types(with_record(document))


@pytest.mark.parametrize("number", [2, 2.0, True])
def test_with_no_type_a_python_number_is_refused(number):
    layout = ArgumentLayout(CodeObject(linked("typedef float real; kernel void k(real a) {}")).kernels["k"])
    with pytest.raises(hsaref.HsaError, match=rf"argument 0 \(real\) .* np.int32\({number}\) or np.float32"):
        layout.pack([number])
    assert layout.pack([np.float32(2)]).data[:4] == struct.pack("<f", 2)
