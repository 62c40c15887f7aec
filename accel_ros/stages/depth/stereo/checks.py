"""What `accel-ros check` runs: each method on each schedule, at awkward sizes."""

from functools import partial

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane
from accel_ros.pipeline.tools.checks import run_recorded
from accel_ros.runtime import Runtime
from accel_ros.stages.depth.stereo.disparity import record
from accel_ros.stages.depth.stereo.search import Method, Search


def _run(method: Method, schedule: str, runtime: Runtime) -> np.ndarray:
    search = Search(
        width=19,
        height=5,
        method=method,
        disparities=10,
        min_disparity=-1,
        p1=10,
        p2=40,
        window=3,
        prefilter_cap=31,
        texture_threshold=10,
        uniqueness=10,
        max_difference=1,
        speckle_size=4,
        speckle_range=1,
    )
    left, right, result = (Plane(Format.image(19, 5, encoding)) for encoding in ("mono8", "mono8", "32FC1"))
    image = np.random.default_rng(0).integers(0, 256, (5, 19), np.uint8)
    commands = partial(record, search=search, left=left, right=right, result=result, schedule=schedule)
    return run_recorded(runtime, commands, {left: image, right: np.roll(image, -3, axis=1)}, result)


sgm_cpu = partial(_run, "sgm", "cpu")
sgm_gpu = partial(_run, "sgm", "gpu")
block_cpu = partial(_run, "block", "cpu")
block_gpu = partial(_run, "block", "gpu")
