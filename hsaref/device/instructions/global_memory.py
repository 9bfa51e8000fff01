"""GLOBAL, SCRATCH and FLAT instructions: each lane has an address of its own."""

from collections.abc import Callable

from hsaref.device.instructions import atomic_operations, lds
from hsaref.device.instructions.table import instruction
from hsaref.device.instructions.transfer import LOADS, STORES, Data, update, words_to_store, write_loaded
from hsaref.device.memory import LDS_APERTURE, SCRATCH_APERTURE
from hsaref.device.vocabulary.values import I4, U4, U8, Value
from hsaref.device.vocabulary.wave import Space, Wave

_ATOMICS = {name: name for name in atomic_operations.NAMES}
_LOADS_TO_LDS = {name: LOADS[name] for name in ("ubyte", "sbyte", "ushort", "sshort", "dword", "dwordx3", "dwordx4")}


def _deliver(wave: Wave, data: Data, words: list[Value]) -> None:
    """What a load has read goes to its registers, or straight to LDS."""
    if wave.fields["lds"]:
        lds.fill(wave, data, words)
    else:
        write_loaded(wave, "vdst", data, words)


def _return(wave: Wave, found: Value) -> None:
    """Only with the glc bit does an atomic have a destination, for what it found."""
    if "vdst" in wave.operands:
        wave.write("vdst", found)


def _global_addresses(wave: Wave) -> Value:
    """A lane's 64-bit address; or the wave's, plus a lane's 32-bit offset. The instruction's offset is added."""
    offset = wave.immediate("offset").astype(U8)
    if "saddr" in wave.operands:
        return (wave.read("saddr", U8) + offset) + wave.read("addr", U4)
    return wave.read("addr", U8) + offset


@instruction("global_load_{}", each=LOADS)
@instruction("global_load_lds_{}", each=_LOADS_TO_LDS)
def global_load(wave: Wave, data: Data) -> None:
    """Each active lane reads so many bytes at its address: four for global_load_dword."""
    _deliver(wave, data, wave.load(Space.GLOBAL, _global_addresses(wave), data.size))


@instruction("global_store_{}", each=STORES)
def global_store(wave: Wave, data: Data) -> None:
    wave.store(Space.GLOBAL, _global_addresses(wave), data.size, words_to_store(wave, "data", data))


@instruction("global_atomic_{}", each=_ATOMICS)
def global_atomic(wave: Wave, name: str) -> None:
    _return(wave, update(wave, name, Space.GLOBAL, _global_addresses(wave), ["data"]))


def _scratch_addresses(wave: Wave) -> Value:
    """The sum of the instruction's offset, the wave's and the lane's. Either of the last two may be absent."""
    return sum((wave.read(role, I4) for role in ("saddr", "addr") if role in wave.operands), wave.immediate("offset"))


@instruction("scratch_load_{}", each=LOADS)
@instruction("scratch_load_lds_{}", each=_LOADS_TO_LDS)
def scratch_load(wave: Wave, data: Data) -> None:
    _deliver(wave, data, wave.load(Space.SCRATCH, _scratch_addresses(wave), data.size))


@instruction("scratch_store_{}", each=STORES)
def scratch_store(wave: Wave, data: Data) -> None:
    wave.store(Space.SCRATCH, _scratch_addresses(wave), data.size, words_to_store(wave, "data", data))


def _through_apertures(wave: Wave, access: Callable[[Space, Value], list[Value]]) -> list[Value]:
    """The high half of a flat address, before any offset, decides between LDS, scratch and global memory."""
    window = wave.read("addr", U4, at=1)

    def within(space: Space) -> list[Value]:
        return access(space, wave.read("addr", I4) + wave.immediate("offset"))

    def not_in_scratch() -> list[Value]:
        is_in_lds = window == LDS_APERTURE >> 32
        return wave.branch(is_in_lds, lambda: within(Space.LDS), lambda: access(Space.GLOBAL, _global_addresses(wave)))

    return wave.branch(window == SCRATCH_APERTURE >> 32, lambda: within(Space.SCRATCH), not_in_scratch)


@instruction("flat_load_{}", each=LOADS)
def flat_load(wave: Wave, data: Data) -> None:
    _deliver(wave, data, _through_apertures(wave, lambda space, addresses: wave.load(space, addresses, data.size)))


@instruction("flat_store_{}", each=STORES)
def flat_store(wave: Wave, data: Data) -> None:
    def store(space: Space, addresses: Value) -> list[Value]:
        wave.store(space, addresses, data.size, words_to_store(wave, "data", data))
        return []

    _through_apertures(wave, store)


@instruction("flat_atomic_{}", each=_ATOMICS)
def flat_atomic(wave: Wave, name: str) -> None:
    _return(wave, *_through_apertures(wave, lambda space, addresses: [update(wave, name, space, addresses, ["data"])]))
