"""Whether a depth image is in millimetres or metres.

By REP 118 the type says so: 16 bits hold millimetres, and floats hold metres. But `convert` and a filter's
`to` change the type and keep the values, so what counts is the type in which the depth was measured.
"""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec
from weakref import WeakKeyDictionary

import numpy as np

from accel_ros.errors import InputError
from accel_ros.pipeline import Plane

Options = ParamSpec("Options")
_measured_as: WeakKeyDictionary[Plane, np.dtype] = WeakKeyDictionary()


def keeps_units(function: Callable[Concatenate[Plane, Options], Plane]) -> Callable[..., Plane]:
    """Marks a stage whose values are on the scale of its input's."""

    @wraps(function)
    def marked(image: Plane, /, *others: Options.args, **options: Options.kwargs) -> Plane:
        return in_units_of(image, function(image, *others, **options))

    return marked


def in_units_of(source: Plane, result: Plane) -> Plane:
    _measured_as[result] = _measured_type(source)
    return result


def in_millimetres(depth: Plane) -> bool:
    measured_as = _measured_type(depth)
    if measured_as.kind == "f" and depth.dtype.kind != "f":
        raise InputError(
            f"the depth was in metres as 32FC1, and converting it to {depth.format.encoding} rounded it to "
            "whole metres; leave it as 32FC1"
        )
    return measured_as.kind != "f"


def _measured_type(depth: Plane) -> np.dtype:
    if depth in _measured_as:
        return _measured_as[depth]
    if [value.op for value in depth.results] == ["tap"]:  # a copy, as of a stage that had nothing to do
        return _measured_type(depth.sources[0])
    return depth.dtype
