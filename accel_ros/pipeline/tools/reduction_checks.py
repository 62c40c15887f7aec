"""What `accel-ros check` runs the kernels of histograms and statistics on."""

import numpy as np

from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.language.plane import Plane
from accel_ros.pipeline.language.ports import Tensor
from accel_ros.pipeline.language.reductions import histogram, statistics
from accel_ros.pipeline.tools.checks import run_recorded
from accel_ros.runtime import Runtime


def both_schedules(runtime: Runtime) -> list[np.ndarray]:
    image = Plane(Format.image(131, 5, "rgb8"))
    values = np.random.default_rng(0).integers(0, 256, image.format.shape, np.uint8)

    def reduced(table: Tensor, schedule: str) -> np.ndarray:
        assert table.opaque is not None
        return run_recorded(runtime, table.opaque.record, {image: values}, table, schedule)

    tables = (histogram(image, 16, tiles=(2, 1)), statistics(image))
    return [reduced(table, schedule) for table in tables for schedule in ("cpu", "gpu")]
