"""How a CPU reads rows into vectors and writes them back. The forms are those that LLVM does well."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from accel_ros.declarations.firmware import Limits
from accel_ros.pipeline.codegen.cpu.vector_types import UNSIGNED, Lanes, shuffled
from accel_ros.pipeline.codegen.source import Scope, c_type, linear
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import Plane, Tap, is_clamped, is_gather, is_warp

WARP_AHEAD = 2  # rows
MAX_SHUFFLED = 16  # past this stride, picking elements one by one is cheaper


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


def is_byte_lookup(value: Expr) -> bool:
    """Whether the tap picks one of 256 bytes, which shuffles do faster than loads."""
    source = value.detail.source
    is_curve = source.format.shape == (1, 256) and source.dtype == np.uint8
    return is_clamped(value) and is_curve and value.args[1].bounds == (0, 255)


class Streams(Lanes):
    """`row` gives the pointer to a tap's row, and `extent` the elements that a gather may read from there."""

    def __init__(
        self,
        plane: Plane,
        lanes: int,
        limits: Limits,
        shared: Scope,
        row: Callable[[Expr], str],
        extent: Callable[[Expr], str],
        pitch: Callable[[Expr], str],
    ) -> None:
        super().__init__(lanes, limits, shared)
        self.plane = plane
        self.row = row
        self.extent = extent
        self.pitch = pitch
        # The vector that a tap's lanes were picked from.
        self._windows: dict[Expr, tuple[str, list[int]]] = {}
        self._offsets: dict[object, list[int]] = defaultdict(list)
        for value in plane.taps:
            if value.varying:
                self._offsets[row(value), value.args, value.detail.sx].append(value.detail.dx)

    def load(self, value: Expr) -> tuple[str, str]:
        """A tap's vector, and the type of its lanes."""
        if is_byte_lookup(value) and self.lanes == 32:
            return f"look_up({self.row(value)}, {self.as_(value.args[1], 'uchar')})", "uchar"
        if is_gather(value):
            return self._gather(value)
        return self._run(value) if value.detail.sx == 1 else self._strided(value)

    def prefetch_gather(self, value: Expr) -> None:
        """Asks for the image's memory a little below a vector's first place, where later rows will read."""
        tap: Tap = value.detail
        if tap.dy and not tap.dx:
            place = f"{self.as_(value.args[1], 'int')}.s0"
            self.scope.lines.append(
                f"PREFETCH({self.row(value)} + {place} + {WARP_AHEAD} * {self.pitch(value)});"
            )

    def stores(self, outs: list[str]) -> list[str]:
        results, kind, lanes = self.plane.results, c_type(self.plane), self.lanes
        count, each = len(results), 4 // self.plane.dtype.itemsize
        places = [(element, lane) for lane in range(lanes) for element in range(count)]
        if count == len(outs):
            rows = [(out, self.as_(value, kind)) for out, value in zip(outs, results, strict=True)]
            return [f"STORE({kind}{lanes}, {out} + x, {vector});" for out, vector in reversed(rows)]
        if not self.clang:
            parts = [self.let(kind, self.as_(value, kind)) for value in results]
            picks = [f"{parts[element]}.s{lane:x}" for element, lane in places]
            vectors = (self.vector(kind, picks[16 * n : 16 * n + 16]) for n in range(count))
            return [f"vstore16({vector}, {n}, out + {count} * x);" for n, vector in enumerate(vectors)]
        windows = [self._windows.get(value, ("", [])) for value in results]
        if len({name for name, _ in windows}) == 1 and windows[0][0] and self.held[results[0]][1] == kind:
            woven = shuffled(windows[0][0], (windows[element][1][lane] for element, lane in places))
        elif lanes == 16 and self.plane.dtype.kind == "u":  # shifts are cheaper than narrowing each result
            shifted = [f"{self.as_(v, 'uint')} << {n % each * 32 // each}" for n, v in enumerate(results)]
            words = [" | ".join(shifted[n : n + each]) for n in range(0, count, each)]
            joined = self.let("uint", f"(uint{16 * len(words)})({', '.join(words)})", 16 * len(words))
            narrow = self.let(
                kind, f"__builtin_astype({joined}, {kind}{16 * len(words) * each})", 16 * len(words) * each
            )
            woven = shuffled(
                narrow, ((element // each * 16 + lane) * each + element % each for element, lane in places)
            )
        else:
            parts = [self.as_(value, kind) for value in results]
            joined = self.let(kind, f"({kind}{len(places)})({', '.join(parts)})", len(places))
            woven = shuffled(joined, (element * lanes + lane for element, lane in places))
        return [f"STORE({kind}{len(places)}, out + {count} * x, {woven});"]

    def _run(self, value: Expr) -> tuple[str, str]:
        tap: Tap = value.detail
        kind, column = c_type(tap.source), self.scope.names[value.args[1]]

        def at(dx: int) -> str:
            return f"LOAD({kind}{self.lanes}, {self.row(value)} + {linear(1, 'x', dx, column)})"

        offsets = sorted(self._beside(value))
        cached = tap.source.partial and len(offsets) <= 5  # then loads are as cheap as shuffles
        if not self.clang or cached or (self.lanes, tap.source.dtype.itemsize) not in ((16, 4), (32, 2)):
            return at(tap.dx), kind
        left = right = offsets[0]
        while right < tap.dx:
            reachable = [dx for dx in offsets if right < dx <= right + self.lanes]
            left, right = right, max(reachable, default=tap.dx)
        if not left < tap.dx < right:
            return at(tap.dx), kind
        wanted = range(tap.dx - left, tap.dx - left + self.lanes)
        picks = (n if n < self.lanes else n + self.lanes - (right - left) for n in wanted)
        ends = ", ".join(self.let(kind, at(dx)) for dx in (left, right))
        return f"BETWEEN({at(tap.dx)}, {ends}, {', '.join(map(str, picks))})", kind

    def _strided(self, value: Expr) -> tuple[str, str]:
        """Taps on the channels of one pixel share a window of memory, and each picks its lanes from it."""
        tap: Tap = value.detail
        kind, size, stride = c_type(tap.source), tap.source.dtype.itemsize, abs(tap.sx)
        lowest, channel, width = min(0, tap.sx * (self.lanes - 1)), tap.dx % stride, stride * self.lanes
        column = linear(tap.sx, "x", tap.dx - channel + lowest, self.scope.names[value.args[1]])
        start = f"{self.row(value)} + {column}"
        picks = [tap.sx * lane + channel - lowest for lane in range(self.lanes)]
        if not self.clang or stride > MAX_SHUFFLED:
            pointer = self.scope.let(f"global const {kind} *", "window", start)
            return self.vector(kind, (f"{pointer}[{pick}]" for pick in picks)), kind
        window = self.let(kind, f"LOAD({kind}{width}, {start})", width)
        if self.lanes == 16 and size < 4:  # the arithmetic is in 32 bits, so whole words are picked
            each = 4 // size
            first = channel // each * each
            whole = (pick - channel + min(first + n, stride - 1) for pick in picks for n in range(each))
            words = self.let("uint", f"__builtin_astype({shuffled(window, whole)}, uint16)")
            return self._unpacked(words, 4, (channel - first) * size, tap.source)
        self._windows[value] = window, picks
        return shuffled(window, picks), kind

    def _beside(self, value: Expr) -> list[int]:
        """The offsets of the taps that step along the same row as this one."""
        return self._offsets[self.row(value), value.args, value.detail.sx]

    def _gather(self, value: Expr) -> tuple[str, str]:
        """Each lane has a load of its own, so one load brings all the neighbours that fit in eight bytes."""
        tap: Tap = value.detail
        kind, size, row = c_type(tap.source), tap.source.dtype.itemsize, self.row(value)
        extent = self.extent(value)
        index = self.as_(value.args[1], "int")
        if not self.clang:
            lanes = self.let("int", index)
            return self.vector(kind, (f"{row}[{lanes}.s{lane:x} + {tap.dx}]" for lane in range(16))), kind

        run = 1 + max(self._beside(value))
        count = min(8 // size, 1 << (run - 1).bit_length())  # elements in a word
        word, first = UNSIGNED[count * size], tap.dx // count * count
        start, over = self.let("int", index), None
        spare = first + count - run  # elements of the word that lie past the run
        if spare > 0 and is_warp(value) and tap.dy:  # the row above leaves room to start earlier
            first -= spare
        elif spare > 0 and not self._has_row_below(value):  # at the very end, the word starts earlier
            past = self.let("int", f"{start} + {first + count} - {extent}")
            over = self.let("int", f"{past} > 0 ? {past} : 0")
            start = self.let("int", f"{start} - {over}")
        places = self.scope.let("volatile uint16", "places", f"as_uint16({start})")
        starts = [self.scope.let("uint", "at", f"((volatile uint *)&{places})[{lane}]") for lane in range(16)]
        loads = [f"LOAD({word}, {row} + {first} + {at})" for at in starts]
        if word == "ulong":
            loads = [f"WHOLE((ulong4)({', '.join(loads[n : n + 4])}))" for n in range(0, 16, 4)]
        words = self.let(word, self.vector(word, loads))
        if over:
            words = self.let(word, f"{words} >> CONVERT({word}16, {over} * {8 * size})")
        return self._unpacked(words, count * size, (tap.dx - first) * size, tap.source)

    def _has_row_below(self, value: Expr) -> bool:
        """Whether a tap at the same place, one row down, shows that the source goes on."""
        below = replace(value.detail, dy=value.detail.dy + 1)
        return is_warp(value) and any(
            (tap.detail, tap.args) == (below, value.args) for tap in self.plane.taps
        )

    def _unpacked(self, words: str, size: int, byte: int, source: Plane) -> tuple[str, str]:
        """The element at `byte` of each word, in 32 bits: shifts are cheaper than a narrowing shuffle."""
        if size == 8:
            halves = self.let("uint", f"__builtin_astype({words}, uint32)", 32)
            words = self.let("uint", shuffled(halves, range(byte // 4, 32, 2)))
        elif size < 4:
            words = self.let("uint", f"CONVERT(uint16, {words})")
        if source.dtype.kind == "f":
            return f"as_float16({words})", "float"
        spare, sign = 32 - 8 * source.dtype.itemsize, "int" if source.dtype.kind == "i" else "uint"
        return f"as_int16(as_{sign}16({words} << {spare - byte % 4 * 8}) >> {spare})", "int"
