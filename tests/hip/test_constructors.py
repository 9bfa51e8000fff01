"""A constructor or a destructor that faults."""

import pytest

import hsaref
from hsaref import hip

TRAP = """
@llvm.global_{} = appending addrspace(1) global [1 x {{ i32, ptr, ptr }}] [
  {{ i32, ptr, ptr }} {{ i32 1, ptr @fail, ptr null }}]
declare void @llvm.trap()
define internal void @fail() {{
  call void @llvm.trap()
  ret void
}}"""


@pytest.mark.parametrize(("which", "kernel"), [("ctors", "init"), ("dtors", "fini")])
def test_the_fault_is_raised_and_nothing_stays_loaded(which, kernel):
    with hsaref.open("sim") as runtime:
        platform = hip.Platform(runtime)
        with pytest.raises(hsaref.KernelFault, match=f"amdgcn.device.{kernel}"):
            platform.load_module(hsaref.compile(TRAP.format(which), "llvm")).unload()
        assert len(platform.cache) == 0
