"""What both schedules need to write OpenCL C: indented text, run-time sizes, and scalar arithmetic."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from accel_ros.pipeline.codegen.group import Group
from accel_ros.pipeline.language.expr import Expr, float_bits, in_order
from accel_ros.pipeline.language.plane import C_TYPES, ZERO, Border, Plane

BORDERS = (Path(__file__).parents[1] / "borders.h").read_text()
FORMS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "FMA({type}, {0}, {1}, {2})",
    "sqrt": "sqrt({0})",
    "shr": "{0} >> {1}",
    "and": "{0} & {1}",
    "high_product": "(uint){0} * {1} >> 16",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "less": "-({0} < {1})",
    "at_most": "-({0} <= {1})",
    "select": "{0} ? {1} : {2}",
    "float": "(float){0}",
    "bits": "as_int({0})",
    "with_bits": "as_float({0})",
    "within": "{0}",
}


def block(head: str, lines: Iterable[str]) -> str:
    return f"{head} {{\n".lstrip() + textwrap.indent("\n".join(lines), "    ") + "\n}"


def c_type(plane: Plane) -> str:
    return C_TYPES[plane.dtype.name]


def border_name(border: Border | None) -> str:
    return (border or "replicate").upper()


def linear(stride: int, variable: str, *offsets: int | str) -> str:
    """stride * variable + offsets, without the terms that say nothing."""
    scaled = {0: "0", 1: variable}.get(stride, f"{stride} * {variable}")
    terms = [term for term in (scaled, *map(str, offsets)) if term != "0"]
    return " + ".join(terms).replace("+ -", "- ") or "0"


def kernel_head(group: Group, sizes: str, *more: str) -> str:
    parameters = [sizes]
    parameters += [f"global const {c_type(plane)} *restrict {group.names[plane]}" for plane in group.reads]
    parameters += [f"global {c_type(plane)} *restrict {group.names[plane]}" for plane in group.sinks]
    return "kernel void fused(" + ",\n                  ".join([*parameters, *more]) + ")"


class Sizes:
    """The numbers that a kernel gets at run time, so that its source is the same for every image size."""

    def __init__(self, group: Group) -> None:
        self._names = group.names
        self._numbers: dict[str, int | float] = {}
        self._arguments: dict[Expr, str] = {}
        self._tables: dict[str, list[int]] = {}

    def add(self, name: str, number: int | float) -> str:
        self._numbers[name] = number
        return name

    def table(self, name: str, numbers: np.ndarray) -> str:
        """Puts `numbers` after all the others. `name` is the index of the first."""
        self._tables[name] = numbers.ravel().tolist()
        return self.add(name, 0)

    def of(self, plane: Plane, size: str) -> str:
        """The plane's "rows", "pitch" or "units"."""
        return self.add(f"{self._names[plane]}_{size}", getattr(plane, size))

    def argument(self, value: Expr) -> str:
        return self.add(self._arguments.setdefault(value, f"k{len(self._arguments)}"), value.detail)

    def declared(self, lines: list[str], array: str = "sizes") -> list[str]:
        """`lines`, after a declaration of each number that they use."""
        used = set(re.findall(r"\w+", "\n".join(lines)))
        return [
            f"const int {name} = {array}[{n}];"
            if isinstance(number, int)
            else f"const float {name} = as_float({array}[{n}]);"
            for n, (name, number) in enumerate(self._numbers.items())
            if name in used
        ] + lines

    def words(self) -> tuple[int, ...]:
        words = [n if isinstance(n, int) else float_bits(n) for n in self._numbers.values()]
        for name, numbers in self._tables.items():
            words[list(self._numbers).index(name)] = len(words)
            words += numbers
        return tuple(words)


class Scope:
    """Straight-line code that computes each value once. `load` gives the C expression of a tap."""

    def __init__(self, sizes: Sizes, load: Callable[[Scope, Expr], str]) -> None:
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {ZERO: "0"}
        self._locals: dict[str, str] = {}
        self._sizes, self._load = sizes, load

    def inner(self) -> Scope:
        """A nested block, which sees what this one has computed so far."""
        scope = Scope(self._sizes, self._load)
        scope.names, scope._locals = dict(self.names), dict(self._locals)
        return scope

    def let(self, type: str, prefix: str, text: str) -> str:
        """The name of a variable that holds `text`."""
        if (key := f"{type} {text}") not in self._locals:
            self._locals[key] = f"{prefix}{len(self._locals)}"
            self.lines.append(f"{type}{'' if type.endswith('*') else ' '}{self._locals[key]} = {text};")
        return self._locals[key]

    def value(self, wanted: Expr) -> str:
        for value in in_order([wanted], self.names):
            self.names[value] = self._compute(value)
        return self.names[wanted]

    def _compute(self, value: Expr) -> str:
        if value.op == "constant":
            return _literal(value.detail)
        if value.op == "argument":
            return self._sizes.argument(value)
        if value.op in ("x", "y"):
            return value.op
        if value.op in ("tap", "run_word"):
            text = self._load(self, value)
        elif value.op == "call":
            text = f"{value.detail}({', '.join(self.names[arg] for arg in value.args)})"
        else:
            text = FORMS[value.op].format(*(self.names[arg] for arg in value.args), type="float")
        return self.let("int" if value.bounds else "float", "v", text)


def _literal(number: int | float) -> str:
    if isinstance(number, float) and not math.isfinite(number):
        return f"as_float({float_bits(number)})"
    text = str(number) if isinstance(number, int) else f"{float(f'{number:.9g}')!r}f"
    return f"({text})" if text.startswith("-") else text
