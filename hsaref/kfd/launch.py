"""The outside of `hsaref exec`: the environment in which a program finds the simulated GPU."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hsaref.cache_folder import cache_folder
from hsaref.errors import CompileError, Error, how_to_install
from hsaref.kfd import messages, settings

_SOURCE = Path(__file__).with_name("preload.c")
# Linux allows 128 KiB for one environment variable.
_LONGEST_VARIABLE = 130_000

# A Python program has an interpreter already. If that lacks hsaref, it can borrow ours only if the versions agree.
_START = """\
import importlib.util, sys
if sys.implementation.cache_tag == {tag!a}:
    sys.path += [path for path in {path!a} if path not in sys.path]
if importlib.util.find_spec("hsaref") is None:
    print("hsaref: this program's own Python,", sys.executable, "has no hsaref: install it there", file=sys.stderr)
    import os; sys.stderr.flush(); os._exit(125)
importlib.import_module("hsaref.inside_exec").open_driver({options!a})
"""


def environment(base: Mapping[str, str], options: dict[str, Any]) -> dict[str, str]:
    """`options` are those of `hsaref.kfd.install`, and `trace`."""
    # The first entry is the script's folder. The last may be missing where hsaref is installed as a link.
    path = [*sys.path[1:], str(Path(__file__).parents[2])]
    start = _START.format(tag=sys.implementation.cache_tag, path=path, options=json.dumps(options))
    if len(start := f"exec({start!a}, {{}})") > _LONGEST_VARIABLE:
        raise Error(f"the suppressions take more than {_LONGEST_VARIABLE // 1000} kB: shorten them with wildcards")
    added = (
        settings.for_rocr(base)
        | messages.open_log()
        | {
            "HSAREF_EXEC_START": start,
            "HSAREF_EXEC_PYTHON": sys.executable,
            "HSAREF_EXEC_LIBPYTHON": _libpython(),
        }
    )

    def append(name: str, value: object) -> None:
        added[name] = ":".join(filter(None, [base.get(name), str(value)]))

    preload = _preload_library()
    if " " in str(preload):  # LD_PRELOAD has no way to quote one
        append("LD_LIBRARY_PATH", preload.parent)
    append("LD_PRELOAD", preload.name if " " in str(preload) else preload)
    # AddressSanitizer refuses to run behind a preloaded library otherwise.
    append("ASAN_OPTIONS", "verify_asan_link_order=0")
    return {**base, **added}


def _libpython() -> str:
    """Debian's and conda's interpreters don't link to it, but may have it. If not, the loader will say so."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folders = Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR"))
    return next((str(folder / name) for folder in folders if (folder / name).exists()), name)


def _preload_library() -> Path:
    """Built on first use, for this kind of machine and C library."""
    key = hashlib.sha256(_SOURCE.read_bytes() + f"{os.uname().machine} {os.confstr('CS_GNU_LIBC_VERSION')}".encode())
    cache = cache_folder()
    library = Path(cache, "exec", f"libhsaref-{key.hexdigest()[:16]}.so").absolute()
    if ":" in str(library):
        raise Error(f"the loader cannot take a path with a colon, such as {cache}: set HSAREF_CACHE_DIR to another")
    if not library.exists():
        try:
            _build(library)
        except OSError as error:
            raise Error(f"cannot write to {library.parent} ({error.strerror}): set HSAREF_CACHE_DIR") from None
    return library


def _build(library: Path) -> None:
    import tempfile

    from hsaref.compiler import toolchain

    compiler = (
        shlex.split(os.environ.get("CC", "")) or list(filter(None, map(shutil.which, ("cc", "gcc", "clang"))))[:1]
    )
    if not compiler and (ziglang := toolchain.package_folder("ziglang")):
        compiler = [str(ziglang / "zig"), "cc"]
    if not compiler:
        raise CompileError(f"hsaref exec needs a C compiler, once: install gcc, or {how_to_install('compile')}")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = Path(folder, library.name)
        try:
            flags = "-std=gnu11", "-O1", "-w", "-shared", "-fPIC", "-pthread"
            toolchain.run([*compiler, *flags, str(_SOURCE), "-o", str(built), "-ldl", "-lm"])
        except CompileError as error:
            raise CompileError(f"hsaref exec needs a working C compiler, once, which CC can name. {error}") from None
        built.replace(library)  # at a stroke, as other runs may be looking
