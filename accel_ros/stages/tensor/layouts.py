"""Where each family of detectors keeps its boxes, scores and labels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from accel_ros.errors import InputError
from accel_ros.stages.tensor.outputs import Output

LayoutName = Literal["yolo", "yolov5", "end_to_end", "detr", "rt_detr"]
MOST_UNNAMED_CLASSES = 2048  # more than any data set of boxes has, and fewer than a YOLO has candidates
MOST_USUAL_CLASSES = 91  # COCO's


class Scoring(IntEnum):
    """How a row's values become a score and a label, as around.cl numbers the ways."""

    AS_GIVEN = 0
    SIGMOID = 1
    SOFTMAX = 2
    OBJECTNESS = 3
    LABELLED = 4


@dataclass(frozen=True)
class Columns:
    """Some of each row's values in a tensor."""

    tensor: Output
    first: int
    row_step: int
    step: int = 1


@dataclass(frozen=True)
class Layout:
    rows: int
    boxes: Columns
    scores: Columns
    classes: int  # scores in a row
    scoring: Scoring
    extras: Columns | None = None  # the objectness, or the label
    are_corners: bool = False  # or else a box is its centre and its size
    are_fractions: bool = False  # of the image's size, or else pixels
    overlaps: bool = False  # whether the model gives several boxes for one object
    ignored: int = 0  # values after a row's classes that are not known to be mask coefficients

    @property
    def tensors(self) -> tuple[Output, ...]:
        return tuple(dict.fromkeys(each.tensor for each in (self.boxes, self.scores, self.extras) if each))

    @property
    def candidates(self) -> int:
        """After a sigmoid, one box may be an object of several classes."""
        return self.rows * self.classes if self.scoring is Scoring.SIGMOID else self.rows


class _MisfitError(Exception):
    """Says what the layout expected."""


def find(name: LayoutName | None, outputs: Sequence[Output], classes: int | None) -> Layout:
    """`classes` is their number, if the user or the model's metadata gives it."""
    if outputs[0].metadata.get("task") == "obb":
        raise InputError(f"{outputs[0]} holds oriented boxes, which no layout reads; use a `python` stage")
    name = name or _stated(outputs[0])
    try:
        return _LAYOUTS[name](outputs, classes)
    except _MisfitError as expected:
        known = f" for {classes} classes" if classes else ""
        found = ", ".join(map(str, outputs))
        raise InputError(
            f'the layout "{name}"{known} takes {expected}, but the model gives {found}'
        ) from None


def mask_coefficients(outputs: Sequence[Output]) -> int:
    """A segmenting YOLO has a second output of prototype masks, 1xMxHxW."""
    if len(outputs) > 1 and len(outputs[1].shape) == 4:
        return outputs[1].shape[1]
    return 0


def _stated(output: Output) -> LayoutName:
    """By Ultralytics' metadata. A shape cannot tell, since three layouts may have six columns."""
    metadata = output.metadata
    arguments = output.literal("args")
    if "rtdetr" in metadata.get("description", "").lower().replace("-", ""):
        return "rt_detr"
    if metadata.get("task") in ("detect", "segment", "pose"):
        has_suppression = isinstance(arguments, dict) and arguments.get("nms")
        return "end_to_end" if has_suppression or output.literal("end2end") else "yolo"
    if metadata.get("task") == "classify":
        raise InputError(f"{output} comes from a classifier; use `classify`")
    if metadata.keys() == {"stride", "names"}:
        return "yolov5"
    raise InputError(f'the metadata does not say what {output} holds; give "layout": {", ".join(_LAYOUTS)}')


def _yolo(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "1x(4 + classes)xN"
    columns, rows = _matrix(outputs[0], expected)
    found, ignored = _classes(columns - 4, outputs, classes, expected)
    if not classes and found > max(rows, MOST_USUAL_CLASSES):  # Such an output is most likely 1xNxK.
        raise _MisfitError(f'{expected}, with "classes" given if they outnumber N')
    boxes = Columns(outputs[0], first=0, row_step=1, step=rows)
    scores = Columns(outputs[0], first=4 * rows, row_step=1, step=rows)
    return Layout(rows, boxes, scores, found, Scoring.AS_GIVEN, overlaps=True, ignored=ignored)


def _yolov5(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "1xNx(5 + classes)"
    rows, columns = _matrix(outputs[0], expected)
    _refuse_suppressed(outputs[0], expected)
    found, ignored = _classes(columns - 5, outputs, classes, expected)
    boxes, objectness, scores = _row_parts(outputs[0])
    return Layout(rows, boxes, scores, found, Scoring.OBJECTNESS, objectness, overlaps=True, ignored=ignored)


def _end_to_end(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "1xNx6: two corners, a score and a label"
    rows, columns = _matrix(outputs[0], expected)
    has_key_points = "kpt_shape" in outputs[0].metadata
    if columns < 6 or (columns > 6 + mask_coefficients(outputs) and not has_key_points):
        raise _MisfitError(expected)
    boxes, scores, labels = _row_parts(outputs[0])
    return Layout(rows, boxes, scores, 1, Scoring.LABELLED, labels, are_corners=True)


def _detr(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "logits of 1xNx(classes + 1) and boxes of 1xNx4"
    rows, columns, logits, boxes = _logits_and_boxes(outputs, expected)
    if columns < 2:
        raise _MisfitError(expected)
    return Layout(rows, boxes, logits, columns - 1, Scoring.SOFTMAX, are_fractions=True)


def _rt_detr(outputs: Sequence[Output], classes: int | None) -> Layout:
    """Transformers exports logits and boxes, the authors' code three finished lists, Ultralytics one."""
    expected = (
        "logits of 1xNxclasses and boxes of 1xNx4; labels, boxes and scores; or 1xNx(4 + classes) or 1xNx6"
    )
    named = {output.name: output for output in outputs}
    if named.keys() >= {"labels", "boxes", "scores"}:
        return _three_lists(named["labels"], named["boxes"], named["scores"], expected)
    if len(outputs) > 1:
        rows, columns, logits, boxes = _logits_and_boxes(outputs, expected)
        return Layout(rows, boxes, logits, columns, Scoring.SIGMOID, are_fractions=True)
    rows, columns = _matrix(outputs[0], expected)
    _refuse_suppressed(outputs[0], expected)
    boxes, scores, labels = _row_parts(outputs[0])
    if columns == 6 and (classes != 2 or outputs[0].literal("end2end")):
        return Layout(rows, boxes, scores, 1, Scoring.LABELLED, labels, are_fractions=True)
    found, ignored = _classes(columns - 4, outputs, classes, expected)
    return Layout(rows, boxes, scores, found, Scoring.AS_GIVEN, are_fractions=True, ignored=ignored)


def _three_lists(labels: Output, boxes: Output, scores: Output, expected: str) -> Layout:
    rows, columns = _matrix(boxes, expected)
    if columns != 4 or any(output.shape not in ((1, rows), (rows,)) for output in (labels, scores)):
        raise _MisfitError(expected)
    return Layout(
        rows,
        boxes=Columns(boxes, first=0, row_step=4),
        scores=Columns(scores, first=0, row_step=1),
        classes=1,
        scoring=Scoring.LABELLED,
        extras=Columns(labels, first=0, row_step=1),
        are_corners=True,
    )


def _logits_and_boxes(outputs: Sequence[Output], expected: str) -> tuple[int, int, Columns, Columns]:
    """The logits' rows and columns, and the two. Names decide where both have four columns."""
    matrices = [output for output in outputs if len(output.shape) == 3]
    fours = [output for output in matrices if output.shape[2] == 4]
    if not fours or len(matrices) < 2:
        raise _MisfitError(expected)
    boxes = next((output for output in fours if "box" in output.name), fours[-1])
    others = [output for output in matrices if output is not boxes]
    logits = next((output for output in others if "logit" in output.name), others[0])
    rows, columns = _matrix(logits, expected)
    if _matrix(boxes, expected) != (rows, 4):
        raise _MisfitError(expected)
    return rows, columns, Columns(logits, 0, columns), Columns(boxes, 0, 4)


def _refuse_suppressed(output: Output, expected: str) -> None:
    """Such a model finds nothing in a blank image, so its values would not show that the layout is wrong."""
    if output.is_suppressed and output.shape[-1] == 6:
        raise _MisfitError(f'{expected} from a model with no NonMaxSuppression, unlike "end_to_end"')


def _row_parts(output: Output) -> tuple[Columns, Columns, Columns]:
    """For 1xNxK: each row's box, the value after that, and the rest."""
    columns = output.shape[-1]
    return Columns(output, 0, columns), Columns(output, 4, columns), Columns(output, 5, columns)


def _matrix(output: Output, expected: str) -> tuple[int, int]:
    if len(output.shape) < 2 or output.shape[:-2] not in ((), (1,)):
        raise _MisfitError(expected)
    return output.shape[-2], output.shape[-1]


def _classes(room: int, outputs: Sequence[Output], stated: int | None, expected: str) -> tuple[int, int]:
    """How many of a row's last `room` values are classes, and how many more are no mask coefficients."""
    unexplained = room - mask_coefficients(outputs)
    classes = stated or unexplained
    if not 1 <= classes <= room or room - (stated or 0) > MOST_UNNAMED_CLASSES:
        raise _MisfitError(expected)
    named = len(outputs[0].class_names())
    if outputs[0].metadata.get("task") == "detect" and named not in (0, room):  # It has nothing but classes.
        raise _MisfitError(expected)
    return classes, max(unexplained - classes, 0)


_LAYOUTS: dict[LayoutName, Callable[[Sequence[Output], int | None], Layout]] = {
    "yolo": _yolo,
    "yolov5": _yolov5,
    "end_to_end": _end_to_end,
    "detr": _detr,
    "rt_detr": _rt_detr,
}
