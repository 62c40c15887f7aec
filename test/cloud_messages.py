"""Makes and reads PointCloud2 messages without the code under test."""

from array import array

import numpy as np
from ros_rig import stamped
from sensor_msgs.msg import PointCloud2, PointField

KINDS = ["", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]


def cloud_message(points, stamp=1.0, frame_id="lidar"):
    """From a structured array, or from N x 3 positions."""
    if points.dtype.names is None:
        points = np.ascontiguousarray(points).view([(axis, points.dtype) for axis in "xyz"])[:, 0]
    height, width = (1, *points.shape)[-2:]
    message = PointCloud2(
        height=height, width=width, point_step=points.itemsize, row_step=width * points.itemsize
    )
    message.is_bigendian = points.dtype["x"].str[0] == ">"
    message.fields = [
        PointField(name=name, offset=offset, datatype=KINDS.index(kind.str[1:]), count=1)
        for name, (kind, offset) in points.dtype.fields.items()
    ]
    message.data = array("B", points.tobytes())
    return stamped(message, stamp, frame_id)


def cloud_array(message):
    names, formats, offsets = zip(
        *((f.name, KINDS[f.datatype], f.offset) for f in message.fields), strict=True
    )
    point = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": message.point_step})
    assert message.row_step == message.width * message.point_step
    return np.frombuffer(message.data, point).reshape(message.height, message.width)


def cloud_positions(message):
    return np.column_stack([cloud_array(message)[axis].ravel() for axis in "xyz"])
