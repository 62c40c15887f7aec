"""The `network` stage: an ONNX model, on the built-in engine or on onnxruntime."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Annotated, Literal

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.ports import Work, made_by
from accel_ros.pipeline.language.stage import path, stage
from accel_ros.stages.tensor import feeds, importer
from accel_ros.stages.tensor.launcher import Int8, Network
from accel_ros.stages.tensor.layers import Layer
from accel_ros.stages.tensor.model import Model, describe
from accel_ros.stages.tensor.outputs import Output
from accel_ros.stages.tensor.session import INSTALL, Providers, Session, read_providers

log = logging.getLogger(__name__)


class ModelFile:
    """A model, and what each engine has made of it. That lasts while other options of a pipeline change."""

    def __init__(self, value: Value) -> None:
        self.interface = describe(path(value))
        self._sessions: dict[Providers, Session] = {}
        self._announced = ""

    def __str__(self) -> str:
        """As the node's parameter shows it."""
        return str(self.interface.path)

    @cached_property
    def graph(self) -> Model | InputError:
        """For the built-in engine, or why that cannot read the model."""
        try:
            return importer.load(self.interface.path)
        except InputError as error:
            return error

    def session(self, providers: Providers) -> Session:
        if providers not in self._sessions:
            self._sessions = {providers: Session(self.interface, providers)}
        return self._sessions[providers]

    def announce(self, work: Work, engine: str) -> None:
        work.details.append(f"on {engine}")
        if engine != self._announced:
            log.info("%s runs on %s", self.interface.path.name, engine)
        self._announced = engine


@stage(makes=("tensor",))
def network(
    image: Plane,
    *others: Plane,
    model: Annotated[ModelFile, ModelFile],
    engine: Literal["auto", "builtin", "onnxruntime"] = "auto",
    providers: Annotated[Providers, read_providers] = (),
    int8: Int8 = "auto",
) -> dict[str, Output]:
    """Runs an ONNX model. A float image of H rows, W columns and C channels is its 1xCxHxW input."""
    if engine == "builtin" and providers:
        raise InputError('"providers" are for onnxruntime, not for the built-in engine')
    reason = ""
    if engine != "onnxruntime" and not providers:
        try:
            return _on_builtin(model, _layers(model, image, others), image, int8)
        except InputError as error:
            if engine == "builtin":
                raise
            if not find_spec("onnxruntime"):
                raise InputError(f"{error}. For what the built-in engine cannot run, {INSTALL}") from None
            cause = str(error).removeprefix(f"{model.interface.path}: ")
            reason = re.split(r"; | \(supported", cause)[0]  # without the advice, which is not needed now
    return _on_onnxruntime(model, providers, (image, *others), reason)


def _layers(model: ModelFile, image: Plane, others: Sequence[Plane]) -> list[Layer]:
    if isinstance(model.graph, InputError):
        raise InputError(str(model.graph))
    if others:
        raise InputError(f"{model.interface.path} has one input, but `from` lists {1 + len(others)}")
    given = image.format
    if given.dtype != np.float32 or len(given.shape) not in (2, 3):
        raise InputError(f"a network takes a float32 image, not {given}; put `{{op: normalise}}` first")
    return importer.layers_of(model.graph, given.channels, given.height, given.width)


def _on_builtin(model: ModelFile, layers: list[Layer], image: Plane, int8: Int8) -> dict[str, Output]:
    (result,) = _outputs(model, [Format(layers[-1].result.shape, image.dtype)])

    def record(work: Work) -> None:
        model.announce(work, "the built-in engine")
        Network(work.runtime, layers, int8).record(work, image, result)

    return _by_key([made_by(record, (image,), result)])


def _on_onnxruntime(
    model: ModelFile, providers: Providers, sources: Sequence[Plane], reason: str
) -> dict[str, Output]:
    inputs = feeds.fitted(model.interface, sources)
    session = model.session(providers)
    results = _outputs(model, session.output_formats(inputs), inputs[0].channels_last)
    for position, result in enumerate(results):
        result.on_blank = partial(session.blank_output, inputs, position)
    arrays = [feed.source for feed in inputs if feed.source is not None]

    def record(work: Work) -> None:
        session.check_providers(work.runtime.strict)
        because = f"; the built-in engine cannot run it: {reason}" if reason else ""
        model.announce(work, f"onnxruntime, with {', '.join(session.providers)}{because}")
        work.call(session.runner(inputs, work.runtime), arrays, results)

    made_by(record, arrays, *results)
    return _by_key(results)


def _outputs(model: ModelFile, formats: Sequence[Format], channels_last: bool = False) -> tuple[Output, ...]:
    interface = model.interface
    outputs = tuple(map(Output, formats))
    for output, signature in zip(outputs, interface.outputs, strict=True):
        output.name = signature.name
        output.operator = signature.operator
        output.metadata = interface.metadata
        output.is_suppressed = interface.suppresses
        output.channels_last = channels_last
        output.siblings = outputs
    return outputs


def _by_key(outputs: Sequence[Output]) -> dict[str, Output]:
    """A key becomes part of a topic's or a file's name, so it holds only letters, digits and _."""
    return {re.sub(r"\W", "_", output.name, flags=re.ASCII): output for output in outputs}
