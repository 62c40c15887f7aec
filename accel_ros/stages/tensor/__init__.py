"""Small convolutional networks, read from ONNX, as one stage of a pipeline."""

from typing import Annotated

import numpy as np

from accel_ros.declarations.document import Value
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.ports import Tensor, Work, made_by
from accel_ros.pipeline.language.stage import path, stage
from accel_ros.stages.tensor import importer
from accel_ros.stages.tensor.launcher import Int8, Network
from accel_ros.stages.tensor.model import Model


def _model(value: Value) -> Model:
    return importer.load(path(value))


@stage(makes=("tensor",))
def network(image: Plane, *, model: Annotated[Model, _model], int8: Int8 = "auto") -> Tensor:
    """A float image of H rows, W columns and C channels is the model's 1xCxHxW input."""
    given = image.format
    if given.dtype != np.float32 or len(given.shape) not in (2, 3):
        raise InputError(f"a network takes a float32 image, not {given}; put `{{op: normalise}}` first")
    layers = importer.layers_of(model, given.channels, given.height, given.width)
    result = Tensor(Format(layers[-1].result.shape, given.dtype))

    def record(work: Work) -> None:
        Network(work.runtime, layers, int8).record(work, image, result)

    return made_by(record, (image,), result)
