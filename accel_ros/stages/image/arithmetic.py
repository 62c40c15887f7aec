"""Stages that work on each value alone."""

import math
import re
from typing import Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import UYVY, YUYV, Format
from accel_ros.pipeline import Plane, fma, stage, where
from accel_ros.pipeline.language.expr import Expr, Operand, argument, type_bounds
from accel_ros.pipeline.language.plane import step, table
from accel_ros.stages.options import PerChannel, Real, Type, require_whole_pixels
from accel_ros.stages.units import in_units_of


@stage
def threshold(
    image: Plane,
    *,
    value: Real,
    maximum: Real | None = None,
    type: Literal["binary", "binary_inv", "trunc", "tozero", "tozero_inv"] = "binary",
) -> Plane:
    """As OpenCV's threshold. `maximum` is the type's largest value by default, and 1 for floats."""
    level: Operand = value
    top: Operand = 1.0 if maximum is None else maximum
    if bounds := type_bounds(image.dtype):
        level = min(max(math.floor(value), bounds[0] - 1), bounds[1])
        top = bounds[1] if maximum is None else min(max(round(maximum), bounds[0]), bounds[1])

    def choose(v: Expr) -> Expr:
        outcomes = {
            "binary": (top, 0),
            "binary_inv": (0, top),
            "trunc": (level, v),
            "tozero": (v, 0),
            "tozero_inv": (0, v),
        }
        return where(v > level, *outcomes[type])

    if type.startswith("binary"):
        return image.map(choose)
    return in_units_of(image, image.map(choose))


@stage
def add(a: Plane, b: Plane, *, to: Type | None = None) -> Plane:
    _require_alike(a, b, to)
    return a.map(Expr.__add__, b, to=to)


@stage
def blend(
    a: Plane,
    b: Plane,
    *,
    alpha: Real = 0.5,
    beta: Real | None = None,
    gamma: Real = 0.0,
    to: Type | None = None,
) -> Plane:
    """a * alpha + b * beta + gamma, as OpenCV's addWeighted. `beta` is 1 - alpha by default."""
    _require_alike(a, b, to)
    weights = [argument(weight) for weight in (alpha, 1 - alpha if beta is None else beta, gamma)]
    return a.map(lambda u, v: fma(u, weights[0], fma(v, weights[1], weights[2])), b, to=to)


@stage
def normalise(
    image: Plane, *, mean: PerChannel = (0.0,), std: PerChannel = (1.0,), scale: Real | None = None
) -> Plane:
    """(value * scale - mean) / std, as float32. The default `scale` takes the type's top to 1."""
    require_whole_pixels(image, "normalise")
    if {len(mean), len(std)} - {1, image.channels} or 0 in std:
        raise InputError(f'"mean" and "std" need one number or {image.channels}, and "std" cannot be zero')
    if scale is None:
        scale = 1 / (type_bounds(image.dtype) or (0, 1))[1]
    terms = [np.resize(term, image.pitch) for term in (scale / np.array(std), -np.array(mean) / std)]
    rows = table(np.array(terms, np.float32))  # a row of each, so that the channels need not be told apart
    value = fma(image.tap(), rows.tap(dy=0, sy=0), rows.tap(dy=1, sy=0))
    return step(Format.of(image.format.shape, np.dtype(np.float32)), [value], image.camera)


def _require_alike(a: Plane, b: Plane, to: str | None) -> None:
    if a.dtype != b.dtype and to is None:
        raise InputError(f'the inputs are {a.dtype} and {b.dtype}; say which type to make with "to"')
    # Grey, and encodings like 8UC3, go with any order of colours.
    orders = {re.sub(r"^(mono|\d).*|(8|16)$", "", image.format.encoding) for image in (a, b)} - {""}
    if len(orders) > 1 and not any(orders <= set(aliases) for aliases in (UYVY, YUYV)):
        raise InputError(
            f"the inputs are {a.format.encoding} and {b.format.encoding}; convert one of them first"
        )
