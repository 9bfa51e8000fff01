"""What is shipped is whole, holds nothing of this machine, and asks little of the user's."""

import email
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The unpacked sdist."""
    folder = tmp_path_factory.mktemp("sdist")
    [sdist] = SdistBuilder(str(ROOT)).build(directory=str(folder))
    with tarfile.open(sdist) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return Path(sdist.removesuffix(".tar.gz"))


@pytest.fixture(scope="module")
def site(source, tmp_path_factory):
    """The unpacked wheel, built from the sdist as pip builds it."""
    folder = tmp_path_factory.mktemp("wheel")
    [wheel] = WheelBuilder(str(source)).build(directory=str(folder), versions=["standard"])
    assert wheel.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site packages")
    return folder / "site packages"


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path for path in found}


def run(script, site, folder, *options, **environment):
    environment = os.environ | {"PYTHONPATH": str(site), "HSAREF_CACHE_DIR": str(folder / "cache")} | environment
    command = [sys.executable, *options, "-c", script]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_is_one_typed_package_with_its_data(site):
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["hsaref"]
    expected = {*files(ROOT / "hsaref"), *(f"conformance/{name}" for name in files(ROOT / "conformance"))}
    assert files(site / "hsaref").keys() == expected
    assert "py.typed" in expected


def test_the_licence_is_named_and_shipped(site):
    [info] = site.glob("*.dist-info")
    assert email.message_from_bytes((info / "METADATA").read_bytes())["License-Expression"] == "MIT"
    assert (info / "licenses" / "LICENSE").read_bytes().startswith(b"MIT License")


def test_nothing_shipped_names_this_machine(source, site):
    places = [
        os.fsencode(os.path.join(place, "")) for place in (ROOT, source, sys.prefix) if len(Path(place).parts) > 2
    ]
    for name, path in (files(source) | files(site)).items():
        if not name.startswith(".ci/"):
            assert not any(place in path.read_bytes() for place in places), name


def test_nothing_says_to_install_hsaref_by_name(source):
    """It is in no package index, so the name could fetch somebody else's code."""
    by_name = re.compile(rb"pip3? install (-\S+ )*[\"']?hsaref(?!(\[[\w,]+\])? @)")
    assert [name for name, path in files(source).items() if by_name.search(path.read_bytes())] == []


def test_the_demo_needs_no_extra(site, tmp_path):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["ziglang", "triton", "hypothesis", "xdist", "mpmath"]))
        import hsaref.cli
        print(hsaref.__file__)
        hsaref.cli.main(["demo"])
    """
    printed = run(script, site, tmp_path)
    assert str(site) in printed
    assert "out-of-bounds" in printed


WITHOUT_UNIX = r"""
import importlib, mmap, os, pathlib, pkgutil, signal, subprocess, sys, tempfile, warnings
# Other people's code may know where it is.
import asyncio, click, llvmlite.binding, ml_dtypes, numpy as np, platformdirs, pytest

sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
for name in "fork getuid geteuid killpg memfd_create pread pwrite sched_getaffinity sysconf uname".split():
    vars(os).pop(name, None)
for name in "SIGALRM SIGHUP SIGKILL SIGPIPE SIGUSR1 SIGUSR2 getitimer setitimer pthread_kill pthread_sigmask".split():
    vars(signal).pop(name, None)
for name in "MAP_NORESERVE MAP_POPULATE MADV_DONTNEED".split():
    vars(mmap).pop(name, None)
mmap.PAGESIZE = 16384
warnings.filterwarnings("error", category=EncodingWarning, module="hsaref")

used = []
def audit(event, arguments):
    if event == "ctypes.dlopen" or (event == "open" and str(arguments[0]).startswith(("/proc", "/sys/", "/dev/"))):
        used.append(arguments[0])
sys.addaudithook(audit)

import hsaref
from hsaref import cli, hip
for part in ("codeobject", "compiler", "core", "hip", "isa", "sim", "tools"):
    for module in pkgutil.walk_packages(importlib.import_module(f"hsaref.{part}").__path__, f"hsaref.{part}."):
        importlib.import_module(module.name)
for command in cli.COMMANDS:
    importlib.import_module(f"hsaref.cli.{command}")

path = pathlib.Path("my kernel.cl")
text = "// gr\u00f6\u00dfe\nkernel void k(global long *x) { x[get_global_id(0)] += 1L << 40; }"
path.write_text(text, encoding="utf-8-sig", newline="\r\n")
code = hsaref.compile(path)
with hsaref.open("sim", checks="all") as runtime:
    gpu = runtime.gpus[0]
    x, large = gpu.zeros(4, "i8"), gpu.allocate(1 << 29)
    kernel, queue = gpu.load(code.uri).kernel("k"), gpu.create_queue()
    queue.dispatch(kernel, 4, 4, [x]).wait()
    assert x.numpy().tolist() == [1 << 40] * 4
    with pytest.raises(hsaref.KernelFault, match="my kernel.cl:2"):
        queue.dispatch(kernel, 5, 5, [x]).wait()
    with pytest.raises(hsaref.WaitTimeout):
        runtime.create_signal(1).wait()
assert not used, used

sys.platform = "darwin"
for options in ({}, {"virtual_gpu": True}):
    with pytest.raises(hsaref.Error, match="Linux"):
        hsaref.open("hw", **options)
"""


def test_the_simulator_and_the_compiler_need_nothing_of_unix(site, tmp_path):
    """No proof that they run on another system, but it catches the usual ways of not doing so."""
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run(WITHOUT_UNIX, site, tmp_path, "-X", "warn_default_encoding", **ascii_locale)
