"""A pipeline's options by the name STAGE.OPTION, for those who set them without editing its file.

The values are those that a ROS parameter can hold: a number, a text, or a flat list of numbers. Anything
else is YAML in a text, and the empty text stands for the stage's default.
"""

import copy
import inspect
import json
import re
import typing
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from accel_ros.declarations import document
from accel_ros.errors import InputError, suggest
from accel_ros.pipeline.language.graph import Node
from accel_ros.pipeline.pipeline import Pipeline

UNSET = ""


def values(pipeline: Pipeline) -> dict[str, Any]:
    """As the file writes each option, or else its default."""
    nodes = pipeline.graph.nodes
    return {f"{node.name}.{key}": value_of(node, key) for node in nodes for key in node.stage.options}


def value_of(node: Node, key: str) -> Any:
    value = node.options.get(key, node.stage.options[key].default)
    if key in node.options and not (is_typed(node, key) or isinstance(value, Path)):
        value = node.origin.mapping()[key].plain()  # a reader may have made anything of it
    return _as_parameter(value)


def is_typed(node: Node, key: str) -> bool:
    """Whether the option's value has the very type that its stage declares, so that no reader changed it."""
    value = node.options.get(key, node.stage.options[key].default)
    return value in choices(node, key) or type(value) is _hint(node, key)


def choices(node: Node, key: str) -> tuple[Any, ...]:
    hint = _hint(node, key)
    return typing.get_args(hint) if typing.get_origin(hint) is Literal else ()


def changed(pipeline: Pipeline, options: Mapping[str, Any]) -> Pipeline:
    """The same pipeline with these options, which are checked as a file's are."""
    known = [f"{node.name}.{key}" for node in pipeline.graph.nodes for key in node.stage.options]
    for name in options:
        if name not in known:
            raise InputError(f'the pipeline has no option "{name}"{suggest(name, known)}')
    result = copy.copy(pipeline)
    result.graph = replace(pipeline.graph, nodes=tuple(_node(node, options) for node in pipeline.graph.nodes))
    return result


def _node(node: Node, options: Mapping[str, Any]) -> Node:
    if not any(f"{node.name}.{key}" in options for key in node.stage.options):
        return node
    read = dict(node.options)
    for key, option in node.stage.options.items():
        name = f"{node.name}.{key}"
        if name not in options:
            continue
        value = options[name]
        if value is None or value == UNSET:
            if option.default is inspect.Parameter.empty:
                raise InputError(f'the option "{name}" needs a value')
            read.pop(key, None)
        elif _is_yaml(value, value_of(node, key)):
            read[key] = option.read(replace(document.parse(value, name), key=key))
        else:
            read[key] = option.read(document.wrap(value, name, key))
    return replace(node, options=read)


def _is_yaml(value: Any, before: Any) -> bool:
    """An editor shows an unset option as a text, so that a number for it comes as a text too."""
    if not isinstance(value, str):
        return False
    return value.startswith(("[", "{")) or (before == UNSET and bool(re.fullmatch(r"-?[\d.]+", value)))


def _hint(node: Node, key: str) -> Any:
    return typing.get_type_hints(node.stage.function).get(key)


def _as_parameter(value: Any) -> Any:
    if value is None:
        return UNSET
    if isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, list | tuple | dict):
        return str(value)
    if value and not isinstance(value, dict) and set(map(type, value)) <= {int, float}:
        return list(map(float, value)) if float in map(type, value) else list(value)
    return json.dumps(value, default=str)
