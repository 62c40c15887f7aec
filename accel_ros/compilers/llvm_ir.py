"""Reads kernels' signatures from the metadata of an LLVM module, given as text."""

from __future__ import annotations

import re
from dataclasses import replace

from accel_ros.compilers import debug_types
from accel_ros.compilers.debug_types import Type
from accel_ros.declarations.signature import HANDLES, Argument, Entry, Layout

SIGNATURE_OPTIONS = ("-cl-kernel-arg-info", "-g")  # the module must have been compiled with these
_SPACES = {"0": "private", "1": "global", "2": "constant", "3": "local"}
_KERNEL = re.compile(r"^define [^@]*@(\w+)(\(.*!kernel_arg_addr_space .*)$", re.MULTILINE)


def entries(module: str) -> tuple[Entry, ...]:
    metadata = _Metadata(module)
    return tuple(
        _entry(name, dict(re.findall(r"!(\w+) (!\d+)", tail)), metadata)
        for name, tail in _KERNEL.findall(module)
        if not name.startswith("__clang_ocl_kern_imp_")  # clang 21 makes this callable twin of each kernel
    )


def _entry(name: str, attached: dict[str, str], metadata: _Metadata) -> Entry:
    keys = ("name", "type", "base_type", "addr_space", "access_qual")
    columns = [metadata.items(attached.get(f"kernel_arg_{key}")) for key in keys]
    prototype = metadata.fields(metadata.fields(attached["dbg"])["type"])
    _, *types = map(metadata.type, metadata.items(prototype["types"]))
    arguments = tuple(_argument(*row) for row in zip(*columns, types, strict=True))
    size = tuple(map(int, metadata.items(attached.get("reqd_work_group_size"))))
    return Entry(name, arguments, size or None)


def _argument(
    name: str, spelling: str, base_type: str, space: str, access: str, type: Type | None
) -> Argument:
    argument = Argument(name, spelling, _SPACES.get(space, "global"), access=access.removeprefix("none"))
    if argument.element:
        return argument
    if base_type in HANDLES:
        return replace(argument, layout=Layout(base_type))
    if pointer := debug_types.pointer_behind(type):
        type = pointer.base
    return replace(argument, layout=debug_types.layout(type))


class _Metadata:
    """A module's numbered nodes. A reference to one looks like "!12"."""

    def __init__(self, module: str) -> None:
        self._nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?(.*)$", module, re.MULTILINE))
        self._types: dict[str, Type] = {}

    def items(self, reference: str | None) -> list[str]:
        """The strings, integers and references in a list."""
        found = re.findall(r'!"([^"]*)"|i32 (\d+)|(!\d+|null)', self._nodes.get(reference or "", ""))
        return ["".join(alternatives) for alternatives in found]

    def fields(self, reference: str) -> dict[str, str]:
        found = re.findall(r'(\w+): ("[^"]*"|[^,)]+)', self._nodes[reference])
        return {key: value.strip('"') for key, value in found}

    def type(self, reference: str) -> Type | None:
        if reference not in self._nodes:
            return None
        if reference not in self._types:
            self._read_type(reference)
        return self._types[reference]

    def _read_type(self, reference: str) -> None:
        fields = self.fields(reference)
        type = self._types[reference] = Type(
            tag=fields.get("tag", "base_type").removeprefix("DW_TAG_"),
            name=fields.get("name", ""),
            size=int(fields.get("size", 0)) // 8,
            encoding=fields.get("encoding", "").removeprefix("DW_ATE_"),
            offset=int(fields.get("offset", 0)) // 8,
            is_vector="DIFlagVector" in fields.get("flags", ""),
        )
        type.base = self.type(fields.get("baseType", "null"))
        elements = self.items(fields.get("elements"))
        if type.tag == "array_type":
            type.shape = tuple(max(0, int(self.fields(axis).get("count", 0))) for axis in elements)
        elif type.tag != "enumeration_type":
            type.members = [
                member for member in map(self.type, elements) if member and member.tag == "member"
            ]
