"""A pipeline's options by the name STAGE.OPTION, for those who set them without editing its file.

The values are those that a ROS parameter can hold: a number, a text, or a flat list of numbers. Anything
else is YAML in a text, and the empty text stands for the stage's default.
"""

import copy
import inspect
import json
import re
import typing
from collections.abc import Collection, Iterable, Mapping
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
    return {name: value_of(node, key) for name, (node, key) in by_name(pipeline).items()}


def by_name(pipeline: Pipeline) -> dict[str, tuple[Node, str]]:
    """Each option's stage and key."""
    return {f"{node.name}.{key}": (node, key) for node in pipeline.graph.nodes for key in node.stage.options}


def value_of(node: Node, key: str) -> Any:
    value = _as_read(node, key)
    if key in node.options and not (is_typed(node, key) or isinstance(value, Path)):
        value = node.origin.mapping()[key].plain()  # a reader may have made anything of it
    return _as_parameter(value)


def is_typed(node: Node, key: str) -> bool:
    """Whether the option's value has the very type that its stage declares, so that no reader changed it."""
    value = _as_read(node, key)
    return value in choices(node, key) or type(value) is _hint(node, key)


def choices(node: Node, key: str) -> tuple[Any, ...]:
    hint = _hint(node, key)
    return typing.get_args(hint) if typing.get_origin(hint) is Literal else ()


def bounds(node: Node, key: str) -> tuple[float, float] | None:
    """The least and the most that the option takes, if it is one number and its reader states them."""
    return getattr(node.stage.options[key].read, "bounds", None)


def changed(pipeline: Pipeline, options: Mapping[str, Any]) -> Pipeline:
    """The same pipeline with these options, which are checked as a file's are."""
    known = by_name(pipeline)
    nodes = {node.name: node for node in pipeline.graph.nodes}
    for name, value in options.items():
        if name not in known:
            raise InputError(f'the pipeline has no option "{name}"{suggest(name, known)}')
        node, key = known[name]
        nodes[node.name] = _with_option(nodes[node.name], key, value)
    return _with_nodes(pipeline, nodes.values())


def taken_from(source: Pipeline, pipeline: Pipeline, names: Collection[str]) -> Pipeline:
    """`pipeline`, with these options as `source`, a changed form of it, has read them."""
    nodes = []
    for node, other in zip(pipeline.graph.nodes, source.graph.nodes, strict=True):
        keys = {key for key in node.stage.options if f"{node.name}.{key}" in names}
        own = {key: value for key, value in node.options.items() if key not in keys}
        taken = {key: value for key, value in other.options.items() if key in keys}
        nodes.append(replace(node, options=own | taken))
    return _with_nodes(pipeline, nodes)


def _with_nodes(pipeline: Pipeline, nodes: Iterable[Node]) -> Pipeline:
    result = copy.copy(pipeline)
    result.graph = replace(pipeline.graph, nodes=tuple(nodes))
    return result


def _with_option(node: Node, key: str, value: Any) -> Node:
    name = f"{node.name}.{key}"
    option = node.stage.options[key]
    options = dict(node.options)
    if value is None or value == UNSET:
        if option.default is inspect.Parameter.empty:
            raise InputError(f'the option "{name}" needs a value')
        options.pop(key, None)
    elif _is_yaml(value, value_of(node, key)):
        options[key] = option.read(replace(document.parse(value, name), key=key))
    else:
        options[key] = option.read(document.wrap(value, name, key))
    return replace(node, options=options)


def _is_yaml(value: Any, before: Any) -> bool:
    """An editor shows an unset option as a text, so that a number for it comes as a text too."""
    if not isinstance(value, str):
        return False
    is_number = re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", value, re.IGNORECASE) is not None
    return value.startswith(("[", "{")) or (before == UNSET and is_number)


def _as_read(node: Node, key: str) -> Any:
    """The value that the stage's function gets."""
    return node.options.get(key, node.stage.options[key].default)


def _hint(node: Node, key: str) -> Any:
    return typing.get_type_hints(node.stage.function).get(key)


def _as_parameter(value: Any) -> Any:
    if value is None:
        return UNSET
    if isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, list | tuple | dict):
        return str(value)
    types = set() if isinstance(value, dict) else set(map(type, value))
    if types == {int}:
        return list(value)
    if types in ({float}, {int, float}):
        return list(map(float, value))
    return json.dumps(value, default=str)
