"""From a classifier's output to its best classes, and from a segmenter's to the class of each pixel."""

import math
from typing import Annotated, Literal

import numpy as np

from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.geometry.placement import Placement, stretch
from accel_ros.pipeline import Plane, stage
from accel_ros.pipeline.language.ports import Tensor, Work, made_by
from accel_ros.stages.options import Real, whole
from accel_ros.stages.tensor.launches import KERNEL, as_floats, grid, grid_size, launch_over, sized_grids
from accel_ros.stages.tensor.layouts import Scoring
from accel_ros.stages.tensor.outputs import MAX_CLASSES, Names, Output

CLASS = np.dtype([("score", "f4"), ("label", "i4")])
_GIVE_PROBABILITIES = ("Softmax", "Sigmoid")
_SCORINGS = {"softmax": Scoring.SOFTMAX, "sigmoid": Scoring.SIGMOID, "none": Scoring.AS_GIVEN}


@stage(makes=("classification",))
def classify(
    tensor: Tensor,
    *,
    top: Annotated[int, whole(1, 1024)] = 5,
    activation: Literal["auto", "softmax", "sigmoid", "none"] = "auto",
    names: Names = (),
) -> Tensor:
    """The `top` best classes. `auto` is a softmax, unless the model ends in probabilities."""
    output = Output.of(tensor)
    classes = math.prod(output.shape)
    if classes != max(output.shape, default=1):
        raise InputError(f"takes one value for each class, as in 1x1000, but the model gives {output}")
    if activation == "auto" and output.operator in _GIVE_PROBABILITIES:
        activation = "none"
    elif activation == "auto":
        activation = "softmax" if classes > 1 else "sigmoid"
    top = min(top, classes)
    result = Tensor(Format((top,), CLASS), details={"names": list(names or output.class_names())})

    def record(work: Work) -> None:
        arguments = (classes, as_floats(work, output), int(_SCORINGS[activation]), top, result.view(np.uint8))
        work.launch(KERNEL, "classify", *arguments, global_size=1, local_size=1)

    return made_by(record, (output,), result)


@stage(makes=("image",))
def argmax(tensor: Tensor, *, threshold: Real | None = None, names: Names = ()) -> Plane:
    """The class of each pixel of the pipeline's input. One channel gives 1 where it is over `threshold`."""
    output = Output.of(tensor)
    classes, size, steps = _logits(output)
    names = names or output.class_names()
    placement = output.placed()
    if threshold is None:
        threshold = 0.5 if output.operator in _GIVE_PROBABILITIES else 0.0
    # Only the type limits a model's own labels, since names may be missing for some of them.
    is_wide = classes > 256 if classes else output.dtype.itemsize > 1
    width, height = placement.input_size
    result = Plane(
        Format.image(width, height, "mono16" if is_wide else "mono8"),
        camera=placement.input_camera,
        placement=Placement(placement.input_size, placement.input_size, placement.input_camera),
        details={"names": list(names)},
    )
    to_logits = stretch(size, placement.size)

    def record(work: Work) -> None:
        logits = as_floats(work, output)
        labels = work.scratch(size[::-1], np.int32)
        reading = (steps, classes, threshold)
        launch_over(work, "label_pixels", math.prod(size), logits, *reading, labels)
        places = work.table(grid((width, height), lambda each: to_logits(placement.from_input(each))))
        windows = [(each.size, grid((width, height), each.from_input)) for each in placement.moved()[1:]]
        corners = grid_size((width, height))
        placing = (places, sized_grids(work, windows), corners)
        writing = (width, int(is_wide), result.view(np.uint8))
        runs = height * (corners[0] - 1)
        launch_over(work, "place_labels", runs, labels, logits, size, *reading, *placing, *writing)

    return made_by(record, (output,), result)


def _logits(output: Output) -> tuple[int, tuple[int, int], tuple[int, int]]:
    """The classes (none for labels), the width and height, and the steps to the next pixel and class."""
    shape = output.shape
    is_one_row = len(shape) == 2 and shape[0] == 1
    if not 2 <= len(shape) <= 4 or shape[:-3] not in ((), (1,)) or is_one_row:
        raise InputError(
            f"takes logits of 1xCxHxW or labels of 1xHxW, but the model gives {output}; "
            "for a classifier, use `classify`"
        )
    if len(shape) == 3 and output.metadata.get("task") in ("detect", "segment", "pose"):
        raise InputError(f"{output} comes from a detector, and holds boxes; use `detections`")
    is_one_column = shape[-1] == 1 < shape[-2]  # which no segmenter means, so that axis is its one channel
    if len(shape) == 4 and (output.channels_last or is_one_column):
        rows, columns, classes = shape[1:]
        steps = (classes, 1)
    else:
        classes, rows, columns = (1, *shape)[-3:]
        steps = (1, rows * columns)
    if classes > MAX_CLASSES:
        raise InputError(f"{output} is past the limit of {MAX_CLASSES} classes")
    if classes == 1 and output.dtype.kind != "f":
        classes = 0
    return classes, (columns, rows), steps
