"""Games with EXEC give what a wave-by-wave model does."""

import itertools
import operator
import random

import numpy as np

import hsaref

PROGRAMS, WAVES, ALL = 400, 3, (1 << 64) - 1
VECTORS = [f"v{number}" for number in range(2, 5)]
MASKS = ["vcc", *(f"s[{number}:{number + 1}]" for number in range(10, 16, 2))]
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
LOGIC |= {"andn2": lambda a, b: a & ~b, "orn2": lambda a, b: a | ~b & ALL}

KERNEL = """
.globl k{number}
.p2align 8
.type k{number},@function
k{number}:
  s_load_dwordx2 s[0:1], s[0:1], 0
  v_lshl_add_u32 v0, s2, 6, v0
  v_lshlrev_b32 v1, 5, v0
  s_waitcnt 0
  {code}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k{number}
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_kernarg_size 8
  .amdhsa_next_free_vgpr 8
  .amdhsa_next_free_sgpr 32
.end_amdhsa_kernel
.text
"""


class Writer:
    """Ifs and loops as compilers write them, or any logic at all. Programs are short, so that much in them is dead."""

    def __init__(self, number):
        self.random = random.Random(number)
        self.kinds = ["add", "move", "move", "compare"] * 2 + (
            ["if", "if", "loop", "select"] * 2 + ["lane", "exec"] if number % 3 == 0 else ["logic", "exec", "exec"] * 3
        )
        self.labels = (f"L{number}_{count}" for count in itertools.count())

    def compare(self, mask):
        # With the work-item's number, so that whole waves go different ways too.
        a, b = self.random.choice([self.random.sample(["v5", "v6", "v7", *VECTORS], 2)] * 3 + [("63", "v0")])
        return ("v_cmp_lt_u32_e64", mask, a, b)

    def statement(self, free):
        choice = self.random.choice
        a, b, c = (choice(VECTORS) for _ in range(3))
        source, other, mask = choice([*MASKS, "exec", "0", "-1"]), choice([*MASKS, "exec"]), choice(["vcc", *free])
        kind = choice(self.kinds)
        if kind in ("if", "loop") and free:
            return (self.branches if kind == "if" else self.loop)(free[0], free[1:])
        any_exec = [(f"s_{choice([*LOGIC])}_b64", "exec", source, other), ("s_mov_b64", "exec", source)]
        any_exec += [(f"s_{choice([*LOGIC])}_saveexec_b64", mask, source), ("s_not_b64", "exec", "exec")]
        return {
            "move": [("v_mov_b32", a, f"{self.random.randrange(64)}")],
            "select": [("v_cndmask_b32_e64", a, b, c, choice(MASKS))],
            "compare": [self.compare(mask)],
            "lane": [("v_readlane_b32", "s20", b, f"{self.random.randrange(64)}"), ("v_add_u32", a, "s20", c)],
            "logic": [(f"s_{choice([*LOGIC])}_b64", mask, source, other)],
            "exec": [choice(any_exec)],
        }.get(kind, [("v_add_u32", a, b, c)])

    def body(self, free, most=3):
        return [line for _ in range(self.random.randint(1, most)) for line in self.statement(free)]

    def branches(self, saved, free):
        middle, end = next(self.labels), next(self.labels)
        lines = [self.compare("vcc"), ("s_and_saveexec_b64", saved, "vcc"), ("s_xor_b64", saved, "exec", saved)]
        lines += [("s_cbranch_execz", middle), *self.body(free), (f"{middle}:",)]
        if self.random.random() < 0.5:
            lines += [("s_andn2_saveexec_b64", saved, saved), ("s_cbranch_execz", end), *self.body(free), (f"{end}:",)]
        return [*lines, ("s_or_b64", "exec", "exec", saved)]

    def loop(self, left, free):
        head, end, count = next(self.labels), next(self.labels), f"s{21 + len(free)}"
        lines = [("s_mov_b64", left, "0"), ("s_mov_b32", count, "3"), (f"{head}:",), *self.body(free)]
        lines += [self.compare("vcc"), ("s_or_b64", left, "vcc", left), ("s_andn2_b64", "exec", "exec", left)]
        lines += [("s_cbranch_execz", end), ("s_sub_u32", count, count, "1"), ("s_cbranch_scc0", head), (f"{end}:",)]
        return [*lines, ("s_or_b64", "exec", "exec", left)]

    def prologue(self):
        lines = []
        for vector in [*VECTORS, "v5", "v6", "v7"]:
            lines += [("s_mov_b32", "s20", f"{self.random.getrandbits(32)}"), ("v_mul_lo_u32", vector, "v0", "s20")]
        return [*lines, *map(self.compare, MASKS)]

    def program(self):
        lines = [*self.prologue(), *self.body(MASKS[1:], most=12)]
        lines += [("s_or_b64", "exec", "exec", self.random.choice([*MASKS, "-1", "0"]))]
        return lines + stores(*self.random.sample(VECTORS, 2))


def stores(*vectors):
    return [("global_store_dword", "v1", vector, f"s[0:1] offset:{4 * at}") for at, vector in enumerate(vectors)]


def each_kind_of_logic():
    """A register is written under a mask, and whether its other lanes are read hangs on one instruction."""
    first, second, result = MASKS[1:]
    pairs = list(itertools.permutations([first, second, "exec"], 2))
    logic = [(f"s_{name}_b64", to, *pair) for name in LOGIC for to in ("exec", result) for pair in pairs]
    logic += [(f"s_{name}_saveexec_b64", result, first) for name in LOGIC]
    befores = [("s_and_b64", "exec", "exec", second), ("s_mov_b64", "exec", "-1")]
    afters = [[], [("s_mov_b64", "exec", result)], [("v_mov_b32", "v2", "9"), ("s_mov_b64", "exec", "-1")]]
    afters += [[("v_readlane_b32", "s20", "v2", "40"), ("v_mov_b32", "v2", "s20")]]
    for number, (before, line, after) in enumerate(itertools.product(befores, logic, afters)):
        start = [*Writer(number).prologue(), ("s_mov_b64", "exec", "vcc"), ("v_mov_b32", "v2", "7")]
        yield [*start, before, line, *after, *stores("v2")]


def model(lines, wave):
    lane, out = np.arange(64, dtype="u4"), np.zeros((64, 8), "u4")
    state, pc = {"v0": 64 * wave + lane, "exec": ALL, "scc": 0}, 0

    def flags(mask):
        return np.uint64(mask) >> lane & 1 == 1

    vector_operations = {
        "v_mov_b32": lambda a: a,
        "v_add_u32": operator.add,
        "v_mul_lo_u32": operator.mul,
        "v_cndmask_b32_e64": lambda a, b, mask: np.where(flags(mask), b, a),
    }
    while pc < len(lines):
        (name, *operands), pc, active = lines[pc], pc + 1, flags(state["exec"])
        if name == "global_store_dword":
            out[active, int(operands[2][-1]) // 4] = state[operands[1]][active]
        elif name.startswith("s_cbranch") and not state["exec" if name.endswith("execz") else "scc"]:
            pc = lines.index((f"{operands[0]}:",))
        elif name.startswith("s_cbranch") or not operands:
            continue
        else:
            result, *sources = operands
            a, *rest = (state[source] if source in state else int(source) & ALL for source in sources)
            if name in vector_operations:
                state[result] = np.where(active, vector_operations[name](a, *rest), state.get(result, lane))
            elif name == "v_readlane_b32":
                state[result] = int(a[rest[0]])
            elif name.startswith("v_cmp"):
                state[result] = sum(1 << place for place in np.flatnonzero((a < rest[0]) & active).tolist())
            elif name == "s_sub_u32":
                state[result], state["scc"] = a - 1, a == 0
            elif "saveexec" in name:
                state[result], state["exec"] = state["exec"], LOGIC[name.split("_")[1]](a, state["exec"])
            else:
                state[result] = (LOGIC | {"mov": lambda a: a, "not": lambda a: a ^ ALL})[name.split("_")[1]](a, *rest)
    return out


def test_against_the_model():
    programs = [*(Writer(number).program() for number in range(PROGRAMS)), *each_kind_of_logic()]
    texts = ["\n".join(f"{name} {', '.join(operands)}" for name, *operands in lines) for lines in programs]
    source = ".text\n" + "".join(KERNEL.format(number=number, code=code) for number, code in enumerate(texts))
    with hsaref.open("sim", target="gfx906") as runtime:
        gpu = runtime.gpus[0]
        executable, queue = gpu.load(hsaref.compile(source, language="asm", target="gfx906")), gpu.create_queue()
        for number, lines in enumerate(programs):
            expected = np.stack([model(lines, wave) for wave in range(WAVES)])
            out = gpu.zeros(expected.shape, "u4")
            queue.dispatch(executable.kernel(f"k{number}"), 64 * WAVES, 64, [out]).wait(timeout=60)
            assert (out.numpy() == expected).all(), texts[number]
