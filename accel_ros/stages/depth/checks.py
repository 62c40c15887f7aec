"""What `accel-ros check` runs the registration's kernels on."""

from functools import partial

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline import Plane
from accel_ros.pipeline.tools.checks import run_recorded
from accel_ros.runtime import Runtime
from accel_ros.stages.depth.registration import NOWHERE, draw


def both_schedules(runtime: Runtime) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    depths = random.uniform(1, 2, (7, 9)).astype(np.float32)
    first = random.integers(0, 4, (7, 9)) * 65536 + random.integers(0, 5, (7, 9))
    words = np.dstack([depths.view(np.int32), first, first + 65537]).astype(np.int32)
    words[0, :, 1] = NOWHERE
    results = []
    for schedule in ("cpu", "gpu"):
        for count in (2, 3):
            landings = Plane(Format.image(9, 7, f"32FC{count}"))
            nearest = Plane(Format.image(6, 5, "32FC1"))
            commands = partial(draw, landings=landings, nearest=nearest, schedule=schedule)
            given = {landings: words[..., :count].copy().view(np.float32)}
            results.append(np.nan_to_num(run_recorded(runtime, commands, given, nearest)))  # type: ignore[arg-type]
    return results
