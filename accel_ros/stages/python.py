"""Any Python function as a stage.

A plan is made before any frame, so the options say what the function returns, and each result is checked.
"""

import math
import pkgutil
import traceback
from collections.abc import Callable
from typing import Annotated, Any, cast

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import DeviceError, InputError, StrictError
from accel_ros.geometry.encoding import MAX_ELEMENTS, Format
from accel_ros.pipeline import Plane, Tensor, stage
from accel_ros.pipeline.language.ports import Cloud, Variable, counter, on_host
from accel_ros.runtime import DeviceArray, Runtime
from accel_ros.runtime.cloud import CountedArray
from accel_ros.stages.options import Encoding, Side, whole


def _function(value: Value) -> Callable[..., Any]:
    module, _, name = value.text().partition(":")
    if not (module and name):
        raise value.error(f'"{value.key}" must be module:name, not "{value.text()}"')
    try:
        function = pkgutil.resolve_name(value.text())
    except Exception as error:
        raise value.error(f"cannot import {value.text()}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise value.error(f"{value.text()} is {type(function).__name__}, not a function")
    return function


def _shape(value: Value) -> tuple[int, ...]:
    shape = tuple(map(whole(1, MAX_ELEMENTS), value.one_or_more()))
    if math.prod(shape) > MAX_ELEMENTS:
        raise value.error(f'"{value.key}" may have 2^30 values, not {math.prod(shape)}')
    return shape


@stage
def python(
    source: Variable,
    *more: Variable,
    function: Annotated[Callable[..., Any], _function],
    encoding: Encoding | None = None,
    width: Side | None = None,
    height: Side | None = None,
    shape: Annotated[tuple[int, ...], _shape] | None = None,
) -> Variable:
    """Calls `function` with its inputs as device arrays. It returns an array that is like the first one.

    For an image, `encoding`, `width` and `height` say otherwise. For a tensor, `shape` does, with float32.
    """
    result = _result(source, encoding, width, height, shape)
    name = getattr(function, "__name__", repr(function))

    def call(*arrays: DeviceArray) -> None:
        *inputs, target = arrays
        try:
            returned = function(*inputs)
        except (DeviceError, StrictError):  # Every frame would meet these.
            raise
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__} at {place.filename}:{place.lineno}"
            raise InputError(f"{name} raised {cause}: {error}") from error
        _store(name, returned, target)

    return on_host(call, (source, *more), result)


def _result(
    source: Variable,
    encoding: str | None,
    width: int | None,
    height: int | None,
    shape: tuple[int, ...] | None,
) -> Variable:
    given = source.format
    if (encoding or width or height) and not given.encoding:
        raise InputError(f'"encoding", "width" and "height" are for images, but the input is a {source.kind}')
    if shape and (source.kind != "tensor" or source.count is not None):
        raise InputError('"shape" is for tensors; for an image, give "encoding", "width" and "height"')
    if isinstance(source, Cloud):
        return Cloud.unorganised(source.point, source.capacity)
    if shape:
        return Tensor(Format(shape, np.dtype(np.float32)))
    if not given.encoding:
        return Tensor(given, count=None if source.count is None else counter())
    format = Format.image(width or given.width, height or given.height, encoding or given.encoding)
    keeps_size = format.shape[:2] == given.shape[:2]
    return Plane(format, camera=source.camera if keeps_size else None)


def _store(name: str, returned: Any, target: DeviceArray) -> None:
    """Copies what the function returned, since it may keep that array and change it later."""
    runtime = cast(Runtime, target.runtime)
    if not isinstance(returned, np.ndarray | DeviceArray):
        if not hasattr(returned, "__dlpack__"):
            raise InputError(f"{name} must return an array, not {type(returned).__name__}")
        returned = runtime.from_dlpack(returned)
    found = Format(returned.shape, returned.dtype)
    expected = Format(target.shape, target.dtype)
    if isinstance(target, CountedArray):
        room = math.prod(target.room)
        if returned.dtype != target.dtype or returned.size > room:
            raise InputError(f"{name} returned {found}, but must return at most {room} of {target.dtype}")
        runtime.memory.write(target.count, np.array([returned.size], np.int32))
    elif found != expected:
        options = '"encoding", "width" and "height"' if hasattr(target, "encoding") else '"shape"'
        raise InputError(f"{name} returned {found}, not {expected}; say what it returns with {options}")
    if isinstance(returned, DeviceArray) and returned.runtime is runtime:
        runtime.memory.copy(target, returned)
    else:
        runtime.memory.write(target, np.asarray(returned))
