"""Registers stages, and reads their options from a document by their annotations."""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from accel_ros.declarations.document import Value
from accel_ros.errors import AccelError, suggest
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.variable import Variable

Function = TypeVar("Function", bound=Callable[..., Any])
_stages: dict[str, Stage] = {}


@dataclass(frozen=True)
class Option:
    read: Callable[[Value], Any]
    default: Any  # inspect.Parameter.empty if the option is required


@dataclass(frozen=True)
class Stage:
    name: str
    function: Callable[..., Any]
    inputs: range  # how many it may take
    input_types: tuple[type[Variable], ...]  # the last one serves for any further inputs
    options: dict[str, Option]
    needs_camera: int  # so many of its first inputs need a calibration
    makes: tuple[str, ...]  # from one input, two, ...: what the result is, if not what the first input is

    def input_type(self, position: int) -> type[Variable]:
        return self.input_types[min(position, len(self.input_types) - 1)]


@typing.overload
def stage(function: Function, /) -> Function: ...
@typing.overload
def stage(*, needs_camera: int = False, makes: tuple[str, ...] = ()) -> Callable[[Function], Function]: ...
def stage(function: Any = None, /, *, needs_camera: int = False, makes: tuple[str, ...] = ()) -> Any:
    """Makes a function the `op` of its name.

    Its positional parameters are inputs: images, unless they are annotated as a `Cloud` or a `Tensor`. Its
    keyword-only ones are options, each an int, float, bool, str, Path or Literal, or `Annotated[type, read]`
    where `read` takes a `Value`. `needs_camera` says that its first input, or that many, need a calibration.
    Another package names its module of stages in the entry point group `accel_ros.stages`.
    """
    if function is None:
        return partial(stage, needs_camera=needs_camera, makes=makes)
    hints = typing.get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters.values()
    images = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
    fewest = sum(p.default is p.empty and p.kind is not p.VAR_POSITIONAL for p in images)
    most = 64 if any(p.kind is p.VAR_POSITIONAL for p in images) else len(images)
    options = {
        p.name: Option(_reader(hints.get(p.name, type(p.default))), p.default)
        for p in parameters
        if p.kind is p.KEYWORD_ONLY
    }
    earlier = _stages.get(function.__name__)
    if earlier and earlier.function.__module__ != function.__module__:
        raise AccelError(
            f'{function.__module__} and {earlier.function.__module__} both define "{earlier.name}"'
        )
    _stages[function.__name__] = Stage(
        name=function.__name__,
        function=function,
        inputs=range(fewest, most + 1),
        input_types=tuple(_input_type(hints.get(p.name)) for p in images),
        options=options,
        needs_camera=int(needs_camera),
        makes=makes,
    )
    return function


def find(op: Value) -> Stage:
    broken = _load_plugins()
    if op.text() not in _stages:
        raise op.error(f'unknown stage "{op.text()}"{suggest(op.text(), _stages)}{broken}')
    return _stages[op.text()]


def stages() -> dict[str, Stage]:
    _load_plugins()
    return dict(_stages)


def path(value: Value) -> Path:
    """A file that an option names, relative to the pipeline's own."""
    found = Path(value.place.rpartition(":")[0]).parent / Path(value.text()).expanduser()
    if not found.is_file():
        raise value.error(f"{found} is not a file")
    return found


@cache
def _load_plugins() -> str:
    """Returns what failed. A broken plug-in matters only to those who ask for a stage that is missing."""
    broken = ""
    for entry in entry_points(group="accel_ros.stages"):
        try:
            entry.load()
        except Exception as error:
            broken += f"; the stages in {entry.value} failed to load: {error!r}"
    return broken


def _input_type(hint: Any) -> type[Variable]:
    for candidate in (hint, *typing.get_args(hint)):
        if isinstance(candidate, type) and issubclass(candidate, Variable):
            return candidate
    return Plane


def _reader(hint: Any) -> Callable[[Value], Any]:
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return args[1]
    if origin in (typing.Union, types.UnionType):
        return _reader(args[0])
    if origin is Literal:
        return lambda value: {str(choice): choice for choice in args}[value.choice([*map(str, args)])]
    readers = {int: Value.integer, float: Value.number, bool: Value.boolean, str: Value.text, Path: path}
    return readers.get(hint, Value.plain)
