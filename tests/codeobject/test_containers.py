import mmap
import os
import struct
import subprocess
import sys
import zipfile

import msgpack
import pytest
from click.testing import CliRunner

import hsaref
from hsaref import CodeObject, code_objects
from hsaref.cli import main
from hsaref.codeobject import files, unpack
from hsaref.codeobject.containers import Scan, first_bundle
from hsaref.codeobject.host import HostBinary
from tests import tools
from tests.codeobject.support import (
    archive,
    bundle,
    bundle_for,
    compressed,
    hip_object,
    host_object,
    link,
    linked,
    patched,
    refusal,
    run_tool,
    unlinked,
    wheel,
)

PAIR = ("gfx942", "gfx90a:xnack-")


def contents(source):
    return [bytes(code) for code in code_objects(source)]


def objects(*targets):
    return [linked(target=target) for target in targets]


@pytest.mark.parametrize("align", [1, 8, 4096])
@pytest.mark.parametrize("host", ["host-x86_64-unknown-linux", "host-x86_64-unknown-linux-gnu-"])
def test_bundles_of_any_alignment_with_any_id(align, host):
    ids = ["hipv4-amdgcn-amd-amdhsa--gfx942", "hip-amdgcn-amd-amdhsa--gfx90a", "hip-amdgcn-amd-amdhsa-gfx906"]
    wanted = objects("gfx942", "gfx90a", "gfx906")
    one = bundle(list(zip(ids, wanted, strict=True)), align, host)
    assert contents(one + bytes(-len(one) % align) + one + b"\0") == wanted * 2


@pytest.mark.parametrize("method", ["zlib", "zstd"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_compressed_bundles_in_a_row(version, method):
    first, second = (compressed(bundle_for(target), version, method) for target in PAIR)
    assert contents(first + second + bytes(5) + bundle_for("gfx906")) == objects(*PAIR, "gfx906")


@pytest.mark.parametrize("version", ["2", "3"])
def test_compressed_bundles_as_clang_writes_them(version, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPRESSED_BUNDLE_FORMAT_VERSION", version)
    (tmp_path / "a").write_bytes(linked())
    targets = "--targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx942"
    command = [tools.program("clang-offload-bundler-22"), "--type=o", "--compress", targets]
    subprocess.run([*command, f"--input={os.devnull}", "--input=a", "--output=out"], cwd=tmp_path, check=True)
    assert (tmp_path / "out").read_bytes()[:5] == b"CCOB" + bytes([int(version)])
    assert contents(tmp_path / "out") == [linked()]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_magic_inside_a_payload_starts_no_bundle(version):
    """https://github.com/llvm/llvm-project/pull/205587"""
    tricky = linked() + b"CCOB\3\0\1\0__CLANG_OFFLOAD_BUNDLE__"
    first = compressed(bundle([("hipv4-amdgcn-amd-amdhsa--gfx942", tricky)]), version, "zlib", level=0)
    assert first.count(b"CCOB") == 2
    scan = Scan()
    found = scan.entries(first + bytes(-len(first) % 4096) + compressed(bundle_for("gfx906"), version) + bytes(7))
    assert [bytes(entry.code) for entry in found] == [tricky, linked(target="gfx906")]
    assert scan.containers.total() == 2


def test_a_compressed_bundle_loads_whole_but_not_as_a_code_object(tmp_path):
    """https://github.com/warpfront/hipfire/issues/569"""
    path = tmp_path / "k.hsaco"
    path.write_bytes(compressed(bundle_for(*PAIR)))
    with hsaref.open("sim", target="gfx942") as runtime:
        gpu = runtime.gpus[0]
        assert gpu.load(path).kernel("saxpy").name == "saxpy"
        assert "compressed offload bundle" in refusal(runtime.create_executable().load, gpu, path)


def test_objects_libraries_and_archives():
    first, second = hip_object(bundle_for(*PAIR)), hip_object(compressed(bundle_for("gfx906")))
    wanted = objects(*PAIR, "gfx906")
    assert contents(first) == wanted[:2]
    assert contents(link(first, second)) == wanted
    for form in ("gnu", "bsd"):
        members = {"a_member_with_a_long_name.o": first, "notes.txt": b"odd", "b.o": second}
        found = code_objects(archive(members, form))
        assert [bytes(code) for code in found] == wanted
        assert [code.place[0] for code in found] == ["a_member_with_a_long_name.o"] * 2 + ["b.o"]


@pytest.mark.parametrize("flags", [[], ["--apply-dynamic-relocs"], ["--pack-dyn-relocs=relr"]])
def test_each_wrapper_leads_to_its_own_bundle(flags):
    library = link(hip_object(bundle_for(*PAIR)), hip_object(compressed(bundle_for("gfx906"))), flags=flags)
    wrappers = HostBinary(files.from_memory(library)).wrappers
    assert [[code.target for code in first_bundle(each.bundle)] for each in wrappers] == [list(PAIR), ["gfx906"]]


def test_the_wrapper_of_an_object_file():
    (wrapper,) = HostBinary(files.from_memory(hip_object(bundle_for(*PAIR)))).wrappers
    assert [code.target for code in first_bundle(wrapper.bundle)] == list(PAIR)


def test_a_section_for_each_entry():
    prefix = "__CLANG_OFFLOAD_BUNDLE__"
    sections = {prefix + "host-x86_64-unknown-linux-gnu-": b"\0", prefix + "hip-amdgcn-amd-amdhsa--gfx942": unlinked()}
    assert contents(host_object(sections)) == [unlinked()]


def test_offload_binaries_as_llvm_writes_them():
    images = [f"--image=file=k{n}.o,triple=amdgcn-amd-amdhsa,arch={each},kind=hip" for n, each in enumerate(PAIR)]
    inputs = {f"k{number}.o": data for number, data in enumerate(objects(*PAIR))}
    section = run_tool([tools.program("llvm-offload-binary-22"), *images], **inputs)
    entries = list(Scan().entries(host_object({".llvm.offloading": section})))
    assert [bytes(entry.code) for entry in entries] == objects(*PAIR)
    assert entries[0].id == "amdgcn-amd-amdhsa--gfx942"


@pytest.mark.parametrize("driver", ["--no-offload-new-driver", "--offload-new-driver"])
def test_relocatable_device_code_is_explained(driver):
    command = [tools.program("clang++-22"), "-x", "hip", "--offload-arch=gfx942", "-nogpulib", "-nogpuinc", driver]
    data = run_tool([*command, "-fgpu-rdc", "-c", "k"], k=b"__attribute__((device)) int f() { return 1; }")
    assert "LLVM bitcode" in refusal(code_objects, data)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_wheels(method, tmp_path):
    members = {"p/__init__.py": b"#", "p/lib.so": link(hip_object(bundle_for(*PAIR))), "p/k": linked(target="gfx906")}
    path = tmp_path / "p.whl"
    path.write_bytes(wheel(members, method))
    assert contents(path) == objects(*PAIR, "gfx906")
    for code in code_objects(path):
        assert (code.file_range is None) == (method == zipfile.ZIP_DEFLATED)
        assert contents(code.uri) == [bytes(code)]


def test_a_folder_gives_each_file_once(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libk.so.1").write_bytes(link(hip_object(bundle_for(*PAIR))))
    (tmp_path / "lib" / "libk.so").symlink_to("libk.so.1")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "broken").symlink_to("gone")
    (tmp_path / "README").write_text("text")
    (tmp_path / "elf32").write_bytes(patched(host_object({}), 4, "B", 1))
    assert [code.file_range.path.name for code in code_objects(tmp_path)] == ["libk.so.1"] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no path so long")
def test_a_folder_deeper_than_pythons_recursion_limit(tmp_path):
    (tmp_path / "k.hsaco").write_bytes(linked())
    deepest = tmp_path.joinpath(*"d" * 1100)
    try:
        assert CliRunner().invoke(main, ["extract", str(tmp_path / "k.hsaco"), "-o", str(deepest)]).exit_code == 0
        assert [bytes(code) for code in code_objects(tmp_path / "d")] == [linked()]
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "d"], check=True)  # pytest's own removal recurses.


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be overwritten")
def test_a_mapped_file_that_is_overwritten_is_not_loaded(tmp_path):
    path = tmp_path / "large.hsaco"
    path.write_bytes(linked().ljust(5 << 20, b"\0"))
    [code] = code_objects(path)
    code.validate()
    path.write_bytes(linked(target="gfx90a"))
    with pytest.raises(hsaref.HsaError, match="overwritten after it was opened"):
        code.validate()


def test_a_host_binary_without_gpu_code_has_none():
    assert code_objects(host_object({})) == []


def test_a_kpack_stub_is_explained():
    reference = msgpack.packb({"kernel_name": "lib/libk.so", "kpack_search_paths": ["../.kpack/blas-gfx94X.kpack"]})
    message = refusal(code_objects, host_object({".hip_fatbin": bytes(4096), ".rocm_kpack_ref": reference}))
    assert "kpack stub" in message
    assert "../.kpack/blas-gfx94X.kpack" in message


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"HSA BRIG" + bytes(96), "HSAIL"),
        (b"\x7fELF\2\1\1" + bytes(11) + b"\x5b\xaf" + bytes(44), "HSAIL"),
        (b"BC\xc0\xde", "bitcode"),
        (b"", "empty"),
        (b"!<thin>\n", "thin archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"kernel void k() {}", "starts with b'kernel void"),
    ],
)
def test_other_things_are_named(data, reason):
    assert reason in refusal(code_objects, data)
    assert reason in refusal(CodeObject, data)


def test_a_uri_round_trips(tmp_path):
    """https://github.com/ROCm/legacy-rocm-build/issues/4932"""
    path = tmp_path / "my lib#1&.hipfb"
    path.write_bytes(bundle_for(*PAIR) + compressed(bundle_for("gfx906")))
    first, _, packed = code_objects(path)
    size = len(linked())
    assert first.uri == f"{tmp_path.resolve().as_uri()}/my%20lib%231%26.hipfb#offset=4096&size={size}"
    assert first.file_range == (path.resolve(), 4096, size)
    for uri in (first.uri, first.uri.replace("#offset=4096", "?offset=0x1000"), first.uri.replace("=4096", "=010000")):
        (again,) = code_objects(uri)
        assert (bytes(again), again.uri) == (linked(), first.uri)
    assert packed.file_range is None
    assert packed.uri.startswith(f"memory://{os.getpid()}#offset=0x")
    assert contents(packed.uri) == objects("gfx906")
    assert "quotes" in refusal(code_objects, first.uri.partition("&")[0])
    assert "the URI's range" in refusal(code_objects, first.uri + "000")


def test_a_whole_file_has_a_uri_without_a_range(tmp_path):
    (tmp_path / "k.hsaco").write_bytes(linked())
    assert code_objects(tmp_path / "k.hsaco")[0].uri == (tmp_path / "k.hsaco").resolve().as_uri()


@pytest.mark.parametrize("rest", ["#offset=0x10&size=64", "#offset=0xffffffffffffffff&size=1", "#size=4", ""])
def test_a_bad_memory_uri_is_an_error_and_no_crash(rest):
    with pytest.raises(hsaref.HsaError, match="cannot read memory://"):
        code_objects(f"memory://{os.getpid()}{rest}")


def test_a_missing_file_and_a_wrong_type(tmp_path):
    with pytest.raises(hsaref.HsaError, match=r"cannot read .*gone"):
        code_objects(tmp_path / "gone")
    with pytest.raises(hsaref.HsaError, match="not int"):
        code_objects(3)


def test_an_object_in_a_large_file_is_mapped_and_keeps_its_uri_when_loaded(tmp_path):
    path = tmp_path / "big.hipfb"
    path.write_bytes(bundle_for("gfx942") + bytes(files.MAP_FROM))
    (code,) = code_objects(path)
    assert isinstance(code.data.obj, mmap.mmap)
    with hsaref.open("sim", target="gfx942") as runtime:
        (loaded,) = runtime.gpus[0].load(path).loaded_code_objects
        assert loaded.uri == code.uri == f"{path.resolve().as_uri()}#offset=4096&size={len(linked())}"


def test_much_compressed_code_is_unpacked_outside_the_heap_into_few_files(monkeypatch):
    monkeypatch.setattr(unpack, "MAX_IN_MEMORY", 30_000)
    monkeypatch.setattr(unpack, "_ARENA_SIZE", 1 << 20)
    found = code_objects(compressed(bundle_for(*PAIR)) * 100)
    assert [bytes(code) for code in found] == objects(*PAIR) * 100
    assert isinstance(found[-1].data.obj, mmap.mmap)
    assert found[-1].file_range is None
    assert len({id(code.data.obj) for code in found}) <= 4


def test_a_version_2_offload_binary_has_several_entries():
    start = 32 + 2 * 40
    images = objects(*PAIR)
    entries = [
        struct.pack("<HHIQQQQ", 1, 4, 0, 0, 0, start + at, len(data))
        for at, data in zip((0, len(images[0])), images, strict=True)
    ]
    body = b"".join(entries + images)
    assert contents(b"\x10\xff\x10\xad" + struct.pack("<IQQQ", 2, 32 + len(body), 32, 2) + body) == images
