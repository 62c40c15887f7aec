"""A pipeline's options by the name STAGE.OPTION, for those who set them without editing its file.

The values are those that a ROS parameter can hold: a number, a text, or a flat list of numbers. Anything
else is YAML in a text, and the empty text stands for the stage's default.
"""

import copy
import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from accel_ros.declarations import document
from accel_ros.errors import InputError, suggest
from accel_ros.pipeline.language.graph import Node
from accel_ros.pipeline.pipeline import Pipeline

UNSET = ""


def values(pipeline: Pipeline) -> dict[str, Any]:
    """As the file writes each option, or else its default."""
    found = {}
    for node in pipeline.graph.nodes:
        written = node.origin.mapping()
        for key, option in node.stage.options.items():
            value = node.options.get(key, option.default)
            if key in written and not isinstance(value, bool | int | float):
                value = written[key].plain()  # a reader may have made anything of it
            found[f"{node.name}.{key}"] = _as_parameter(value)
    return found


def changed(pipeline: Pipeline, options: Mapping[str, Any]) -> Pipeline:
    """The same pipeline with these options, which are checked as a file's are."""
    known = values(pipeline)
    for name in options:
        if name not in known:
            raise InputError(f'the pipeline has no option "{name}"{suggest(name, known)}')
    result = copy.copy(pipeline)
    result.graph = replace(pipeline.graph, nodes=tuple(_node(node, options) for node in pipeline.graph.nodes))
    return result


def _node(node: Node, options: Mapping[str, Any]) -> Node:
    read = dict(node.options)
    for key, option in node.stage.options.items():
        name = f"{node.name}.{key}"
        if name not in options:
            continue
        value = options[name]
        if value == UNSET:
            if option.default is inspect.Parameter.empty:
                raise InputError(f'the option "{name}" needs a value')
            read.pop(key, None)
        elif isinstance(value, str) and value.startswith(("[", "{")):
            read[key] = option.read(replace(document.parse(value, name), key=key))
        else:
            read[key] = option.read(document.wrap(value, name, key))
    return replace(node, options=read)


def _as_parameter(value: Any) -> Any:
    if value is None:
        return UNSET
    if isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, list | tuple | dict):
        return str(value)
    if value and not isinstance(value, dict) and set(map(type, value)) <= {int, float}:
        return list(value)
    return json.dumps(value, default=str)
