"""Stereo matching and depth registration beside OpenCV on a CPU, and at 1080p on any other device."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from accel_ros.bench.measure import Footprint, Result, Session, Skipped
from accel_ros.errors import AccelError
from accel_ros.geometry import pose
from accel_ros.geometry.camera import Calibration
from accel_ros.pipeline import CompiledPipeline, Pipeline
from accel_ros.runtime import DeviceImage

SIDES = ("left", "right")
TARGETS = {"sgm": 2.0, "block": 1.5}
SGM_ANSWERS = 0.87  # the least share of the known pixels that must get an answer
SGM_ERRS = 0.066  # and the largest share of those that may be over 2 px off


def run(session: Session) -> Iterator[Result | Footprint | Skipped]:
    if session.runtime.device.type != "cpu":
        yield from _on_device(session)
        return
    cv2.setNumThreads(session.runtime.device.compute_units)
    for method in TARGETS:
        for disparities in (64, 128):
            yield _beside_opencv(session, method, disparities)
    yield from _registration(session)


def _matcher(session: Session, method: str, disparities: int) -> CompiledPipeline:
    stage = {"op": "disparity", "from": SIDES, "method": method, "disparities": disparities}
    return Pipeline.of([stage], inputs=SIDES).compile(session.runtime)


def _beside_opencv(session: Session, method: str, disparities: int) -> Result:
    name, left, right, truth = _pair(session)
    workload = f"stereo, {method}, {name}, {disparities} disparities"
    ours = _matcher(session, method, disparities)
    peer: Any = cv2.StereoBM.create(disparities, 15)
    if method == "sgm":
        mode = cv2.STEREO_SGBM_MODE_SGBM_3WAY
        peer = cv2.StereoSGBM.create(0, disparities, 5, 200, 800, uniquenessRatio=10, mode=mode)
    out = peer.compute(left, right)
    answers, errs = _score(ours(left, right), truth)
    peer_answers, peer_errs = _score(out / 16, truth)
    note = f"answers {answers:.1%}, {errs:.1%} over 2 px off; OpenCV {peer_answers:.1%} and {peer_errs:.1%}"
    if answers < min(peer_answers, SGM_ANSWERS) or errs > max(peer_errs, SGM_ERRS):
        raise AccelError(f"{workload}: {note}")
    return session.compare(
        workload,
        lambda: ours(left, right),
        "OpenCV",
        lambda: peer.compute(left, right, out),
        TARGETS[method],
        note,
    )


def _on_device(session: Session) -> Iterator[Result | Footprint]:
    _, *images, truth = _pair(session)
    size = (1920, 1080)
    left, right = (session.runtime.upload(cv2.resize(image, size)).as_image("mono8") for image in images)
    truth = cv2.resize(truth, size, interpolation=cv2.INTER_NEAREST) * size[0] / truth.shape[1]
    for method, target in (("sgm", 2.5), ("block", None)):
        workload = f"stereo, {method}, 1080p, 128 disparities, on the device"
        ours = _matcher(session, method, 128)
        found = ours.on_device(left, right)["disparity"].download()
        answers, errs = _score(found, np.where(truth < 127, truth, np.inf))
        note = f"answers {answers:.1%}, {errs:.1%} over 2 px off"
        if answers < 0.5 or errs > 0.25:
            raise AccelError(f"{workload}: {note}")
        (timing,) = session.time(partial(_waited, ours, left, right))
        yield Result(workload, timing, target=target, note=note)
        megabytes = sum(buffer.nbytes for buffer in ours.current_plan(left, right).buffers) / 1e6
        yield Footprint(workload, megabytes, 1000)


def _waited(matcher: CompiledPipeline, left: DeviceImage, right: DeviceImage) -> None:
    matcher.on_device(left, right)["disparity"].wait()


def _pair(session: Session) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
    """A name, two grey images and their true disparities. The pair is generated unless one is recorded."""
    if session.data and (truth := session.data / "stereo/motorcycle_disp.npz").exists():
        left, right = (cv2.imread(str(truth.with_name(f"motorcycle_{side}.png"))) for side in SIDES)
        left, right = (cv2.cvtColor(np.asarray(image), cv2.COLOR_BGR2GRAY) for image in (left, right))
        return "the motorcycle", left, right, np.load(truth)["arr_0"]
    y, x = np.indices((500, 741), np.float32)
    disparities = 8 + 0.06 * y + 10 * (np.hypot(x - 370, y - 250) < 120).astype(np.float32)
    right = cv2.blur(np.random.default_rng(0).integers(0, 256, x.shape, np.uint8), (2, 2))
    return "a generated pair", cv2.remap(right, x - disparities, y, cv2.INTER_LINEAR), right, disparities


def _score(found: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    known = np.isfinite(truth)
    answered = known & (found >= 0)
    return answered.sum() / known.sum(), float(np.mean(abs(found - truth)[answered] > 2))


def _registration(session: Session) -> Iterator[Result | Skipped]:
    y, x = np.indices((480, 640))
    depth = np.where(np.hypot(x - 300, y - 250) < 120, 900, 2000 + x + 2 * y).astype(np.uint16)
    depth[:, :30] = 0
    source = Calibration(640, 480, (580, 0, 318.2, 0, 580, 241.4, 0, 0, 1))
    matrix = pose.from_xyz_rpy((0.025, 0.001, 0.002, 0.002, -0.003, 0.004))
    register_depth = getattr(getattr(cv2, "rgbd", cv2), "registerDepth", None)
    for width, height, focal in ((640, 480, 525), (1280, 720, 920)):
        workload = f"register 640x480 16UC1 to {width}x{height}"
        if register_depth is None:
            yield Skipped(workload, "this OpenCV has no registerDepth")
            continue
        target = Calibration(width, height, (focal, 0, width / 2, 0, focal, height / 2, 0, 0, 1))
        camera = {"width": width, "height": height, "projection": target.p}
        stage = {"op": "register", "camera": camera, "matrix": matrix.tolist()}
        ours = Pipeline.of([stage]).compile(session.runtime, source)
        k_source, k_target = (np.reshape(each.k, (3, 3)) for each in (source, target))
        out = np.empty((height, width), np.uint16)
        peer = partial(register_depth, k_source, k_target, None, matrix, depth, (width, height), out)
        if np.mean(abs(ours(depth).astype(int) - peer()) > 1) > 0.01:
            raise AccelError(f"{workload}: our output is not OpenCV's")
        yield session.compare(workload, partial(ours, depth), "OpenCV", peer, 2.0)
