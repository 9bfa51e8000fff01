"""rocBLAS's suite.

Its 1.5 million tests are records in one file, which takes the program most of a minute to read. So we pick records
ourselves, and give it a file of just those. A test is known by the number of its record.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.suites.suite import Event, GoogleTestSuite, Group

# A record is a `struct Arguments` (clients/include/rocblas_arguments.hpp). These offsets never change.
_COMMON = {
    "function": ("S64", 0),
    "name": ("S64", 64),
    "category": ("S64", 128),
    "known_bug_platforms": ("S64", 192),
    "alpha": ("f8", 256),
    "strides": ("6i8", 288),
}
_SIZES, _SIZES_OFFSET = ("M", "N", "K", "KL", "KU", "lda", "ldb", "ldc", "ldd", "incx", "incy"), 344
# By the size of a record, for rocBLAS 5.5 and 6.4: the type of those sizes, and the offsets of batch_count and transA.
_LAYOUTS = {480: ("i4", 396, 468), 576: ("i8", 432, 553)}
# The file starts with "rocBLAS\0", a record that shows the layout, and this.
_HEADER_END = b"ROCblas\0"
_LARGEST_SIDE, _MOST_PRODUCTS, _LARGEST_STRIDE = 260, 3_000_000, 200_000
# No tile of Tensile's is smaller.
_TILE = 16


class RocBlas(GoogleTestSuite):
    name, share = "rocBLAS", 0.63
    packages = {"trixie": ("librocblas0-tests",), "sid": ("librocblas4-tests",)}  # noqa: RUF012
    batch_size = 75
    # In Debian 13, the first product has ROCr load up to 400 MB of kernels, which takes it 20 s.
    least_seconds = 45.0

    def groups(self) -> list[Group]:
        program = str(next(Path("/usr/libexec/rocm").glob("librocblas*-tests/rocblas-test")))
        numbers = np.flatnonzero(_is_small(self._records))
        records = self._records[numbers]
        is_edge = (records["M"] % _TILE != 0) | (records["N"] % _TILE != 0)
        functions = [name for name in np.unique(records["function"]) if b"bad_arg" not in name]
        # Products of matrices run Tensile's kernels, which are assembly that no compiler has checked.
        products = [name for name in functions if re.fullmatch(rb"gemm(_strided)?(_batched)?(_ex)?", name)]
        others = [name for name in functions if name not in products]

        def group(chosen: NDArray[np.bool_], weight: float) -> Group:
            shapes = records[["function", "M", "N", "K"]][chosen].tolist()
            pairs = zip(numbers[chosen].tolist(), shapes, strict=True)
            return Group(program, [f"{number} {f.decode()} {m}x{n}x{k}" for number, (f, m, n, k) in pairs], weight)

        is_product = _is_valid_product(records)
        return [
            *(group((records["function"] == name) & is_product & is_edge, 0.55 / len(products)) for name in products),
            *(group((records["function"] == name) & is_product & ~is_edge, 0.1 / len(products)) for name in products),
            *(group(records["function"] == name, 0.35 / len(others)) for name in others),
        ]

    def command(self, program: str, tests: Sequence[str], folder: Path) -> list[str]:
        with open(self._path, "rb") as source, open(folder / "rocblas.data", "wb") as sample:
            size = self._records.itemsize
            sample.write(source.read(self._records.offset))
            for number in (int(test.split()[0]) for test in tests):
                source.seek(self._records.offset + number * size)
                record = bytearray(source.read(size))
                # The name becomes part of the test's, which is how we tell the tests apart in the output.
                fields = np.frombuffer(record, self._records.dtype)
                fields["name"] = fields["name"][0][:48] + b"_record%d" % number
                sample.write(record)
        return ["env", "GTEST_LISTENER=PASS_LINE_IN_LOG", "ROCBLAS_TEST_NO_SIGACTION=1", program, "--data", sample.name]

    def event(self, line: str, pending: Sequence[str]) -> Event | None:
        event = super().event(line, pending)
        if event and (number := re.search(r"_record(\d+)", event.test)):
            return next((Event(test, event.outcome) for test in pending if test.startswith(f"{number[1]} ")), None)
        return None

    @cached_property
    def _path(self) -> Path:
        return next(Path("/usr/share").glob("*rocblas*/**/rocblas_gtest.data"))

    @cached_property
    def _records(self) -> "np.memmap[Any, Any]":
        with open(self._path, "rb") as file:
            end = file.read(4096).index(_HEADER_END)
        size = end - len(_HEADER_END)
        if size not in _LAYOUTS:
            raise SystemExit(f"{self._path} has records of {size} bytes: add their layout to {__file__}")
        integer, batch_count, transpose = _LAYOUTS[size]
        step = np.dtype(integer).itemsize
        fields = _COMMON | {name: (integer, _SIZES_OFFSET + at * step) for at, name in enumerate(_SIZES)}
        fields |= {"batch_count": (integer, batch_count), "transA": ("S1", transpose), "transB": ("S1", transpose + 1)}
        formats, offsets = zip(*fields.values(), strict=True)
        layout = np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": size})
        return np.memmap(self._path, layout, "r", end + len(_HEADER_END))


def _is_small(records: NDArray[Any]) -> NDArray[np.bool_]:
    """Also neither empty, nor meant for several GPUs, nor known to fail on hardware."""
    sides = np.stack([records[name] for name in ("M", "N", "K", "batch_count")]).astype(float)
    steps = np.stack([records[name] for name in ("lda", "ldb", "ldc", "ldd", "incx", "incy")])
    return (
        np.isin(records["category"], [b"quick", b"pre_checkin", b"nightly"])
        & (records["known_bug_platforms"] == b"")
        & ((sides > 0) & (sides <= _LARGEST_SIDE)).all(0)
        & (sides.prod(0) <= _MOST_PRODUCTS)
        & (abs(steps) <= 2 * _LARGEST_SIDE).all(0)
        & (abs(records["strides"]) <= _LARGEST_STRIDE).all(1)
    )


def _is_valid_product(records: NDArray[Any]) -> NDArray[np.bool_]:
    """The others test only that rocBLAS refuses them, or returns at once."""
    m, n, k = records["M"], records["N"], records["K"]
    return (
        (records["alpha"] != 0)
        & (records["lda"] >= np.where(records["transA"] == b"N", m, k))
        & (records["ldb"] >= np.where(records["transB"] == b"N", k, n))
        & (records["ldc"] >= m)
        & ((records["ldd"] >= m) | ~np.char.endswith(records["function"], b"_ex"))
    )
