"""Reads CUDA C++ kernels' signatures from the debug information in a cubin."""

from __future__ import annotations

import io
from collections.abc import Collection
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.enums import ENUM_DW_ATE
from elftools.elf.elffile import ELFFile

from accel_ros.compilers import debug_types
from accel_ros.compilers.debug_types import Type
from accel_ros.declarations.signature import Argument, Entry, Layout

_ENCODINGS = {code: name.removeprefix("DW_ATE_") for name, code in ENUM_DW_ATE.items()}


def entries(cubin: bytes, symbols: Collection[str]) -> list[Entry]:
    """The functions that have these symbols."""
    information = ELFFile(io.BytesIO(cubin)).get_dwarf_info(relocate_dwarf_sections=False)
    types = _Types()
    found = {}
    for unit in information.iter_CUs():
        for function in unit.iter_DIEs():
            symbol = _text(function, "MIPS_linkage_name") or _text(function, "linkage_name")
            if function.tag == "DW_TAG_subprogram" and symbol in symbols:
                parameters = _children(function, "formal_parameter")
                arguments = tuple(_argument(_text(one, "name"), types.of(one)) for one in parameters)
                found[symbol] = Entry(_text(function, "name"), arguments, symbol=symbol)
    return list(found.values())


def _argument(name: str, type: Type | None) -> Argument:
    """Built-in types get OpenCL's names, so that a CUDA version's signature compares with the original's."""
    space = "private"
    star = ""
    if pointer := debug_types.pointer_behind(type):
        type = pointer.base
        space = "global"
        star = "*"
    layout = debug_types.layout(type)
    while type and not type.name and type.base:
        type = type.base
    if type is None:
        return Argument(name, f"void{star}", space)
    if layout and (type.tag == "base_type" or type.name.startswith("__half")):
        spelling = layout.name
    else:
        spelling = type.name
    is_built_in = layout == Layout.built_in(spelling)
    return Argument(name, spelling + star, space, None if is_built_in else layout)


class _Types:
    def __init__(self) -> None:
        self._by_offset: dict[int, Type] = {}

    def of(self, owner: Any) -> Type | None:
        """The type of a parameter or member, or the base of another type."""
        if "DW_AT_type" not in owner.attributes:
            return None
        return self._read(owner.get_DIE_from_attribute("DW_AT_type"))

    def _read(self, entry: Any) -> Type:
        if entry.offset in self._by_offset:
            return self._by_offset[entry.offset]
        type = self._by_offset[entry.offset] = Type(
            tag=entry.tag.removeprefix("DW_TAG_"),
            name=_text(entry, "name"),
            size=_value(entry, "byte_size", 0),
            encoding=_ENCODINGS.get(_value(entry, "encoding", None), ""),
            offset=_offset(entry),
            shape=tuple(_value(axis, "count", 0) for axis in _children(entry, "subrange_type")),
        )
        type.base = self.of(entry)
        members = _children(entry, "inheritance", "member")
        type.members = [self._read(one) for one in members if not _value(one, "external", False)]
        return type


def _offset(member: Any) -> int | None:
    if "DW_AT_bit_size" in member.attributes:
        return None
    location = _value(member, "data_member_location", 0)
    if isinstance(location, int):
        return location
    return DWARFExprParser(member.cu.structs).parse_expr(location)[0].args[0]


def _children(entry: Any, *tags: str) -> list[Any]:
    return [child for child in entry.iter_children() if child.tag.removeprefix("DW_TAG_") in tags]


def _value(entry: Any, name: str, default: Any) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return default if attribute is None else attribute.value


def _text(entry: Any, name: str) -> str:
    return _value(entry, name, b"").decode()
