"""The GPU schedule: a work-group computes one tile of each step in turn, with a barrier between steps.

A work-item computes a block of neighbouring values in registers. Inside the image it reads and writes
whole aligned words. A block that touches a border builds the same words one element at a time.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from accel_ros.errors import InputError
from accel_ros.pipeline.expr import Expr, make
from accel_ros.pipeline.group import Generated, Group, Target, Tile
from accel_ros.pipeline.plane import Plane, Tap, is_gather, is_static
from accel_ros.pipeline.source import BORDERS, Scope, Sizes, block, border_name, c_type, kernel_head, linear
from accel_ros.pipeline.tiling import PORTABLE_LOCAL_MEMORY, Layout, Part, alignment, lay_out

MAX_REDUNDANCY = 1.8
MAX_STEPS = 16
_VECTORS = {1: "uint", 2: "uint2", 4: "uint4"}


def obstacle(group: Group, target: Target) -> str | None:
    """Why these steps cannot be one kernel."""
    if len(group.steps) > MAX_STEPS:
        return f"a kernel holds at most {MAX_STEPS} steps"
    for plane in group.steps:
        for value in plane.taps:
            tap: Tap = value.detail
            in_step = (tap.source.pitch, tap.source.rows) == (tap.sx * plane.units, tap.sy * plane.rows)
            if tap.source in group.steps and not (is_static(value) and in_step):
                return "it reads at places that a tile's halo does not cover"
    layout = lay_out(group, Tile(group.tile))
    if layout.local_bytes > (
        target.local_memory if group.tile else min(target.local_memory, PORTABLE_LOCAL_MEMORY)
    ):
        return "the tiles would not fit in local memory"
    if layout.redundancy > MAX_REDUNDANCY and not group.tile:
        return "halos would cost more than the memory traffic saved"
    return None


def generate(group: Group, target: Target, tile: Tile, cores: int) -> Generated:
    layout, sizes = lay_out(group, tile), Sizes(group)
    if layout.local_bytes > target.local_memory:
        raise InputError(
            f"the tile needs {layout.local_bytes} bytes of local memory; there are {target.local_memory}"
        )
    body = [f"local uint4 tiles[{layout.local_bytes // 16}];"] if layout.local_bytes else []
    for plane, part in layout.parts.items():
        if part.stored:
            body.append(
                f"local {c_type(plane)} *{group.names[plane]} = (local {c_type(plane)} *)(tiles + {part.offset // 16});"
            )
        body.append(_Loop(group, layout, part, sizes).code())
        if part.stored:
            body.append("barrier(CLK_LOCAL_MEM_FENCE);")
    sink = layout.parts[group.sinks[0]]
    (across, down), plane = sink.advance, sink.plane
    most = max(part.blocks.width * part.blocks.height for part in layout.parts.values())
    summary = (
        f"tiles of {across * plane.format.width // plane.units}x{down} pixels, "
        f"blocks of {sink.block.width * len(plane.results)}x{sink.block.height} values, "
        f"{layout.local_bytes / 1024:.0f} KiB of local memory"
    )
    source = f"{BORDERS}\n{block(kernel_head(group), sizes.declared(body))}\n"
    groups = (-(-plane.units // across), -(-plane.rows // down))
    return Generated(source, sizes.words(), groups, tile.threads or min(256, -(-most // 32) * 32), summary)


class _Loop:
    """Writes the loop in which a work-group computes one step's blocks."""

    def __init__(self, group: Group, layout: Layout, part: Part, sizes: Sizes) -> None:
        self.names, self.parts, self.part, self.sizes = group.names, layout.parts, part, sizes
        self.scope = Scope(sizes, self._tap)
        self.words = {
            word: f"w{n}" for n, word in enumerate(dict.fromkeys(w for w, _ in part.block.words.values()))
        }

    def code(self) -> str:
        part, scope, size = self.part, self.scope, self.part.block
        blocks, (across, down) = part.blocks, part.advance
        units, rows = self.sizes.of(part.plane, "units"), self.sizes.of(part.plane, "rows")
        scope.lines += [
            f"const int i = n % {blocks.width}, j = n / {blocks.width};",
            f"const int x = {linear(across // size.width, '(int)get_group_id(0)', blocks.left, 'i')};",
            f"const int y = {linear(down // size.height, '(int)get_group_id(1)', blocks.top, 'j')};",
            f"if (x < 0 || y < 0 || x * {size.width} >= {units} || y * {size.height} >= {rows}) continue;",
        ]
        if self.words:
            self._read_words()
        # Gathers wait longest, so all of a block's are issued before the first is used.
        for value in filter(is_gather, size.taps):
            scope.value(value)
        for dy, row in enumerate(size.rows):
            values = [scope.value(value) for value in row]
            scope.lines += self._store(values, dy)
        return block(
            f"for (uint n = get_local_id(0); n < {blocks.width * blocks.height}; n += get_local_size(0))",
            scope.lines,
        )

    def _read_words(self) -> None:
        for word in self.words:
            self.scope.value(word.args[0])
        slow, pieces = self.scope.inner(), defaultdict(list)
        for value, (word, shift) in self.part.block.words.items():
            element = self._element(slow, value)
            unsigned = {1: "(uint)(uchar)({})", 2: "(uint)(ushort)({})", 4: "as_uint({})"}[
                value.detail.source.dtype.itemsize
            ]
            pieces[word].append(unsigned.format(element) + (f" << {shift}" if shift else ""))
        slow.lines += [f"{self.words[word]} = {' | '.join(parts)};" for word, parts in pieces.items()]
        self.scope.lines += [
            f"uint {', '.join(self.words.values())};",
            block(f"if ({' && '.join(self._inside())})", self._aligned_reads())
            + " "
            + block("else", slow.lines),
        ]

    def _inside(self) -> list[str]:
        """The conditions under which every word lies in the image, and is aligned."""
        spans: dict[tuple, list[Tap]] = defaultdict(list)
        for word in self.words:
            spans[word.detail.source, word.detail.sx, word.detail.sy, self.scope.names[word.args[0]]].append(
                word.detail
            )
        conditions = []
        for (source, sx, sy, base), taps in spans.items():
            pitch, size = self.sizes.of(source, "pitch"), source.dtype.itemsize
            across, down = [tap.dx for tap in taps], [tap.dy for tap in taps]
            conditions += [
                f"{linear(sx, 'x', min(across))} >= 0",
                f"{linear(sx, 'x', max(across) + 4 // size)} <= {pitch}",
                f"{linear(sy, 'y', min(down), base)} >= 0",
                f"{linear(sy, 'y', max(down), base)} < {self.sizes.of(source, 'rows')}",
            ]
            if source not in self.parts:
                conditions.append(f"({pitch} & {alignment(sx, source) // size - 1}) == 0")
        return list(dict.fromkeys(conditions))

    def _aligned_reads(self) -> list[str]:
        scope, left = self.scope.inner(), dict(self.words)
        for word in sorted(self.words, key=lambda word: (word.detail.dy, word.detail.dx)):
            if word not in left:
                continue
            tap: Tap = word.detail
            size = tap.source.dtype.itemsize
            for count in (4, 2, 1):
                run = [
                    make("word", word.args, None, replace(tap, dx=tap.dx + n * 4 // size))
                    for n in range(count)
                ]
                if min(alignment(tap.sx, tap.source), alignment(tap.dx, tap.source)) >= 4 * count and set(
                    run
                ) <= set(left):
                    break
            space = "local" if tap.source in self.parts else "global"
            loaded = scope.let(
                _VECTORS[count], "u", f"*({space} const {_VECTORS[count]} *)({self._address(scope, word)})"
            )
            parts = (f"{left.pop(each)} = {loaded}{f'.s{n}' * (count > 1)};" for n, each in enumerate(run))
            scope.lines.append(" ".join(parts))
        return scope.lines

    def _address(self, scope: Scope, word: Expr) -> str:
        tap: Tap = word.detail
        name, kind = self.names[tap.source], c_type(tap.source)
        if (source := self.parts.get(tap.source)) and source.stored:
            box, blocks = source.stored, self.part.blocks
            corner = scope.let(
                f"local const {kind} *", "at", f"{name} + {tap.sy * box.width} * j + {tap.sx} * i"
            )
            row, column = tap.sy * blocks.top + tap.dy - box.top, tap.sx * blocks.left + tap.dx - box.left
            return f"{corner} + {row * box.width + column}"
        row_index = linear(tap.sy, "y", tap.dy, scope.names[word.args[0]])
        start = f"{name} + (({row_index}) * {self.sizes.of(tap.source, 'pitch')} + {linear(tap.sx, 'x')})"
        return linear(1, scope.let(f"global const {kind} *", "at", start), tap.dx)

    def _tap(self, scope: Scope, value: Expr) -> str:
        if value not in self.part.block.words:
            return self._element(scope, value)
        word, shift = self.part.block.words[value]
        source = value.detail.source
        if source.dtype.itemsize == 4:
            return f"as_{c_type(source)}({self.words[word]})"
        return f"({c_type(source)})({self.words[word]} >> {shift})"

    def _element(self, scope: Scope, value: Expr) -> str:
        tap: Tap = value.detail
        name, pitch = self.names[tap.source], self.sizes.of(tap.source, "pitch")
        row_base, column_base = (scope.names[arg] for arg in value.args)
        row, column = linear(tap.sy, "y", tap.dy, row_base), linear(tap.sx, "x", tap.dx, column_base)
        border = border_name(tap.border)
        if not value.args[0].varying:  # a block may hang over the image's edge, so every row needs a border
            row = scope.let("int", "y", f"bordered({border}, {row}, {self.sizes.of(tap.source, 'rows')})")
        if is_gather(value):
            start = f"{name} + (({row}) * {pitch} + {column_base})"
            return f"{scope.let(f'global const {c_type(tap.source)} *', 'at', start)}[{tap.dx}]"
        column = scope.let("int", "x", f"bordered_element({border}, {column}, {pitch}, {tap.pixel})")
        read = f"{name}[{row} * {pitch} + {column}]"
        if (source := self.parts.get(tap.source)) and source.stored:
            box, across = source.stored, source.advance[0] * len(tap.source.results)
            down = f"{row} - ({linear(source.advance[1], '(int)get_group_id(1)', box.top)})"
            along = f"{column} - ({linear(across, '(int)get_group_id(0)', box.left)})"
            down = scope.let("int", "y", f"clamp({down}, 0, {box.height - 1}) * {box.width}")
            read = f"{name}[{down} + {scope.let('int', 'x', f'clamp({along}, 0, {box.width - 1})')}]"
        return f"({row} | {column}) < 0 ? 0 : {read}" if tap.border == "constant" else read

    def _store(self, values: list[str], dy: int) -> list[str]:
        part, plane, count = self.part, self.part.plane, len(values)
        name, kind, size = self.names[plane], c_type(plane), part.block
        if box := part.stored:
            corner = (
                (part.blocks.top * size.height + dy - box.top) * box.width
                + part.blocks.left * count
                - box.left
            )
            out = self.scope.let(
                f"local {kind} *", "out", f"{name} + {size.height * box.width} * j + {count} * i + {corner}"
            )
            return _stores("local", out, values, plane)
        pitch, y = self.sizes.of(plane, "pitch"), linear(size.height, "y", dy)
        whole = f"{count} * x + {count} <= {pitch} && ({pitch} & {alignment(count, plane) // plane.dtype.itemsize - 1}) == 0"
        partly = [
            f"if ({linear(count, 'x', n)} < {pitch}) out[{n}] = {value};" for n, value in enumerate(values)
        ]
        lines = [
            f"global {kind} *out = {name} + (({y}) * {pitch} + {count} * x);",
            block(f"if ({whole})", _stores("global", "out", values, plane)) + " " + block("else", partly),
        ]
        return [block(f"if ({y} < {self.sizes.of(plane, 'rows')})", lines)]


def _stores(space: str, out: str, values: list[str], plane: Plane) -> list[str]:
    """Writes a run of elements in the widest words that its alignment allows."""
    kind, size, width = c_type(plane), plane.dtype.itemsize, alignment(len(values), plane) // 4
    if not width:
        return [f"{out}[{n}] = {value};" for n, value in enumerate(values)]
    each = 4 // size
    vector = f"{kind}{each}" if each > 1 else kind
    words = [
        f"as_uint(({vector})({', '.join(f'({kind}){value}' for value in values[n : n + each])}))"
        for n in range(0, len(values), each)
    ]
    wide = _VECTORS[width]
    return [
        f"(({space} {wide} *){out})[{n // width}] = ({wide})({', '.join(words[n : n + width])});"
        for n in range(0, len(words), width)
    ]
