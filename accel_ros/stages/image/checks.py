"""What `accel-ros check` runs the kernels of `equalise`, `clahe`, `rotate` and `canny` on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane, Tensor
from accel_ros.pipeline.language.ports import Variable, Work
from accel_ros.pipeline.tools.checks import run_recorded
from accel_ros.runtime import Runtime
from accel_ros.stages.image import canny
from accel_ros.stages.image.contrast import KERNELS, LEVELS
from accel_ros.stages.image.warp import turn


def contrast(runtime: Runtime) -> list[np.ndarray]:
    counts = np.random.default_rng(0).multinomial(900, np.full(LEVELS, 1 / LEVELS), 6).astype(np.int32)
    histograms = Tensor(Format(counts.shape, counts.dtype))
    curve = Plane(Format.image(LEVELS, 1, "mono8"))
    curves = Plane(Format.image(3 * LEVELS, 2, "mono8"))

    def equalising(work: Work) -> None:
        work.launch(KERNELS, "equalising_curve", histograms, 900, curve, global_size=1)

    def limited(work: Work) -> None:
        work.launch(KERNELS, "limited_curves", histograms, 4, 255 / 900, curves, global_size=(3, 2))

    given: dict[Variable, np.ndarray] = {histograms: counts}
    return [run_recorded(runtime, equalising, given, curve), run_recorded(runtime, limited, given, curves)]


def turns(runtime: Runtime) -> list[np.ndarray]:
    def turned(schedule: str, encoding: str, clockwise: bool) -> np.ndarray:
        image = Plane(Format.image(35, 19, encoding))
        values = np.random.default_rng(0).integers(0, 256, image.format.shape, np.uint8)
        result = Plane(Format.image(19, 35, encoding))
        record = partial(turn, image, clockwise, result)
        return run_recorded(runtime, record, {image: values}, result, schedule)

    kernels = (("cpu", "mono8"), ("cpu", "rgb8"), ("gpu", "mono8"))
    return [turned(*kernel, clockwise) for kernel in kernels for clockwise in (False, True)]


def _hysteresis(record: Callable[[Plane, Plane, Work], None], runtime: Runtime) -> np.ndarray:
    values = np.random.default_rng(0).choice([0, canny.WEAK, canny.SEED], (9, 21), p=(0.6, 0.37, 0.03))
    marks, edges = (Plane(Format.image(21, 9, "mono8")) for _ in range(2))
    return run_recorded(runtime, partial(record, marks, edges), {marks: values.astype(np.uint8)}, edges)


flood = partial(_hysteresis, canny.flood)
forest = partial(_hysteresis, canny.forest)
