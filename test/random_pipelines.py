"""Seeded random graphs of image stages."""

import numpy as np
from pipelines import BORDERS

from accel_ros import Pipeline
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import nominal_camera


def random_stage(rng):
    border, (width, height) = str(rng.choice(list(BORDERS))), rng.integers(1, 6, 2).tolist()
    interpolation = str(rng.choice(["nearest", "linear", "cubic", "area"]))
    stages = [
        {"op": "convolve", "kernel": rng.uniform(-0.1, 0.3, (height, width)), "border": border},
        {"op": "convolve", "kernel": rng.integers(-1, 3, (height, width)) / 4, "border": border},
        {"op": "gaussian", "size": [width | 1, height | 1], "sigma": rng.uniform(0.5, 2), "border": border},
        {"op": "box", "size": [width, height], "border": border},
        {"op": str(rng.choice(["erode", "dilate"])), "size": [width, height], "border": border},
        {"op": "median", "border": border},
        {"op": "threshold", "value": 100, "type": "tozero"},
        {"op": "flip", "horizontal": width > 2, "vertical": width < 4},
        {
            "op": "resize",
            "scale": float(rng.choice([0.5, 2 / 3, 2, 0.7])),
            "interpolation": interpolation,
        },
        {"op": "pad", "left": width, "bottom": height, "border": border},
        {"op": "rectify"},
        {"op": "blend", "alpha": rng.uniform()},
        {"op": "blend", "alpha": rng.uniform()},
        {"op": "add"},
    ]
    return stages[rng.integers(len(stages))]


def random_stages(seed, cpu):
    """Stages, their outputs, and sizes: one of several tiles and strips, one awkward, and one tiny."""
    rng = np.random.default_rng(seed)
    encoding = str(rng.choice(["mono8", "rgb8", "rgb8", "bgra8", "mono16", "32FC1"]))
    sizes = [
        (16 * int(rng.integers(9, 14)), 4 * int(rng.integers(10, 20))),
        rng.integers(40, 150, 2).tolist(),
        (8, 8),
    ]
    formats = [Format.image(*size, encoding) for size in sizes]
    stages, count = [], rng.integers(3, 7)
    while len(stages) < count:
        stage, names = random_stage(rng), ["image", *(stage["name"] for stage in stages)]
        sources = [names[-1] if rng.random() < 0.7 else str(rng.choice(names)), str(rng.choice(names))]
        stage |= {"name": f"s{len(stages)}", "from": sources[: 1 + (stage["op"] in ("add", "blend"))]}
        try:
            for format in formats:
                Pipeline.of([*stages, stage]).compile(cpu, nominal_camera(format)).plan(format)
        except InputError as error:
            assert any(cause in str(error) for cause in ("differ in size", "is empty", "too small"))
        else:
            stages.append(stage)
    outputs = [stage["name"] for stage in stages if rng.random() < 0.3 or stage is stages[-1]]
    return stages, outputs, formats
