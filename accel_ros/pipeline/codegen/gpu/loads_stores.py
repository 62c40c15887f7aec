"""How a GPU work-item reads and writes: in whole aligned words, except where its block meets a border."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from accel_ros.pipeline.codegen.gpu.tiling import Box, Layout, Part, alignment
from accel_ros.pipeline.codegen.source import Scope, Sizes, block, border_name, c_type, linear
from accel_ros.pipeline.language.expr import Expr, make
from accel_ros.pipeline.language.plane import Plane, Tap, is_gather, is_warp

_VECTORS = {1: "uint", 2: "uint2", 4: "uint4"}
_UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint"}


class Reads:
    """The reads of one step's block, whose place is x and y in the image, and i and j in the tile."""

    def __init__(self, names: dict[Plane, str], layout: Layout, part: Part, sizes: Sizes) -> None:
        self.names, self.parts, self.part, self.sizes = names, layout.parts, part, sizes
        words = dict.fromkeys(word for word, _ in part.block.words.values())
        self.words = {word: f"w{n}" for n, word in enumerate(words)}

    def fetch(self, scope: Scope) -> None:
        """Reads every word into a register."""
        patches: dict[tuple, list[Expr]] = defaultdict(list)
        for word in self.words:
            patches[scope.value(word.args[0]), replace(word.detail, dx=0, dy=0)].append(word)
        if patches:
            conditions = dict.fromkeys(
                test for words in patches.values() for test in self._inside(scope, words)
            )
            inside = block(f"if ({' && '.join(conditions)})", self._aligned(scope.inner()))
            edge = block("else", (self._bordered(scope, words) for words in patches.values()))
            scope.lines += [f"uint {', '.join(self.words.values())};", f"{inside} {edge}"]
            scope.names.update(self.words)

    def tap(self, scope: Scope, value: Expr) -> str:
        if value.op == "run_word":
            first, count, n = value.detail
            start = linear(1, self._row(scope, first)[1], scope.names[value.args[1]], first.detail.dx)
            return f"run_word({self.names[first.detail.source]}, {start}, {count}, {n})"
        if value not in self.part.block.words:
            return self._element(scope, value, value.detail.dx)
        (word, shift), source = self.part.block.words[value], value.detail.source
        if source.dtype.itemsize == 4:
            return f"as_{c_type(source)}({self.words[word]})"
        return f"({c_type(source)})({self.words[word]} >> {shift})"

    def _element(self, scope: Scope, value: Expr, dx: int) -> str:
        tap: Tap = value.detail
        column, pitch = scope.names[value.args[1]], self.sizes.of(tap.source, "pitch")
        if is_gather(value):
            start = f"{self.names[tap.source]} + ({self._row(scope, value)[1]} + {column})"
            return f"{scope.let(f'global const {c_type(tap.source)} *', 'at', start)}[{dx}]"
        place = f"{border_name(tap.border)}, {linear(tap.sx, 'x', dx, column)}, {pitch}, {tap.pixel}"
        return self._read(scope, value, scope.let("int", "x", f"bordered_element({place})"))

    def _read(self, scope: Scope, value: Expr, x: str, as_word: bool = False) -> str:
        """A block may hang over the edge of its tile. What it reads there is never used."""
        tap: Tap = value.detail
        (y, start), column = self._row(scope, value), x
        if (source := self.parts.get(tap.source)) and (box := source.stored):
            left = linear(source.advance[0] * len(tap.source.results), "tile_x", box.left)
            last = box.width - (4 // tap.source.dtype.itemsize if as_word else 1)
            column = scope.let("int", "x", f"clamp({x} - ({left}), 0, {last})")
        name, at = self.names[tap.source], f"{start} + {column}"
        if not as_word:
            read = f"{name}[{at}]"
        elif self._starts_anywhere(tap):
            read = f"run_word({name}, {at}, 4, 0)"
        else:
            read = f"*({self._space(tap)} const uint *)&{name}[{at}]"
        return f"({y} | {x}) < 0 ? 0 : {read}" if tap.border == "constant" else read

    def _row(self, scope: Scope, value: Expr) -> tuple[str, str]:
        """The number of a tap's row once the border is applied, and the index at which that row starts."""
        tap: Tap = value.detail
        rows, pitch = (self.sizes.of(tap.source, size) for size in ("rows", "pitch"))
        y = linear(tap.sy, "y", tap.dy, scope.names[value.args[0]])
        if not is_warp(value):
            y = scope.let("int", "y", f"bordered({border_name(tap.border)}, {y}, {rows})")
        if (source := self.parts.get(tap.source)) and (box := source.stored):
            top = linear(source.advance[1], "tile_y", box.top)
            return y, scope.let("int", "row", f"clamp({y} - ({top}), 0, {box.height - 1}) * {box.width}")
        return y, scope.let("int", "row", f"{y} * {pitch}")

    def _bordered(self, outer: Scope, words: list[Expr]) -> str:
        """One column of words at a time: all at once, this rare path would take most of the registers."""
        tap: Tap = words[0].detail
        size, kind, scope = tap.source.dtype.itemsize, c_type(tap.source), outer.inner()
        pitch, unsigned = self.sizes.of(tap.source, "pitch"), _UNSIGNED[tap.source.dtype.itemsize]
        for word in words:
            self._row(scope, word)
        for dx in sorted({word.detail.dx for word in words}):
            whole, pieces, x = scope.inner(), scope.inner(), linear(tap.sx, "x", dx)
            for word in (word for word in words if word.detail.dx == dx):
                name = self.words[word]
                whole.lines.append(f"{name} = {self._read(whole, word, x, as_word=True)};")
                elements = (self._element(pieces, word, dx + n) for n in range(4 // size))
                bits = (
                    f"(uint)as_{unsigned}(({kind})({element})) << {8 * size * n}"
                    for n, element in enumerate(elements)
                )
                pieces.lines.append(f"{name} = {' | '.join(bits)};")
            if self._starts_anywhere(tap):
                inside = f"{x} >= 0 && {x} + 4 <= {pitch}"
            else:
                inside = f"(uint)({x}) < {pitch} && {aligned(pitch, 4 // size, tap.source)}"
            both = f"{block(f'if ({inside})', whole.lines)} {block('else', pieces.lines)}"
            scope.lines.append(block("", pieces.lines) if size == 4 else both)
        return block("", scope.lines)

    def _inside(self, scope: Scope, words: list[Expr]) -> list[str]:
        """The conditions under which the words lie in the image, and are aligned."""
        tap: Tap = words[0].detail
        box, row, pitch = _span(words), scope.names[words[0].args[0]], self.sizes.of(tap.source, "pitch")
        conditions = [
            f"{linear(tap.sx, 'x', box.left)} >= 0",
            f"{linear(tap.sx, 'x', box.right)} <= {pitch}",
            f"{linear(tap.sy, 'y', box.top, row)} >= 0",
            f"{linear(tap.sy, 'y', box.bottom, row)} <= {self.sizes.of(tap.source, 'rows')}",
        ]
        return conditions if tap.source in self.parts else [*conditions, aligned(pitch, tap.sx, tap.source)]

    def _aligned(self, scope: Scope) -> list[str]:
        unread = dict(self.words)
        for word in sorted(self.words, key=lambda word: (word.detail.dy, word.detail.dx)):
            if word in unread:
                run = next(run for run in _runs(word) if set(run) <= set(unread))
                kind = _VECTORS[len(run)]
                pointer = f"({self._space(word.detail)} const {kind} *)({self._address(scope, word)})"
                loaded = scope.let(kind, "u", f"*{pointer}")
                lanes = [f"{loaded}.s{n}" for n in range(len(run))] if len(run) > 1 else [loaded]
                scope.lines.append(
                    " ".join(f"{unread.pop(w)} = {lane};" for w, lane in zip(run, lanes, strict=True))
                )
        return scope.lines

    def _address(self, scope: Scope, word: Expr) -> str:
        tap: Tap = word.detail
        name, pointer = self.names[tap.source], f"{self._space(tap)} const {c_type(tap.source)} *"
        if (source := self.parts.get(tap.source)) and (box := source.stored):
            first = self.part.blocks
            corner = scope.let(pointer, "at", f"{name} + {tap.sy * box.width} * j + {tap.sx} * i")
            row, column = tap.sy * first.top + tap.dy - box.top, tap.sx * first.left + tap.dx - box.left
            return f"{corner} + {row * box.width + column}"
        y = linear(tap.sy, "y", tap.dy, scope.names[word.args[0]])
        start = f"{name} + (({y}) * {self.sizes.of(tap.source, 'pitch')} + {linear(tap.sx, 'x')})"
        return linear(1, scope.let(pointer, "at", start), tap.dx)

    def _starts_anywhere(self, tap: Tap) -> bool:
        """Whether a word can be read where rows are not aligned, as those of an odd width are not."""
        return tap.source not in self.parts and c_type(tap.source) == "uchar"

    def _space(self, tap: Tap) -> str:
        return "local" if tap.source in self.parts else "global"


def aligned(pitch: str, elements: int, plane: Plane) -> str:
    """Whether every row starts as well aligned as a multiple of `elements` is."""
    return f"!({pitch} & {alignment(elements, plane) // plane.dtype.itemsize - 1})"


def stores(space: str, out: str, values: list[str], plane: Plane) -> list[str]:
    """Writes a run of elements in the widest words that its alignment allows."""
    kind, each, width = c_type(plane), 4 // plane.dtype.itemsize, alignment(len(values), plane) // 4
    if not width:
        return [f"{out}[{n}] = {value};" for n, value in enumerate(values)]
    wide = _VECTORS[width]
    words = [_word(values[n : n + each], kind) for n in range(0, len(values), each)]
    return [
        f"(({space} {wide} *){out})[{n // width}] = ({wide})({', '.join(words[n : n + width])});"
        for n in range(0, len(words), width)
    ]


def _word(elements: list[str], kind: str) -> str:
    if len(elements) == 4:
        return f"(uint)packed({', '.join(elements)})"
    vector = f"{kind}2" if len(elements) == 2 else kind
    return f"as_uint(({vector})({', '.join(f'({kind}){element}' for element in elements)}))"


def _span(words: list[Expr]) -> Box:
    across, down = [word.detail.dx for word in words], [word.detail.dy for word in words]
    return Box(
        min(across), max(across) + 4 // words[0].detail.source.dtype.itemsize, min(down), max(down) + 1
    )


def _runs(word: Expr) -> list[list[Expr]]:
    """The aligned runs of words that start at this one, longest first."""
    tap: Tap = word.detail
    width, each = min(alignment(n, tap.source) for n in (tap.sx, tap.dx)), 4 // tap.source.dtype.itemsize
    run = [make("word", word.args, None, replace(tap, dx=tap.dx + n * each)) for n in range(width // 4)]
    return [run[:count] for count in (4, 2, 1)]
