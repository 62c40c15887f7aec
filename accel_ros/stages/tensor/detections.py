"""From a detector's outputs to boxes in the camera's own pixels."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.geometry.placement import Placement
from accel_ros.pipeline import stage
from accel_ros.pipeline.language.ports import Tensor, Variable, Work, counter, made_by
from accel_ros.runtime import LocalMemory
from accel_ros.stages.options import between, whole
from accel_ros.stages.tensor import layout_check, layouts
from accel_ros.stages.tensor.launches import KERNEL, as_floats, grid, launch_over, sized_grids
from accel_ros.stages.tensor.layouts import Layout, LayoutName
from accel_ros.stages.tensor.outputs import MAX_CLASSES, Names, Output

DETECTION = np.dtype([*((name, "f4") for name in ("x", "y", "width", "height", "score")), ("label", "i4")])
CANDIDATE_WORDS = 6  # as in around.cl
USUAL_IOU = 0.45
Fraction = Annotated[float, between(0, 1)]
log = logging.getLogger(__name__)


@stage(makes=("detections",))
def detections(
    output: Tensor,
    *others: Tensor,
    layout: LayoutName | None = None,
    threshold: Fraction = 0.25,
    iou: Fraction | None = None,
    limit: Annotated[int, whole(1, 4096)] = 300,
    classes: Annotated[int, whole(1, MAX_CLASSES)] | None = None,
    names: Names = (),
) -> Tensor:
    """The best `limit` boxes that score over `threshold`, less those that overlap a better one by `iou`.

    A model's first output brings its others along.
    """
    outputs = tuple(map(Output.of, (output, *others)))
    first = outputs[0]
    if not others and first.siblings[:1] == (first,):
        outputs = first.siblings
    found, doubts = _layout(layout, outputs, classes, names)
    names = names or first.class_names()
    placement = first.placed()
    if iou is None:
        iou = USUAL_IOU if found.overlaps else 1.0
    result = Tensor(Format((limit,), DETECTION), count=counter(), details={"names": list(names)})

    def record(work: Work) -> None:
        for doubt in doubts:
            log.warning("%s: %s", work.stage, doubt)
        group = 1 if work.limits.schedule == "cpu" else work.group_size(KERNEL, "suppress", 256)
        work.launch(
            KERNEL,
            "suppress",
            found.candidates,
            _decode(work, found, placement.size, threshold),
            work.scratch(found.candidates, np.int32),
            LocalMemory(4 * group),
            iou,
            limit,
            _way_back(work, placement),
            placement.input_size,
            result.view(np.uint8),
            result.count,
            global_size=group,
            local_size=group,
        )

    return made_by(record, found.tensors, result)


def _layout(
    name: LayoutName | None, outputs: Sequence[Output], classes: int | None, names: Sequence[str]
) -> tuple[Layout, list[str]]:
    """The layout, and the doubts about it. `names` may be only some, so it counts the classes last of all."""
    classes = classes or len(outputs[0].class_names())
    counts_names = bool(names) and not classes and not layouts.mask_coefficients(outputs)
    layout = layouts.find(name, outputs, len(names) if counts_names else classes)
    doubts = []
    if doubt := layout_check.check(layout):
        doubts.append(doubt)
    if counts_names and layout.ignored:
        doubts.append(
            f'"names" has {len(names)} classes, so the last {layout.ignored} values of each row of '
            f'{outputs[0]} are ignored. Give their true number as "classes"'
        )
    return layout, doubts


def _way_back(work: Work, placement: Placement) -> Variable:
    """For each image from the model's back to the input, a grid that leads to the image before it."""
    return sized_grids(work, [(each.size, grid(each.size, each.to_source)) for each in placement.moved()])


def _decode(work: Work, layout: Layout, size: tuple[int, int], threshold: float) -> Variable:
    """The candidates, with their corners in the pixels of the model's image."""
    floats = {tensor: as_floats(work, tensor) for tensor in layout.tensors}
    arguments: list[Any] = []
    for columns in (layout.boxes, layout.scores, layout.extras or layout.scores):
        arguments += [floats[columns.tensor], (columns.first, columns.row_step, columns.step, 0)]
    unit = size if layout.are_fractions else (1, 1)
    arguments += [layout.classes, int(layout.scoring), int(layout.are_corners), unit, threshold]
    candidates = work.scratch((layout.candidates, CANDIDATE_WORDS), np.float32)
    launch_over(work, "decode", layout.candidates, *arguments, candidates)
    return candidates
