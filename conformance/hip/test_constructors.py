"""Constructors and destructors of device variables."""

import pytest

import hsaref

SOURCE = """
@count = protected addrspace(1) externally_initialized global i32 0
@report = protected addrspace(1) externally_initialized global ptr addrspace(1) null
@llvm.global_ctors = appending addrspace(1) global [2 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 2, ptr @twice, ptr null }, { i32, ptr, ptr } { i32 1, ptr @add_20, ptr null }]
@llvm.global_dtors = appending addrspace(1) global [1 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 1, ptr @finish, ptr null }]
define internal void @add_20() {
  %old = atomicrmw add ptr addrspace(1) @count, i32 20 monotonic
  ret void
}
define internal void @twice() {
  %old = load i32, ptr addrspace(1) @count
  %same = atomicrmw add ptr addrspace(1) @count, i32 %old monotonic
  ret void
}
define internal void @finish() {
  %where = load ptr addrspace(1), ptr addrspace(1) @report
  %count = load i32, ptr addrspace(1) @count
  %old = atomicrmw add ptr addrspace(1) %where, i32 %count monotonic
  ret void
}
define protected amdgpu_kernel void @add_one() {
  %old = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic
  ret void
}"""


@pytest.fixture
def counter(gpu):
    return hsaref.compile(SOURCE, "llvm", gpu.target)


@pytest.mark.parametrize("load", ["load_module", "add_fat_binary"])
def test_constructors_run_once_in_order(platform, counter, load):
    """Program::runInitFiniKernel: one work-item runs each kernel of kind init when the code is loaded."""
    code = getattr(platform, load)(counter)
    code.function("add_one").launch(1, 1).wait()
    assert code.variable("count", "i4")[0] == 41


def test_destructors_run_once_after_the_kernels(platform, gpu, counter):
    """Program::runInitFiniKernel: and each kernel of kind fini when it is unloaded."""
    module, report = platform.load_module(counter), gpu.zeros(1, "i4")
    module.variable("report", "u8").write(report.address)
    for _ in range(3):
        module.function("add_one").launch(1, 1)
    module.unload()
    module.unload()
    assert report[0] == 43
