"""The classic vision stages beside OpenCV, for the suite `stages`.

The time of a histogram or of Canny's edges depends on the picture, so theirs has shapes and a little noise.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from accel_ros.bench.images import beside_opencv
from accel_ros.bench.measure import Result, Session
from accel_ros.bench.scenes import noise

SIZE = (1920, 1080)
# Before version 5, OpenCV rounds a warp's places to a 32nd of a pixel.
WARP_LEVELS = 1 if int(cv2.__version__.split(".")[0]) >= 5 else 8


@dataclass(frozen=True)
class Case:
    name: str
    stage: dict[str, Any]
    images: list[np.ndarray]
    peer: Callable[[Any], np.ndarray]  # writes into the array that it is given
    target: float = 0.8
    levels: float = 1

    @property
    def encodings(self) -> list[str]:
        return ["rgb8" if image.ndim == 3 else "mono8" for image in self.images]


def rows(session: Session) -> Iterator[Result]:
    for case in cases():
        workload = f"{case.name}, 1080p {case.encodings[0]}"
        yield beside_opencv(
            session, workload, [case.stage], case.images, case.encodings, case.peer, case.target, case.levels
        )


def cases() -> Iterator[Case]:
    colour = _picture()
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    for image in (colour, grey):
        yield from _of_any_image(image)

    hsv = np.empty_like(colour)
    low = (35, 40, 40)
    high = (85, 255, 255)
    yield Case(
        "in_range space=hsv",
        {"op": "in_range", "space": "hsv", "low": low, "high": high},
        [colour],
        lambda out: cv2.inRange(cv2.cvtColor(colour, cv2.COLOR_RGB2HSV, hsv), low, high, out),  # type: ignore[call-overload]
        target=1.5,
    )
    yield Case("white_balance", {"op": "white_balance"}, [colour], lambda out: _grey_world(colour, out))
    bright = cv2.compare(grey, 128, cv2.CMP_GT)  # type: ignore[call-overload]
    masking = {"op": "mask", "from": ["a", "b"]}
    yield Case("mask", masking, [colour, bright], lambda out: _masked(colour, bright, out))
    yield Case("equalise", {"op": "equalise"}, [grey], lambda out: cv2.equalizeHist(grey, out))
    clahe = cv2.createCLAHE(2.0)
    yield Case("clahe", {"op": "clahe", "clip_limit": 2}, [grey], lambda out: clahe.apply(grey, out))
    edges = {"op": "canny", "low": 50, "high": 150}
    yield Case("canny", edges, [grey], lambda out: cv2.Canny(grey, 50, 150, out))


def _of_any_image(image: np.ndarray) -> Iterator[Case]:
    affine = cv2.getRotationMatrix2D((959.5, 539.5), 10, 1.1)
    perspective = np.array([[1.1, 0.2, -120], [0.02, 1.3, -60], [2e-5, 1e-4, 1]])
    for name, matrix, function in (
        ("2x3", affine, cv2.warpAffine),
        ("3x3", perspective, cv2.warpPerspective),
    ):
        stage = {"op": "warp", "matrix": matrix.tolist()}

        def warped(out: Any, matrix: Any = matrix, function: Any = function) -> np.ndarray:
            return function(image, matrix, SIZE, out)

        yield Case(f"warp matrix={name}", stage, [image], warped, target=1.5, levels=WARP_LEVELS)
    turn = cv2.ROTATE_90_COUNTERCLOCKWISE
    yield Case(
        "rotate angle=90", {"op": "rotate", "angle": 90}, [image], lambda out: cv2.rotate(image, turn, out)
    )
    curve = np.rint(255 * np.linspace(0, 1, 256) ** 0.5).astype(np.uint8)
    yield Case("gamma", {"op": "gamma", "gamma": 0.5}, [image], lambda out: cv2.LUT(image, curve, out))
    yield Case("histogram", {"op": "histogram"}, [image], lambda out: _histogram(image))
    # The sums are float32, whose steps are 32 at this size.
    yield Case("statistics", {"op": "statistics"}, [image], lambda out: _statistics(image), levels=256)


def _picture() -> np.ndarray:
    random = np.random.default_rng(0)
    scene = cv2.resize(noise(16, 9, "rgb8"), SIZE, interpolation=cv2.INTER_CUBIC)
    for radius in np.geomspace(120, 4, 1500):
        centre = random.integers(0, SIZE).tolist()
        cv2.circle(scene, centre, int(radius), random.uniform(0, 255, 3).tolist(), cv2.FILLED)
    return cv2.add(cv2.GaussianBlur(scene, (5, 5), 0), noise(*SIZE, "rgb8") // 16)


def _grey_world(image: np.ndarray, out: Any) -> np.ndarray:
    means = np.array(cv2.mean(image)[:3])
    return cv2.transform(image, np.diag(means.mean() / means), out)


def _masked(image: np.ndarray, mask: np.ndarray, out: Any) -> np.ndarray:
    if out is not None:
        out.fill(0)  # OpenCV leaves the other pixels as they were.
    return cv2.copyTo(image, mask, out)


def _histogram(image: np.ndarray) -> np.ndarray:
    channels = range(np.atleast_3d(image).shape[2])
    return np.array([cv2.calcHist([image], [n], None, [256], [0, 256]).ravel() for n in channels], np.int32)


def _statistics(image: np.ndarray) -> np.ndarray:
    means, deviations = (values.ravel() for values in cv2.meanStdDev(image))
    channels = cv2.split(image) if image.ndim == 3 else [image]
    least, greatest = np.transpose([cv2.minMaxLoc(channel)[:2] for channel in channels])
    counts = np.full(len(means), channels[0].size)
    return np.column_stack([least, greatest, means, deviations, means * counts, counts]).astype(np.float32)
