"""Runs OpenCL C kernels under the CUDA driver: the translation of their PTX, and what a launch then passes.

The PTX may come from NVIDIA's OpenCL compiler or from clang. Its arithmetic is left alone, so a kernel gives
the same bits under both drivers. Only three services of the OpenCL driver need replacing:

- That driver describes the range in the registers %envreg0 to %envreg9. Here they are one more parameter.
- It places `local` arguments in shared memory. Here each is an offset into the dynamic shared memory.
- It binds `constant` arguments to constant banks. Here they are global memory, read through the same cache.
"""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Iterable, Sequence

from accel_ros.errors import CompileError, InputError

MAX_GRID = (2**31 - 1, 65535, 65535)
LOCAL_ALIGNMENT = 128  # bytes: OpenCL's widest type
# By axis: a grid's first group, its first work-item, and the groups in the whole range. Then the dimensions.
_RANGE = struct.Struct("10I")
_RANGE_WORDS = _RANGE.size // 4
_FUNCTION_START = re.compile(r"^(?=(?:\.\w+[ \t]+)*\.(?:entry|func)\b)", re.MULTILINE)
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
_POINTER_ATTRIBUTES = re.compile(r"\s+\.ptr(\s+\.(global|const|shared|local))?(\s+\.align\s+\d+)?")


def translate(ptx: str) -> str:
    """PTX for the OpenCL driver, as PTX for the CUDA driver."""
    ptx = ptx.rstrip("\0").replace(", texmode_independent", "")
    if re.search(r"\.(texref|surfref|samplerref)\b", ptx):
        raise CompileError("a CUDA device has no OpenCL images or samplers")
    if re.search(r"\.ptr\s+\.const\b", ptx):
        ptx = _with_constants_in_global_memory(ptx)
    head, *functions = _FUNCTION_START.split(ptx)
    # Only a kernel can read its parameters, so it leaves a copy for the functions that were not inlined.
    shares_range = any("%envreg" in function and not _ENTRY.search(function) for function in functions)
    if shares_range:
        head += f".shared .align 4 .b8 accel_shared_range[{_RANGE.size}];\n"
    if re.search(r"\.ptr\s+\.shared\b", ptx):
        head += f".extern .shared .align {LOCAL_ALIGNMENT} .b8 accel_local[];\n"
    for function in functions:
        if _ENTRY.search(function):
            head += _kernel(function, shares_range and bool(re.search(r"\bcall\b", function)))
        else:
            head += _reading_range(function, "ld.shared.b32", "accel_shared_range", publish=False)
    return head


def grids(
    size: Sequence[int], local: Sequence[int], offset: Sequence[int] | None = None
) -> list[tuple[tuple[int, ...], bytes]]:
    """The launches that cover a range: each one's grid, and the value of the kernel's last parameter."""
    dimensions = len(size)
    size = (*size, 1, 1)[:3]
    local = (*local, 1, 1)[:3]
    offset = (*(offset or ()), 0, 0, 0)[:3]
    if any(start + length > 2**32 for start, length in zip(offset, size, strict=True)):
        raise InputError(
            f"on a CUDA device, a range must end within 2^32 work-items on each axis, not {size}"
        )
    groups = [size[axis] // local[axis] for axis in range(3)]
    launches = []
    for first in itertools.product(*(range(0, groups[axis], MAX_GRID[axis]) for axis in range(3))):
        grid = tuple(min(MAX_GRID[axis], groups[axis] - first[axis]) for axis in range(3))
        first_item = [offset[axis] + first[axis] * local[axis] for axis in range(3)]
        launches.append((grid, _RANGE.pack(*first, *first_item, *groups, dimensions)))
    return launches


def local_offsets(sizes: Iterable[int]) -> tuple[list[int], int]:
    """The value of each `local` argument, given their sizes, and the dynamic shared memory that all take."""
    offsets = []
    total = 0
    for nbytes in sizes:
        offsets.append(-(-total // LOCAL_ALIGNMENT) * LOCAL_ALIGNMENT)
        total = offsets[-1] + nbytes
    return offsets, total


def _with_constants_in_global_memory(ptx: str) -> str:
    """One pointer may lead to an argument or to a table of the program's own, so the tables move too."""
    ptx = re.sub(r"\bld\.const\b", "ld.global.nc", ptx)
    return re.sub(r"\.const\b", ".global", ptx)


def _kernel(function: str, publishes_range: bool) -> str:
    header = _ENTRY.search(function)
    assert header
    name, declared = header.groups()
    body = function[header.end() :]
    for parameter in re.findall(r"\.ptr\s+\.shared\b[^,]*\s([\w$]+)\s*(?:,|$)", declared):
        body = _with_local_base(body, parameter)
    parameters = [_POINTER_ATTRIBUTES.sub("", one).strip() for one in declared.split(",") if one.strip()]
    parameters.append(f".param .align 4 .b8 {name}_range[{_RANGE.size}]")
    body = _reading_range(body, "ld.param.b32", f"{name}_range", publishes_range)
    listed = ",\n\t".join(parameters)
    return f"{function[: header.start()]}.entry {name}(\n\t{listed}\n){body}"


def _with_local_base(body: str, parameter: str) -> str:
    """Adds the address of the dynamic shared memory wherever the parameter is loaded."""

    def rebased(load: re.Match[str]) -> str:
        register = load[1]
        type = ".u64" if register.startswith("%rd") else ".u32"
        steps = f".reg {type} %base; mov{type} %base, accel_local; add{type} {register}, {register}, %base;"
        return f"{load[0]}\n\t{{ {steps} }}"

    name = re.escape(parameter)
    uses = len(re.findall(rf"{name}\b", body))
    body, loads = re.subn(rf"ld\.param\.\w+\s+(%\w+),\s*\[{name}(?:\+0)?\];", rebased, body)
    if loads != uses:
        raise CompileError(f"cannot translate the PTX for CUDA: {parameter} is used other than by a load")
    return body


def _reading_range(body: str, load: str, source: str, publish: bool) -> str:
    """Loads the words of the range at the function's start, and uses them in place of %envreg."""
    words = sorted(set(map(int, re.findall(r"%envreg(\d+)", body))))
    if words and words[-1] >= _RANGE_WORDS:
        raise CompileError(f"cannot translate the PTX for CUDA: it reads %envreg{words[-1]}")
    if publish:
        words = list(range(_RANGE_WORDS))
    if not words:
        return body
    lines = [f".reg .b32 %range<{_RANGE_WORDS}>;"]
    lines += [f"{load} %range{word}, [{source}+{4 * word}];" for word in words]
    if publish:  # each work-item writes the same values before it reads any, so no barrier is needed
        lines += [f"st.shared.b32 [accel_shared_range+{4 * word}], %range{word};" for word in words]
    return body.replace("%envreg", "%range").replace("{", "\n\t".join(["{", *lines]), 1)
