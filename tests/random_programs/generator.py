"""Seeded random programs in the common part of C and C++, with no undefined behaviour.

Each defines `void program(const u64 *in, u64 *out, u32 item, u32 wave)`, which the host's compiler and the GPU's
must agree on bit for bit. Values come from the inputs, so they differ among lanes, among waves, or not at all.
"""

import random

import numpy as np

ITEMS, INPUTS, OUTPUTS = 300, 8, 12
WIDTHS = {"i8": 8, "u8": 8, "i16": 16, "u16": 16, "i32": 32, "u32": 32, "i64": 64, "u64": 64}
INTEGERS, FLOATS = list(WIDTHS), ["f32", "f64"]
TYPES = [*INTEGERS, *FLOATS, "u32", "i32", "f32"]

PRELUDE = """
typedef signed char i8; typedef unsigned char u8; typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned u32; typedef long long i64; typedef unsigned long long u64;
typedef float f32; typedef double f64;
// C does not specify the sign and payload of a NaN, so all NaNs count as one unless KEEP_NANS is set.
#ifndef KEEP_NANS
#define KEEP_NANS 0
#endif
FUNCTION u64 bits_f32(f32 x) { u32 b; __builtin_memcpy(&b, &x, 4); return x != x && !KEEP_NANS ? 1 : b; }
FUNCTION u64 bits_f64(f64 x) { u64 b; __builtin_memcpy(&b, &x, 8); return x != x && !KEEP_NANS ? 1 : b; }
FUNCTION f32 any_f32(u32 b) { f32 x; __builtin_memcpy(&x, &b, 4); return x; }
FUNCTION f64 any_f64(u64 b) { f64 x; __builtin_memcpy(&x, &b, 8); return x; }
"""
ON_GPU = f"""
extern "C" __global__ void run(const u64 *in, u64 *out) {{
  u32 item = blockIdx.x * 128 + threadIdx.x;
  program(in, out + item * {OUTPUTS}, item, __builtin_amdgcn_readfirstlane(item / 64));
}}
"""


def inputs(seed):
    """Numbers of every size, a fifth of them at or beside a power of two."""
    rng, shape = np.random.default_rng(seed), (ITEMS, INPUTS)
    spread = rng.integers(-(2**63), 2**63, shape) >> rng.integers(0, 64, shape) * rng.integers(0, 2, shape)
    edges = (1 << rng.choice([0, 7, 8, 15, 16, 23, 24, 31, 32, 52, 63], shape)) + rng.integers(-1, 2, shape)
    return np.where(rng.random(shape) < 0.2, edges * rng.choice([-1, 1], shape), spread).view("u8")


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.names = 0
        self.functions = []
        self.variables, self.counters, self.arrays = [], [], []
        self.loop_depth = 0

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def chance(self, probability):
        return self.random.random() < probability

    def constant(self, kind):
        if kind in FLOATS:
            value = self.pick([0.0, 0.5, 1.0, -2.0, 4.0, 3.0, 1e-20, 1e20, self.random.uniform(-100, 100)])
            return f"({kind})({value.hex()})"
        bit = 1 << self.random.randrange(WIDTHS[kind])
        value = self.pick([self.random.randint(-17, 65), bit, bit - 1, -bit, self.random.getrandbits(WIDTHS[kind])])
        return f"({kind}){value % 2**64}ull"

    def converted(self, text, source, kind):
        if source in FLOATS and kind in INTEGERS:
            limit = 2.0 ** (WIDTHS[kind] - 1)
            low, x = -limit if kind[0] == "i" else -1.0, self.name("t")
            return f"({{ {source} {x} = {text}; {x} > {low.hex()} && {x} < {limit.hex()} ? ({kind}){x} : ({kind})7; }})"
        return f"({kind})({text})"

    def place(self, depth):
        """Something that can be assigned to, and its type."""
        if self.arrays and depth and self.chance(0.25):
            name, kind, size = self.pick(self.arrays)
            return f"{name}[{self.expression('u32', depth - 1)} % {size}]", kind
        return self.pick(self.variables)

    def expression(self, kind, depth):
        if depth == 0 or self.chance(0.1):
            if self.chance(0.2):
                return self.constant(kind)
            is_counter = self.counters and self.chance(0.2)
            return self.converted(*((self.pick(self.counters), "u32") if is_counter else self.place(depth)), kind)
        roll = self.random.random()
        if roll < 0.15:
            source = self.pick(TYPES)
            return self.converted(self.expression(source, depth - 1), source, kind)
        a, b = self.expression(kind, depth - 1), self.expression(kind, depth - 1)
        if roll < 0.25:
            return f"({kind})({self.condition(depth - 1)} ? {a} : {b})"
        x, y = self.name("t"), self.name("t")
        operation = self.float_operation(kind, x, y) if kind in FLOATS else self.integer_operation(kind, x, y)
        return f"({{ {kind} {x} = {a}, {y} = {b}; ({kind})({operation}); }})"

    def float_operation(self, kind, x, y):
        suffix = "f" * (kind == "f32")
        unary = self.pick(["sqrt", "fabs", "floor", "ceil", "trunc", "rint"])
        return self.pick(
            [
                *(f"{x} {operator} {y}" for operator in "++--**/"),
                f"__builtin_{unary}{suffix}({x}) - {y}",
                f"__builtin_fma{suffix}({x}, {y}, {self.expression(kind, 0)})",
                f"-{x} * __builtin_fabs{suffix}({y})",
                f"{x} < {y} ? {x} : {y}",
            ]
        )

    def integer_operation(self, kind, x, y):
        width, wide = WIDTHS[kind], "u64" if WIDTHS[kind] == 64 else "u32"
        suffix, unsigned = "ll" * (width == 64), f"u{width}"
        count, is_divisible = f"({y} & {width - 1})", f"{y} != 0 && {y} != ({kind})-1"
        return self.pick(
            [
                *(f"({wide}){x} {operator} ({wide}){y}" for operator in "++--**&|^^"),
                f"({wide}){x} << {count}",
                f"{x} >> {count}",
                f"({wide}){x} >> {self.random.randrange(width)} & {2 ** self.random.randrange(width) - 1}ull ^ {y}",
                f"({wide})({unsigned}){x} << {count} | ({unsigned}){x} >> (-({wide}){y} & {width - 1})",
                f"{is_divisible} ? {x} {self.pick('/%')} {y} : {x}",
                f"({wide})({x} {self.pick('/%')} ({kind}){self.random.randint(2, 100)}) + ({wide}){y}",
                f"{x} {self.pick('<>')} {y} ? {x} : {y}",
                f"({wide})~{x} & ({wide}){y}",
                f"({wide})({x} {self.pick(['<', '<=', '==', '!='])} {y}) + ({wide}){x}",
                f"({wide})__builtin_popcount{suffix}({x}) + ({wide}){y}",
                f"{x} ? ({kind})__builtin_{self.pick(['clz', 'ctz'])}{suffix}({x}) : {y}",
                f"__builtin_bswap{max(width, 16)}({x}) ^ {y}",
                f"(u64){x} * (u64){y} >> {width // 2 if width == 64 else width}",
                f"__builtin_{self.pick(['add', 'sub', 'mul'])}_overflow({x}, {y}, &{x}) ? ({kind})-1 : {x}",
            ]
        )

    def condition(self, depth):
        if self.chance(0.3):
            return f"({self.expression('u32', depth)} & {1 << self.random.randrange(5)})"
        if depth and self.chance(0.2):
            return f"({self.condition(depth - 1)} {self.pick(['&&', '||'])} !{self.condition(depth - 1)})"
        kind, relation = self.pick(TYPES), self.pick(["<", "<=", ">", ">=", "==", "!="])
        return f"({self.expression(kind, depth)} {relation} {self.expression(kind, depth)})"

    def block(self, depth):
        return "{\n" + "\n".join(self.statement(depth) for _ in range(self.random.randint(1, 3))) + "\n}"

    def loop(self, depth):
        counter, limit = self.name("k"), self.expression("u32", 1)
        self.counters.append(counter)
        self.loop_depth += 1
        body = self.block(depth - 1)
        self.loop_depth -= 1
        self.counters.pop()
        return f"for (u32 {counter} = {limit} % {self.random.randint(2, 7)}; {counter}; {counter}--) {body}"

    def statement(self, depth):
        roll = self.random.random() if depth else 1
        if roll < 0.2:
            return f"if {self.condition(1)} {self.block(depth - 1)}" + f" else {self.block(depth - 1)}" * self.chance(
                0.5
            )
        if roll < 0.35 and self.loop_depth < 2:
            return self.loop(depth)
        if roll < 0.4:
            cases = "".join(f"case {n}: {self.block(0)}{' break;' * self.chance(0.7)}\n" for n in range(3))
            return f"switch ({self.expression('u32', 1)} % 4) {{\n{cases}}}"
        if self.loop_depth and self.chance(0.15):
            return f"if {self.condition(1)} {self.pick(['break', 'continue'])};"
        place, kind = self.place(2)
        if self.functions and self.chance(0.2):
            name, result, parameters, pointee = self.pick(self.functions)
            if targets := [variable for variable, each in self.variables if each == pointee]:
                arguments = [*(self.expression(each, 1) for each in parameters), f"&{self.pick(targets)}"]
                value = self.converted("returned", result, kind)
                return f"{{ {result} returned = {name}({', '.join(arguments)}); {place} = {value}; }}"
        return f"{place} = {self.expression(kind, self.random.randint(1, 3))};"

    def function(self):
        name, result, pointee = self.name("function"), self.pick(TYPES), self.pick(TYPES)
        self.variables = [(self.name("p"), self.pick(TYPES)) for _ in range(self.random.randint(1, 4))]
        parameters = [kind for _, kind in self.variables]
        declared = ", ".join(f"{kind} {variable}" for variable, kind in self.variables)
        self.variables.append(("(*shared)", pointee))
        body = f"{self.block(1)}\nreturn {self.expression(result, 2)};"
        self.functions.append((name, result, parameters, pointee))
        inlining = "__attribute__((noinline))" * self.chance(0.7)
        return f"FUNCTION {inlining} {result} {name}({declared}, {pointee} *shared) {{\n{body}\n}}\n"

    def first_value(self, kind):
        row = self.pick(["item", "item", "item", "wave", "0"])
        value = f"in[{row} * {INPUTS} + {self.random.randrange(INPUTS)}]"
        if kind in INTEGERS:
            return f"({kind}){value}"
        return f"any_{kind}({value})" if self.chance(0.3) else f"({kind})(i32){value} / 1024"

    def program(self):
        functions = [self.function() for _ in range(self.random.randint(0, 2))]
        self.variables = [(self.name("x"), self.pick(TYPES)) for _ in range(OUTPUTS - 2)]
        self.arrays = [(self.name("a"), self.pick(TYPES), self.random.randint(2, 24)) for _ in range(2)]
        lines = [f"{kind} {name} = {self.first_value(kind)};" for name, kind in self.variables]
        for name, kind, size in self.arrays:
            lines.append(f"{kind} {name}[{size}];")
            lines.append(
                f"for (u32 k = 0; k < {size}; k++) {name}[k] = ({kind})(in[item * {INPUTS} + k % {INPUTS}] + k);"
            )
        lines += [self.statement(3) for _ in range(self.random.randint(4, 8))]

        def raw(text, kind):
            return f"bits_{kind}({text})" if kind in FLOATS else f"(u64){text}"

        lines += [f"out[{n}] = {raw(*variable)};" for n, variable in enumerate(self.variables)]
        for n, (name, kind, size) in enumerate(self.arrays, len(self.variables)):
            lines.append(
                f"out[{n}] = 0; for (u32 k = 0; k < {size}; k++) out[{n}] = out[{n}] * 31 + {raw(name + '[k]', kind)};"
            )
        main = "FUNCTION void program(const u64 *in, u64 *out, u32 item, u32 wave) {\n" + "\n".join(lines) + "\n}\n"
        return PRELUDE + "".join(functions) + main
