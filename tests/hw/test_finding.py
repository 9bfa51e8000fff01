"""Finding the library, and saying what is missing."""

import os
import sys

import pytest

from hsaref.hw import session
from hsaref.rocr import library
from tests import tools
from tests.hw.support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="ROCr runs only on Linux")

WHICH = "import numpy; from hsaref.rocr import library; print(library.load().path)"
OPEN = "import hsaref\ntry: hsaref.open('hw', {})\nexcept hsaref.Error as error: print(error)"
UNSET = {"HSAREF_ROCR": None, "ROCM_PATH": None, "CONDA_PREFIX": None}


@pytest.mark.skipif(os.path.exists("/opt/rocm"), reason="/opt/rocm would come first")
def test_the_order_of_places(tmp_path):
    five, six = (os.path.realpath(tools.rocr(release)) for release in ("rocm5", "rocm6"))

    def found(**variables):
        return run_python(WHICH, **(UNSET | variables)).stdout.strip()

    (tmp_path / "my rocm/lib64").mkdir(parents=True)
    (tmp_path / "my rocm/lib64" / library.SONAME).symlink_to(five)
    assert found() == five
    assert found(CONDA_PREFIX=tools.rocm6(), ROCM_PATH=tmp_path) == six
    assert found(CONDA_PREFIX=tools.rocm6(), ROCM_PATH=tmp_path / "my rocm") == five
    assert found(HSAREF_ROCR=tools.rocm6(), ROCM_PATH=tmp_path / "my rocm") == six


def test_a_rocr_that_is_already_loaded_is_joined():
    script = f"import ctypes; ctypes.CDLL({tools.rocr('rocm5')!r}); {WHICH}"
    result = run_python(script, **(UNSET | {"ROCM_PATH": tools.rocm6()}))
    assert result.stdout.strip() == os.path.realpath(tools.rocr("rocm5"))


def test_a_wrong_choice_is_never_passed_over(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    messages = {
        tmp_path / "absent.so": "but there is no libhsa-runtime64.so.1 there",
        tmp_path: "but there is no libhsa-runtime64.so.1 there",
        tmp_path / "text.so": "cannot load ROCr from",
        tools.debian_library("libm.so.6"): "is not ROCr's libhsa-runtime64",
    }
    for path, message in messages.items():
        assert message in run_python(OPEN.format(""), HSAREF_ROCR=path).stdout


@pytest.mark.skipif(os.path.exists("/opt/rocm"), reason="it would be found")
def test_no_library():
    script = "from hsaref.rocr import library; library.SONAME = 'libabsent.so.1'\n" + OPEN.format("")
    message = run_python(script, **UNSET).stdout
    assert "was not found in /opt/rocm" in message
    assert "HSAREF_ROCR" in message


@pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has the driver")
def test_no_driver():
    assert "there is no /dev/kfd" in run_python(OPEN.format(""), "rocm6").stdout


def test_no_right_to_the_driver(tmp_path, monkeypatch):
    node = tmp_path / "kfd"
    node.touch()
    assert session._denied([str(node)]) == ""
    monkeypatch.setattr(os, "access", lambda *_: False)  # root, as in many containers, may open anything
    assert f"no permission to open {node}. Join its group" in session._denied([str(node)])


def test_no_gpu_is_visible():
    message = run_python(OPEN.format("virtual_gpu=True"), "rocm6", ROCR_VISIBLE_DEVICES="").stdout
    assert "found no GPU: ROCR_VISIBLE_DEVICES is ''" in message


@pytest.mark.parametrize("release", ["rocm5", "rocm6"])
def test_visible_devices_are_chosen_and_ordered(release):
    script = """
import hsaref
with hsaref.open("hw", virtual_gpu=True, gpus=3) as runtime:
    print([gpu.info.node for gpu in runtime.gpus], runtime.gpus[0].to_device([1, 2]).numpy())
"""
    assert run_python(script, release, ROCR_VISIBLE_DEVICES="2,0").stdout == "[3, 1] [1 2]\n"


def test_a_target_that_this_rocr_does_not_know():
    message = run_python(OPEN.format("virtual_gpu=True, target='gfx942'"), "rocm5").stdout
    assert "does not know gfx942, which needs ROCm 6.0" in message
    assert "gfx900, gfx906, gfx908, gfx90a" in message
