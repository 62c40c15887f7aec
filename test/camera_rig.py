"""A camera on the rig's DDS domain, and what OpenCV makes of its calibration."""

import itertools

import cv2
import numpy as np
from ros_rig import image_message, stamped
from sensor_msgs.msg import CameraInfo, Image

from accel_ros.runtime.devices import matching

DEVICE = "gpu" if matching("gpu") else "cpu"
RGB = cv2.blur(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8), (3, 3))
_clock = itertools.count(1)


def info_of(width=64, height=48, focal=60.0, d=(-0.3, 0.1, 0.001, 0.002, 0.0), **fields):
    k = [focal, 0.0, width / 2, 0.0, focal, height / 2, 0.0, 0.0, 1.0]
    matrices = {
        "k": k,
        "d": list(d),
        "r": np.eye(3).ravel(),
        "p": np.c_[np.reshape(k, (3, 3)), [0, 0, 0]].ravel(),
    }
    return CameraInfo(width=width, height=height, **{"distortion_model": "plumb_bob", **matrices, **fields})


def rectified(pixels, info, interpolation=cv2.INTER_LINEAR):
    module = cv2.fisheye if info.distortion_model == "equidistant" else cv2
    k, r, p = (matrix.reshape(3, -1) for matrix in (info.k, info.r, info.p))
    maps = module.initUndistortRectifyMap(k, np.array(info.d), r, p, (info.width, info.height), cv2.CV_16SC2)
    return cv2.remap(pixels, *maps, interpolation)


def points_of(cloud):
    """An organised cloud as a structured array, by the message's own fields."""
    names, offsets = zip(*((field.name, field.offset) for field in cloud.fields), strict=True)
    formats = ["u4" if name == "rgb" else "f4" for name in names]
    point = np.dtype({"names": names, "offsets": offsets, "formats": formats, "itemsize": cloud.point_step})
    return np.frombuffer(cloud.data, point).reshape(cloud.height, cloud.width)


class Camera:
    def __init__(self, rig, topic, info_topic=None):
        self.rig = rig
        self.images = rig.publisher(Image, topic)
        self.infos = rig.publisher(CameraInfo, info_topic or f"{topic.rpartition('/')[0]}/camera_info")

    def ask(self, results, pixels, encoding, info=None, *others):
        """The answer to one frame. `others` are (publisher, message) pairs that get its stamp."""
        now = next(_clock)
        also = [(to, stamped(sent, now)) for to, sent in [(self.infos, info), *others] if sent]
        return self.rig.ask(self.images, image_message(pixels, encoding, now), results, *also)

    def until_logged(self, process, text, pixels, encoding, info):
        def send():
            now = next(_clock)
            self.infos.publish(stamped(info, now))
            self.images.publish(image_message(pixels, encoding, now))

        self.rig.logged(process, text, send)
