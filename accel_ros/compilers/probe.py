"""Asks a driver's own compiler what the typedefs and structs in a signature are.

A driver reports only a type's name, such as "real". So we append a kernel to the source that compares each
such type with the built-in ones, and writes down the match and the size. C cannot list a struct's members.
Those come from clang, where it is installed and agrees with the driver on the size.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from accel_ros.compilers.clang import SPIR, Clang
from accel_ros.compilers.tools import UnavailableError
from accel_ros.declarations.signature import HANDLES, SCALARS, Argument, Entry, Layout
from accel_ros.errors import CompileError

ENTRY = "accel_probe"
# Builds a source, launches ENTRY for one work-item with an array of that many uints, and returns the array.
Run = Callable[[str, int], Sequence[int]]

_NUMBERS = [f"{scalar}{lanes}" for scalar in SCALARS for lanes in ("", 2, 3, 4, 8, 16)]
_BUILT_IN = [*_NUMBERS, *HANDLES]
log = logging.getLogger(__name__)


def with_layouts(
    entries: Sequence[Entry], source: str, options: Sequence[str], extensions: Iterable[str], run: Run
) -> tuple[Entry, ...]:
    """`entries`, as a driver with these `extensions` reported them for `source`, with their layouts."""
    arguments = [argument for entry in entries for argument in entry.arguments if _is_own_type(argument)]
    if not arguments:
        return tuple(entries)
    try:
        layouts = _probed(arguments, source, run)
    except CompileError as error:
        log.warning("the driver cannot tell the arguments' own types, so they go unchecked: %s", error)
        return tuple(entries)
    if any(layout.type == "struct" for layout in layouts.values()):
        for type, layout in _by_clang(source, options, extensions).items():
            if type in layouts and layouts[type] == Layout("struct", layout.size):
                layouts[type] = layout
    return tuple(
        replace(entry, arguments=tuple(replace(one, layout=layouts.get(one.type)) for one in entry.arguments))
        for entry in entries
    )


def _is_own_type(argument: Argument) -> bool:
    return argument.element is None and argument.element_type not in ("void", "")


def _probed(arguments: Sequence[Argument], source: str, run: Run) -> dict[str, Layout]:
    """The layouts, by the types' names in the signature."""
    layouts = _ask({one.type: one.element_type for one in arguments}, source, run)
    pointer_typedefs = {
        one.type: f"__typeof__(*({one.type})0)"
        for one in arguments
        if one.space != "private" and not one.type.endswith("*") and layouts[one.type].type not in HANDLES
    }
    if pointer_typedefs:
        layouts |= _ask(pointer_typedefs, source, run)
    return layouts


def _ask(types: dict[str, str], source: str, run: Run) -> dict[str, Layout]:
    lines = [source, f"__kernel void {ENTRY}(__global unsigned int *accel_answers) {{"]
    for position, type in enumerate(types.values()):
        lines.append(f"accel_answers[{2 * position}] = sizeof({type});")
        lines.append(f"accel_answers[{2 * position + 1}] = 0")
        lines += [_comparison(type, name, number) for number, name in enumerate(_BUILT_IN, 1)]
        lines.append(";")
    answers = run("\n".join([*lines, "}\n"]), 2 * len(types))
    layouts = {}
    for name, size, number in zip(types, answers[::2], answers[1::2], strict=True):
        built_in = Layout.built_in(_BUILT_IN[number - 1]) if number else None
        layouts[name] = built_in or Layout("struct", int(size))
    return layouts


def _comparison(type: str, built_in: str, number: int) -> str:
    """A term that is `number` if the two types are the same, and otherwise zero."""
    spellings = [built_in]
    if built_in == "char":
        spellings.append("signed char")
    if built_in.startswith("image") and built_in != "image3d_t":
        spellings.append(f"__write_only {built_in}")
    same = " || ".join(f"__builtin_types_compatible_p({type}, {spelling})" for spelling in spellings)
    term = f"+ {number} * ({same})"
    macro = _macro_needed(built_in)
    return f"#ifdef {macro}\n{term}\n#endif" if macro else term


def _macro_needed(built_in: str) -> str | None:
    """The macro that says a device has this type, unless every device has it."""
    if built_in.startswith("double"):
        return "cl_khr_fp64"
    if built_in in HANDLES:
        return "__IMAGE_SUPPORT__"
    if built_in.startswith("half") and built_in != "half":
        return "cl_khr_fp16"
    return None


def _by_clang(source: str, options: Sequence[str], extensions: Iterable[str]) -> dict[str, Layout]:
    offered = ",".join(["-cl-ext=-all", *(f"+{name}" for name in extensions)])
    try:
        entries = Clang.installed().entries(source, options, *SPIR, "-Xclang", offered)
    except (UnavailableError, CompileError) as error:
        log.info("only the sizes of the kernel's structs are known, for want of clang's account: %s", error)
        return {}
    return {one.type: one.layout for entry in entries for one in entry.arguments if one.layout}
