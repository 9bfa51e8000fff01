"""Writing one function of LLVM IR in Python's own notation. Its values follow numpy's rules, as the vocabulary's do."""

from __future__ import annotations

import operator as operators
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hsaref.device.vocabulary.values import I4, I8, U4, U8, UNSIGNED, Dtype, Symbol, Value, bits, select, signed, split

BOOL = np.dtype(bool)
_MASK_SIZES = 16, 32, 64
# A loop that takes so many lanes at a time is little slower than straight code, and far quicker to compile.
PIECE = 8
# For each operator: the instruction for unsigned integers, for signed ones, and for floats.
_ARITHMETIC = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": (None, None, "fdiv"),
    "floordiv": ("udiv", None, None),
    "mod": ("urem", None, None),
    "and": ("and", "and", None),
    "or": ("or", "or", None),
    "xor": ("xor", "xor", None),
    "lshift": ("shl", "shl", None),
    "rshift": ("lshr", "ashr", None),
}
_COMPARISONS = {
    "eq": ("icmp eq", "icmp eq", "fcmp oeq"),
    "ne": ("icmp ne", "icmp ne", "fcmp une"),
    "lt": ("icmp ult", "icmp slt", "fcmp olt"),
    "le": ("icmp ule", "icmp sle", "fcmp ole"),
    "gt": ("icmp ugt", "icmp sgt", "fcmp ogt"),
    "ge": ("icmp uge", "icmp sge", "fcmp oge"),
}
_COLUMNS = {"b": 0, "u": 0, "i": 1, "f": 2}


class Untraceable(Exception):
    """Native code does not do this, so it is left to the reference engine."""


def type_name(dtype: Dtype, lanes: int = 0) -> str:
    """An f16 has no arithmetic, and is held as its bits."""
    name = {"b1": "i1", "f4": "float", "f8": "double"}.get(dtype.str[1:], f"i{8 * dtype.itemsize}")
    return f"<{lanes} x {name}>" if lanes else name


def lanes_of(value: Value) -> int:
    """0 for a value that is the same for the whole wave."""
    return value.lanes if isinstance(value, Traced) else np.size(value) if np.ndim(value) else 0


def common_type(*values: Value) -> Dtype:
    return np.result_type(*(value.dtype if isinstance(value, Traced) else value for value in values))


class Traced(Symbol):
    """A value of the function that is being written. Each operation on it adds an instruction there."""

    __slots__ = ("_name", "dtype", "function", "lanes")
    __array_ufunc__ = None  # so that numpy leaves `array + traced` to us
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, function: Function, name: str, dtype: Dtype, lanes: int) -> None:
        self.function, self._name, self.dtype, self.lanes = function, name, dtype, lanes

    @property
    def name(self) -> str:
        return self._name

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a definition may not branch on a value: use select")

    def trace(self, word: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        return self.function.trace_word(self.function, word, arguments)

    def view(self, dtype: Dtype) -> Value:
        assert np.dtype(dtype).itemsize == self.itemsize
        return self.recast(np.dtype(dtype), self.lanes)

    def recast(self, dtype: Dtype, lanes: int) -> Value:
        """The same bits, as any type that has as many."""
        if (dtype, lanes) == (self.dtype, self.lanes):
            return self
        if type_name(dtype, lanes) == self.type:
            return Traced(self.function, self.name, dtype, lanes)
        return self.function.emit(dtype, lanes, f"bitcast {self} to {type_name(dtype, lanes)}")

    def astype(self, dtype: Dtype) -> Value:
        new = np.dtype(dtype)
        if self.lanes and new in (U8, I8) and self.dtype.kind != "f" and self.itemsize < 8:
            low = bits(self._convert(I4 if self.dtype.kind == "i" else U4))
            high = bits(signed(low) >> 31) if self.dtype.kind == "i" else U4.type(0)
            return Halves(self.function, new, low, high, lambda: self._convert(new))
        return self._convert(new)

    def _convert(self, new: Dtype) -> Value:
        old = self.dtype
        if old == new or (old.kind in "iu" and new.kind in "iu" and old.itemsize == new.itemsize):
            return self.view(new)
        assert np.dtype("f2") not in (old, new), "the vocabulary has words to convert an f16"
        assert new != BOOL, "compare with 0 instead"
        sign, is_wider = "s" if old.kind == "i" else "u", new.itemsize > old.itemsize or old == BOOL
        if old.kind == new.kind == "f":
            conversion = "fpext" if is_wider else "fptrunc"
        elif old.kind == "f":
            conversion = "fptosi" if new.kind == "i" else "fptoui"
        elif new.kind == "f":
            conversion = f"{sign}itofp"
        else:
            conversion = "trunc" if not is_wider else "sext" if sign == "s" else "zext"
        result = self.function.emit(new, self.lanes, f"{conversion} {self} to {type_name(new, self.lanes)}")
        # A float that is out of range gives some number, as in numpy, and not LLVM's poison.
        return self.function.emit(new, self.lanes, f"freeze {result}") if conversion.startswith("fpto") else result

    # The operators with two sides are added from the tables above, after the class.

    def __invert__(self) -> Value:
        return _binary("xor", self, ~self.dtype.type(0))

    def __neg__(self) -> Value:
        if self.dtype.kind == "f":
            return self.function.emit(self.dtype, self.lanes, f"fneg {self}")
        return _binary("sub", 0, self)

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.function.intrinsic("fabs", self)
        return self.function.select(_binary("lt", self, 0), -self, self)


class _Assembled(Traced):
    """A vector that is held in some other form, and is put together only in the basic blocks that need it."""

    __slots__ = ("_assemble", "_block")

    def __init__(self, function: Function, dtype: Dtype, lanes: int, assemble: Callable[[], Value]) -> None:
        super().__init__(function, "", dtype, lanes)
        self._assemble, self._block = assemble, -1

    @property
    def name(self) -> str:
        if self._block != self.function.block:
            self._name, self._block = self._assemble().name, self.function.block
        return self._name


class Flags(_Assembled):
    """A flag for each lane, held as a mask. LLVM would carry a vector of flags to another block in 64 registers."""

    __slots__ = ("_home", "mask")

    def __init__(self, function: Function, mask: Value, vector: str = "") -> None:
        super().__init__(function, BOOL, 8 * mask.itemsize, self._spread)
        self.mask, self._home = mask, function.block if vector else -1
        self._name, self._block = vector, self._home

    @property
    def is_fresh(self) -> bool:
        """Whether it was worked out as a vector, in this block."""
        return self._home == self.function.block

    def _spread(self) -> Value:
        function, lanes = self.function, self.lanes
        if "avx512bw" in function.features:
            return function.emit(BOOL, lanes, f"bitcast {self.mask} to {self.type}")
        whole = self.mask.recast(U4, 2) if lanes == 64 else self.mask.astype(U4).recast(U4, 1)
        words = function.shuffle(whole, [lane // 32 for lane in range(lanes)])
        own_bit = U4.type(1) << np.arange(lanes, dtype=U4) % 32
        return words & own_bit == own_bit


class Halves(_Assembled):
    """64-bit integers as their low and high words, which is how VGPRs hold them. Addresses seldom need joining."""

    __slots__ = ("high", "low")

    def __init__(
        self, function: Function, dtype: Dtype, low: Value, high: Value, assemble: Callable[[], Value] | None = None
    ) -> None:
        super().__init__(function, dtype, lanes_of(low) or lanes_of(high), assemble or self._interleave)
        self.low, self.high = function.value(low, U4, self.lanes), high

    def _interleave(self) -> Value:
        in_turn = [lane + self.lanes * half for lane in range(self.lanes) for half in range(2)]
        return self.function.shuffle(self.low, in_turn, self.function.value(self.high, U4, self.lanes)).recast(
            U8, self.lanes
        )

    def view(self, dtype: Dtype) -> Value:
        if np.dtype(dtype).kind == "f":
            return super().view(dtype)
        return Halves(self.function, np.dtype(dtype), self.low, self.high, self._assemble)

    def astype(self, dtype: Dtype) -> Value:
        dtype = np.dtype(dtype)
        return self.low.astype(dtype) if dtype.kind in "iu" and dtype.itemsize < 8 else super().astype(dtype)


def _as_halves(dtype: Dtype, *values: Value) -> list[Value]:
    """The low and the high word of each value in turn; or nothing, if whole numbers serve better."""
    if dtype not in (U8, I8):
        return []
    values = tuple(each.astype(dtype) if isinstance(each, Traced) else np.asarray(each, dtype)[()] for each in values)
    vectors = [each for each in values if isinstance(each, Traced) and each.lanes]
    if not vectors or not all(isinstance(each, Halves) for each in vectors):
        return []
    return [word for each in values for word in ((each.low, each.high) if isinstance(each, Halves) else split(each))]


def _binary_of_halves(function: Function, operator: str, dtype: Dtype, words: list[Value]) -> Value:
    """None for an operation that needs whole numbers."""
    a, a_high, b, b_high = words
    if operator in ("gt", "ge"):
        return _binary_of_halves(function, operator.replace("g", "l"), dtype, [b, b_high, a, a_high])
    if operator in ("lt", "le"):
        is_less = signed(a_high) < signed(b_high) if dtype == I8 else a_high < b_high
        return is_less | ((a_high == b_high) & _binary(operator, a, b))
    if operator in ("eq", "ne"):
        return _binary(operator, (a ^ b) | (a_high ^ b_high), 0)
    if operator == "add":
        return Halves(function, dtype, low := a + b, a_high + b_high + (low < a).astype(U4))
    if operator == "sub":
        return Halves(function, dtype, a - b, a_high - b_high - (a < b).astype(U4))
    if operator in ("and", "or", "xor"):
        combine = getattr(operators, f"__{operator}__")
        return Halves(function, dtype, combine(a, b), combine(a_high, b_high))
    if operator == "lshift" or (operator == "rshift" and dtype == U8):
        by = select(b_high == 0, b, U4.type(64)) if isinstance(b_high, Traced) or np.any(b_high) else b
        # One of `32 - by` and `by - 32` wraps around, and so moves every bit out.
        if operator == "lshift":
            return Halves(function, dtype, a << by, a_high << by | a >> (32 - by) | a << (by - 32))
        return Halves(function, dtype, a >> by | a_high << (32 - by) | a_high >> (by - 32), a_high >> by)
    return None


def _binary(operator: str, a: Value, b: Value) -> Value:
    function: Function = a.function if isinstance(a, Traced) else b.function
    dtype, lanes = common_type(a, b), lanes_of(a) or lanes_of(b)
    instruction = (_ARITHMETIC | _COMPARISONS)[operator][_COLUMNS[dtype.kind]]
    if instruction is None or dtype == "f2":
        raise TypeError(f"the vocabulary has no {operator} of {dtype}")
    if (words := _as_halves(dtype, a, b)) and (
        result := _binary_of_halves(function, operator, dtype, words)
    ) is not None:
        return result
    left, right = function.value(a, dtype, lanes), function.value(b, dtype, lanes)
    if isinstance(left, Flags) and operator in ("and", "or", "xor") and not (left.is_fresh and right.is_fresh):
        return Flags(function, _binary(operator, left.mask, right.mask))
    width = 8 * dtype.itemsize
    if operator.endswith("shift") and not (isinstance(b, int | np.integer) and 0 <= b < width):
        # In LLVM a shift by the width or more is poison. In the vocabulary it moves every bit out.
        is_in_range = bits(right) < width
        if instruction == "ashr":
            return function.emit(dtype, lanes, f"ashr {left}, {function.select(is_in_range, right, width - 1).name}")
        return function.select(is_in_range, function.emit(dtype, lanes, f"{instruction} {left}, {right.name}"), 0)
    return function.emit(BOOL if operator in _COMPARISONS else dtype, lanes, f"{instruction} {left}, {right.name}")


def _add_operator(operator: str) -> None:
    setattr(Traced, f"__{operator}__", lambda a, b: _binary(operator, a, b))
    if operator in _ARITHMETIC:
        setattr(Traced, f"__r{operator}__", lambda b, a: _binary(operator, a, b))


for _operator in _ARITHMETIC | _COMPARISONS:
    _add_operator(_operator)


class Variable:
    """A value that changes in a loop, or that depends on the way taken."""

    def __init__(self, function: Function, dtype: Dtype, lanes: int = 0) -> None:
        assert not (dtype == BOOL and lanes), "keep a mask instead"
        self._function, self._dtype, self._lanes = function, dtype, lanes
        self._pointer = function.allocate(type_name(dtype, lanes))

    @property
    def value(self) -> Value:
        return self._function.emit(
            self._dtype, self._lanes, f"load {type_name(self._dtype, self._lanes)}, ptr {self._pointer}"
        )

    @value.setter
    def value(self, new: Value) -> None:
        self._function.add(f"store {self._function.value(new, self._dtype, self._lanes)}, ptr {self._pointer}")


class Function:
    """It takes 64-bit integers and returns one. Addresses are such integers too."""

    def __init__(self, parameters: int, trace_word: Callable[..., Any], features: frozenset[str]) -> None:
        self.trace_word = trace_word
        # What the CPU has, under LLVM's names.
        self.features = features
        self.parameters: list[Value] = [Traced(self, f"%p{place}", U8, 0) for place in range(parameters)]
        self._globals: dict[str, None] = {}
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        # The number of the basic block that is being written.
        self.block = 0

    def text(self, name: str) -> str:
        weights = '!0 = !{!"branch_weights", i32 1, i32 2000}'
        return "\n".join([*self._globals, self._definition(f"i64 @{name}"), weights])

    def _definition(self, result_and_name: str) -> str:
        attributes = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
        head = f"define {result_and_name}({', '.join(map(str, self.parameters))}) {attributes} {{"
        return "\n".join([head, *self._allocations, *self._lines, "unreachable", "}"])

    @contextmanager
    def subroutine(self) -> Iterator[Value]:
        """What is written inside is a function of its own, which may use only `parameters`. It gives the address."""
        name = self._name("s")
        address = self.emit(U8, 0, f"ptrtoint ptr @{name} to i64")
        outside, self._allocations, self._lines = (self._allocations, self._lines), [], []
        self.block += 1
        try:
            yield address
            self.give(0)
            self._globals[self._definition(f"private i64 @{name}")] = None
        finally:
            self._allocations, self._lines = outside

    def _name(self, kind: str = "v") -> str:
        self._names += 1
        return f"{kind}{self._names}"

    def add(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, dtype: Dtype, lanes: int, instruction: str) -> Value:
        self.add(f"%{(name := self._name())} = {instruction}")
        return self._named(f"%{name}", dtype, lanes)

    def _named(self, name: str, dtype: Dtype, lanes: int) -> Value:
        if dtype != BOOL or lanes not in _MASK_SIZES:
            return Traced(self, name, dtype, lanes)
        return Flags(self, self.emit(UNSIGNED[lanes // 8], 0, f"bitcast <{lanes} x i1> {name} to i{lanes}"), name)

    # Values.

    def value(self, value: Value, dtype: Dtype | None = None, lanes: int = 0) -> Value:
        """A number, an array or a traced value, in a type, and spread over lanes if it has none."""
        dtype = value.dtype if dtype is None else dtype
        if not isinstance(value, Traced):
            return self._constant(np.asarray(value, dtype), lanes)
        value = value.astype(dtype)
        if value.lanes or not lanes:
            return value
        if dtype == BOOL and lanes in _MASK_SIZES:
            return Flags(self, -value.astype(UNSIGNED[lanes // 8]))
        first = self.emit(dtype, 1, f"insertelement {type_name(dtype, 1)} poison, {value}, i32 0")
        return self.shuffle(first, [0] * lanes)

    def _constant(self, array: NDArray[Any], lanes: int) -> Value:
        raw = array if array.dtype == BOOL else array.view(UNSIGNED[array.itemsize])
        element, numbers = type_name(raw.dtype), [int(each) for each in raw.reshape(-1).tolist()]
        if array.ndim:
            text, lanes = f"<{', '.join(f'{element} {each}' for each in numbers)}>", len(numbers)
        else:
            text = f"splat ({element} {numbers[0]})" if lanes else str(numbers[0])
        return self._named(text, raw.dtype, lanes).view(array.dtype)

    def select(self, flags: Value, chosen: Value, other: Value) -> Value:
        dtype, lanes = common_type(chosen, other), lanes_of(flags) or lanes_of(chosen) or lanes_of(other)
        if dtype == BOOL and lanes:
            flags = self.value(flags, lanes=lanes)
            return flags & chosen | ~flags & other
        if words := _as_halves(dtype, chosen, other):
            return Halves(self, dtype, self.select(flags, *words[::2]), self.select(flags, *words[1::2]))
        flags, chosen, other = self.value(flags), self.value(chosen, dtype, lanes), self.value(other, dtype, lanes)
        return self.emit(dtype, lanes, f"select {flags}, {chosen}, {other}")

    def shuffle(self, value: Value, places: Sequence[int], second: Value = None) -> Value:
        """Some lanes of a value, or of two that are laid end to end."""
        others = f"{value.type} poison" if second is None else second
        return self.emit(
            value.dtype, len(places), f"shufflevector {value}, {others}, {self.value(np.array(places, 'u4'))}"
        )

    def concatenate(self, values: Sequence[Value]) -> Value:
        """Of a power of two of them, which all have as many lanes."""
        while len(values) > 1:
            values = [self.shuffle(a, range(2 * a.lanes), b) for a, b in zip(values[::2], values[1::2], strict=True)]
        return values[0]

    def element(self, value: Value, lane: Value) -> Value:
        if isinstance(value, Halves):
            low, high = (self.element(self.value(word), lane) for word in (value.low, value.high))
            return (high.astype(U8) << 32 | low).view(value.dtype)
        return self.emit(value.dtype, 0, f"extractelement {value}, {self.value(lane, U8)}") if value.lanes else value

    def mask(self, flags: Value) -> Value:
        """A bit for each lane's flag."""
        return flags.mask

    def any(self, flags: Value) -> Value:
        flags = self.value(flags)
        return self.mask(flags) != 0 if flags.lanes else flags

    def all(self, flags: Value) -> Value:
        return ~self.mask(flags) == 0

    def any_bit(self, words: Value) -> Value:
        """Whether any lane has a word that is not 0."""
        return self.external(f"llvm.vector.reduce.or.v{words.lanes}i32", U4, 0, str(words)) != 0

    def intrinsic(self, name: str, *arguments: Value, more: str = "") -> Value:
        """One of LLVM's, whose result is of its first argument's type."""
        first = arguments[0]
        suffix = (
            f"v{first.lanes}" if first.lanes else ""
        ) + f"{'f' if first.dtype.kind == 'f' else 'i'}{8 * first.itemsize}"
        return self.external(
            f"llvm.{name}.{suffix}", first.dtype, first.lanes, *map(str, arguments), *filter(None, [more])
        )

    def external(self, name: str, dtype: Dtype, lanes: int, *arguments: str) -> Value:
        types = ", ".join(each[: each.index("> ") + 1] if each[0] == "<" else each.split()[0] for each in arguments)
        self._globals[f"declare {type_name(dtype, lanes)} @{name}({types})"] = None
        return self.emit(dtype, lanes, f"call {type_name(dtype, lanes)} @{name}({', '.join(arguments)})")

    # Memory.

    def allocate(self, type_text: str) -> str:
        self._allocations.append(f"%{(name := self._name())} = alloca {type_text}, align 64")
        return f"%{name}"

    def temporary(self, size: int) -> Value:
        """The address of so many bytes on the stack."""
        return self.emit(U8, 0, f"ptrtoint ptr {self.allocate(f'[{size} x i8]')} to i64")

    def table(self, array: NDArray[Any]) -> Value:
        """The address of some constants."""
        raw = array.tobytes()
        definition = (
            f' = private constant [{len(raw)} x i8] c"{"".join(chr(92) + f"{byte:02x}" for byte in raw)}", align 64'
        )
        known = next((each for each in self._globals if each.endswith(definition)), f"@{self._name('t')}{definition}")
        self._globals[known] = None
        return self.emit(U8, 0, f"ptrtoint ptr {known.split()[0]} to i64")

    def variable(self, initial: Value, dtype: Dtype | None = None, lanes: int = 0) -> Variable:
        variable = Variable(self, initial.dtype if dtype is None else dtype, lanes or lanes_of(initial))
        variable.value = initial
        return variable

    def pointer(self, address: Value) -> str:
        return f"ptr {self.emit(U8, 0, f'inttoptr {self.value(address, U8)} to ptr').name}"

    def load(self, address: Value, dtype: Dtype = U8, lanes: int = 0) -> Value:
        return self.emit(dtype, lanes, f"load {type_name(dtype, lanes)}, {self.pointer(address)}, align 1")

    def store(self, address: Value, value: Value) -> None:
        self.add(f"store {self.value(value)}, {self.pointer(address)}, align 1")

    def store_lanes(self, address: Value, words: Value, flags: Value) -> None:
        """Into a row of words that no other thread uses."""

        def some_lanes() -> None:
            # Unless the load is volatile, LLVM makes a masked store of this, which is slow on AMD's CPUs.
            old = self.emit(U4, words.lanes, f"load volatile {words.type}, {self.pointer(address)}, align 1")
            self.store(address, self.select(flags, words, old))

        if words.lanes < 32 or "avx512bw" in self.features:
            return some_lanes()
        self.either(self.all(flags), lambda: self.store(address, words), some_lanes)

    def compare_exchange(self, address: Value, expected: Value, new: Value) -> Value:
        """The CPU's own atomic. It gives what it found."""
        pair = self.emit(U8, 0, f"cmpxchg {self.pointer(address)}, {expected}, {new} seq_cst seq_cst")
        return self.emit(new.dtype, 0, f"extractvalue {{{new.type}, i1}} {pair.name}, 0")

    # Control.

    def _go_to(self, label: str, then: str) -> None:
        self.add(f"br label %{label}")
        self._start_block(then)

    def _start_block(self, label: str) -> None:
        self.add(f"{label}:")
        self.block += 1

    def _fork(self, flag: Value, label: str, other: str, is_rare: bool) -> None:
        self.add(f"br {self.value(flag)}, label %{label}, label %{other}" + ", !prof !0" * is_rare)

    @contextmanager
    def when(self, flag: Value, is_rare: bool = False) -> Iterator[None]:
        inside, after = self._name("when"), self._name("after")
        self._fork(flag, inside, after, is_rare)
        self._start_block(inside)
        yield
        self._go_to(after, after)

    def either(self, flag: Value, if_set: Callable[[], object], otherwise: Callable[[], object]) -> None:
        first, second, after = self._name("if"), self._name("else"), self._name("after")
        self._fork(flag, first, second, is_rare=False)
        self._start_block(first)
        if_set()
        self._go_to(after, second)
        otherwise()
        self._go_to(after, after)

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """It gives a function that leaves the loop if a flag is set."""
        head, after = self._name("loop"), self._name("after")

        def leave_if(flag: Value) -> None:
            self._fork(flag, after, onward := self._name("on"), is_rare=False)
            self._start_block(onward)

        self._go_to(head, head)
        yield leave_if
        self._go_to(head, after)

    @contextmanager
    def count(self, end: Value, start: Value = 0, step: int = 1) -> Iterator[Value]:
        counter = self.variable(start, U8)
        with self.loop() as leave_if:
            leave_if((number := counter.value) >= end)
            yield number
            counter.value = number + step

    @contextmanager
    def each_lane(self, mask: Value) -> Iterator[Value]:
        """The numbers of a mask's bits, from the lowest up."""
        left = self.variable(mask.astype(U8))
        with self.loop() as leave_if:
            leave_if((ones := left.value) == 0)
            yield self.lowest_bit(ones)
            left.value = ones & (ones - 1)

    def bits_from(self, mask: Value, first: Value, dtype: Dtype) -> Value:
        """The part of a mask that starts at a lane."""
        return self.emit(U8, 0, f"lshr {mask.astype(U8)}, {first.name}").astype(dtype)

    def lowest_bit(self, mask: Value) -> Value:
        """The number of the lowest bit that is set. There must be one."""
        return self.intrinsic("cttz", mask.astype(U8), more="i1 true")

    def give(self, result: Value) -> None:
        self.add(f"ret {self.value(result, U8)}")
        self._start_block(self._name("dead"))

    def call(self, address: Value, *arguments: Value, is_tail: bool = False) -> Value:
        """A tail call takes this function's place, and so its result is this one's."""
        target, values = self.pointer(address).split()[1], ", ".join(str(self.value(each, U8)) for each in arguments)
        result = self.emit(U8, 0, f"{'musttail ' * is_tail}call i64 {target}({values})")
        if is_tail:
            self.give(result)
        return result

    @property
    def length(self) -> int:
        """How many lines have been written."""
        return len(self._lines)

    @contextmanager
    def inserting(self, line: int) -> Iterator[None]:
        """Write some scalar code, with no branch in it, before a line that is already there."""
        later, self._lines = self._lines[line:], self._lines[:line]
        try:
            yield
        finally:
            self._lines += later

    @contextmanager
    def attempt(self, *failures: type[Exception], instead: Callable[[], None]) -> Iterator[None]:
        """If writing some code fails, take it back, and write something else."""
        length = len(self._lines)
        try:
            yield
        except failures:
            del self._lines[length:]
            self.block += 1
            instead()
