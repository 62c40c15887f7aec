"""Makes the messages that go into a bag."""

from typing import Any

import numpy as np

from accel_ros.formats import compressed, messages
from accel_ros.formats.bags import message
from accel_ros.formats.images import Frame
from accel_ros.geometry.camera import Calibration
from accel_ros.geometry.encoding import Format

IMAGE, COMPRESSED, INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
_FLOAT32 = 7  # PointField's number for it


def image(frame: Frame, header: Any, codec: str | None = None) -> Any:
    """An Image, or with a codec a CompressedImage."""
    if codec:
        name, data = compressed.encode(frame, codec)
        return message(COMPRESSED, header=header, format=name, data=np.frombuffer(data, np.uint8))
    return message(
        IMAGE,
        header=header,
        height=frame.format.height,
        width=frame.format.width,
        encoding=frame.encoding,
        is_bigendian=0,
        step=frame.pixels[0].nbytes,
        data=frame.pixels.reshape(-1).view(np.uint8),
    )


def camera_info(camera: Calibration | None, form: Format, header: Any) -> Any:
    whole = dict.fromkeys(("x_offset", "y_offset", "height", "width"), 0)
    roi = message("sensor_msgs/msg/RegionOfInterest", do_rectify=False, **whole)
    fields = messages.info_fields(camera, form)
    fields |= {name: np.array(fields[name], float) for name in "kdrp"}
    return message(INFO, header=header, binning_x=0, binning_y=0, roi=roi, **fields)


def cloud(points: np.ndarray, header: Any, coloured: bool) -> Any:
    """An organised cloud, from rows x columns x 4 floats."""
    fields = [
        message("sensor_msgs/msg/PointField", name=name, offset=4 * index, datatype=_FLOAT32, count=1)
        for index, name in enumerate(("x", "y", "z", "rgb")[: 3 + coloured])
    ]
    return message(
        "sensor_msgs/msg/PointCloud2",
        header=header,
        height=points.shape[0],
        width=points.shape[1],
        fields=fields,
        is_bigendian=False,
        point_step=16,
        row_step=points[0].nbytes,
        data=points.reshape(-1).view(np.uint8),
        is_dense=False,
    )


def tensor(values: np.ndarray) -> Any:
    axes = [
        message("std_msgs/msg/MultiArrayDimension", **axis) for axis in messages.tensor_layout(values.shape)
    ]
    layout = message("std_msgs/msg/MultiArrayLayout", dim=axes, data_offset=0)
    return message("std_msgs/msg/Float32MultiArray", layout=layout, data=values.astype(np.float32).ravel())
