"""Pictures, calibrations and scans for a checkout that has no recorded data.

Each file has the name and the format of the recording that it stands in for, so a test reads either alike.
"""

import json

import cv2
import numpy as np
import yaml

from accel_ros.geometry import pose
from accel_ros.simulation.scenes import Town

PICTURES = {
    "stereo/motorcycle_left.png": (741, 500),
    "photo/rocket.jpg": (640, 427),
    "photo/gray.png": (1280, 800),
    "camera/plumb_bob/image_raw.jpg": (640, 480),
    "camera/fisheye_car/front.png": (960, 640),
}
GREY = {"photo/gray.png", "camera/plumb_bob/image_raw.jpg"}
RATIONAL = [0.6, -0.1, 0.001, -0.002, 0.01, 0.9, 0.05, -0.01]
CAMERAS = {
    "camera/plumb_bob/left_intrinsics_ros.yaml": (640, 480, "plumb_bob", [-0.27, 0.08, 0.002, -0.001, 0.01]),
    "camera/plumb_bob/camera_info.json": (640, 480, "plumb_bob", [-0.35, 0.15, -0.001, 0.003, 0]),
    "camera/calibrations/rational_polynomial_left.json": (960, 600, "rational_polynomial", RATIONAL),
    "camera/calibrations/oak_left.yaml": (1280, 800, "rational_polynomial", RATIONAL),
    "camera/fisheye_car/front.yaml": (960, 640, "equidistant", [-0.04, 0.02, -0.03, 0.008]),
}


def write_all(folder):
    for name in (*PICTURES, *CAMERAS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name in ("bayer", "depth", "lidar"):
        (folder / name).mkdir()
    for name, size in PICTURES.items():
        bgr = picture(*size)
        cv2.imwrite(str(folder / name), bgr[..., 1] if name in GREY else bgr)
    for name, camera in CAMERAS.items():
        write_calibration(folder / name, *camera)
    mosaic(picture(1920, 1080)).tofile(folder / "bayer/rggb_1920x1080_u16.raw")
    write_depth_camera(folder / "depth")
    write_scans(folder / "lidar")
    return folder


def picture(width, height):
    """A bgr8 scene of overlapping shaded discs and bars, with a lens's blur and a sensor's noise.

    Sizes follow a power law, which gives the edges at all scales that a photo has. Some areas clip.
    """
    random = np.random.default_rng(width)
    scene = np.full((height, width, 3), 110, np.uint8)
    for radius in sorted(np.geomspace(3, width / 4, 30).repeat(np.geomspace(150, 2, 30).astype(int)))[::-1]:
        centre = random.uniform(0, (width, height))
        colour = (random.uniform(0, 255) + random.normal(0, 35, 3)).tolist()
        if random.random() < 0.5:
            cv2.circle(scene, centre.astype(int).tolist(), int(radius), colour, cv2.FILLED)
        else:
            bar = cv2.boxPoints((centre.tolist(), (3 * radius, radius / 2), random.uniform(0, 180)))
            cv2.fillConvexPoly(scene, bar.astype(np.int32), colour)
    light = cv2.resize(random.uniform(0.6, 1.3, (6, 8)), (width, height), interpolation=cv2.INTER_CUBIC)
    seen = cv2.GaussianBlur(scene, (0, 0), 0.8) * light[..., None] + random.normal(0, 2, scene.shape)
    return seen.clip(0, 255).astype(np.uint8)


def mosaic(bgr):
    """What a 10-bit RGGB sensor reads of the scene."""
    raw = bgr[..., 1].astype(np.uint16)
    raw[::2, ::2] = bgr[::2, ::2, 2]
    raw[1::2, 1::2] = bgr[1::2, 1::2, 0]
    return raw * 4 + raw // 64


def write_calibration(path, width, height, model, distortion):
    """A CameraInfo's fields in a .json file, and camera_calibration's layout in any other."""
    k = np.array([[0.8 * width, 0, 0.51 * width], [0, 0.81 * width, 0.48 * height], [0, 0, 1]])
    matrices = {"k": k, "d": np.array([distortion]), "r": np.eye(3), "p": k @ np.eye(3, 4)}
    if path.suffix == ".json":
        fields = {name: matrix.ravel().tolist() for name, matrix in matrices.items()}
        path.write_text(json.dumps({"width": width, "height": height, "distortion_model": model, **fields}))
        return
    fields = {"image_width": width, "image_height": height, "distortion_model": model}
    names = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
    for name, matrix in zip(names, matrices.values(), strict=True):
        fields[name] = {"rows": len(matrix), "cols": matrix.shape[1], "data": matrix.ravel().tolist()}
    path.write_text(yaml.safe_dump(fields))


def write_depth_camera(folder):
    """Depth in millimetres with holes, its colours, and the cloud that a pinhole camera makes of them."""
    colour = picture(640, 480)
    depth = np.where(colour[..., 0] > 30, 600 + 4 * colour[..., 1].astype(np.uint16), 0)
    cv2.imwrite(str(folder / "kinect_depth.tiff"), depth)
    cv2.imwrite(str(folder / "kinect_rgb.tiff"), colour)
    rows, columns = np.indices(depth.shape)
    z = np.where(depth > 0, depth / 1000, np.nan)
    fields = [(columns - 320) * z / 525, (rows - 240) * z / 525, z, colour @ (1, 1 << 8, 1 << 16)]
    cloud = np.rec.fromarrays(fields, formats="f4,f4,f4,u4", names="x,y,z,rgba")
    write_pcd(folder / "kinect_cloud.pcd", cloud.ravel())


def write_scans(folder):
    """Pairs of simulated lidar scans, with the true transform between them."""
    moves = {
        "velodyne": ("251370668.pcd", "251371071.pcd", (0, 0, 0), (0.49, 0.11, -0.01)),
        "room": ("room_scan1.pcd", "room_scan2.pcd", (1.79, 0.72, 0.69), (1.97, 0.4, 0.71)),
    }
    reference = {}
    for seed, (name, (target, source, *guess_and_truth)) in enumerate(moves.items()):
        guess, truth = (pose.from_xyz_rpy([x, y, 0, 0, 0, yaw]) for x, y, yaw in guess_and_truth)
        town = Town(seed)
        write_pcd(folder / target, scan(town, town.pose(0.1)))
        write_pcd(folder / source, scan(town, town.pose(0.1) @ truth))
        reference[f"{name}_pair"] = {
            "target": target,
            "source": source,
            "initial_guess": guess.tolist(),
            "reference_T_target_source": truth.tolist(),
        }
    (folder / "reference.yaml").write_text(yaml.safe_dump(reference))

    town = Town(0)
    truth = np.array(reference["velodyne_pair"]["reference_T_target_source"])
    np.savetxt(folder / "relative.txt", truth)
    write_ply(folder / "source.ply", scan(town, town.pose(0.1) @ truth))
    write_pcd(folder / "velodyne_vlp16.pcd", scan(Town(2), town.pose(0.6), rings=16))
    for name in ("bun0.pcd", "bun4.pcd"):
        write_pcd(folder / name, scan(town, town.pose(0.3), rings=4))


def scan(town, sensor, rings=64):
    points = town.scan(sensor, rings, columns=1000, noise=0.015)
    intensity = 255 / np.linalg.norm(points, axis=1)
    return np.rec.fromarrays([*points.T, intensity], formats="f4,f4,f4,f4", names="x,y,z,intensity")


def write_pcd(path, points):
    types = [points.dtype[name] for name in points.dtype.names]
    header = [
        "VERSION 0.7",
        "FIELDS " + " ".join(points.dtype.names),
        "SIZE " + " ".join(str(dtype.itemsize) for dtype in types),
        "TYPE " + " ".join(dtype.kind.upper() for dtype in types),
        "COUNT" + " 1" * len(types),
        f"WIDTH {len(points)}",
        "HEIGHT 1",
        "VIEWPOINT 0 0 0 1 0 0 0",
        f"POINTS {len(points)}",
        "DATA binary\n",
    ]
    path.write_bytes("\n".join(header).encode() + points.tobytes())


def write_ply(path, points):
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [f"property float {name}" for name in points.dtype.names]
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + points.tobytes())
