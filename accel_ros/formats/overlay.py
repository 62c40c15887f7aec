"""Draws what a model found on the image that it was found in. Each picture is rgb8."""

import colorsys
from collections.abc import Sequence

import numpy as np

from accel_ros.formats.images import HostArray, opencv
from accel_ros.formats.predictions import name_of
from accel_ros.geometry.encoding import UYVY

# Steps of the golden ratio around the colour wheel keep classes with near numbers far apart.
PALETTE = np.array([colorsys.hsv_to_rgb(label * 0.618 % 1, 0.7, 255) for label in range(256)], np.uint8)


def of_detections(image: HostArray, boxes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    picture = _backdrop(image)
    for x, y, width, height, score, label in boxes[::-1].tolist():  # the best goes on top
        first = (round(x - width / 2), round(y - height / 2))
        last = (round(x + width / 2) - 1, round(y + height / 2) - 1)
        opencv().rectangle(picture, first, last, _colour(label), _pen(picture))
        _caption(picture, first, score, label, names)
    return picture


def of_classification(image: HostArray, classes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    picture = _backdrop(image)
    top = 0
    for score, label in classes.tolist():
        top += _caption(picture, (0, top), score, label, names)
    return picture


def of_class_image(image: HostArray, labels: np.ndarray) -> np.ndarray:
    """Class 0 is usually the background, so it stays as it is."""
    cv2 = opencv()
    picture = _backdrop(image)
    colours = cv2.applyColorMap(labels.astype(np.uint8, copy=False), PALETTE[:, None])
    return cv2.copyTo(cv2.addWeighted(picture, 0.5, colours, 0.5, 0), (labels > 0).view(np.uint8), picture)


def _backdrop(image: HostArray) -> np.ndarray:
    """A copy to draw on. An image that is neither RGB nor BGR is shown in grey."""
    cv2 = opencv()
    pixels = np.atleast_3d(image.pixels[: image.format.height])
    if pixels.dtype != np.uint8:
        pixels = np.atleast_3d(cv2.normalize(np.nan_to_num(pixels), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))
    if pixels.shape[2] < 3:
        return cv2.cvtColor(pixels[..., int(image.encoding in UYVY)], cv2.COLOR_GRAY2RGB)
    if image.encoding.startswith("bgr"):
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return pixels[..., :3].copy()


def _caption(
    picture: np.ndarray, corner: tuple[int, int], score: float, label: int, names: Sequence[str]
) -> int:
    """Writes a class and its score below `corner`. Returns the height of that line."""
    cv2 = opencv()
    text = f"{name_of(label, names)} {score:.2f}"
    pen = _pen(picture)
    font = (cv2.FONT_HERSHEY_SIMPLEX, 0.3 + 0.15 * pen)
    (width, height), below = cv2.getTextSize(text, *font, 1)
    left, top = corner
    cv2.rectangle(picture, corner, (left + width + 2 * pen, top + height + below), _colour(label), cv2.FILLED)
    cv2.putText(picture, text, (left + pen, top + height + 1), *font, (0, 0, 0), 1, cv2.LINE_AA)
    return height + below + 1


def _colour(label: int) -> list[int]:
    return PALETTE[label % len(PALETTE)].tolist()


def _pen(picture: np.ndarray) -> int:
    return 1 + max(picture.shape) // 640
