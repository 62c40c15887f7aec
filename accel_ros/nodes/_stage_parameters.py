"""Makes each option of a pipeline's stages the live parameter `stages.NAME.OPTION`."""

import inspect
from collections.abc import Callable
from typing import Any

from accel_ros.pipeline import Pipeline
from accel_ros.pipeline.language import graph
from accel_ros.pipeline.tools import options
from accel_ros.ros import AcceleratedNode

PREFIX = "stages."


class StageParameters:
    """Calls `use` with the pipeline as the parameters have it, now and at each change. It may refuse one."""

    def __init__(self, node: AcceleratedNode, pipeline: Pipeline, use: Callable[[Pipeline], None]) -> None:
        self._use = use
        self._file = pipeline
        self._in_file = options.values(pipeline)
        self._latest = pipeline
        self._in_latest = self._in_file
        for name, (stage, key) in options.by_name(pipeline).items():
            _declare(node, PREFIX + name, stage, key)
        names = [PREFIX + name for name in self._in_file]
        node.on_parameters(self._apply, *names)

    def _apply(self, values: dict[str, Any]) -> None:
        """Reads only the options that have changed, so that moving a slider loads no model again."""
        given = {name.removeprefix(PREFIX): value for name, value in values.items()}
        kept = {name for name, value in given.items() if value == self._in_latest[name]}
        new = {name: given[name] for name in given if name not in kept and given[name] != self._in_file[name]}
        pipeline = options.changed(options.taken_from(self._latest, self._file, kept), new)
        self._use(pipeline)
        self._latest = pipeline
        self._in_latest = given


def _declare(node: AcceleratedNode, name: str, stage: graph.Node, key: str) -> None:
    value = options.value_of(stage, key)
    summary = (inspect.getdoc(stage.stage.function) or "").partition("\n")[0]
    description = f"The option `{key}` of `{stage.stage.name}`. {summary}".strip()
    is_typed = options.is_typed(stage, key) and isinstance(value, bool | int | float | str)
    choices = options.choices(stage, key)
    if not is_typed or len(set(map(type, choices))) != 1:
        choices = ()
    bounds = options.bounds(stage, key)
    node.parameter(name, value, description, choices=choices, bounds=bounds, any_type=not is_typed)
