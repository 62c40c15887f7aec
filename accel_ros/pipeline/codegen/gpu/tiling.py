"""Lays a group out for a GPU: the block that a work-item computes, and the tile that a work-group does.

A stage's partial results stay in registers. A result that another stage reads goes to local memory,
with a halo wide enough for every later step.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from accel_ros.pipeline.codegen.group import Group, Tile
from accel_ros.pipeline.language.expr import Expr, in_order, make
from accel_ros.pipeline.language.plane import ZERO, Border, Plane, Tap, X, Y, is_gather, is_static
from accel_ros.pipeline.language.remap import Remap

PORTABLE_LOCAL_MEMORY = (
    32768  # OpenCL's minimum: default tiles keep to it, so that one build serves every GPU
)
MAX_WORDS = 80  # of input that a work-item holds in registers
MAX_OPERATIONS = 3000  # in a block; past it the instruction cache misses
# A stencil's block by the size of its elements: bytes across and rows down, best first.
BLOCKS = {1: ((8, 4), (4, 4), (4, 2)), 2: ((16, 4), (8, 4), (8, 2)), 4: ((16, 4), (16, 2), (16, 1))}
# Units across and rows down. Neighbouring work-items must gather from neighbouring memory.
REMAP_BLOCK = (4, 2)
GATHER_BLOCK = (2, 4)
TILES = ((128, 32), (64, 32), (64, 16), (32, 16), (32, 8), (16, 8))  # pixels


@dataclass(frozen=True)
class Box:
    """Half-open ranges, relative to a tile's corner."""

    left: int
    right: int
    top: int
    bottom: int

    def __or__(self, other: Box | None) -> Box:
        o = other or self
        return Box(
            min(self.left, o.left), max(self.right, o.right), min(self.top, o.top), max(self.bottom, o.bottom)
        )

    def in_steps_of(self, across: int, down: int) -> Box:
        return Box(self.left // across, -(-self.right // across), self.top // down, -(-self.bottom // down))

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top


@dataclass(frozen=True)
class Block:
    """A step's results for `width` units of `height` rows. In them, x and y count blocks."""

    width: int
    height: int
    rows: list[list[Expr]]
    order: list[Expr]
    words: dict[
        Expr, tuple[Expr, int]
    ]  # for a tap that is read as part of a 32-bit word: the word, and a shift

    @property
    def taps(self) -> list[Expr]:
        return [value for value in self.order if value.op == "tap"]


@dataclass
class Part:
    """A step that is stored, in local memory or as an output."""

    plane: Plane
    block: Block
    advance: tuple[int, int] = (0, 0)  # units and rows from one tile to the next
    blocks: Box = Box(0, 0, 0, 0)  # those that a work-group computes
    stored: Box | None = None  # the elements that local memory holds
    offset: int = 0  # of those, in bytes

    @property
    def local_bytes(self) -> int:
        return self.stored.width * self.stored.height * self.plane.dtype.itemsize if self.stored else 0


@dataclass(frozen=True)
class Layout:
    parts: dict[Plane, Part] = field(default_factory=dict)

    @property
    def local_bytes(self) -> int:
        return max(part.offset + part.local_bytes for part in self.parts.values())

    @property
    def redundancy(self) -> float:
        """How often the average value is computed, given that neighbouring tiles each need their halo."""
        parts = self.parts.values()
        done = [
            p.blocks.width * p.block.width * p.blocks.height * p.block.height / math.prod(p.advance)
            for p in parts
        ]
        return sum(done) / len(done)


def lay_out(group: Group, tile: Tile) -> Layout:
    """With no tile size given, the largest that fits; if none does, the smallest."""
    inlined = {plane for plane in group.steps if _can_inline(plane, group)}
    blocks = {
        plane: _best_block(plane, inlined, tile.block) for plane in group.computed if plane not in inlined
    }
    reads = {plane: _blocked(plane, inlined, 1, 1).taps for plane in blocks}
    sink = group.sinks[0]
    # With nothing in local memory, a tile is simply a warp of blocks across.
    alone = (Fraction(32 * blocks[sink].width * sink.format.width, sink.units), 4 * blocks[sink].height)
    sizes: Sequence[tuple[Fraction | int, int]] = TILES if len(blocks) > 1 else [alone]
    for size in [tile.size] if tile.size else sizes:
        layout = Layout({plane: Part(plane, block) for plane, block in blocks.items()})
        _advance(layout, sink, size)
        _add_halos(layout, group, reads)
        _place(layout, reads)
        if layout.local_bytes <= PORTABLE_LOCAL_MEMORY:
            break
    return layout


def alignment(elements: int, plane: Plane) -> int:
    """The bytes, up to 16, to which every multiple of `elements` is aligned."""
    return math.gcd(elements * plane.dtype.itemsize, 16)


def _can_inline(plane: Plane, group: Group) -> bool:
    taps = [tap for reader in group.readers(plane) for tap in reader.taps if tap.detail.source is plane]
    return (
        plane.partial
        and plane not in group.writes
        and len(plane.results) == 1
        and all(is_static(tap) and tap.detail.sx > 0 for tap in [*taps, *plane.taps])
        and not {X, Y} & set(plane.order)
    )


def _best_block(plane: Plane, inlined: Collection[Plane], wanted: tuple[int, int] | None) -> Block:
    if isinstance(plane, Remap):
        return _blocked(plane, inlined, *REMAP_BLOCK)
    if any(map(is_gather, plane.taps)):
        return _blocked(plane, inlined, *GATHER_BLOCK)
    unit, taps = len(plane.results) * plane.dtype.itemsize, _blocked(plane, inlined, 1, 1).taps
    if len(taps) > 4 * MAX_WORDS:  # too large to hold, so it is read as it is needed
        return replace(_blocked(plane, inlined, 1, 2), words={})
    shapes = (
        BLOCKS[plane.dtype.itemsize]
        if len({tap.detail.dy for tap in taps}) > 2
        else [(16 if unit in (1, 2, 4) else 4, 1)]
    )
    for across, down in [wanted, *shapes] if wanted else shapes:
        block = _blocked(plane, inlined, across // math.gcd(across, unit), down)
        if (
            len({word for word, _ in block.words.values()}) <= MAX_WORDS
            and len(block.order) <= MAX_OPERATIONS
        ):
            return block
    return replace(_blocked(plane, inlined, 1, 4), words={})


def _blocked(plane: Plane, inlined: Collection[Plane], width: int, height: int) -> Block:
    made: dict[tuple, list[Expr]] = {}

    def results(step: Plane, sx: int, dx: int, sy: int, dy: int, border: Border | None) -> list[Expr]:
        """The step's results at unit sx * x + dx of row sy * y + dy."""
        if (key := (step, sx, dx, sy, dy, border)) not in made:
            moved = {X: X * sx + dx, Y: Y * sy + dy}
            for value in step.order:
                args = tuple(moved[arg] for arg in value.args)
                if value.op == "tap":
                    t: Tap = value.detail
                    place = (t.sx * sx, t.sx * dx + t.dx, t.sy * sy, t.sy * dy + t.dy)
                    if t.source in inlined:
                        moved[value] = results(t.source, *place, t.border or border)[0]
                    else:
                        tap = Tap(t.source, *place, t.pixel, t.border or border)
                        moved[value] = make("tap", args, value.bounds, tap, varying=t.sx != 0)
                elif args:
                    moved[value] = make(value.op, args, value.bounds)
                else:
                    moved.setdefault(value, value)
            made[key] = [moved[value] for value in step.results]
        return made[key]

    rows = [
        [v for dx in range(width) for v in results(plane, width, dx, height, dy, None)]
        for dy in range(height)
    ]
    order = in_order(value for row in rows for value in row)
    return Block(width, height, rows, order, {tap: _word(tap) for tap in order if _in_a_word(tap)})


def _in_a_word(value: Expr) -> bool:
    tap: Tap = value.detail
    plain = value.op == "tap" and tap.sx > 0 and value.args[1] is ZERO and not is_gather(value)
    return plain and alignment(tap.sx, tap.source) >= 4


def _word(value: Expr) -> tuple[Expr, int]:
    """A word is named by the tap on its first element."""
    tap: Tap = value.detail
    inside = tap.dx % (4 // tap.source.dtype.itemsize)
    first = replace(tap, dx=tap.dx - inside)
    return make("word", value.args, None, first), 8 * inside * tap.source.dtype.itemsize


def _advance(layout: Layout, sink: Plane, size: tuple[Fraction | int, int]) -> None:
    """The tile nearest to `size` that is a whole number of blocks in every step."""
    parts = list(layout.parts.values())
    scales = [(Fraction(p.plane.units, sink.units), Fraction(p.plane.rows, sink.rows)) for p in parts]
    across = math.lcm(*((sx / p.block.width).denominator for p, (sx, _) in zip(parts, scales, strict=True)))
    down = math.lcm(*((sy / p.block.height).denominator for p, (_, sy) in zip(parts, scales, strict=True)))
    units = max(1, round(size[0] * sink.units / sink.format.width / across)) * across
    rows = max(1, round(size[1] / down)) * down
    for part, (sx, sy) in zip(parts, scales, strict=True):
        part.advance = int(units * sx), int(rows * sy)


def _add_halos(layout: Layout, group: Group, reads: dict[Plane, list[Expr]]) -> None:
    needed = {
        sink: Box(0, layout.parts[sink].advance[0], 0, layout.parts[sink].advance[1]) for sink in group.sinks
    }
    for part in reversed(layout.parts.values()):
        need, block = needed[part.plane], part.block
        part.blocks = blocks = need.in_steps_of(block.width, block.height)
        if part.stored:
            count = block.width * len(part.plane.results)
            own = Box(
                blocks.left * count,
                blocks.right * count,
                blocks.top * block.height,
                blocks.bottom * block.height,
            )
            line = 16 // part.plane.dtype.itemsize
            lines = (own | part.stored).in_steps_of(line, 1)
            part.stored = replace(lines, left=lines.left * line, right=lines.right * line)
        for tap in (value.detail for value in reads[part.plane] if value.detail.source in layout.parts):
            # The halo is symmetric, because a border reflects a tap to the other side.
            x, y = max(-tap.dx, tap.dx - tap.sx + 1, 0), max(-tap.dy, tap.dy - tap.sy + 1, 0)
            box = Box(
                need.left * tap.sx - x,
                need.right * tap.sx + x,
                need.top * tap.sy - y,
                need.bottom * tap.sy + y,
            )
            needed[tap.source] = box.in_steps_of(len(tap.source.results), 1) | needed.get(tap.source)
        for tap in (value.detail for value in block.taps if value.detail.source in layout.parts):
            left, top = blocks.left * tap.sx + tap.dx, blocks.top * tap.sy + tap.dy
            touched = Box(
                left, left + (blocks.width - 1) * tap.sx + 1, top, top + (blocks.height - 1) * tap.sy + 1
            )
            layout.parts[tap.source].stored = touched | layout.parts[tap.source].stored


def _place(layout: Layout, reads: dict[Plane, list[Expr]]) -> None:
    """Gives each stored step the lowest offset that no step still to be read occupies."""
    last_reader = {tap.detail.source: plane for plane in layout.parts for tap in reads[plane]}
    live: list[Part] = []
    for part in layout.parts.values():
        if part.stored:
            for other in sorted(live, key=lambda other: other.offset):
                if other.offset < part.offset + part.local_bytes:
                    part.offset = max(part.offset, other.offset + other.local_bytes)
            live.append(part)
        live = [other for other in live if last_reader[other.plane] is not part.plane]
