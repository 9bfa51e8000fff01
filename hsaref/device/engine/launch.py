"""A dispatch's first state, as "Initial Kernel Execution State" in LLVM's AMDGPUUsage lays it out."""

import struct

from hsaref.abi.integers import align_up
from hsaref.abi.packets import KernelDispatchPacket
from hsaref.device.engine.kernel import kernel_at
from hsaref.device.engine.layout import Layout
from hsaref.device.gpu import Gpu
from hsaref.device.waves import access
from hsaref.device.waves.lanes import WORD
from hsaref.device.waves.residents import SCRATCH_BASE, Residents

# The private segment buffer, as ROCr fills it in: swizzled, adding the lane's number, 64 lanes of 4 bytes.
_SCRATCH_RESOURCE = (SCRATCH_BASE & WORD, SCRATCH_BASE >> 32 | 1 << 31, WORD, 0x00EA_4FAC)


class Launch:
    def __init__(self, gpu: Gpu, packet: KernelDispatchPacket, address: int, queue: int, dispatch_id: int) -> None:
        self.gpu = gpu
        self.packet = packet
        # Where the descriptor is. It names the kernel even after an unload.
        self.home = gpu.memory.find(packet.kernel_object)
        self.kernel = kernel = kernel_at(gpu, self.home, packet.kernel_object)
        shape = packet.grid, packet.workgroup, packet.group_segment_size, packet.private_segment_size
        if shape not in kernel.last_layout:
            kernel.last_layout = {shape: Layout(gpu.target.processor, kernel, *shape)}
        self.layout = kernel.last_layout[shape]

        pairs = {
            "dispatch_ptr": address,
            "queue_ptr": queue,
            "kernarg_segment_ptr": packet.kernarg_address,
            "dispatch_id": dispatch_id,
            "flat_scratch_init": SCRATCH_BASE,
        }
        self._user_sgprs: list[int] = []
        for name in kernel.user_sgprs:
            if name in pairs:
                self._user_sgprs += pairs[name] & WORD, pairs[name] >> 32
            elif name == "private_segment_buffer":
                self._user_sgprs += _SCRATCH_RESOURCE
            else:
                self._user_sgprs.append(align_up(packet.private_segment_size, 4))

    def residents(self, first: int, groups: int) -> Residents:
        scalars, vectors = self.layout.registers(first, groups)
        scalars.update(enumerate(self._user_sgprs))
        lds_size, scratch_size = self.packet.group_segment_size, self.packet.private_segment_size
        return Residents(self.gpu, first, groups, self.layout.waves_per_group, scalars, vectors, lds_size, scratch_size)

    def preload(self, residents: Residents) -> None:
        """Put kernel arguments in the SGPRs that follow the other user SGPRs."""
        descriptor = self.kernel.descriptor
        if dwords := descriptor.kernarg_preload_spec_length:
            address = self.packet.kernarg_address + 4 * descriptor.kernarg_preload_spec_offset
            words = struct.unpack(f"<{dwords}I", access.read_uniform(residents, address, 4 * dwords))
            residents.scalars.values.update(enumerate(words, len(self._user_sgprs)))
