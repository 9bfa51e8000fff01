"""What becomes of a mistake that a GPU survives: the exit status, and suppressions."""

import sys

import pytest

import hsaref
from hsaref.cli import suppressions
from hsaref.device.findings import Findings
from hsaref.records.report import Report
from tests.exec.support import run

REPORT = "out-of-bounds in kernel fill(float*, int)"


@pytest.fixture
def mistakes(hip_program):
    return hip_program("mistakes", "rocm5")


@pytest.mark.parametrize(("mistake", "status"), [("overrun-and-leave", 1), ("overrun-and-fail", 7)])
def test_the_status_however_the_program_ends(mistakes, mistake, status):
    result = run(mistakes, mistake)
    assert (result.returncode, result.stderr.count(REPORT)) == (status, 1)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("redirection", ["", "2>/dev/null"])
def test_a_finding_in_a_child_is_seen_and_fails_the_run(mistakes, shell, redirection):
    result = run(shell, "-c", f'"$0" overrun {redirection}; echo "status $?"', mistakes)
    assert (result.returncode, result.stdout) == (1, "went on to 999\nstatus 1\n")
    assert result.stderr.count(REPORT) == 1


def test_so_does_one_that_a_test_runner_captures(mistakes):
    script = "import subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True)"
    result = run(sys.executable, "-c", script, mistakes, "overrun")
    assert (result.returncode, result.stderr.count(REPORT)) == (1, 1)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--suppress", "out-of-bounds"], 0),
        (["--suppress", "lds-race", "--suppress", "out-of-bounds:fill", "--fail-fast"], 0),
        (["--suppress-file=~/known mistakes.txt"], 0),
        (["--suppress", "out-of-bounds:insist", "--suppress", "lds-race:fill"], 1),
    ],
)
def test_suppressing(mistakes, tmp_path, options, status):
    (tmp_path / "known mistakes.txt").write_text(f"# The last element\n{REPORT}\n")
    result = run(*options, mistakes, "overrun", env={"HOME": str(tmp_path)})
    assert (result.returncode, result.stdout, bool(result.stderr)) == (status, "went on to 999\n", bool(status))


def is_hidden(rules, kind, kernel):
    findings = Findings(collect=True, suppress=rules)
    findings.add(0, lambda: Report(kind, "a cause", kernel))
    return not findings.reports


SCAN = "void (anonymous namespace)::scan<(Mode)1, float>(float const*, lib::Span<int>)"


@pytest.mark.parametrize(
    ("text", "kernel"),
    [
        ("lds-race:fill", "fill(float*, int)"),
        ("  LDS-race : fill ", "fill(float*, int)"),
        ("lds-race fill(float *,int)", "fill(float*, int)"),
        ("'lds-race:f*'", "fill(float*, int)"),
        ('uninitialized, lds-race: "fill"', "fill(float*, int)"),
        ("lds-race:_Z4fillPfi.kd", "fill(float*, int)"),
        ("hsaref: lds-race in kernel fill(float*, int): 4-byte write: and more", "fill(float*, int)"),
        ("lds-race:lib::fill", "lib::fill(float*, int)"),
        ("lds-race:scan", SCAN),
        ("lds-race:scan<(Mode)1,float>", SCAN),
        (f"lds-race in kernel {SCAN}:", SCAN),
    ],
)
def test_ways_to_write_a_suppression(text, kernel):
    rules = suppressions.parse(text)
    assert is_hidden(rules, "lds-race", kernel)
    assert not is_hidden(rules, "global-race", kernel)
    assert not is_hidden(rules, "lds-race", "other(float*, int)")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_ways_to_save_a_file(tmp_path, encoding, newline):
    lines = ["lds-race", "", "  # Señor's kernel", "uninitialized:each<{lambda()#1}>\t# harmless", "*-race\tsum"]
    (tmp_path / "known").write_bytes(newline.join(lines).encode(encoding))
    expected = [("lds-race", "*"), ("uninitialized", "each<{lambda()#1}>"), ("*-race", "sum")]
    assert suppressions.read(str(tmp_path / "known")) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--suppress", "fill"], "'fill' is no kind of finding that can be suppressed; those are out-of-bounds"),
        (["--suppress", ""], "a suppression is KIND or KIND:KERNEL"),
        (["--suppress", "lds-race:"], "a suppression is KIND or KIND:KERNEL"),
        (["--suppress", "known"], "write --suppress-file known"),
        (["--suppress-file", "known"], "known:2: 'lds-rase' is no kind"),
        (["--suppress-file", "absent"], "cannot read the suppressions in absent: No such file"),
        (["--suppress-file", "/dev/zero"], "too large"),
        (["--suppress-file", "long"], "shorten them with wildcards"),
    ],
)
def test_bad_suppressions(tmp_path, options, message):
    (tmp_path / "known").write_text("lds-race\nlds-rase:fill\n")
    (tmp_path / "long").write_text(f"lds-race:{'k' * 1000}\n" * 200)
    result = run(*options, "true", cwd=tmp_path)
    assert result.returncode == 125
    assert message in result.stderr


@pytest.mark.parametrize("pair", [("uninitialized", "*"), ["uninitialized", "*"], ("uninitialized", "l*")])
def test_a_pair_without_its_list_is_refused(pair):
    with pytest.raises(hsaref.Error, match=r"write suppress=\[\('uninitialized', "):
        hsaref.open("sim", suppress=pair)


def test_two_kinds_are_no_pair_and_a_mapping_holds_pairs():
    assert is_hidden(("uninitialized", "*-race"), "lds-race", "fill")
    assert is_hidden({"lds-race": "fill"}, "lds-race", "fill")
    assert not is_hidden({"lds-race": "fill"}, "lds-race", "other")
