"""What a model found, as vision_msgs' messages and as JSON.

A result is a structured array with `score` and `label`, and for detections `x`, `y`, `width` and `height`.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

DETECTIONS = "vision_msgs/msg/Detection2DArray"
CLASSIFICATION = "vision_msgs/msg/Classification"
# The fields of vision_msgs 4, for writing bags with no ROS at hand.
DEFINITIONS = {
    DETECTIONS: "std_msgs/Header header\nDetection2D[] detections",
    CLASSIFICATION: "std_msgs/Header header\nObjectHypothesis[] results",
    "vision_msgs/msg/Detection2D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id"
    ),
    "vision_msgs/msg/ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "vision_msgs/msg/ObjectHypothesis": "string class_id\nfloat64 score",
    "vision_msgs/msg/BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "vision_msgs/msg/Pose2D": "Point2D position\nfloat64 theta",
    "vision_msgs/msg/Point2D": "float64 x\nfloat64 y",
}
Make = Callable[..., Any]  # takes the name of a message type and its fields, and gives the message


def name_of(label: int, names: Sequence[str]) -> str:
    """A class with no name goes by its number."""
    return names[label] if label < len(names) else str(label)


def detections_message(make: Make, boxes: np.ndarray, names: Sequence[str], header: Any) -> Any:
    pose = _no_pose(make)
    detections = []
    for x, y, width, height, score, label in boxes.tolist():
        centre = make("vision_msgs/msg/Pose2D", position=make("vision_msgs/msg/Point2D", x=x, y=y), theta=0.0)
        box = make("vision_msgs/msg/BoundingBox2D", center=centre, size_x=width, size_y=height)
        hypothesis = _hypothesis(make, score, label, names)
        result = make("vision_msgs/msg/ObjectHypothesisWithPose", hypothesis=hypothesis, pose=pose)
        detections.append(
            make("vision_msgs/msg/Detection2D", header=header, results=[result], bbox=box, id="")
        )
    return make(DETECTIONS, header=header, detections=detections)


def classification_message(make: Make, classes: np.ndarray, names: Sequence[str], header: Any) -> Any:
    results = [_hypothesis(make, score, label, names) for score, label in classes.tolist()]
    return make(CLASSIFICATION, header=header, results=results)


def to_json(found: np.ndarray, names: Sequence[str]) -> bytes:
    """A list with an object for each row. It has the row's fields, and the class's `name`."""
    rows = [dict(zip(found.dtype.names or (), row, strict=True)) for row in found.tolist()]
    named = [row | {"name": name_of(row["label"], names)} for row in rows]
    return (json.dumps(named, indent=2) + "\n").encode()


def _hypothesis(make: Make, score: float, label: int, names: Sequence[str]) -> Any:
    return make("vision_msgs/msg/ObjectHypothesis", class_id=name_of(label, names), score=score)


def _no_pose(make: Make) -> Any:
    position = make("geometry_msgs/msg/Point", x=0.0, y=0.0, z=0.0)
    orientation = make("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0)
    pose = make("geometry_msgs/msg/Pose", position=position, orientation=orientation)
    return make("geometry_msgs/msg/PoseWithCovariance", pose=pose, covariance=np.zeros(36))
