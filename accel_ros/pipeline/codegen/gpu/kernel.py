"""The GPU schedule: a work-group computes one tile of each step in turn, with a barrier between steps.

A work-item computes a block of neighbouring values in registers.
"""

from __future__ import annotations

from accel_ros.declarations.firmware import Limits
from accel_ros.errors import InputError
from accel_ros.pipeline.codegen.gpu import instructions
from accel_ros.pipeline.codegen.gpu.loads_stores import Reads, aligned, stores
from accel_ros.pipeline.codegen.gpu.tiling import PORTABLE_LOCAL_MEMORY, Layout, Part, lay_out
from accel_ros.pipeline.codegen.group import Generated, Group, Tile
from accel_ros.pipeline.codegen.source import BORDERS, Scope, Sizes, block, c_type, kernel_head, linear
from accel_ros.pipeline.language.expr import in_order
from accel_ros.pipeline.language.plane import Tap, is_gather, is_static

MAX_REDUNDANCY = 1.8
MAX_STEPS = 16
MAX_ARGUMENTS = 100  # with the sizes and buffers, within the 1024 bytes that OpenCL promises
THREADS = 128


def obstacle(group: Group, limits: Limits) -> str | None:
    """Why these steps cannot be one kernel."""
    if len(group.steps) > MAX_STEPS:
        return f"a kernel holds at most {MAX_STEPS} steps"
    if sum(value.op == "argument" for plane in group.steps for value in plane.order) > MAX_ARGUMENTS:
        return "the coefficients would not fit among a kernel's arguments"
    for plane in group.steps:
        for value in plane.taps:
            tap: Tap = value.detail
            in_step = (tap.source.pitch, tap.source.rows) == (tap.sx * plane.units, tap.sy * plane.rows)
            if tap.source in group.steps and not (is_static(value) and in_step):
                return "it reads at places that a tile's halo does not cover"
    layout = lay_out(group, Tile(group.tile))
    if layout.local_bytes > (
        limits.local_memory if group.tile else min(limits.local_memory, PORTABLE_LOCAL_MEMORY)
    ):
        return "the tiles would not fit in local memory"
    if layout.redundancy > MAX_REDUNDANCY and not group.tile:
        return "halos would cost more than the memory traffic saved"
    return None


def generate(group: Group, limits: Limits, tile: Tile, cores: int) -> Generated:
    layout, sizes = lay_out(group, tile), Sizes(group)
    if layout.local_bytes > limits.local_memory:
        needs = f"the tile needs {layout.local_bytes} bytes of local memory"
        raise InputError(f"{needs}, and the device has {limits.local_memory}")
    body = ["const int tile_x = get_group_id(0), tile_y = get_group_id(1);"]
    if layout.local_bytes:
        body.append(f"local uint4 tiles[{layout.local_bytes // 16}];")
    for plane, part in layout.parts.items():
        loop = _loop(group, layout, part, sizes)
        if part.stored:
            pointer = f"local {c_type(plane)} *"
            start = f"{pointer}{group.names[plane]} = ({pointer})(tiles + {part.offset // 16});"
            loop = f"{start}\n{loop}\nbarrier(CLK_LOCAL_MEM_FENCE);"
        body.append(loop)
    # Passed by value, the sizes cost neither a read from memory nor registers.
    kernel = block(kernel_head(group, "Sizes sizes"), sizes.declared(body, "sizes.at"))
    sizes_type = f"typedef struct {{ int at[{len(sizes.words())}]; }} Sizes;"
    source = f"{BORDERS}\n{instructions.HEADER}\n{sizes_type}\n\n{kernel}\n"

    sink = layout.parts[group.sinks[0]]
    (across, down), plane = sink.advance, sink.plane
    threads = tile.threads or _threads(layout)
    summary = (
        f"tiles of {across * plane.format.width // plane.units}x{down} pixels, "
        f"blocks of {sink.block.width * len(plane.results)}x{sink.block.height} values, "
        f"{threads} work-items, {layout.local_bytes / 1024:.0f} KiB of local memory"
    )
    groups = (-(-plane.units // across), -(-plane.rows // down))
    return Generated(source, sizes.words(), groups, threads, summary, sizes_by_value=True)


def _threads(layout: Layout) -> int:
    most = max(part.blocks.width * part.blocks.height for part in layout.parts.values())
    return 2 * THREADS if THREADS < most <= 2 * THREADS else THREADS


def _loop(group: Group, layout: Layout, part: Part, sizes: Sizes) -> str:
    """The loop in which a work-group computes one step's blocks."""
    reads = Reads(group.names, layout, part, sizes)
    scope, size, blocks = Scope(sizes, reads.tap), part.block, part.blocks
    units, rows = sizes.of(part.plane, "units"), sizes.of(part.plane, "rows")
    scope.lines += [
        f"const int i = n % {blocks.width}, j = n / {blocks.width};",
        f"const int x = {linear(part.advance[0] // size.width, 'tile_x', blocks.left, 'i')};",
        f"const int y = {linear(part.advance[1] // size.height, 'tile_y', blocks.top, 'j')};",
        f"if (x < 0 || y < 0 || x * {size.width} >= {units} || y * {size.height} >= {rows}) continue;",
    ]
    reads.fetch(scope)
    results = instructions.select(size)
    for value in in_order(value for row in results for value in row):
        # Gathers wait longest, so all are issued before one is used.
        if value.op == "run_word" or (value.op == "tap" and is_gather(value)):
            scope.value(value)
    values = [[scope.value(value) for value in row] for row in results]
    scope.lines += _store(group.names[part.plane], part, values, sizes)
    count = blocks.width * blocks.height
    return block(f"for (uint n = get_local_id(0); n < {count}; n += get_local_size(0))", scope.lines)


def _store(name: str, part: Part, rows: list[list[str]], sizes: Sizes) -> list[str]:
    """All of a block at once: a branch between its rows would stop the compiler from interleaving them."""
    plane, count, height = part.plane, len(rows[0]), len(rows)
    box, first = part.stored, part.blocks
    space, pitch = ("local", str(box.width)) if box else ("global", sizes.of(plane, "pitch"))
    whole = [
        line for dy, row in enumerate(rows) for line in stores(space, f"(out + {dy} * {pitch})", row, plane)
    ]
    if box:
        corner = (first.top * height - box.top) * box.width + first.left * count - box.left
        return [
            f"local {c_type(plane)} *out = {name} + {height * box.width} * j + {count} * i + {corner};",
            *whole,
        ]
    across, down = f"{pitch} - {count} * x", f"{sizes.of(plane, 'rows')} - {height} * y"
    partly = [
        f"if ({n} < across && {dy} < down) out[{dy} * {pitch} + {n}] = {value};"
        for dy, row in enumerate(rows)
        for n, value in enumerate(row)
    ]
    fits = f"across >= {count} && down >= {height} && {aligned(pitch, count, plane)}"
    return [
        f"global {c_type(plane)} *out = {name} + ({height} * y * {pitch} + {count} * x);",
        f"const int across = {across}, down = {down};",
        f"{block(f'if ({fits})', whole)} {block('else', partly)}",
    ]
