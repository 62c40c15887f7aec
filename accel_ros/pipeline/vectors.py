"""Writes a step's arithmetic for many neighbouring units at once, in the narrowest lanes that are exact."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

import numpy as np

from accel_ros.pipeline.expr import Expr, hull
from accel_ros.pipeline.group import Target
from accel_ros.pipeline.plane import C_TYPES, Plane, Tap, is_gather, narrowest
from accel_ros.pipeline.source import FORMS, Scope, c_type, linear

_BYTES = {"uchar": 1, "char": 1, "ushort": 2, "short": 2, "uint": 4, "int": 4, "float": 4, "ulong": 8}
_UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_MAX_SHUFFLED_STRIDE = 16  # past it, picking elements one by one is cheaper
_CLANG = """\
#define WIDE __attribute__((min_vector_width(512)))
#define SHORT _Pragma("clang loop vectorize(disable) unroll(disable)")
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer), 0, 2)
#define CONVERT(type, value) __builtin_convertvector(value, type)
#define LOAD(type, pointer) (*(global const unaligned_##type *)(pointer))
#define STORE(type, pointer, value) (*(global unaligned_##type *)(pointer) = (value))"""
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
_STANDARD = """\
#define WIDE
#define SHORT
#define PREFETCH(pointer)
#define CONVERT(type, value) convert_##type(value)
#define LOAD(type, pointer) vload16(0, pointer)
#define STORE(type, pointer, value) vstore16(value, 0, pointer)"""


def prelude(code: str, target: Target) -> str:
    """The macros and vector types that `code` uses."""
    if not target.extensions:
        return _STANDARD
    lines = [_CLANG, _HIGH_PRODUCT] if "HIGH_PRODUCT" in code else [_CLANG]
    for scalar, lanes in sorted(set(re.findall(rf"\b({'|'.join(_BYTES)})(\d+)\b", "".join(lines) + code))):
        if lanes != "16":
            lines.append(f"typedef {scalar} {scalar}{lanes} __attribute__((ext_vector_type({lanes})));")
        lines.append(f"typedef {scalar}{lanes} unaligned_{scalar}{lanes} __attribute__((aligned(1)));")
    lines += [
        f"typedef {word} unaligned_{word} __attribute__((aligned(1), may_alias));"
        for word in _UNSIGNED.values()
    ]
    return "\n".join(lines)


def lanes_for(plane: Plane, target: Target) -> int:
    """As many as fill 512 bits with the step's widest type."""
    if not target.extensions or any(map(is_gather, plane.taps)):
        return 16
    widest = max(
        _BYTES[_lane_type(value)]
        for value in [*plane.order, *plane.results]
        if value.varying or value in plane.results
    )
    return 64 // max(widest, plane.dtype.itemsize, 1 if len(plane.results) == 1 else 2)


def inside_range(plane: Plane, lanes: int) -> tuple[int, int]:
    """The units whose vector loads stay inside their rows, or (0, 0) if they do not fill one vector."""
    first, last = 0, plane.units
    for value in plane.taps:
        tap: Tap = value.detail
        if is_gather(value):
            last *= tap.source.pitch >= 8  # it reads eight bytes at a time
        elif stride := abs(tap.sx):
            start = value.args[1].detail + tap.dx // stride * stride
            before, after = start // stride, (tap.source.pitch - start - stride) // stride
            if tap.sx < 0:
                before, after = after, before
            first, last = max(first, -before), min(last, after + 1)
    return (first, last) if last - first >= lanes else (0, 0)


def _lane_type(value: Expr) -> str:
    """The type in which an operation is done."""
    if value.op == "tap":
        return c_type(value.detail.source)
    operands = value.args[1:] if value.op == "select" else value.args
    if value.op in ("bits", "within"):
        operands = ()
    bounds = [each.bounds for each in (operands if value.op in ("less", "at_most") else (value, *operands))]
    if None in bounds:
        return "float"
    compares = value.op in ("min", "max", "select", "less", "at_most", "constant")
    return C_TYPES[narrowest(hull(filter(None, bounds)), at_least=1 if compares else 2).name]


class Vectors:
    def __init__(
        self,
        lanes: int,
        target: Target,
        shared: Scope,
        row: Callable[[Expr], str],
        extent: Callable[[Expr], str],
    ) -> None:
        self.lanes, self.clang, self.row, self.extent = lanes, target.extensions, row, extent
        self.scope = shared.inner()
        self.held: dict[Expr, tuple[str, str]] = {}  # a variable, and the type of its lanes

    def fill(self, plane: Plane) -> list[str]:
        for value in plane.order:
            if value.varying:
                self.held[value] = self._compute(value, plane)
        kind, count = c_type(plane), len(plane.results)
        parts = [self._as(value, kind) for value in plane.results]
        places = [(element, lane) for lane in range(self.lanes) for element in range(count)]
        if count == 1:
            stores = [f"STORE({kind}{self.lanes}, out + x, {parts[0]});"]
        elif self.clang:
            joined = self._let(kind, f"({kind}{len(places)})({', '.join(parts)})", len(places))
            woven = _shuffled(joined, (element * self.lanes + lane for element, lane in places))
            stores = [f"STORE({kind}{len(places)}, out + {count} * x, {woven});"]
        else:
            parts = [self._let(kind, part) for part in parts]
            picks = [f"{parts[element]}.s{lane:x}" for element, lane in places]
            stores = [
                f"vstore16(({kind}16)({', '.join(picks[16 * n : 16 * n + 16])}), {n}, out + {count} * x);"
                for n in range(count)
            ]
        return self.scope.lines + stores

    def _compute(self, value: Expr, plane: Plane) -> tuple[str, str]:
        kind, n = _lane_type(value), self.lanes
        if (
            kind != "float"
            and value.op != "tap"
            and any(self.held.get(arg, ("", ""))[1] == "int" for arg in value.args)
        ):
            kind = "int"  # narrowing on the way costs more than it saves
        if value.op == "tap":
            text, kind = self._gather(value, plane) if is_gather(value) else self._load(value)
        elif value.op == "x":
            text = f"({kind})x + ({kind}{n})({', '.join(map(str, range(n)))})"
        elif value.op in ("within", "float"):
            text = self._as(value.args[0], kind)
        elif value.op in ("bits", "with_bits"):
            text = f"as_{kind}{n}({self._as(value.args[0], 'float' if value.op == 'bits' else 'int')})"
        elif value.op == "high_product" and n == 32:
            text, kind = f"HIGH_PRODUCT({', '.join(self._as(arg, 'ushort') for arg in value.args)})", "ushort"
        elif value.op == "high_product":
            product = f"{self._as(value.args[0], 'uint')} * {self._as(value.args[1], 'uint')}"
            text = f"CONVERT({kind}{n}, {product} >> 16)"
        elif value.op in ("less", "at_most"):
            a, b = (self._as(arg, kind) for arg in value.args)
            text, kind = f"{a} {'<' if value.op == 'less' else '<='} {b}", _mask_type(kind)
        else:
            kinds = [_mask_type(kind) if value.op == "select" else kind, kind, kind]
            text = FORMS[value.op].format(*map(self._as, value.args, kinds), type=f"{kind}{n}")
        return self._let(kind, text), kind

    def _load(self, value: Expr) -> tuple[str, str]:
        tap: Tap = value.detail
        kind, row, stride = c_type(tap.source), self.row(value), abs(tap.sx)
        column, size = self.scope.names[value.args[1]], tap.source.dtype.itemsize
        if tap.sx == 1:
            return f"LOAD({kind}{self.lanes}, {row} + {linear(1, 'x', tap.dx, column)})", kind
        # Taps on the channels of one pixel share a window of memory, and each picks its own lanes from it.
        lowest = min(0, tap.sx * (self.lanes - 1))
        start = f"{row} + {linear(tap.sx, 'x', tap.dx // stride * stride + lowest, column)}"
        picks = [tap.sx * lane + tap.dx % stride - lowest for lane in range(self.lanes)]
        if not self.clang or stride > _MAX_SHUFFLED_STRIDE:
            window = self.scope.let(f"global const {kind} *", "window", start)
            return self._vector(kind, (f"{window}[{pick}]" for pick in picks)), kind
        if self.lanes == 16 and tap.sx > 0 and size < 4 and stride * size in (2, 4, 8):
            word = _UNSIGNED[stride * size]
            words = self._let(word, f"LOAD({word}16, {start})")
            return self._unpacked(words, stride * size, tap.dx % stride * size, tap.source)
        width = stride * self.lanes
        return _shuffled(self._let(kind, f"LOAD({kind}{width}, {start})", width), picks), kind

    def _gather(self, value: Expr, plane: Plane) -> tuple[str, str]:
        """Each lane has a load of its own, so one load brings all the neighbours that fit in eight bytes."""
        tap: Tap = value.detail
        kind, size, row = c_type(tap.source), tap.source.dtype.itemsize, self.row(value)
        extent = self.extent(value)
        index = self._as(value.args[1], "int")
        if not self.clang:
            lanes = self._let("int", index)
            return self._vector(kind, (f"{row}[{lanes}.s{lane:x} + {tap.dx}]" for lane in range(16))), kind

        run = 1 + max(
            t.detail.dx for t in plane.taps if t.args == value.args and t.detail.source is tap.source
        )
        count = min(8 // size, 1 << (run - 1).bit_length())  # elements in a word
        word, first = _UNSIGNED[count * size], tap.dx // count * count
        start, over = self._let("int", index), None
        if first + count > run:  # the word is longer than the run, so at the very end it starts earlier
            past = self._let("int", f"{start} + {first + count} - {extent}")
            over = self._let("int", f"{past} > 0 ? {past} : 0")
            start = self._let("int", f"{start} - {over}")
        places = self.scope.let("volatile uint16", "places", f"as_uint16({start})")
        loads = (
            f"LOAD({word}, {row} + {first} + ((volatile uint *)&{places})[{lane}])" for lane in range(16)
        )
        words = self._let(word, self._vector(word, loads))
        if over:
            words = self._let(word, f"{words} >> CONVERT({word}16, {over} * {8 * size})")
        return self._unpacked(words, count * size, (tap.dx - first) * size, tap.source)

    def _unpacked(self, words: str, size: int, byte: int, source: Plane) -> tuple[str, str]:
        """The element at `byte` of each word, in 32 bits: shifts are cheaper than a narrowing shuffle."""
        if size == 8:
            halves = self._let("uint", f"__builtin_astype({words}, uint32)", 32)
            words = self._let("uint", _shuffled(halves, range(byte // 4, 32, 2)))
        elif size < 4:
            words = self._let("uint", f"CONVERT(uint16, {words})")
        if source.dtype.kind == "f":
            return f"as_float16({words})", "float"
        spare, sign = 32 - 8 * source.dtype.itemsize, "int" if source.dtype.kind == "i" else "uint"
        return f"as_int16(as_{sign}16({words} << {spare - byte % 4 * 8}) >> {spare})", "int"

    def _as(self, value: Expr, kind: str) -> str:
        if not value.varying:
            return f"({kind}{self.lanes})(({kind}){self.scope.names[value]})"
        name, held = self.held[value]
        if held == kind:
            return name
        if kind == "float" and held != "int":
            name = self._as(value, "int")
        return self._let(kind, f"CONVERT({kind}{self.lanes}, {name})")

    def _let(self, kind: str, text: str, lanes: int | None = None) -> str:
        return self.scope.let(f"{kind}{lanes or self.lanes}", "v", text)

    def _vector(self, kind: str, lanes: Iterable[str]) -> str:
        return f"({kind}{self.lanes})({', '.join(lanes)})"


def _shuffled(vector: str, picks: Iterable[int]) -> str:
    return f"__builtin_shufflevector({vector}, {vector}, {', '.join(map(str, picks))})"


def _mask_type(kind: str) -> str:
    return C_TYPES[np.dtype(f"i{_BYTES[kind]}").name]
