"""Tries a detector's layout on what the model gives for a blank image.

Several layouts fit one shape, and the wrong one would decode to boxes that mean nothing. Values that the
layout cannot have are an error. Those that are only unlikely are a doubt.
"""

import numpy as np

from accel_ros.errors import InputError
from accel_ros.stages.tensor.layouts import Columns, Layout, Scoring

SCORE_MARGIN = 0.05  # for the rounding in a quantised model
LARGEST_FRACTION = 4  # of the image's size; a box may reach beyond the image
FEWEST_QUERIES = 50  # that it takes to judge which class most of them have


def check(layout: Layout) -> str | None:
    """Raises an InputError for values that contradict the layout. Returns a doubt, if there is one."""
    if any(tensor.on_blank is None for tensor in layout.tensors):
        return None
    boxes = _values(layout, layout.boxes, 4)
    scores = _values(layout, layout.scores, layout.classes + (layout.scoring is Scoring.SOFTMAX))
    extras = _values(layout, layout.extras or layout.scores, 1)
    if fault := _score_fault(layout, scores, extras) or _box_fault(layout, boxes):
        raise InputError(_message(layout, "does not fit", fault))
    if doubt := _doubt(layout, boxes, scores):
        return _message(layout, "may not fit", doubt)
    return None


def _score_fault(layout: Layout, scores: np.ndarray, extras: np.ndarray) -> str | None:
    if layout.scoring in (Scoring.SIGMOID, Scoring.SOFTMAX):
        return None  # Logits may have any value.
    if layout.scoring is Scoring.LABELLED:
        broken = extras[extras != np.rint(extras)]
        if broken.size:
            return f"a label would be {broken[0]:g}, which is no whole number"
        scores = scores.clip(0)  # Some exporters fill the unused rows with -1.
    for values in (scores, extras) if layout.scoring is Scoring.OBJECTNESS else (scores,):
        outside = values[(values < -SCORE_MARGIN) | (values > 1 + SCORE_MARGIN)]
        if outside.size:
            return f"a score would be {outside[0]:g}, which is not from 0 to 1"
    return None


def _box_fault(layout: Layout, boxes: np.ndarray) -> str | None:
    if layout.are_fractions and boxes.max() > LARGEST_FRACTION:
        return f"a box would reach {boxes.max():g} times the image's size"
    is_reversed = (boxes[:, 2:] < boxes[:, :2]).any(axis=1)
    if layout.are_corners and is_reversed.mean() > 0.5:
        return "most boxes would end before they start"
    return None


def _doubt(layout: Layout, boxes: np.ndarray, scores: np.ndarray) -> str | None:
    if not layout.are_fractions and 0 < boxes.max() <= 1:
        return "every box would lie within the first pixel"
    if layout.rows < FEWEST_QUERIES or scores.shape[1] < 2:
        return None
    # DETR's last class is "no object", which most queries find in a blank image. RT-DETR has no such class.
    last = scores[:, -1]
    is_last_best = last > scores[:, :-1].max(axis=1)
    if layout.scoring is Scoring.SIGMOID and (is_last_best & (last > 0)).mean() > 0.5:
        return 'most rows would be objects of the last class, which in "detr" stands for no object'
    if layout.scoring is Scoring.SOFTMAX and (scores < 0).all() and is_last_best.mean() < 0.5:
        return 'every logit is negative, as in "rt_detr"'
    return None


def _values(layout: Layout, columns: Columns, count: int) -> np.ndarray:
    """`count` values of each row. Those that are not finite count as 0, since they tell of no layout."""
    assert columns.tensor.on_blank is not None
    starts = columns.first + np.arange(layout.rows) * columns.row_step
    values = columns.tensor.on_blank().ravel()[starts[:, None] + np.arange(count) * columns.step]
    return np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)


def _message(layout: Layout, verdict: str, cause: str) -> str:
    tensors = ", ".join(map(str, layout.tensors))
    advice = 'Check "layout"'
    if layout.overlaps:
        advice += ', and give "classes" if key points or mask coefficients follow the classes'
    return f"the layout {verdict} {tensors}: for a blank image, {cause}. {advice}"
