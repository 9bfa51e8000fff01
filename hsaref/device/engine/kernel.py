"""A kernel as the GPU knows it: from its descriptor alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hsaref.abi.descriptor import DESCRIPTOR_SIZE, PRELOAD_PROLOGUE_SIZE, KernelDescriptor, read_descriptor
from hsaref.abi.status import Status
from hsaref.codeobject.targets import Processor
from hsaref.device.engine.program import Program
from hsaref.device.engine.register_range import RegisterCounts
from hsaref.device.gpu import Gpu
from hsaref.device.memory import BadAddress, Region
from hsaref.device.waves.mode import Mode
from hsaref.errors import HsaError

if TYPE_CHECKING:
    from hsaref.device.engine.layout import Layout

# What the descriptor can ask for, in the order that it then stands in.
USER_SGPRS = (
    "private_segment_buffer",
    "dispatch_ptr",
    "queue_ptr",
    "kernarg_segment_ptr",
    "dispatch_id",
    "flat_scratch_init",
    "private_segment_size",
)


def _register_counts(descriptor: KernelDescriptor, processor: Processor) -> RegisterCounts:
    # SGPRs are counted in eights, and handed out in sixteens.
    sgprs = (descriptor.granulated_wavefront_sgpr_count // 2 + 1) * 16
    total = (descriptor.granulated_workitem_vgpr_count + 1) * processor.vgpr_granule
    if processor.agprs == "unified":
        vgprs = min((descriptor.accum_offset + 1) * 4, total)
        return RegisterCounts(sgprs, vgprs, total - vgprs)
    return RegisterCounts(sgprs, total, total if processor.agprs == "separate" else 0)


def _invalid(address: int, reason: str) -> HsaError:
    return HsaError(Status.ERROR_INVALID_CODE_OBJECT, f"the packet's kernel object {address:#x} {reason}")


class Kernel:
    def __init__(self, gpu: Gpu, address: int) -> None:
        self.descriptor = descriptor = read_descriptor(lambda at, size: gpu.memory.view(at, size).tobytes(), address)
        self.entry = address + descriptor.kernel_code_entry_byte_offset
        code = gpu.memory.find(self.entry)
        if code is None or not code.executable:
            raise _invalid(address, f"is no kernel descriptor: its entry point {self.entry:#x} is not in loaded code")
        if descriptor.kernarg_preload_spec_length and gpu.target.processor.kernarg_preload:
            self.entry += PRELOAD_PROLOGUE_SIZE
        self.counts = _register_counts(descriptor, gpu.target.processor)
        self.program = Program(gpu, code, self.entry, self.counts)
        self.user_sgprs = [name for name in USER_SGPRS if getattr(descriptor, f"enable_sgpr_{name}")]
        # The layout of its last dispatch, under that dispatch's sizes: the next often has the same.
        self.last_layout: dict[object, Layout] = {}
        self.mode = (
            descriptor.float_mode
            | Mode.DX10_CLAMP * descriptor.enable_dx10_clamp
            | Mode.IEEE * descriptor.enable_ieee_mode
            | Mode.FP16_OVERFLOW * descriptor.fp16_ovfl
        )


def kernel_at(gpu: Gpu, region: Region | None, address: int) -> Kernel:
    if region is None:
        raise _invalid(address, "has been unloaded" if gpu.memory.find_freed(address) else "is not in any allocation")
    start, cache = address - region.start, gpu.instruction_cache(region)
    key = (address, region.data[start : start + DESCRIPTOR_SIZE].tobytes())
    if key not in cache:
        try:
            cache[key] = Kernel(gpu, address)
        except BadAddress as error:
            raise _invalid(address, f"is no kernel descriptor: {error}") from None
    kernel: Kernel = cache[key]
    return kernel
