"""Turns the types in a compiler's debug information into layouts. LLVM's and DWARF's have the same shape."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from accel_ros.declarations.signature import SCALAR_BY_CODE, Layout, Member

_POINTERS = ("pointer_type", "reference_type")
_RECORDS = {"structure_type": "struct", "class_type": "struct", "union_type": "union"}
_CUDA_VECTOR = re.compile(r"u?(char|short|int|long|longlong|float|double)[1-4](_\d+a)?|__half2")


@dataclass
class Type:
    """A type, or a member of a struct. Pointers make cycles, so a reader fills `base` and `members` later."""

    tag: str  # DWARF's, without DW_TAG_
    name: str = ""
    size: int = 0  # bytes
    encoding: str = ""  # of a base type: DWARF's, without DW_ATE_
    offset: int | None = 0  # of a member, in bytes; None for a bit-field
    shape: tuple[int, ...] = ()  # of an array
    is_vector: bool = False
    base: Type | None = field(default=None, repr=False)
    members: list[Type] = field(default_factory=list, repr=False)


def unaliased(type: Type | None) -> Type | None:
    """The type behind typedefs, qualifiers and enumerations. None is `void`."""
    while type and type.tag not in (*_POINTERS, *_RECORDS, "base_type", "array_type"):
        if type.tag == "enumeration_type" and not type.base:
            return Type("base_type", size=type.size, encoding="signed")
        type = type.base
    return type


def pointer_behind(type: Type | None) -> Type | None:
    """The pointer type, if `type` is one under any name."""
    plain = unaliased(type)
    return plain if plain and plain.tag in _POINTERS else None


def layout(declared: Type | None) -> Layout | None:
    """None for `void`, and for a type that is only declared."""
    type = unaliased(declared)
    if type is None:
        return None
    if type.tag in _POINTERS:
        return Layout.built_in("ulong")
    if type.tag == "base_type":
        return _scalar(type)
    if type.is_vector:
        lane = layout(type.base)
        return lane and Layout(lane.type, type.size, type.shape[0])
    if type.tag == "array_type":  # a pointer to rows takes the same array as a pointer to their elements
        return layout(type.base)
    return _record(type) if type.size else None


def _scalar(type: Type) -> Layout:
    if type.encoding == "boolean":
        return Layout("bool", 1)
    kind = {"float": "f", "signed": "i", "signed_char": "i"}.get(type.encoding, "u")
    return Layout(SCALAR_BY_CODE.get(f"{kind}{type.size}", "struct"), type.size)


def _record(type: Type) -> Layout:
    if type.name == "__half":
        return Layout("half", 2)
    opaque = Layout(_RECORDS[type.tag], type.size)
    fields = []
    for number, member in enumerate(type.members):
        element = layout(member.base)
        if member.offset is None or element is None:
            return opaque
        fields.append(Member(member.name or f"f{number}", member.offset, element, _shape(member.base)))
    if _CUDA_VECTOR.fullmatch(type.name) and len({field.layout for field in fields}) == 1:
        return Layout(fields[0].layout.type, type.size, len(fields))
    return replace(opaque, fields=tuple(fields))


def _shape(declared: Type | None) -> tuple[int, ...]:
    type = unaliased(declared)
    if type is None or type.tag != "array_type" or type.is_vector:
        return ()
    return (*type.shape, *_shape(type.base))
