"""Each stage alone beside OpenCV, on a CPU at 1080p."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from accel_ros.bench import classic
from accel_ros.bench.images import beside_opencv, fixed_point_maps
from accel_ros.bench.measure import Result, Session, Skipped
from accel_ros.bench.scenes import noise

INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
Case = tuple[
    dict[str, Any], str, Callable[..., np.ndarray]
]  # the stage, the encoding, and `peer(image, out)`


def run(session: Session) -> Iterator[Result | Skipped]:
    if session.runtime.device.type != "cpu":
        yield Skipped("each stage alone", "the peer, OpenCV, runs on the CPU")
        return
    for stage, encoding, peer in _cases():
        images = [noise(1920, 1080, encoding, seed) for seed in range(2 if "from" in stage else 1)]
        options = (f"{key}={value}" for key, value in stage.items() if key not in ("op", "from"))
        workload = f"{' '.join([stage['op'], *options])}, 1080p {encoding}"
        yield beside_opencv(session, workload, [stage], images, encoding, partial(peer, *images), 0.8)
    yield from classic.rows(session)


def _cases() -> Iterator[Case]:
    square, maps = np.ones((3, 3), np.uint8), fixed_point_maps(noise(1920, 1080, "mono8"))
    yield {"op": "box", "size": 5}, "rgb8", lambda a, out: cv2.blur(a, (5, 5), out)
    yield {"op": "sobel", "dx": 1, "to": "int16"}, "mono8", lambda a, out: cv2.Sobel(a, cv2.CV_16S, 1, 0, out)
    for size in (3, 5):
        yield {"op": "median", "size": size}, "rgb8", lambda a, out, size=size: cv2.medianBlur(a, size, out)
    yield {"op": "erode"}, "rgb8", lambda a, out: cv2.erode(a, square, out)
    yield {"op": "dilate"}, "rgb8", lambda a, out: cv2.dilate(a, square, out)
    yield (
        {"op": "threshold", "value": 99},
        "rgb8",
        lambda a, out: cv2.threshold(a, 99, 255, cv2.THRESH_BINARY, out)[1],
    )
    for name, flag in INTERPOLATIONS.items():
        for scale in (0.5, 2 / 3):
            stage = {
                "op": "resize",
                "width": round(1920 * scale),
                "height": round(1080 * scale),
                "interpolation": name,
            }
            shape = stage["width"], stage["height"]
            yield (
                stage,
                "rgb8",
                lambda a, out, shape=shape, flag=flag: cv2.resize(a, shape, out, interpolation=flag),
            )
    for encoding in ("rgb8", "mono8"):
        yield {"op": "rectify"}, encoding, lambda a, out: cv2.remap(a, *maps, cv2.INTER_LINEAR, out)
        yield (
            {"op": "rectify", "interpolation": "cubic"},
            encoding,
            lambda a, out: cv2.remap(a, *maps, cv2.INTER_CUBIC, out),
        )
    yield (
        {"op": "debayer", "method": "edge_aware"},
        "bayer_rggb8",
        lambda a, out: cv2.cvtColor(a, cv2.COLOR_BayerRGGB2RGB_EA, out),
    )
    conversions = {
        ("bayer_rggb8", "rgb8"): cv2.COLOR_BayerRGGB2RGB,
        ("bayer_rggb16", "rgb16"): cv2.COLOR_BayerRGGB2RGB,
        ("rgb8", "mono8"): cv2.COLOR_RGB2GRAY,
        ("rgb8", "bgr8"): cv2.COLOR_RGB2BGR,
        ("yuv422", "rgb8"): cv2.COLOR_YUV2RGB_UYVY,
        ("nv12", "rgb8"): cv2.COLOR_YUV2RGB_NV12,
    }
    for (encoding, to), code in conversions.items():
        op = "debayer" if encoding.startswith("bayer") else "convert"
        yield {"op": op, "to": to}, encoding, lambda a, out, code=code: cv2.cvtColor(a, code, out)
    yield {"op": "crop", "x": 100, "y": 50}, "rgb8", lambda a, out: cv2.copyTo(a[50:, 100:], None, out)
    yield (
        {"op": "pad", "left": 8, "top": 8},
        "rgb8",
        lambda a, out: cv2.copyMakeBorder(a, 8, 0, 8, 0, cv2.BORDER_CONSTANT, out),
    )
    yield {"op": "flip", "horizontal": True}, "rgb8", lambda a, out: cv2.flip(a, 1, out)
    yield {"op": "normalise"}, "rgb8", lambda a, out: cv2.multiply(a, (1 / 255,) * 4, out, dtype=cv2.CV_32F)
    yield {"op": "add", "from": ["a", "b"]}, "rgb8", cv2.add
    yield (
        {"op": "blend", "from": ["a", "b"], "alpha": 0.3},
        "rgb8",
        lambda a, b, out: cv2.addWeighted(a, 0.3, b, 0.7, 0, out),
    )
