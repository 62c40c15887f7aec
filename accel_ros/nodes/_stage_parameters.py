"""Makes each option of a pipeline's stages the live parameter `stages.NAME.OPTION`."""

import copy
import inspect
import json
import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from accel_ros.declarations import document
from accel_ros.errors import InputError
from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.language import graph
from accel_ros.ros import AcceleratedNode

PREFIX = "stages."
UNSET = ""  # gives an option its stage's default again


@dataclass(frozen=True)
class _Option:
    stage: graph.Node
    key: str
    in_file: Any  # as a parameter holds it


class StageParameters:
    """Calls `use` with the pipeline as the parameters have it, now and at each change. It may refuse one."""

    def __init__(self, node: AcceleratedNode, pipeline: Pipeline, use: Callable[[Pipeline], None]) -> None:
        self._pipeline = pipeline
        self._options: dict[str, _Option] = {}
        for stage in pipeline.graph.nodes:
            for key in stage.stage.options:
                self._declare(node, stage, key)
        node.on_parameters(lambda values: use(self._changed(values)), *self._options)

    def _declare(self, node: AcceleratedNode, stage: graph.Node, key: str) -> None:
        name = f"{PREFIX}{stage.name}.{key}"
        hint = typing.get_type_hints(stage.stage.function).get(key)
        choices = typing.get_args(hint) if typing.get_origin(hint) is Literal else ()
        value = stage.options.get(key, stage.stage.options[key].default)
        is_typed = value in choices or type(value) is hint
        if key in stage.options and not (is_typed or isinstance(value, Path)):
            value = stage.origin.mapping()[key].plain()  # a reader may have made anything of it
        value = _as_parameter(value)
        summary = (inspect.getdoc(stage.stage.function) or "").partition("\n")[0]
        description = f"The option `{key}` of `{stage.stage.name}`. {summary}".strip()
        is_typed &= isinstance(value, bool | int | float | str)
        choices = choices if len(set(map(type, choices))) == 1 and is_typed else ()
        node.parameter(name, value, description, choices=choices, any_type=not is_typed or hint is None)
        self._options[name] = _Option(stage, key, value)

    def _changed(self, values: dict[str, Any]) -> Pipeline:
        stages = {stage.name: stage for stage in self._pipeline.graph.nodes}
        for name, value in values.items():
            option = self._options[name]
            if value != option.in_file:
                options = _with_option(stages[option.stage.name], option.key, name, value)
                stages[option.stage.name] = replace(option.stage, options=options)
        changed = copy.copy(self._pipeline)
        changed.graph = replace(changed.graph, nodes=tuple(stages.values()))
        return changed


def _with_option(stage: graph.Node, key: str, name: str, value: Any) -> dict[str, Any]:
    options = dict(stage.options)
    option = stage.stage.options[key]
    if value is None or value == UNSET:
        if option.default is inspect.Parameter.empty:
            raise InputError(f'parameter "{name}" needs a value')
        options.pop(key, None)
    elif isinstance(value, str) and value.startswith(("[", "{")):
        options[key] = option.read(replace(document.parse(value, name), key=key))
    else:
        options[key] = option.read(document.wrap(value, name, key))
    return options


def _as_parameter(value: Any) -> Any:
    """A parameter holds one value or a flat list of one type. Anything else goes as its YAML."""
    if value is None:
        return UNSET
    if isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, list | tuple | dict):
        return str(value)
    kinds = set(map(type, value))
    if isinstance(value, dict) or not kinds or not (kinds <= {int, float} or kinds in ({str}, {bool})):
        return json.dumps(value, default=str)
    return [float(item) for item in value] if float in kinds else list(value)
