"""Reads point clouds from files. A cloud is a structured array with at least the fields x, y and z."""

from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from accel_ros.errors import InputError
from accel_ros.files import files_below, reading
from accel_ros.formats import cloud_pcd, cloud_ply
from accel_ros.geometry.points import with_positions

SUFFIXES = (".pcd", ".ply")


def read(path: Path | str) -> np.ndarray:
    """Every field of a PCD or PLY file. The contents tell which it is, not the name."""
    with reading(path), Path(path).open("rb") as file:
        if not file.peek():
            raise InputError("it is empty, and so not a whole PCD or PLY file")
        is_ply = file.peek().removeprefix(BOM_UTF8).lstrip().startswith(b"ply")
        return with_positions(cloud_ply.read(file) if is_ply else cloud_pcd.read(file))


def read_points(path: Path | str) -> np.ndarray:
    """The N x 3 positions in a file, or in all the tiles in a folder."""
    if not Path(path).is_dir():
        return positions(read(path))
    if not (tiles := files_below(Path(path), SUFFIXES)):
        raise InputError(f"{path}: the folder holds no .pcd or .ply file")
    return np.concatenate([positions(read(tile)) for tile in tiles])


def holds(suffix: str, point: np.dtype) -> bool:
    """Whether such a file keeps every field."""
    return suffix.lower() == ".pcd" or cloud_ply.holds(point)


def encode(points: np.ndarray, suffix: str) -> bytes:
    """A binary PCD or PLY file, without the padding between fields."""
    names = points.dtype.names or ()
    packed = points.astype([(name, points.dtype[name].newbyteorder("<")) for name in names])
    header = cloud_pcd.header_for(packed) if suffix.lower() == ".pcd" else cloud_ply.header_for(packed)
    return "".join(f"{line}\n" for line in header).encode() + packed.tobytes()


def positions(cloud: np.ndarray) -> np.ndarray:
    """N x 3, in float64 if float32 would lose digits."""
    points = np.stack([cloud[axis].reshape(-1) for axis in "xyz"], axis=1)
    return points.astype(np.result_type(points, np.float32), copy=False)


def measured(points: np.ndarray) -> np.ndarray:
    """The points that are finite and not (0, 0, 0), which is how sensors write "no return"."""
    x, y, z = np.abs(points).T
    size = np.maximum(np.maximum(x, y), z)
    return points[(size > 0) & (size < np.inf)]
