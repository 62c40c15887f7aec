"""Vector types and variables in OpenCL C: clang's, of any length, or else the standard ones of 16 lanes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from accel_ros.declarations.firmware import Limits
from accel_ros.pipeline.codegen.source import Scope
from accel_ros.pipeline.language.expr import Expr

BYTES = {"uchar": 1, "char": 1, "ushort": 2, "short": 2, "uint": 4, "int": 4, "float": 4, "ulong": 8}
UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_CLANG = """\
#define WIDE __attribute__((min_vector_width(512)))
#define SHORT _Pragma("clang loop vectorize(disable) unroll(disable)")
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#define CONVERT(type, value) __builtin_convertvector(value, type)
#define LOAD(type, pointer) (*(global const unaligned_##type *)(pointer))
#define STORE(type, pointer, value) (*(global unaligned_##type *)(pointer) = (value))
// Hides four loaded words from LLVM, which would otherwise load and insert each half of a word by itself.
// This instruction changes nothing. It stands in for empty assembly, on which PoCL 5's compiler crashes.
#ifdef __AVX2__
#define WHOLE(words) as_ulong4(__builtin_ia32_psignd256(as_int8(words), (int8)1))
#else
#define WHOLE(words) words
#endif
// A 64-byte load nearly always spans two cache lines, so a vector between two loaded ones is cut from them.
#ifdef __AVX512BW__
#define BETWEEN(load, ...) __builtin_shufflevector(__VA_ARGS__)
#else
#define BETWEEN(load, ...) load
#endif"""
# LLVM 14 does not always see this instruction in the plain form.
_HIGH_PRODUCT = """\
#if defined(__AVX512BW__)
#define HIGH_PRODUCT(a, b) __builtin_astype(__builtin_ia32_pmulhuw512(SIGNED(a, 32), SIGNED(b, 32)), ushort32)
#elif defined(__AVX2__)
#define HALF_PRODUCT(a, b) __builtin_astype(__builtin_ia32_pmulhuw256(SIGNED(a, 16), SIGNED(b, 16)), ushort16)
#define HIGH_PRODUCT(a, b) (ushort32)(HALF_PRODUCT((a).lo, (b).lo), HALF_PRODUCT((a).hi, (b).hi))
#else
#define HIGH_PRODUCT(a, b) CONVERT(ushort32, CONVERT(uint32, a) * CONVERT(uint32, b) >> 16)
#endif
#define SIGNED(value, lanes) __builtin_astype(value, short __attribute__((vector_size(2 * lanes))))"""
# A shuffle picks from a run of sixteen entries, or gives zero for a negative index. So with the index
# lowered by sixteen each time, the differences between runs add up to the entry in each half of the table.
_LOOK_UP = """\
static inline __attribute__((always_inline)) uchar32 look_up(global const uchar *table, uchar32 index) {
#ifdef __AVX2__
    typedef char bytes __attribute__((vector_size(32)));
    uchar32 lowered = index & (uchar)127, found[2] = {0, 0}, before[2] = {0, 0};
#pragma unroll
    for (int n = 0; n < 16; n++) {
        const int side = n % 2;
        const uchar16 entries = LOAD(uchar16, table + 128 * side + n / 2 * 16);
        const uchar32 run = (uchar32)(entries, entries);
        const bytes changes = __builtin_astype(run ^ before[side], bytes);
        const bytes picked = __builtin_ia32_pshufb256(changes, __builtin_astype(lowered, bytes));
        found[side] ^= __builtin_astype(picked, uchar32);
        before[side] = run;
        lowered -= (uchar)(16 * side);
    }
    return index < (uchar)128 ? found[0] : found[1];
#else
    uchar32 found;
#pragma unroll
    for (int lane = 0; lane < 32; lane++) found[lane] = table[index[lane]];
    return found;
#endif
}"""
_REMAP = Path(__file__).with_name("remap.h").read_text()
_STANDARD = """\
#define WIDE
#define SHORT
#define PREFETCH(pointer)
#define CONVERT(type, value) convert_##type(value)
#define LOAD(type, pointer) vload16(0, pointer)
#define STORE(type, pointer, value) vstore16(value, 0, pointer)"""


def prelude(code: str, limits: Limits) -> str:
    """The macros and vector types that `code` uses."""
    if not limits.extensions:
        return _STANDARD
    lines = [_CLANG, _HIGH_PRODUCT] if "HIGH_PRODUCT" in code else [_CLANG]
    functions = [text for call, text in (("look_up(", _LOOK_UP), ("remap8(", _REMAP)) if call in code]
    everything = "".join([*lines, *functions, code])
    for scalar, lanes in sorted(set(re.findall(rf"\b({'|'.join(BYTES)})(\d+)\b", everything))):
        if lanes not in ("4", "16"):
            lines.append(f"typedef {scalar} {scalar}{lanes} __attribute__((ext_vector_type({lanes})));")
        lines.append(f"typedef {scalar}{lanes} unaligned_{scalar}{lanes} __attribute__((aligned(1)));")
    lines += [
        f"typedef {word} unaligned_{word} __attribute__((aligned(1), may_alias));"
        for word in UNSIGNED.values()
    ]
    return "\n".join(lines + functions)


class Lanes:
    """The body of a loop that works on `lanes` neighbouring units at once."""

    def __init__(self, lanes: int, limits: Limits, shared: Scope) -> None:
        self.lanes, self.clang, self.scope = lanes, limits.extensions, shared.inner()
        self.held: dict[Expr, tuple[str, str]] = {}  # a variable, and the type of its lanes

    def as_(self, value: Expr, kind: str) -> str:
        if not value.varying:
            return f"({kind}{self.lanes})(({kind}){self.scope.names[value]})"
        name, held = self.held[value]
        if held == kind:
            return name
        if kind == "float" and held != "int":
            name = self.as_(value, "int")
        return self.let(kind, f"CONVERT({kind}{self.lanes}, {name})")

    def let(self, kind: str, text: str, lanes: int | None = None) -> str:
        return self.scope.let(f"{kind}{lanes or self.lanes}", "v", text)

    def vector(self, kind: str, lanes: Iterable[str]) -> str:
        return f"({kind}{self.lanes})({', '.join(lanes)})"


def shuffled(vector: str, picks: Iterable[int]) -> str:
    return f"__builtin_shufflevector({vector}, {vector}, {', '.join(map(str, picks))})"
