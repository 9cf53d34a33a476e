"""Translates a PTX kernel to C, instruction by instruction, as the PTX ISA defines them.

An instruction that is not known here is an error, never a guess.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

TYPE = re.compile(r"[bsuf](8|16|32|64)|pred")
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|"}
INFIX |= {"xor": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
MODIFIERS = {
    "rn",
    "lo",
    "hi",
    "wide",
    "uni",
    "rzi",
    "global",
    "shared",
    "param",
    "v2",
    "v4",
    "sync",
    "warp",
    "bfly",
}


def instructions(ptx):
    """The labels and instructions of the one kernel, without comments and declarations."""
    body = re.sub(r"//.*", "", ptx[ptx.index("{", ptx.index(".entry")) :])
    body = re.sub(r"(\$\w+:)", r"\1;", body)
    statements = (" ".join(text.split()).lstrip("{} ") for text in body.split(";"))
    return [text for text in statements if text and not text.startswith(".")]


class Translation:
    def __init__(self, ptx):
        self.registers, self.shared, self.shared_bytes, self.barriers = {}, {}, 0, 0
        for name, size in re.findall(r"\.shared \.align \d+ \.b8 (\S+)\[(\d+)\]", ptx):
            self.shared[name] = self.shared_bytes
            self.shared_bytes += -(-int(size) // 16) * 16
        body = [self.statement(text) for text in instructions(ptx)]
        cases = [f"case {n}: goto after_{n};" for n in range(1, self.barriers + 1)]
        self.source = "\n".join(
            [
                f"#define SHARED_BYTES {self.shared_bytes}",
                f"#define REGISTERS {len(self.registers) + 1}",
                '#include "machine.h"',
                "static int run_thread(u64 *restrict r, int barrier, const u64 *params,",
                "                      u64 thread, u64 block) {",
                f"switch (barrier) {{ {' '.join(cases)} }}",
                *body,
                "}",
            ]
        )

    def bits(self, operand):
        special = {"%tid.x": "thread", "%ctaid.x": "block", **self.shared}
        if operand in special:
            return str(special[operand])
        if re.fullmatch(r"0[fd][0-9A-F]+", operand):
            return f"0x{operand[2:]}ull"
        if re.fullmatch(r"-?(0x[0-9A-Fa-f]+|\d+)U?", operand):
            return f"(u64){operand.rstrip('U')}ull"
        assert re.fullmatch(r"%?[a-z_]+\d*", operand), operand
        return f"r[{self.registers.setdefault(operand, len(self.registers))}]"

    def statement(self, text):
        if text.endswith(":"):
            return f"{text};"
        if guard := re.match(r"@(!?)(\S+) (.*)", text):
            return f"if ({guard[1]}{self.bits(guard[2])}) {{ {self.statement(guard[3])} }}"
        head, _, rest = text.partition(" ")
        name, *suffixes = head.split(".")
        operands = re.findall(r"\{.*?\}|[^,\s]+", rest)
        types = [s.replace("pred", "u8").replace("b", "u") for s in suffixes if TYPE.fullmatch(s)]
        flags = [s for s in suffixes if not TYPE.fullmatch(s)]
        assert name == "setp" or set(flags) <= MODIFIERS, text
        match name:
            case "ret":
                return "return -1;"
            case "bra":
                return f"goto {operands[0]};"
            case "bar":
                return self.barrier()
            case "shfl":
                return self.shuffle(*operands)
            case "ld" if "param" in flags:
                index = int(operands[1].strip("[]").rpartition("_")[2])
                return f"{self.bits(operands[0])} = params[{index}];"
            case "ld" | "st":
                return self.access(name, flags[0], types[0], operands)
            case "mov" if "{" in rest:
                return self.repack(int(types[0][1:]), *operands)
        kind, value = self.value(name, flags, types, operands[1:])
        value = f"({value}) & 1" if suffixes[-1] == "pred" else value
        return f"{self.bits(operands[0])} = of_{kind}({value});"

    def barrier(self):
        """One for a warp is taken as one for the block, which kernels here reach together."""
        self.barriers += 1
        return f"return {self.barriers}; after_{self.barriers}:;"

    def shuffle(self, targets, source, distance, clamp, mask):
        target, _, in_range = targets.partition("|")
        whole_warp = f"as_u32({self.bits(clamp)}) == 31 && as_s32({self.bits(mask)}) == -1"
        return (
            f'if (!({whole_warp})) FAULT("a shuffle of part of a warp"); '
            f"offered[thread] = {self.bits(source)}; {self.barrier()} "
            f"{self.bits(target)} = offered[thread ^ ({self.bits(distance)} & 31)]; "
            f"{self.bits(in_range or 'unused')} = 1; {self.barrier()}"
        )

    def members(self, operand):
        return [self.bits(member.strip()) for member in operand.strip("{}").split(",")]

    def access(self, name, space, kind, operands):
        values, address = operands if name == "ld" else operands[::-1]
        members = list(enumerate(self.members(values)))
        where = " + ".join(map(self.bits, address.strip("[]").split("+")))
        moves = [
            f"{member} = of_{kind}(p[{i}]);" if name == "ld" else f"p[{i}] = as_{kind}({member});"
            for i, member in members
        ]
        pointer = f"{kind} *p = at_{space}({where}, {len(members)} * sizeof *p);"
        return f"{{ {pointer} {' '.join(moves)} }}"

    def repack(self, width, target, source):
        parts = self.members(source if "{" in source else target)
        step = width // len(parts)
        if "{" in source:
            packed = " | ".join(f"(u64)as_u{step}({p}) << {i * step}" for i, p in enumerate(parts))
            return f"{self.bits(target)} = {packed};"
        return " ".join(f"{p} = {self.bits(source)} >> {i * step};" for i, p in enumerate(parts))

    def value(self, name, flags, types, operands):
        """The result's type, and a C expression for it."""
        kind, width = types[0], int(types[0][1:])
        raw = [self.bits(operand) for operand in operands]
        a, b, c, *_ = [f"as_{types[-1]}({bits})" for bits in raw] + [None] * 2
        floating, f = kind[0] == "f", "f" * (kind == "f32")
        match name:
            case "mov":
                return f"u{width}", raw[0]
            case "cvt" if "rzi" in flags:
                assert not floating
                return kind, f"({kind}){a}"
            case "cvt":
                return kind, f"({kind}){a}"
            case "mul" | "mad" if "wide" in flags:
                wide = f"{kind[0]}{2 * width}"
                return wide, f"({wide}){a} * {b}" + (f" + {raw[2]}" if name == "mad" else "")
            case "mul" if "hi" in flags:
                return kind, f"({'unsigned' * (kind[0] == 'u')} __int128){a} * {b} >> {width}"
            case "mad" if not floating:
                return kind, f"{a} * {b} + {c}"
            case "fma":
                return kind, f"fma{f}({a}, {b}, {c})"
            case "rcp":
                return kind, f"1 / {a}"
            case "sqrt":
                return kind, f"sqrt{f}({a})"
            case "abs":
                return kind, f"fabs{f}({a})" if floating else f"{a} < 0 ? -{a} : {a}"
            case "neg" | "not":
                return kind, f"{'-' if name == 'neg' else '~'}{a}"
            case "min" | "max" if floating:
                return kind, f"f{name}{f}({a}, {b})"
            case "min" | "max":
                return kind, f"{a} {'<' if name == 'min' else '>'} {b} ? {a} : {b}"
            case "shl":
                return kind, f"as_u32({raw[1]}) < {width} ? (u64){a} << as_u32({raw[1]}) : 0"
            case "shr":
                return kind, f"(__int128){a} >> (as_u32({raw[1]}) < 64 ? as_u32({raw[1]}) : 64)"
            case "bfe" if kind[0] == "u":
                return kind, f"{a} >> {raw[1]} & ((1ull << {raw[2]}) - 1)"
            case "bfi":
                mask = f"(((1ull << {raw[3]}) - 1) << {raw[2]})"
                return kind, f"({b} & ~{mask}) | ((u64){a} << {raw[2]} & {mask})"
            case "prmt":
                return kind, f"permute({a}, {b}, {c})"
            case "selp":
                return kind, f"{raw[2]} ? {a} : {b}"
            case "setp":
                (test,) = flags
                unordered = f"({a} != {a} || {b} != {b})"
                if test in ("nan", "num"):
                    return "u8", f"{'!' * (test == 'num')}{unordered}"
                holds = f"{a} {COMPARISONS[test[:2]]} {b}"
                return "u8", f"{unordered} || {holds}" if test[2:] else f"!{unordered} && {holds}"
        return kind, f"{a} {INFIX[name]} {b}"


def compiled(ptx):
    """machine.h's `run_blocks` for the kernel."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-Og", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-shared", "-fPIC"]
        command = ["gcc", *flags, f"-I{Path(__file__).parent}", "-xc", "-", "-lm"]
        source = Translation(ptx).source
        subprocess.run([*command, "-o", f"{folder}/kernel.so"], input=source, text=True, check=True)
        function = ctypes.CDLL(f"{folder}/kernel.so").run_blocks
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    function.argtypes = [pointer, pointer, number, ctypes.c_int, pointer, number]
    function.restype = ctypes.c_char_p
    return function
