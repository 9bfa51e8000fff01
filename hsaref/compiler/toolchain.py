"""Finding and running clang and lld."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hsaref.errors import CompileError, how_to_install
from hsaref.interrupts import PromptInterrupt

# These would change a build behind the cache's back.
_IGNORED_VARIABLES = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS"}


class Toolchain(NamedTuple):
    """The start of a command line for each tool."""

    clang: tuple[str, ...]
    lld: tuple[str, ...]
    from_wheel: bool = False


def find_toolchain(clang: str | os.PathLike[str] | None) -> Toolchain:
    """The given clang with its own linker, or those in the ziglang wheel."""
    if clang is None:
        return _ziglang()
    found = shutil.which(clang)
    if found is None:
        raise CompileError(f"the compiler {os.fspath(clang)!r} was not found, or is not executable")
    found = os.path.abspath(found)
    version = "".join(re.findall(r"-\d+$", found))
    lld = shutil.which("ld.lld", path=Path(found).resolve().parent) or shutil.which(f"ld.lld{version}")
    return Toolchain((found,), (lld,) if lld else _ziglang().lld)


def package_folder(name: str) -> Path | None:
    """Where a Python package is installed, without importing it."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def _ziglang() -> Toolchain:
    folder = package_folder("ziglang")
    zig = folder and shutil.which("zig", path=folder)
    if not folder or not zig:
        raise CompileError(
            f"compiling needs the ziglang wheel, or a clang named by clang=: {how_to_install('compile')}"
        )
    return Toolchain((zig, "clang", "-resource-dir", str(folder / "lib")), (zig, "ld.lld"), from_wheel=True)


def run(command: Sequence[str], stdin: bytes = b"", folder: Path | None = None) -> bytes:
    """Run a tool and return its output. If it fails, its messages are the error."""
    return _finish(command, stdin, folder).stdout


def _finish(command: Sequence[str], stdin: bytes, folder: Path | None) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
    with PromptInterrupt():  # An alarm's TimeoutError is an OSError too.
        try:
            result = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, env=environment)
        except (OSError, ValueError) as error:
            raise CompileError(f"{command[0]} could not be started: {error}") from error
    if result.returncode:
        messages = result.stderr.decode(errors="replace").replace("\r\n", "\n").strip()
        raise CompileError(messages or f"{command[0]} ended with status {result.returncode} and no message")
    return result


def identity(toolchain: Toolchain, folder: Path | None) -> object:
    """Something that changes when the tools do.

    A named compiler may be a wrapper that stays the same while what it starts changes. So it is asked what it would
    run, which shows the real program, its version and any flags that the wrapper adds.
    """
    programs = [toolchain.clang[0], toolchain.lld[0]]
    answers = b""
    if not toolchain.from_wheel:
        dry_run = ["-###", "-target", "amdgcn-amd-amdhsa", "-nogpulib", "-x", "cl", "-c", "-", "-o", "kernel.o"]
        answers = _finish([*toolchain.clang, *dry_run], b"", folder).stderr + run([*toolchain.lld, "--version"])
    words = [re.sub(rb"\\(.)", rb"\1", word) for word in re.findall(rb'"((?:[^"\\]|\\.)+)"', answers)]
    named = [os.path.join(folder or "", os.fsdecode(word)) for word in words if word != b"kernel.o"]
    return answers, [fingerprint(Path(name)) for name in (*programs, *named) if os.path.isfile(name)]


def fingerprint(path: Path) -> tuple[str, int, int]:
    """Something that changes when a large file is replaced, without reading it."""
    status = os.stat(path)
    return str(path), status.st_size, status.st_mtime_ns
