"""Triton kernels on any backend: compile one with no GPU, and launch its binary as Triton's own launcher would."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hsaref.abi.packets import Extent, extent
from hsaref.abi.status import Status
from hsaref.codeobject import Target
from hsaref.codeobject.encoders import pointer_encoder, value_encoder
from hsaref.codeobject.type_names import NumberType
from hsaref.core.buffer import Buffer
from hsaref.errors import CompileError, Error, HsaError, how_to_install
from hsaref.interrupts import PromptInterrupt

if TYPE_CHECKING:
    from hsaref.core.agent import Agent
    from hsaref.core.dispatch import Dispatch
    from hsaref.core.queue import Queue

# A number of programs, or a function of the arguments by name that gives one.
Grid = Extent | Callable[[dict[str, Any]], Extent]
# Where an argument is: its position, and then that in each tuple around it.
Path = tuple[int, ...]

# Triton's scalar types.
_SCALARS = {
    **dict.fromkeys(("i1", "u1"), NumberType("bool", 1)),
    **{f"i{8 * size}": NumberType("signed", size) for size in (1, 2, 4, 8)},
    **{f"u{8 * size}": NumberType("unsigned", size) for size in (1, 2, 4, 8)},
    **{f"fp{8 * size}": NumberType("float", size) for size in (2, 4, 8)},
    "bf16": NumberType("bfloat", 2),
}


class _Dtype(NamedTuple):
    """Triton tells dtypes apart by their hash, and numpy gives several 8-bit floats the same."""

    name: str
    itemsize: int

    def __str__(self) -> str:
        return self.name


class _Tensor:
    """What Triton's JIT asks of a tensor, answered for a Buffer or a numpy array."""

    def __init__(self, array: Buffer | np.ndarray[Any, Any]) -> None:
        self.array = array
        self.dtype = _Dtype(array.dtype.name, array.dtype.itemsize)

    def data_ptr(self) -> int:
        # An array is yet to be copied, to the start of an allocation.
        return self.array.address if isinstance(self.array, Buffer) else 0

    def ptr_range(self) -> int:
        return self.array.nbytes


def _for_triton(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_for_triton, value))  # a named tuple keeps its names
    if isinstance(value, Buffer | np.ndarray):
        return _Tensor(value)
    return value.item() if isinstance(value, np.generic) else value


def tensor_descriptor(buffer: Buffer, block_shape: list[int]) -> Any:
    """Triton's `TensorDescriptor.from_tensor`, for a Buffer."""
    from triton.tools.tensor_descriptor import TensorDescriptor

    strides = [math.prod(buffer.shape[axis + 1 :]) for axis in range(buffer.ndim)]
    try:
        return TensorDescriptor(_Tensor(buffer), list(buffer.shape), strides, list(block_shape))
    except (AssertionError, ValueError) as error:
        raise Error(f"Triton makes no tensor descriptor of {buffer!r}: {error}") from None


def compile(kernel: Any, /, *args: Any, target: str | Target, **kwargs: Any) -> Any:
    """The CompiledKernel that `kernel[grid](*args, **kwargs)` would run on such a GPU.

    Buffers and numpy arrays stand for tensors. Triton specialises the code on its arguments, as it does in a launch.
    """
    try:
        import triton
    except ImportError as error:
        raise Error(f"Triton is not installed: {how_to_install('triton')}") from error
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime import Heuristics, JITFunction
    from triton.runtime.jit import create_function_from_signature

    while isinstance(kernel, Heuristics):
        for name, heuristic in kernel.values.items():
            kwargs[name] = heuristic(dict(zip(kernel.arg_names, args, strict=False)) | kwargs)
        kernel = kernel.fn
    if hasattr(kernel, "configs"):
        raise Error("autotuning takes a real GPU: pass kernel.fn, and **config.all_kwargs() of one of kernel.configs")
    if not isinstance(kernel, JITFunction):
        raise Error(f"expected a function under @triton.jit, with TRITON_INTERPRET unset, not {kernel!r}")

    processor = Target.parse(target).processor
    gpu_target = GPUTarget("hip", processor.name, processor.wave_size)
    kwargs = {"debug": kernel.debug or triton.knobs.runtime.debug} | {
        name: _for_triton(value) for name, value in kwargs.items()
    }
    with PromptInterrupt():
        try:
            backend = make_backend(gpu_target)
            specialise = create_function_from_signature(kernel.signature, kernel.params, backend)
            options, *signature = kernel._pack_args(backend, kwargs, *specialise(*map(_for_triton, args), **kwargs))
            return triton.compile(ASTSource(kernel, *signature), target=gpu_target, options=vars(options))
        except Exception as error:  # Triton raises all kinds, from its own to KeyError
            reason = str(error).replace("dynamic_func()", "it")
            raise CompileError(f"Triton could not compile {kernel.__name__} for {processor}: {reason}") from error


class TritonKernel:
    """Triton's CompiledKernel, loaded on an agent. `kernel` is the ordinary Kernel inside it."""

    def __init__(self, agent: Agent, compiled: Any) -> None:
        if "hsaco" not in getattr(compiled, "asm", ()):
            raise Error(f"expected a kernel that Triton has compiled for an AMD GPU, not {compiled!r}")
        self.compiled = compiled
        self.kernel = agent.load(compiled.asm["hsaco"]).kernel(compiled.metadata.name)
        self.workgroup: int = compiled.metadata.num_warps * compiled.metadata.warp_size
        self.dynamic_lds: int = compiled.metadata.shared

    def dispatch(self, queue: Queue, grid: Grid, /, *args: Any, **kwargs: Any) -> Dispatch:
        """Start `grid` programs. The arguments are the Python function's; those compiled in may be left out."""
        arguments = self._bind(args, kwargs)
        _, programs = extent(grid(arguments) if callable(grid) else grid, "grid")
        types = self.compiled.src.signature
        values: list[Buffer | bytes | None] = [
            encoded
            for position, (name, value) in enumerate(arguments.items())
            for encoded in self._encode(name, (position,), types.get(name, "constexpr"), value)
        ]
        for size in (self.compiled.metadata.global_scratch_size, self.compiled.metadata.profile_scratch_size):
            values.append(self.kernel.agent.allocate(size * math.prod(programs)) if size else None)
        work_items = (programs[0] * self.workgroup, *programs[1:])
        return queue.dispatch(self.kernel, work_items, self.workgroup, values, dynamic_lds=self.dynamic_lds)

    def _refusal(self, problem: str) -> HsaError:
        return HsaError(Status.ERROR_INVALID_ARGUMENT, f"Triton kernel {self.kernel.name}: {problem}")

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Every argument by name, in order."""
        source = self.compiled.src
        try:
            given = source.fn.signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            raise self._refusal(str(error)) from None
        arguments = {}
        for position, (name, parameter) in enumerate(source.fn.signature.parameters.items()):
            arguments[name] = given.get(name, source.constants.get((position,), parameter.default))
            if arguments[name] is inspect.Parameter.empty:
                raise self._refusal(f"{name} was not given")
        return arguments

    def _encode(self, name: str, path: Path, kind: Any, value: Any) -> Iterator[Buffer | bytes]:
        """What the binary takes for one argument, which must be all that the compiler was told that it would be."""
        source = self.compiled.src
        if path in source.constants:
            if isinstance(value, Buffer) or (value is not source.constants[path] and value != source.constants[path]):
                raise self._refusal(f"it was compiled for {name}={source.constants[path]!r}, and was given {value!r}")
        elif isinstance(kind, tuple):
            if not isinstance(value, tuple) or len(value) != len(kind):
                raise self._refusal(f"{name} is a tuple of {len(kind)}, and was given {value!r}")
            for position, (inner_kind, inner) in enumerate(zip(kind, value, strict=True)):
                yield from self._encode(f"{name}[{position}]", (*path, position), inner_kind, inner)
        elif kind.startswith("tensordesc"):
            from triton.backends.driver import decompose_descriptor, expand_signature

            if not isinstance(getattr(value, "base", None), _Tensor) or f"{value.block_shape}" not in kind:
                raise self._refusal(f"{name} is a {kind}, and was given {value!r}: pass such a tensor_descriptor()")
            base, *numbers = decompose_descriptor(value)
            yield from self._encode(name, path, tuple(expand_signature([kind], None, "")), (base.array, *numbers))
        else:
            try:
                data = _pointer(kind, value) if kind.startswith("*") else _scalar(kind, value)
                _check_promises(dict(source.attrs.get(path, ())), data, value)
            except ValueError as error:
                raise self._refusal(f"{name} {error}") from None
            yield value if isinstance(value, Buffer) else data

    def __repr__(self) -> str:
        return f"<TritonKernel {self.kernel.name} on {self.kernel.agent}>"


def _pointer(kind: str, value: Any) -> bytes:
    from triton._utils import type_canonicalisation_dict as triton_names

    # Plain bytes may hold anything. In "*kfp32", k stands for const.
    if isinstance(value, Buffer) and value.dtype != np.uint8:
        element = kind.lstrip("*k")
        if triton_names.get(value.dtype.name) != triton_names.get(element):
            raise ValueError(f"points to {element}, and was given a Buffer of {value.dtype}: convert or reinterpret it")
    return pointer_encoder(8)(value)


def _scalar(kind: str, value: Any) -> bytes:
    if kind not in _SCALARS:
        raise ValueError(f"is a {kind}, which is none of the types that a launch takes: {', '.join(_SCALARS)}")
    if not isinstance(number := _for_triton(value), int | float):
        raise ValueError(f"is a number of type {kind}, and was given {value!r}")
    return value_encoder(_SCALARS[kind].size, _SCALARS[kind])(number)


def _check_promises(attributes: dict[str, int], data: bytes, value: Any) -> None:
    """Code that was specialised on an argument gives wrong results, silently, for one that is otherwise."""
    divisor, address_bits = attributes.get("tt.divisibility", 1), attributes.get("tt.pointer_range", 64)
    if int.from_bytes(data, "little") % divisor:
        given = f"the address {value.address:#x}" if isinstance(value, Buffer) else value
        raise ValueError(f"was compiled as a multiple of {divisor}, and was given {given}: compile again with it")
    if isinstance(value, Buffer) and value.nbytes >> address_bits - 1:
        raise ValueError(f"was compiled for {address_bits}-bit offsets, too few for {value!r}: compile again with it")


def launch(queue: Queue, kernel: Any, grid: Grid, /, *args: Any, **kwargs: Any) -> Dispatch:
    """Triton's `kernel[grid](*args, **kwargs)` on a queue: compile for its agent, load and dispatch."""
    if queue.agent is None:
        raise HsaError(Status.ERROR_INVALID_QUEUE, f"{queue!r} belongs to no GPU")
    compiled = compile(kernel, *args, target=queue.agent.target, **kwargs)
    # The other keywords were for the compiler, such as num_warps.
    arguments = {name: value for name, value in kwargs.items() if name in kernel.arg_names}
    return TritonKernel(queue.agent, compiled).dispatch(queue, grid, *args, **arguments)
