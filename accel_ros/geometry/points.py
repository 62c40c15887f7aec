"""The layouts of points. A cloud is a structured array with at least the fields x, y and z."""

import numpy as np

from accel_ros.errors import InputError

MAX_POINTS = 1 << 26
XYZ = np.dtype([(axis, "f4") for axis in "xyz"])
# PCL's PointXYZ, and that with a fourth field, in 16 bytes: views of an H x W x 4 float32 array.
XYZ_PADDED = np.dtype({"names": ["x", "y", "z"], "formats": ["f4"] * 3, "itemsize": 16})
XYZRGB = np.dtype([(name, "f4") for name in ("x", "y", "z", "rgb")])
XYZI = np.dtype([(name, "f4") for name in ("x", "y", "z", "intensity")])
POINTS = {"xyz": XYZ_PADDED, "xyzrgb": XYZRGB, "xyzi": XYZI}


def with_positions(cloud: np.ndarray) -> np.ndarray:
    names = cloud.dtype.names
    if names is None:
        raise InputError(
            f"a cloud is N x 3, or a structured array with x, y and z, not {cloud.shape} numbers"
        )
    for axis in "xyz":
        if axis not in names or cloud.dtype[axis].shape:
            raise InputError(f'the cloud needs one number a point in a field "{axis}"; it has {list(names)}')
    return cloud


def point_bytes(cloud: np.ndarray) -> np.ndarray:
    """Whole points as flat bytes. NumPy would copy a structured array field by field, without its padding."""
    return np.ascontiguousarray(cloud.view(f"V{cloud.itemsize}")).reshape(-1).view(np.uint8)
