"""What each kind of result becomes: its message, in a node and in a bag alike, and its file.

A message comes from `make(type, **fields)`, which is rclpy's for a node and rosbags' for a bag.
"""

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from accel_ros.errors import InputError
from accel_ros.formats import cloud, disparity, images, messages, overlay, predictions, top_view
from accel_ros.formats.cloud_message import fields_of, is_dense
from accel_ros.formats.images import HostArray
from accel_ros.formats.predictions import Make
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.points import POINTS

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
INFO = "sensor_msgs/msg/CameraInfo"
CLOUD = "sensor_msgs/msg/PointCloud2"
DISPARITY = "stereo_msgs/msg/DisparityImage"
SCAN = "sensor_msgs/msg/LaserScan"
TENSOR = "std_msgs/msg/Float32MultiArray"


@dataclass(frozen=True)
class Result(HostArray):
    """An output of a pipeline on the host, with what its port says of it."""

    kind: str = "image"
    camera: Calibration | None = None
    frame: str | None = None  # the coordinate frame, unless it is the first input's
    details: Mapping[str, Any] = field(default_factory=dict)
    source: HostArray | None = None  # the pipeline's first input, for a picture to be drawn on

    @property
    def points(self) -> np.ndarray:
        """A cloud as a structured array, even if it was made as an image of four floats a point."""
        if self.kind in POINTS:
            return self.pixels.view(POINTS[self.kind])[..., 0]
        return self.pixels

    @property
    def names(self) -> list[str]:
        """Of a model's classes."""
        return self.details.get("names", [])


def image_message(make: Make, result: Result, header: Any) -> Any:
    form = result.format
    return make(
        IMAGE,
        header=header,
        height=form.height,
        width=form.width,
        encoding=form.encoding,
        is_bigendian=int(sys.byteorder == "big"),
        step=form.nbytes // form.shape[0],
        data=result.pixels.reshape(-1).view(np.uint8),
    )


def cloud_message(make: Make, result: Result, header: Any) -> Any:
    points = result.points
    height, width = (1, *points.shape)[-2:]
    return make(
        CLOUD,
        header=header,
        height=height,
        width=width,
        fields=[make("sensor_msgs/msg/PointField", **each._asdict()) for each in fields_of(points.dtype)],
        is_bigendian=sys.byteorder == "big",
        point_step=points.itemsize,
        row_step=width * points.itemsize,
        data=points.reshape(-1).view(np.uint8),
        is_dense=is_dense(points),
    )


def scan_message(make: Make, result: Result, header: Any) -> Any:
    limits = ("angle_min", "angle_max", "angle_increment", "range_min", "range_max")
    return make(
        SCAN,
        header=header,
        **{name: float(result.details[name]) for name in limits},
        time_increment=0.0,
        scan_time=0.0,
        ranges=result.pixels,
        intensities=np.empty(0, np.float32),
    )


def tensor_message(make: Make, result: Result, header: Any) -> Any:
    """This message has no header, so its first label holds one. An axis's stride includes that axis."""
    shape = result.pixels.shape or (1,)
    labels = [f"dim{axis}" for axis in range(len(shape))]
    if header is not None:
        labels[0] += f" stamp={header.stamp.sec}.{header.stamp.nanosec:09} frame_id={header.frame_id}"
    axes = [
        make("std_msgs/msg/MultiArrayDimension", label=labels[n], size=size, stride=math.prod(shape[n:]))
        for n, size in enumerate(shape)
    ]
    layout = make("std_msgs/msg/MultiArrayLayout", dim=axes, data_offset=0)
    return make(TENSOR, layout=layout, data=result.pixels.astype(np.float32, copy=False).ravel())


def info_message(make: Make, result: Result, header: Any) -> Any:
    """The CameraInfo that goes with an image."""
    roi = make(
        "sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
    )
    fields = messages.info_fields(result.camera, result.format)
    fields |= {name: np.array(fields[name], float) for name in "kdrp"}
    return make(INFO, header=header, binning_x=0, binning_y=0, roi=roi, **fields)


def disparity_message(make: Make, result: Result, header: Any) -> Any:
    window = disparity.window_fields(result.details, result.format.width, result.format.height)
    return make(
        DISPARITY,
        header=header,
        image=image_message(make, result, header),
        valid_window=make("sensor_msgs/msg/RegionOfInterest", **window),
        **disparity.message_fields(result.details),
    )


def detections_message(make: Make, result: Result, header: Any) -> Any:
    return predictions.detections_message(make, result.pixels, result.names, header)


def classification_message(make: Make, result: Result, header: Any) -> Any:
    return predictions.classification_message(make, result.pixels, result.names, header)


def overlay_picture(result: Result) -> np.ndarray:
    """Detections, a classification or a class image, drawn on the pipeline's first input."""
    if result.source is None or not result.source.encoding:
        raise InputError(
            f"the pipeline's first input is no image, so there is nothing to draw {result.kind} on"
        )
    if result.kind == "detections":
        return overlay.of_detections(result.source, result.pixels, result.names)
    if result.kind == "classification":
        return overlay.of_classification(result.source, result.pixels, result.names)
    return overlay.of_class_image(result.source, result.pixels)


def disparity_picture(result: Result) -> np.ndarray:
    return disparity.picture(result.pixels, result.details)


def cloud_picture(result: Result) -> np.ndarray:
    return top_view.of_points(cloud.measured(cloud.positions(result.points)))


def scan_picture(result: Result) -> np.ndarray:
    return top_view.of_scan(result.pixels, result.details)


@dataclass(frozen=True)
class Kind:
    type: str  # of its message
    message: Callable[[Make, Result, Any], Any]  # from `make`, the result and a header
    suffixes: tuple[str, ...] = (".npy",)  # of its files, the best first
    picture: Callable[[Result], np.ndarray] | None = None  # draws it in rgb8, for a person to look at


KINDS = {
    "image": Kind(IMAGE, image_message, (".png", ".tiff", ".npy")),
    "cloud": Kind(CLOUD, cloud_message, (".pcd", ".npy"), cloud_picture),
    "disparity": Kind(DISPARITY, disparity_message, (".tiff", ".npy"), disparity_picture),
    "scan": Kind(SCAN, scan_message, picture=scan_picture),
    "tensor": Kind(TENSOR, tensor_message),
    "detections": Kind(predictions.DETECTIONS, detections_message, (".json", ".npy"), overlay_picture),
    "classification": Kind(
        predictions.CLASSIFICATION, classification_message, (".json", ".npy"), overlay_picture
    ),
    **dict.fromkeys(POINTS, Kind(CLOUD, cloud_message, (".tiff", ".pcd"), cloud_picture)),
}


def kind_of(name: str) -> Kind:
    """A kind with no entry, such as one of another package's, goes as plain numbers."""
    return KINDS.get(name, KINDS["tensor"])


def holds(suffix: str, result: Result) -> bool:
    """Whether such a file keeps all of the result."""
    if suffix.lower() == ".json":
        return ".json" in kind_of(result.kind).suffixes
    if suffix.lower() in cloud.SUFFIXES:
        return kind_of(result.kind).type == CLOUD and cloud.holds(suffix, result.points.dtype)
    return images.holds(suffix, result.format)


def picture_for(suffix: str, result: Result) -> Result | None:
    """What an image file shows in place of a result that it cannot hold, if that result can be drawn."""
    draw = kind_of(result.kind).picture
    if draw is None or suffix.lower() not in images.SUFFIXES or holds(suffix, result):
        return None
    return Result(draw(result), "rgb8")


def encode(result: Result, suffix: str) -> bytes:
    if not holds(suffix, result):
        choices = [other for other in (*kind_of(result.kind).suffixes, ".npy") if holds(other, result)]
        what = result.format if result.encoding else f"this {result.kind}"
        raise InputError(f"a {suffix} file cannot hold {what}; use {' or '.join(dict.fromkeys(choices))}")
    if suffix.lower() in cloud.SUFFIXES:
        return cloud.encode(result.points, suffix)
    if suffix.lower() == ".json":
        return predictions.to_json(result.pixels, result.names)
    return images.encode(result, suffix)
