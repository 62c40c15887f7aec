"""The CPU schedule: each work-item pulls a strip of rows through the whole group.

A step keeps its latest rows in a small ring, and computes a row only when a reader asks for it, so
nothing between the group's input and output leaves the cache. The inside of a row is done in
vectors. Its ends, where borders apply, are done one unit at a time.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from accel_ros.declarations.firmware import Limits
from accel_ros.pipeline.codegen.cpu.arithmetic import Vectors, lanes_for
from accel_ros.pipeline.codegen.cpu.bands import banded, height_of
from accel_ros.pipeline.codegen.cpu.loads_stores import WARP_AHEAD, inside_range
from accel_ros.pipeline.codegen.cpu.rings import (
    reaches,
    ring_function,
    ring_rows,
    ring_stride,
    row_bytes,
    taps_on,
)
from accel_ros.pipeline.codegen.cpu.vector_types import prelude
from accel_ros.pipeline.codegen.group import Generated, Group, Tile
from accel_ros.pipeline.codegen.source import (
    BORDERS,
    Scope,
    Sizes,
    block,
    border_name,
    c_type,
    kernel_head,
    linear,
)
from accel_ros.pipeline.language.expr import Expr
from accel_ros.pipeline.language.plane import Plane, Tap, is_gather, is_warp
from accel_ros.pipeline.language.remap import Remap

MAX_REACH = 32  # rows that a strip computes again, above and below itself
MAX_STEPS = 24  # compile time grows with them, and the gain no longer does
MAX_FILTERS = 8  # stages that read several rows: past that, each one multiplies the compile time
STRIPS_PER_CORE = 2
MAX_STREAMS = 8  # that one step prefetches
BATCH = 16  # vectors that go through one phase of a row before the next


def obstacle(group: Group, limits: Limits) -> str | None:
    """Why these steps cannot be one kernel."""
    if len(group.steps) > MAX_STEPS:
        return f"a kernel holds at most {MAX_STEPS} steps"
    filters = {node for plane, node in group.steps.items() if len({tap.detail.dy for tap in plane.taps}) > 1}
    if len(filters) > MAX_FILTERS:
        return f"a kernel holds at most {MAX_FILTERS} filters, so that it compiles quickly"
    for plane in group.steps:
        for source in set(plane.sources) & set(group.steps):
            taps = taps_on(plane, source)
            if len({(tap.args[0], tap.detail.sy) for tap in taps}) > 1:
                return "it reads rows that lie far apart"
    if len(group.nodes) > 1 and max(reaches(group).values()) > MAX_REACH:
        return f"strips would overlap by more than {MAX_REACH} rows"
    return None


def generate(group: Group, limits: Limits, tile: Tile, cores: int) -> Generated:
    group = banded(group, limits)
    sizes, names, rings = Sizes(group), group.names, ring_rows(group)
    rows = group.sinks[0].rows
    band = height_of(group.sinks[0])
    strip = min(rows, tile.size[1] if tile.size else max(8, -(-rows // (cores * STRIPS_PER_CORE))))
    strip += -strip % band
    workers = min(-(-rows // strip), cores * STRIPS_PER_CORE)

    fields = ["global const int *sizes;"]
    fields += [f"global const {c_type(plane)} *{names[plane]};" for plane in group.reads]
    setup = ["State state, *s = &state;", "s->sizes = sizes;"]
    setup += [f"s->{names[plane]} = {names[plane]};" for plane in group.reads]
    zeroed = [
        tap.detail.source for plane in group.computed for tap in plane.taps if tap.detail.border == "constant"
    ]
    used = max(map(row_bytes, zeroed), default=0)
    if zeroed:
        fields.append("global const uchar *zeros;")
        setup.append("s->zeros = scratch;")
        setup.append(f"for (int i = 0; i < {sizes.add('zero_bytes', used)}; i++) scratch[i] = 0;")
    functions = []
    for plane in group.computed:
        name, kind = names[plane], c_type(plane)
        functions.append(_Row(group, plane, sizes, limits).function())
        if plane in rings:
            fields.append(f"global {kind} *{name}_ring; int {name}_held[{rings[plane]}];")
            setup.append(
                f"s->{name}_ring = (global {kind} *)(scratch + {sizes.add(f'{name}_offset', used)});"
            )
            setup.append(f"for (int i = 0; i < {rings[plane]}; i++) s->{name}_held[i] = -1;")
            functions.append(ring_function(plane, name, rings[plane], sizes))
            used += rings[plane] * row_bytes(plane)

    height, step = sizes.of(group.sinks[0], "rows"), sizes.add("strip", strip)
    fills = [f"fill_{names[p]}(s, y, {names[p]} + y * {sizes.of(p, 'pitch')});" for p in group.sinks]
    advance = "y++" if band == 1 else f"y += {band}"
    strips = block(
        f"for (int top = get_global_id(0) * {step}; top < {height}; top += get_global_size(0) * {step})",
        [block(f"for (int y = top; y < top + {step} && y < {height}; {advance})", fills)],
    )
    parameters = ["global const int *restrict sizes"]
    if used:
        parameters.append("global uchar *scratch")
        setup.insert(0, f"scratch += get_global_id(0) * {sizes.add('scratch_bytes', used)};")
    kernel = block(kernel_head(group, *parameters), sizes.declared([*setup, strips]))
    code = "\n\n".join([block("typedef struct", fields) + " State;", *functions, kernel])
    summary = f"strips of {strip} rows on {workers} work-items, each with {used / 1024:.0f} KiB of rings"
    source = f"{BORDERS}\n{prelude(code, limits)}\n\n{code}\n"
    return Generated(source, sizes.words(), (workers, 1), 1, summary, used * workers)


class _Row:
    """Writes the function that computes one row of one step."""

    def __init__(self, group: Group, plane: Plane, sizes: Sizes, limits: Limits) -> None:
        self.group, self.plane, self.sizes, self.limits = group, plane, sizes, limits
        self.shared = Scope(sizes, self._element)  # what is the same all along the row
        # Where each tap falls at the row's ends is the same in every row, so the host works it out.
        self.columns: dict[tuple[Tap, Expr], int] = {}

    def function(self) -> str:
        plane, name = self.plane, self.group.names[self.plane]
        for value in plane.order:
            if not value.varying:
                self.shared.value(value)
            elif value.op == "tap":
                self._row(value)
        lanes = lanes_for(plane, self.limits)
        first, last = inside_range(plane, lanes)
        start, stop = self.sizes.add(f"{name}_first", first), self.sizes.add(f"{name}_last", last)
        units = self.sizes.of(plane, "units")
        outs = self._rows_out()

        vectors = Vectors(plane, lanes, self.limits, self.shared, self._row, self._gather_extent, self._pitch)
        prefetches = self._prefetches(lanes)
        *earlier, last_phase = vectors.phases(outs)
        if isinstance(plane, Remap) and self.limits.extensions:
            last_phase = ["#ifdef __AVX2__", *self._remap_calls(lanes), "#else", *last_phase, "#endif"]
        inside = _in_vectors(start, stop, lanes, [*earlier, prefetches + last_phase])
        scalars = self.shared.inner()
        for place, value in _places(plane, outs):
            scalars.lines.append(f"{place} = {scalars.value(value)};")
        x = np.r_[:first, last : plane.units]
        places = [tap.inside_column(tap.sx * x + tap.dx + base.detail) for tap, base in self.columns]
        table = self.sizes.table(f"{name}_columns", np.transpose(places))
        ends = block(
            f"SHORT for (int i = 0; i < {units} - ({stop} - {start}); i++)",
            [
                f"const int x = i < {start} ? i : i + {stop} - {start};",
                f"global const int *columns = s->sizes + {table} + {len(places)} * i;",
                *scalars.lines,
            ],
        )
        head = f"static WIDE void fill_{name}(State *s, int y, global {c_type(plane)} *restrict out)"
        return block(head, self.sizes.declared([*self.shared.lines, inside, ends], "s->sizes"))

    def _remap_calls(self, lanes: int) -> list[str]:
        """What takes the place of a remap's arithmetic where remap.h has the instructions."""
        taps, channels = self.plane.taps, self.plane.channels
        source = next(tap for tap in taps if is_warp(tap) and tap.detail.dy == 0)
        corners = source.args[1]
        weights = next(tap for tap in taps if not is_warp(tap) and tap is not corners)
        image = f"{self._row(source)}, {self._pitch(source)}, {channels}"
        tables = f"{self._row(corners)} + at, {self._row(weights)} + 4 * at"
        call = f"remap8(out + {channels} * at, {image}, {tables});"
        return [block(f"for (int at = x; at < x + {lanes}; at += 8)", [call])]

    def _rows_out(self) -> list[str]:
        """A pointer to each row of a band. Those past the image's end point at its last row."""
        plane = self.plane
        outs = ["out"]
        for below in range(1, height_of(plane)):
            if plane in self.group.sinks:
                exists = f"y + {below} < {self.sizes.of(plane, 'rows')}"
                step = f"({exists} ? {self.sizes.of(plane, 'pitch')} : 0)"
            else:
                step = ring_stride(plane, self.group.names[plane], self.sizes)
            outs.append(self.shared.let(f"global {c_type(plane)} *", "out", f"{outs[-1]} + {step}"))
        return outs

    def _row(self, value: Expr) -> str:
        """A pointer to the row that a tap reads."""
        tap: Tap = value.detail
        name, kind = self.group.names[tap.source], f"global const {c_type(tap.source)} *"
        index = linear(tap.sy, "y", tap.dy, self.shared.value(value.args[0]))
        y = self.shared.let(
            "int", "y", f"bordered({border_name(tap.border)}, {index}, {self.sizes.of(tap.source, 'rows')})"
        )
        if tap.source in self.group.steps:
            row = f"row_of_{name}(s, {y})"
        else:
            row = f"s->{name} + {y} * {self.sizes.of(tap.source, 'pitch')}"
        return self.shared.let(
            kind, "row", f"{y} < 0 ? ({kind})s->zeros : {row}" if tap.border == "constant" else row
        )

    def _pitch(self, value: Expr) -> str:
        return self.sizes.of(value.detail.source, "pitch")

    def _gather_extent(self, value: Expr) -> str:
        """How many elements a gather may read from its row's start."""
        tap: Tap = value.detail
        pitch = self.sizes.of(tap.source, "pitch")
        return f"{pitch} * ({self.sizes.of(tap.source, 'rows')} - {tap.dy})" if is_warp(value) else pitch

    def _element(self, scope: Scope, value: Expr) -> str:
        tap: Tap = value.detail
        row = self._row(value)
        if tap.border is None or is_gather(value):
            return f"{row}[{linear(tap.sx, 'x', tap.dx, scope.names[value.args[1]])}]"
        position = self.columns.setdefault((replace(tap, dy=0), value.args[1]), len(self.columns))
        x = scope.let("int", "x", f"columns[{position}]")
        return f"{x} < 0 ? 0 : {row}[{x}]" if tap.border == "constant" else f"{row}[{x}]"

    def _prefetches(self, lanes: int) -> list[str]:
        """Asks for the next row's memory. Hardware prefetchers lose a stream whenever another step runs."""
        plane, streams = self.plane, []
        band = height_of(plane)
        if plane in self.group.sinks:
            count = len(plane.results) // band
            for below in range(band, 2 * band):
                next_row = linear(below, self.sizes.of(plane, "pitch"))
                streams.append((f"out + {next_row} + {count} * x", count * plane.dtype.itemsize))
        for source in (source for source in plane.sources if source not in self.group.steps):
            taps = taps_on(plane, source)
            lowest = max(taps, key=lambda value: value.detail.dy * (-1 if value.detail.sy < 0 else 1))
            tap, column, pitch = lowest.detail, lowest.args[1], self.sizes.of(source, "pitch")
            row, size = self._row(lowest), source.dtype.itemsize
            if is_gather(lowest) and column.op == "tap":
                place = f"{self._row(column)}[x] + {WARP_AHEAD if is_warp(lowest) else 1} * {pitch}"
                streams.append((f"{row} + {place}", source.channels * size))
            elif tap.sy and tap.sx and not is_gather(lowest):
                advance = band * tap.sy
                distances = {value.detail.dy - tap.dy for value in taps}
                new = {distance + advance for distance in distances if abs(distance) < abs(advance)}
                place = linear(tap.sx, "x", self.shared.value(column))
                streams += [(f"{row} + {n} * {pitch} + {place}", abs(tap.sx) * size) for n in sorted(new)]
        return [
            f"PREFETCH((global const char *)({start}) + {offset});"
            for start, step in streams[:MAX_STREAMS]
            for offset in range(0, min(step * lanes, 512), 64)
        ]


def _places(plane: Plane, outs: list[str]) -> list[tuple[str, Expr]]:
    """Where each result of unit x goes. A band is stored from the bottom up, so its real rows come last."""
    if len(outs) > 1:
        return [(f"{out}[x]", value) for out, value in zip(outs, plane.results, strict=True)][::-1]
    count = len(plane.results)
    return [(f"out[{linear(count, 'x', element)}]", value) for element, value in enumerate(plane.results)]


def _in_vectors(start: str, stop: str, lanes: int, phases: list[list[str]]) -> str:
    """The first and last vectors overlap their neighbours, so that all those between are aligned."""
    aligned, last = f"({start} + {lanes}) & -{lanes}", f"{stop} - {lanes}"
    lines = [
        f"const int from = part == 0 ? {start} : part == 1 ? {aligned} : {last};",
        f"const int to = part == 1 ? {last} : from + 1;",
        _loop(lanes, *phases),
    ]
    return block(f"SHORT for (int part = {stop} ? 0 : 3; part < 3; part++)", lines)


def _loop(lanes: int, first: list[str], second: list[str] | None = None) -> str:
    """Two phases take turns over a batch of vectors.

    A gather waits for its places, and the arithmetic waits for the gather. In one loop that chain is longer
    than a processor looks ahead, so it would overlap no other vector's.
    """
    if second is None:
        return block(f"SHORT for (int x = from; x < to; x += {lanes})", first)
    used = set(re.findall(r"\w+", "\n".join(second)))
    declared = re.findall(r"^(.*?) ?(\w+) = ", "\n".join(first), re.MULTILINE)
    kept = [(kind, name) for kind, name in declared if name in used]
    each = f"SHORT for (int n = 0, x = batch; n < {BATCH} && x < to; n++, x += {lanes})"
    lines = [
        *(f"{kind} kept_{name}[{BATCH}];" for kind, name in kept),
        block(each, [*first, *(f"kept_{name}[n] = {name};" for _, name in kept)]),
        block(each, [*(f"{kind} {name} = kept_{name}[n];" for kind, name in kept), *second]),
    ]
    return block(f"SHORT for (int batch = from; batch < to; batch += {BATCH * lanes})", lines)
