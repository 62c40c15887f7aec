"""Stereo pairs whose disparities are known."""

import cv2
import numpy as np

from accel_ros.geometry.camera import Calibration


def pair_of(disparities):
    """A random texture, as the left and the right camera see it. `disparities` are the left image's."""
    height, width = disparities.shape
    noise = np.random.default_rng(1).normal(128, 150, (height, width)).astype(np.float32)
    right = cv2.GaussianBlur(noise, (0, 0), 0.9)
    y, x = np.indices((height, width), np.float32)
    left = cv2.remap(
        right, x - disparities.astype(np.float32), y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP
    )
    return tuple(image.clip(0, 255).astype(np.uint8) for image in (left, right))


def slanted_scene(width, height, noise=0):
    """The two images of a slanted wall with a box before it, and their true disparities."""
    y, x = np.indices((height, width))
    truth = 6 + 0.021 * x + 0.013 * y
    truth[height // 3 : 2 * height // 3, width // 2 : 3 * width // 4] += 5
    left, right = pair_of(truth)
    noisy = left + np.random.default_rng(2).normal(0, noise, left.shape)
    return noisy.clip(0, 255).astype(np.uint8), right, truth


def cameras(width, height, baseline, shift=0):
    """A rectified pair with a focal length of 200. The right camera's principal point is moved by `shift`."""

    def camera(cx, tx):
        k = (200, 0, cx, 0, 200, height / 2, 0, 0, 1)
        return Calibration(width, height, k, p=(*k[:3], tx, *k[3:6], 0, *k[6:], 0))

    return {"left": camera(width / 2, 0), "right": camera(width / 2 + shift, -200 * baseline)}
