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
    name = name or _stated(outputs[0])
    try:
        return _LAYOUTS[name](outputs, classes)
    except _MisfitError as expected:
        known = f" for {classes} classes" if classes else ""
        found = ", ".join(map(str, outputs))
        raise InputError(
            f'the layout "{name}"{known} takes {expected}, but the model gives {found}'
        ) from None


def _stated(output: Output) -> LayoutName:
    """By Ultralytics' metadata. A shape cannot tell, since three layouts may have six columns."""
    metadata = output.metadata
    arguments = output.literal("args")
    if "rtdetr" in metadata.get("description", "").lower().replace("-", ""):
        return "rt_detr"
    if metadata.get("task") in ("detect", "segment", "pose"):
        has_suppression = isinstance(arguments, dict) and arguments.get("nms")
        return "end_to_end" if has_suppression or output.literal("end2end") else "yolo"
    if metadata.keys() == {"stride", "names"}:
        return "yolov5"
    raise InputError(f'the metadata does not say what {output} holds; give "layout": {", ".join(_LAYOUTS)}')


def _yolo(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "1x(4 + classes)xN"
    columns, rows = _matrix(outputs[0], expected)
    classes = _classes(columns - 4, outputs, classes, expected)
    boxes = Columns(outputs[0], 0, 1, rows)
    return Layout(
        rows, boxes, Columns(outputs[0], 4 * rows, 1, rows), classes, Scoring.AS_GIVEN, overlaps=True
    )


def _yolov5(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "1xNx(5 + classes)"
    rows, columns = _matrix(outputs[0], expected)
    classes = _classes(columns - 5, outputs, classes, expected)
    boxes, objectness, scores = (Columns(outputs[0], first, columns) for first in (0, 4, 5))
    return Layout(rows, boxes, scores, classes, Scoring.OBJECTNESS, objectness, overlaps=True)


def _end_to_end(outputs: Sequence[Output], classes: int | None) -> Layout:
    expected = "1xNx6: two corners, a score and a label"
    rows, columns = _matrix(outputs[0], expected)
    if columns < 6 or (columns > 6 + _mask_coefficients(outputs) and "kpt_shape" not in outputs[0].metadata):
        raise _MisfitError(expected)
    boxes, scores, labels = (Columns(outputs[0], first, columns) for first in (0, 4, 5))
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
        rows, columns = _matrix(named["boxes"], expected)
        if columns != 4 or {named["labels"].shape, named["scores"].shape} - {(1, rows), (rows,)}:
            raise _MisfitError(expected)
        scores, labels = (Columns(named[name], 0, 1) for name in ("scores", "labels"))
        return Layout(
            rows, Columns(named["boxes"], 0, 4), scores, 1, Scoring.LABELLED, labels, are_corners=True
        )
    if len(outputs) > 1:
        rows, columns, logits, boxes = _logits_and_boxes(outputs, expected)
        return Layout(rows, boxes, logits, columns, Scoring.SIGMOID, are_fractions=True)
    rows, columns = _matrix(outputs[0], expected)
    boxes, scores, labels = (Columns(outputs[0], first, columns) for first in (0, 4, 5))
    if columns == 6 and (classes != 2 or outputs[0].literal("end2end")):
        return Layout(rows, boxes, scores, 1, Scoring.LABELLED, labels, are_fractions=True)
    classes = _classes(columns - 4, outputs, classes, expected)
    return Layout(rows, boxes, scores, classes, Scoring.AS_GIVEN, are_fractions=True)


def _logits_and_boxes(outputs: Sequence[Output], expected: str) -> tuple[int, int, Columns, Columns]:
    """The logits' rows and columns, and the two. Names decide where both have four columns."""
    matrices = [output for output in outputs if len(output.shape) == 3]
    fours = [output for output in matrices if output.shape[2] == 4]
    boxes = next((output for output in fours if "box" in output.name), fours[-1] if fours else None)
    others = [output for output in matrices if output is not boxes]
    if boxes is None or not others:
        raise _MisfitError(expected)
    logits = next((output for output in others if "logit" in output.name), others[0])
    rows, columns = _matrix(logits, expected)
    if _matrix(boxes, expected) != (rows, 4):
        raise _MisfitError(expected)
    return rows, columns, Columns(logits, 0, columns), Columns(boxes, 0, 4)


def _matrix(output: Output, expected: str) -> tuple[int, int]:
    if len(output.shape) < 2 or output.shape[:-2] not in ((), (1,)):
        raise _MisfitError(expected)
    return output.shape[-2], output.shape[-1]


def _classes(room: int, outputs: Sequence[Output], stated: int | None, expected: str) -> int:
    """How many of a row's last `room` values are classes. Mask coefficients or key points may follow them."""
    classes = stated or room - _mask_coefficients(outputs)
    if not 1 <= classes <= room or room - (stated or 0) > MOST_UNNAMED_CLASSES:
        raise _MisfitError(expected)
    named = len(outputs[0].class_names())
    if outputs[0].metadata.get("task") == "detect" and named not in (0, room):  # It has nothing but classes.
        raise _MisfitError(expected)
    return classes


def _mask_coefficients(outputs: Sequence[Output]) -> int:
    """A segmenting YOLO has a second output of prototype masks, 1xMxHxW."""
    return next((output.shape[1] for output in outputs[1:2] if len(output.shape) == 4), 0)


_LAYOUTS: dict[LayoutName, Callable[[Sequence[Output], int | None], Layout]] = {
    "yolo": _yolo,
    "yolov5": _yolov5,
    "end_to_end": _end_to_end,
    "detr": _detr,
    "rt_detr": _rt_detr,
}
