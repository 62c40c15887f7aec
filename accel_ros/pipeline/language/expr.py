"""The arithmetic of a stage, traced into a graph.

A value is a float32 or an exact integer. Integers never wrap: each knows its bounds, from which the
CPU schedule picks the narrowest lanes that hold it. Nothing is reordered or contracted later, so the
order written here fixes the result.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from accel_ros.errors import InputError

Bounds = tuple[int, int]
_NUMBERS = (int, float, np.integer, np.floating)
_ROUNDER = 1.5 * 2**23  # adding this leaves a float's nearest integer in its low bits
_ROUNDER_BITS = 0x4B400000
MAX_ROUNDED = 1 << 22  # the largest float that this rounds


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    op: str
    args: tuple[Expr, ...]
    bounds: Bounds | None  # None for a float
    detail: Any = None  # a constant's value, a tap's geometry
    varying: bool = False  # whether it changes along a row
    depth: int = 0  # of the longest chain of operations below it

    __array_ufunc__ = None  # so that NumPy's scalars leave `weight * value` to us

    def __add__(self, other: Operand) -> Expr:
        return _arithmetic("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return _arithmetic("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return _arithmetic("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return _arithmetic("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> Expr:
        if not isinstance(other, Expr):
            return as_float(self) * (1 / other)
        return make("div", (as_float(self), as_float(other)), None)

    def __rtruediv__(self, other: Operand) -> Expr:
        return as_float(other) / self

    def __rshift__(self, bits: int) -> Expr:
        low, high = integer_bounds(self)
        bits = min(_natural(bits), 31)  # a device takes a longer shift modulo 32
        return make("shr", (self, constant(bits)), (low >> bits, high >> bits)) if bits else self

    def __and__(self, mask: int) -> Expr:
        integer_bounds(self)
        return make("and", (self, constant(_natural(mask))), (0, mask))

    def __neg__(self) -> Expr:
        return 0 - self

    def __abs__(self) -> Expr:
        size = maximum(self, -self)
        return size if size.bounds is None else within(size, 0, size.bounds[1])

    def __lt__(self, other: Operand) -> Condition:
        return Condition(make("less", _alike(self, other), (-1, 0)))

    def __gt__(self, other: Operand) -> Condition:
        return Condition(make("less", _alike(other, self), (-1, 0)))

    def __le__(self, other: Operand) -> Condition:
        return Condition(make("at_most", _alike(self, other), (-1, 0)))

    def __ge__(self, other: Operand) -> Condition:
        return Condition(make("at_most", _alike(other, self), (-1, 0)))

    def __eq__(self, other: Any) -> Any:
        """With a number, a condition. With another value, identity, which is what containers ask about."""
        if not isinstance(other, _NUMBERS):
            return self is other
        number = constant(other)
        return (self >= number) & (self <= number)

    def __ne__(self, other: Any) -> Any:
        return ~(self == other) if isinstance(other, _NUMBERS) else self is not other

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise InputError("a stage cannot branch on a pixel's value; use where, minimum or maximum")

    def __index__(self) -> int:
        raise InputError(
            "a pixel has no value yet when a stage's function runs; to read a table, use `lookup`"
        )


@dataclass(frozen=True)
class Condition:
    """The outcome of a comparison, for `where`."""

    mask: Expr  # -1 where it holds, else 0

    def __and__(self, other: Condition) -> Condition:
        return Condition(make("and", (self.mask, other.mask), (-1, 0)))

    def __or__(self, other: Condition) -> Condition:
        return ~(~self & ~other)

    def __invert__(self) -> Condition:
        return self.mask >= 0

    def __bool__(self) -> bool:
        return bool(self.mask)


Operand = Expr | int | float
_made: WeakValueDictionary[object, Expr] = WeakValueDictionary()


def make(
    op: str, args: tuple[Expr, ...], bounds: Bounds | None, detail: Any = None, varying: bool = False
) -> Expr:
    """Equal expressions are one object, so each is computed once."""
    if bounds is not None and not -(2**31) <= bounds[0] <= bounds[1] < 2**31:
        raise InputError(f"an integer may reach {max(bounds, key=abs)}, past 32 bits; use as_float")
    varying = varying or any(arg.varying for arg in args)
    depth = max((arg.depth + 1 for arg in args), default=0)
    key = (op, args, bounds, float_bits(detail) if isinstance(detail, float) else detail)
    return _made.setdefault(key, Expr(op, args, bounds, detail, varying, depth))


def constant(value: Operand | np.number) -> Expr:
    if isinstance(value, Expr):
        return value
    if not isinstance(value, _NUMBERS):
        advice = "; use where(condition, a, b)" if isinstance(value, Condition) else ""
        raise InputError(f"a stage needs a value or a number, not {type(value).__name__}{advice}")
    if isinstance(value, int | np.integer):
        return make("constant", (), (int(value), int(value)), int(value))
    with np.errstate(over="ignore"):
        return make("constant", (), None, float(np.float32(value)))


def argument(value: int | float, limit: int = 1 << 17) -> Expr:
    """A number that is passed at run time, so that one compiled kernel serves all its values.

    An integer's bounds are -`limit` and `limit`. A small limit lets a CPU work in narrow lanes.
    """
    fixed = constant(value)
    if fixed.op != "constant":
        raise InputError("`argument` takes a number, not a value that differs from pixel to pixel")
    if fixed.bounds and abs(fixed.detail) > limit:
        raise InputError(f"the argument {value} is past its limit of {limit}; give a larger `limit`")
    return Expr("argument", (), fixed.bounds and (-limit, limit), fixed.detail)


def as_float(value: Operand) -> Expr:
    value = constant(value)
    if value.bounds is None:
        return value
    return constant(float(value.detail)) if value.op == "constant" else make("float", (value,), None)


def fma(a: Operand, b: Operand, c: Operand) -> Expr:
    """a * b + c, rounded once."""
    return make("fma", (as_float(a), as_float(b), as_float(c)), None)


def sqrt(value: Operand) -> Expr:
    return make("sqrt", (as_float(value),), None)


def minimum(a: Operand, b: Operand) -> Expr:
    """`b` if either is NaN, as in `maximum`."""
    a, b = _alike(a, b)
    if a.bounds is None or b.bounds is None:
        return make("min", (a, b), None)
    bounds = min(a.bounds[0], b.bounds[0]), min(a.bounds[1], b.bounds[1])
    return a if a.bounds[1] <= b.bounds[0] else make("min", (a, b), bounds)


def maximum(a: Operand, b: Operand) -> Expr:
    a, b = _alike(a, b)
    if a.bounds is None or b.bounds is None:
        return make("max", (a, b), None)
    bounds = max(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])
    return a if a.bounds[0] >= b.bounds[1] else make("max", (a, b), bounds)


def where(condition: Condition, a: Operand, b: Operand) -> Expr:
    if not isinstance(condition, Condition):
        raise InputError("`where` needs a comparison; for two values, write `a - b == 0`, not `a == b`")
    a, b = _alike(a, b)
    return make("select", (condition.mask, a, b), a.bounds and b.bounds and hull([a.bounds, b.bounds]))


def high_product(value: Expr, factor: int) -> Expr:
    """value * factor >> 16, for two unsigned 16-bit numbers. CPUs do it in 16-bit lanes."""
    return make("high_product", (value, constant(factor)), (0, integer_bounds(value)[1] * factor >> 16))


def bits_of(value: Expr) -> Expr:
    """The bit pattern of a float that is not negative, as an integer."""
    return make("bits", (value,), (0, 2**31 - 1))


def with_bits(value: Expr) -> Expr:
    """The float whose bit pattern is the integer `value`."""
    return make("with_bits", (value,), None)


def within(value: Expr, low: int, high: int) -> Expr:
    """`value`, with bounds that the caller knows to be tighter than the inferred ones."""
    return make("within", (value,), (low, high))


def saturated(value: Operand, dtype: np.dtype) -> Expr:
    """`value` as `dtype` holds it: rounded half to even, and clamped. NaN becomes the lowest value."""
    if dtype.kind == "f":
        return as_float(value)
    low, high = type_bounds(dtype) or (0, 0)
    return nearest(minimum(maximum(value, low), high), low, high)


def rounded(value: Operand, low: int = -MAX_ROUNDED, high: int = MAX_ROUNDED) -> Expr:
    """The integer from `low` to `high` that is nearest to `value`. Halves go to even, and NaN to `low`."""
    if not -MAX_ROUNDED <= low <= high <= MAX_ROUNDED:
        raise InputError(f"`rounded` needs limits in order and within ±{MAX_ROUNDED}, not {low} and {high}")
    clamped = minimum(maximum(value, int(low)), int(high))
    return nearest(clamped, int(low), int(high))


def nearest(value: Expr, low: int, high: int) -> Expr:
    """Like `rounded`, for a value that the caller knows to lie from `low` to `high`."""
    if value.bounds is not None:
        return value
    bits = make("bits", (value + _ROUNDER,), (_ROUNDER_BITS + low, _ROUNDER_BITS + high))
    return bits - _ROUNDER_BITS


def rounded_to_byte(value: Expr) -> Expr | None:
    """The float that `saturated` turns into `value` for uint8, if there is one."""
    if value.op != "sub" or value.bounds != (0, 255):
        return None
    source = value
    for op in ("sub", "bits", "add", "min", "max"):
        if source.op != op:
            return None
        source = source.args[0]
    return source if rounded(source, 0, 255) is value else None


def in_order(results: Iterable[Expr], known: Any = ()) -> list[Expr]:
    """What `results` depend on and `known` lacks, deepest first, so that few values are held at once."""
    order: dict[Expr, None] = {}
    stack = [(result, False) for result in reversed(list(results))]
    while stack:
        value, ready = stack.pop()
        if ready:
            order[value] = None
        elif value not in order and value not in known:
            stack.append((value, True))
            stack += [(arg, False) for arg in sorted(value.args, key=lambda arg: arg.depth)]
    return list(order)


def type_bounds(dtype: np.dtype) -> Bounds | None:
    return None if dtype.kind == "f" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def integer_bounds(value: Expr) -> Bounds:
    if value.bounds is None:
        raise InputError("shifts and masks need an integer, not a float")
    return value.bounds


def hull(bounds: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*bounds, strict=True)
    return min(lows), max(highs)


def float_bits(value: float) -> int:
    return struct.unpack("i", struct.pack("f", value))[0]


def _natural(number: int) -> int:
    if not isinstance(number, int | np.integer) or number < 0:
        raise InputError("a shift or a mask must be a constant whole number, and not negative")
    return number


def _alike(a: Operand, b: Operand) -> tuple[Expr, Expr]:
    a, b = constant(a), constant(b)
    return (as_float(a), as_float(b)) if None in (a.bounds, b.bounds) else (a, b)


def _arithmetic(op: str, left: Operand, right: Operand) -> Expr:
    if type(right) is int and right == (op == "mul"):  # adding 0, or multiplying by 1
        return constant(left)
    a, b = _alike(left, right)
    if a.bounds is None or b.bounds is None:
        return make(op, (a, b), None)
    ends = [{"add": i + j, "sub": i - j, "mul": i * j}[op] for i in a.bounds for j in b.bounds]
    return make(op, (a, b), (min(ends), max(ends)))
