"""The parser of pipeline files, under seeded slips."""

import contextlib
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import yaml
from mutation import JUNK, mutated

from accel_ros import Pipeline
from accel_ros.errors import InputError
from accel_ros.geometry.encoding import Format
from accel_ros.pipeline.tools.prebuild import formats, nominal_camera

STORED = yaml.safe_load((Path(__file__).parents[1] / "fixtures/pipeline-1.yaml").read_text())
STAGES = [
    {"op": "box", "size": [3, 5], "border": "constant"},
    {"op": "sobel", "dx": 1, "dy": 0, "size": 3},
    {"op": "median", "size": 3},
    {"op": "threshold", "value": 9, "maximum": 200, "type": "binary"},
    {"op": "resize", "width": 12, "height": 10, "interpolation": "area"},
    {"op": "rectify", "interpolation": "nearest"},
    {"op": "convert", "to": "mono8"},
    {"op": "crop", "x": 1, "y": 2, "width": 5, "height": 4},
    {"op": "decimate", "x": 2, "y": 2},
    {"op": "flip", "horizontal": True},
    {"op": "normalise", "mean": [0.4, 0.5, 0.6], "std": 0.2, "scale": 0.004},
    {"op": "add", "from": ["image", "image"]},
]
EXTREMES = [0, 1, 2, True, None, [], [0], [1, 2], 1e-30, 1e308, -1e308, 10**30, math.inf, math.nan]


@pytest.mark.parametrize("good", [STORED, *({"format": 1, "stages": [s]} for s in STAGES)], ids=range(13))
def test_any_slip_gives_a_pipeline_or_an_error_with_its_place(cpu, tmp_path, good):
    rng, path, form, refused = random.Random(4), tmp_path / "p.yaml", Format.image(16, 12, "rgb8"), 0
    path.write_text(yaml.safe_dump(good))
    assert Pipeline.load(path).compile(cpu, nominal_camera(form)).plan(form).steps
    for _ in range(60):
        path.write_text(yaml.safe_dump(data := mutated(good, rng, JUNK + EXTREMES)))
        try:
            Pipeline.load(path).compile(cpu, nominal_camera(form)).plan(form)
        except InputError as error:
            refused += 1
            assert str(error).startswith(f"{path}:"), json.dumps(data)
    assert refused > 20


def test_too_many_stages_are_refused():
    with pytest.raises(InputError, match="1 to 256 stages, not 257"):
        Pipeline.of([{"op": "box"}] * 257)


def test_any_text_gives_formats_that_read_back_or_an_input_error():
    rng, words = random.Random(0), ["64x48:", "0x1:", "x", "7", "²", ":", "+", " ", "rgb8", "nv12", "32FC1"]
    assert formats("64x48:rgb8", 1) == (Format((48, 64, 3), np.dtype("u1"), "rgb8"),)
    for _ in range(2000):
        found = ()
        with contextlib.suppress(InputError):
            found = formats("".join(rng.choices(words, k=rng.randint(0, 4))), 1)
        assert not found or formats("+".join(map(str, found)), 1) == found
