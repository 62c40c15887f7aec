"""Weighted sums: exact in 16-bit integers where the weights allow it, and in float32 otherwise."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from accel_ros.pipeline.language.expr import (
    Expr,
    Operand,
    argument,
    as_float,
    constant,
    fma,
    high_product,
    integer_bounds,
)

MAX_ARGUMENTS = 25  # more weights than this do not stay in registers, so they are compiled in


def whole_multiples(weights: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Integers and one factor that give `weights`, if their sum over 8-bit pixels fits in 16 bits."""
    smallest = np.abs(weights[weights != 0]).min(initial=np.inf)
    for factor in (*(2.0**-bits for bits in range(9)), smallest):
        numbers = np.rint(weights / factor)
        positive, negative = numbers[numbers > 0].sum(), -numbers[numbers < 0].sum()
        if np.allclose(numbers * factor, weights, rtol=1e-6, atol=0):
            fits = max(positive, negative) <= 128 if negative else positive <= 256
            return (numbers.astype(int), float(factor)) if fits else None
    return None


def integer_sum(terms: Iterable[tuple[int, Expr]]) -> Expr:
    """Values of equal weight are added before they are multiplied."""
    by_weight: dict[int, list[Expr]] = defaultdict(list)
    for weight, value in terms:
        by_weight[int(weight)].append(value)
    total = constant(0)
    for weight in sorted(by_weight.keys() - {0}, reverse=True):
        part = reduce(Expr.__add__, by_weight[weight]) * abs(weight)
        total = total - part if weight < 0 else part if total.op == "constant" else total + part
    return total


def float_sum(terms: Iterable[tuple[Operand, Expr]]) -> Expr:
    total = None
    for weight, value in terms:
        total = as_float(value) * weight if total is None else fma(value, weight, total)
    return constant(0.0) if total is None else total


def coefficients(weights: Sequence[float]) -> list[Expr]:
    """Passed at run time if they are few, so that other weights need no other kernel."""
    return [(argument if len(weights) <= MAX_ARGUMENTS else constant)(float(weight)) for weight in weights]


def scaled(total: Expr, factor: float, dtype: np.dtype, half_up: bool = False) -> Expr:
    """total * factor, still in 16 bits where that can be. Halves go to the even number, or else up."""
    if factor == 1:
        return total
    bits = math.ceil(-math.log2(factor)) - 1  # the factor is in [1/2, 1) of 2 ** -bits
    if dtype.kind == "f" or not 0 <= bits < 15:
        return as_float(total) * factor
    if factor == 2.0 ** -(bits + 1):
        tie = 1 if half_up else (total >> bits + 1) & 1
        return (total + (tie + ((1 << bits) - 1))) >> bits + 1
    # A mean of an odd count has no ties, and below 128 this is an exact division.
    count = round(1 / factor)
    if integer_bounds(total)[0] >= 0 and count % 2 and abs(count * factor - 1) < 1e-6 and count < 128:
        return high_product(total + count // 2, math.ceil(2 ** (16 + bits) / count)) >> bits
    return as_float(total) * factor
