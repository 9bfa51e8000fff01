"""Ordinary HIP programs, on AMD's own HIP and ROCr. HSAREF_TEST_REPEATS says how often each must pass."""

import os
import subprocess

import numpy as np
import pytest

from tests import tools
from tests.exec.support import PROGRAMS, RELEASE_OF, line_of, run

REPEATS = int(os.environ.get("HSAREF_TEST_REPEATS", "1"))
ALLOCATION, FREE = (PROGRAMS / line_of(comment, "mistakes.hip") for comment in ("the allocation", "the free"))
OUTPUT = {
    "hello": ["Hello, world"],
    "memory": [],
    "streams": [],
    "printf": [
        f"hello from block {block}, thread {thread}: {thread / 4:.2f}" for block in range(3) for thread in (1, 65)
    ],
    "cooperative": [],
    "peers": [],
    "runtime": [],
}


@pytest.mark.parametrize("target", RELEASE_OF)
@pytest.mark.parametrize("name", OUTPUT)
def test_program(hip_program, name, target):
    program = hip_program(name, RELEASE_OF[target])
    for _ in range(REPEATS):
        result = run("--target", target, "--gpus", 2 if name == "peers" else 1, "--", program)
        assert (result.returncode, result.stderr) == (0, "")
        assert sorted(result.stdout.splitlines()) == OUTPUT[name]


@pytest.mark.parametrize("release", ["rocm5", "rocm6"])
@pytest.mark.parametrize("name", ["memory", "printf", "cooperative"])
def test_all_checks_find_nothing_in_hips_own_code(hip_program, name, release):
    result = run("--checks", "all", hip_program(name, release))
    assert (result.returncode, result.stderr) == (0, "")


def test_all_checks_find_a_race(hip_program):
    program = hip_program("mistakes", "rocm6")
    assert run(program, "race").returncode == 0
    result = run("--checks", "all", program, "race")
    assert result.returncode
    assert "lds-race in kernel swap_without_barrier" in result.stderr
    assert line_of("the race", "mistakes.hip") in result.stderr


@pytest.mark.parametrize(
    ("release", "mistake", "words"),
    [
        ("rocm5", "overrun", f"0 bytes past the 4000-byte buffer passed as argument 0, allocated at {ALLOCATION}"),
        ("rocm6", "overrun", f"0 bytes past the 4000-byte buffer passed as argument 0, allocated at {ALLOCATION}"),
        ("rocm6", "overrun-of-a-page", "0 bytes past the 4096-byte buffer"),
        ("rocm5", "overrun-of-pinned", "0 bytes past the 4000-byte buffer"),
        ("rocm6", "overrun-of-managed", "0 bytes past the 4000-byte buffer"),
        ("rocm5", "overrun-of-registered", "0 bytes past the 4000-byte pinned host range"),
        ("rocm6", "overrun-of-registered", "0 bytes past the 4000-byte pinned host range"),
    ],
)
def test_an_overrun_that_a_gpu_survives_is_reported_once(hip_program, release, mistake, words):
    result = run(hip_program("mistakes", release), mistake)
    assert result.returncode == 1
    for part in ("fill(float*, int)", line_of("the store", "mistakes.hip"), words):
        assert result.stderr.count(part) == 1
    assert result.stdout == f"went on to {1023 if mistake == 'overrun-of-a-page' else 999}\n"


@pytest.mark.parametrize(
    ("release", "options", "mistake", "words"),
    [
        ("rocm5", [], "use-after-free", f"allocated at {ALLOCATION} and freed at {FREE}"),
        ("rocm6", [], "wild", "out-of-bounds"),
        ("rocm6", ["--suppress", "*"], "wild", "out-of-bounds"),
        ("rocm6", ["--fail-fast"], "overrun", "0 bytes past the 4000-byte buffer"),
    ],
)
def test_a_fault_stops_the_program(hip_program, release, options, mistake, words):
    result = run(*options, hip_program("mistakes", release), mistake)
    assert result.returncode
    for part in ("fill(float*, int)", line_of("the store", "mistakes.hip"), words):
        assert part in result.stderr
    # ROCr has been told, as by a real GPU, and has ended the program in its own way.
    assert "Memory access fault by GPU node-1" in result.stderr
    assert "went on" not in result.stdout


@pytest.mark.parametrize("release", ["rocm5", "rocm6"])
def test_a_failed_assertion(hip_program, release):
    result = run(hip_program("mistakes", release), "assertion")
    assert result.returncode
    assert "Device-side assertion `value == 42' failed" in result.stdout + result.stderr
    for part in ("trap", "insist(int)", line_of("the assertion", "mistakes.hip"), "HSA_STATUS_ERROR_EXCEPTION"):
        assert part in result.stderr


def philox4x32_10(counter, key):
    """From Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (SC11), section 4.3."""
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        (high0, low0), (high1, low1) = divmod(0xD2511F53 * a, 1 << 32), divmod(0xCD9E8D57 * c, 1 << 32)
        a, b, c, d = high1 ^ b ^ k0, low1, high0 ^ d ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % (1 << 32), (k1 + 0xBB67AE85) % (1 << 32)
    return [a, b, c, d]


def test_our_philox_gives_the_published_answer():
    assert philox4x32_10((0, 0, 0, 0), (0, 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_rocrand(tmp_path):
    libraries = map(tools.debian_library, ("librocrand.so.1", "libamdhip64.so.5"))
    subprocess.run([tools.program("gcc"), PROGRAMS / "philox.c", *libraries, "-o", tmp_path / "philox"], check=True)
    result = run("--target", "gfx90a", tmp_path / "philox", "0x0123456789abcdef")
    assert (result.returncode, result.stderr) == (0, "")
    integers, normals = (np.array(line.split(), float) for line in result.stdout.splitlines())

    blocks = [philox4x32_10((block, 0, 0, 0), (0x89ABCDEF, 0x01234567)) for block in range(250)]
    assert integers.tolist() == np.ravel(blocks).tolist()

    # The k-th moment of n standard deviates has variance (E[z^2k] - E[z^k]^2) / n. Allow four deviations.
    z = (normals - 3) / 2
    assert len(z) == 20000
    for power, expected, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs(np.mean(z**power) - expected) < 4 * (variance / len(z)) ** 0.5
